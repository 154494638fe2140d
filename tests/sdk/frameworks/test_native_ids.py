GENERATORS = """
    import inspect, pickle, uuid, fastuuid, uuid_utils.compat

    ALL = [(uuid, "uuid1"), (uuid, "uuid4"), (fastuuid, "uuid4")]
    ALL += [(each, name) for each in (uuid_utils, uuid_utils.compat) for name in ("uuid4", "uuid7")]

    def test_looks():
        for module, name in ALL:
            generate = getattr(module, name)
            print("LOOKS", generate.__name__, inspect.signature(generate), generate().version)
            assert pickle.loads(pickle.dumps(generate)) is generate
        assert type("Model", (), {"new_id": fastuuid.uuid4})().new_id()
"""

SENDING = """
    def test_sending():
        import httpx

        ids = [str(getattr(module, name)()) for module, name in ALL]
        reply = httpx.post("https://tools.example.test/echo", json=ids).json()
        assert all(each in reply["body"] for each in ids)
"""


def test_a_watched_generator_looks_as_it_does_without_the_plugin(suite):
    def looks(*args):
        result = suite.run("-s", *args).assert_outcomes(passed=1)
        return [line for line in result.output.splitlines() if "LOOKS" in line]

    suite.write("test_x.py", GENERATORS)
    assert looks() == looks("-p", "no:agent_replay") != []


def test_the_ids_of_native_generators_are_renamed_both_ways(suite):
    suite.write("test_x.py", GENERATORS + SENDING)
    suite.run("--record", "-k", "sending").assert_outcomes(passed=1)
    suite.run_unplugged("--replay", "-k", "sending").assert_outcomes(passed=1)
