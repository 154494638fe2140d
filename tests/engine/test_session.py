"""When a cassette is written, finished and replaced, and what goes out unrecorded."""

import contextlib
import json
import os
import re
from functools import partial
from pathlib import Path

import httpx2
import pytest

from pytest_agentreplay import (
    AgentReplayError,
    CassetteMiss,
    Journal,
    recorded,
    use_cassette,
)
from tests.support import seams
from tests.support.provider import DROP, Raw, error
from tests.support.stand_ins import PLACEHOLDER, stand_in

URL = "http://api.example.test/things"
SECRET = "q7Zp2mVx9LkT4wRb"


def types(path):
    return [json.loads(line)["type"] for line in path.read_bytes().splitlines()]


def new_file(bench):
    return bench.path.with_name("cassette.jsonl.new")


@contextlib.contextmanager
def failing(bench, mode):
    with pytest.raises(ZeroDivisionError), bench.open(mode) as replay:  # noqa: PT012
        yield replay
        raise ZeroDivisionError


def test_auto_mode_records_until_the_cassette_is_finished(bench):
    with failing(bench, "auto"):
        bench.ask("a")
    bench.replay(lambda _: bench.ask("a"))
    assert types(bench.path) == ["call"]
    for _ in range(2):
        with bench.open("auto"):
            bench.ask("a")
        assert types(bench.path) == ["call", "finished"]
    with pytest.raises(CassetteMiss), bench.open("auto"):
        bench.ask("b")
    bench.record(lambda _: bench.ask("b"))
    assert types(bench.path) == ["call", "finished"] * 2


@pytest.mark.parametrize("mode", ["auto", "record", "fresh"])
def test_a_block_with_no_call_gets_no_file(bench, mode):
    with bench.open(mode):
        pass
    assert not bench.path.exists()


def test_a_swallowed_refusal_leaves_the_cassette_unfinished(bench):
    with pytest.raises(AgentReplayError, match="nested"), bench.open("record"):  # noqa: PT012
        bench.ask("a")
        with contextlib.suppress(BaseException):
            bench.client.post(URL, content="[" * 300 + "]" * 300)
    assert types(bench.path) == ["call"]


def test_a_line_says_when_and_in_which_order_it_was_made(bench):
    bench.record(lambda _: [bench.ask("a"), bench.ask("b")])
    first, second = bench.lines()
    assert (first.get("seq", 0), second["seq"]) == (0, 1)
    assert re.fullmatch(r"\d{4}-.*Z", first["at"])
    assert re.fullmatch(r"[0-9a-f]{8}", first["run"])
    assert re.fullmatch(r"0\.\d{1,3}|[1-9]\d?\.\d{1,3}", str(first.get("seconds", 0.0)))


def test_fresh_writes_in_place_at_first_and_then_replaces_only_after_a_pass(bench):
    with failing(bench, "fresh"):
        bench.ask("a")
    old = bench.text()
    for prompts in "bc", "de":
        with failing(bench, "fresh"):
            list(map(bench.ask, prompts))
        assert (bench.text(), types(new_file(bench))) == (old, ["call", "call"])
    with bench.open("fresh"):
        answer = bench.ask("a")
    assert (types(bench.path), new_file(bench).exists()) == (["call", "finished"], False)
    assert bench.replay(lambda _: bench.ask("a")) == answer == "answer 6 to: a"


def test_recording_leaves_a_fresh_cassette_that_awaits_acceptance_alone(bench):
    new_file(bench).write_text("kept")
    bench.record(lambda _: bench.ask("a"))
    assert new_file(bench).read_text() == "kept"


def test_a_stream_that_outlives_a_fresh_run_goes_into_the_accepted_cassette(bench, provider):
    bench.record(lambda _: bench.ask("a"))
    provider.queue(Raw(chunks=[b"one", b"two"]))
    with contextlib.ExitStack() as later:
        with bench.open("fresh"):
            arriving = later.enter_context(bench.client.stream("GET", URL)).iter_raw()
            next(arriving)
        list(arriving)
    assert not new_file(bench).exists()
    assert bench.replay(lambda _: bench.client.get(URL).content) == b"onetwo"


def test_a_cassette_that_cannot_be_replaced_says_where_the_new_one_is(bench):
    bench.record(lambda _: bench.ask("a"))
    with pytest.raises(AgentReplayError, match=r"is in .*\.new"), bench.open("fresh"):  # noqa: PT012
        bench.ask("b")
        bench.path.unlink()
        bench.path.mkdir()
    assert types(new_file(bench)) == ["call", "finished"]


def test_a_cassette_in_a_folder_that_is_not_there_yet_is_written(bench):
    bench.path = bench.path.parent / "a" / "b" / "c.jsonl"
    assert bench.record(lambda _: bench.ask("a")) == bench.replay(lambda _: bench.ask("a"))


def test_a_cassette_that_cannot_be_opened_is_named_before_anything_is_paid(bench, provider):
    with pytest.raises(AgentReplayError, match="not made") as caught, bench.open("record"):  # noqa: PT012
        bench.path.mkdir()
        bench.ask("a")
    assert (str(caught.value).count(bench.path.name), provider.requests) == (1, [])


@pytest.fixture
def break_the_disk(bench, monkeypatch, tmp_path):
    """From then on, appending to the cassette fails. With `everywhere`, to any file."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("os.path.expanduser", lambda path: str(path).replace("~", str(tmp_path)))

    def break_it(everywhere=False):
        def failing_write(write, file, data):
            if everywhere or Path(file.name) == bench.path:
                raise OSError(28, "No space left on device")
            write(file, data)

        seams.wrap_writes(monkeypatch.setattr, lambda write: partial(failing_write, write))

    return break_it


def test_after_a_failed_write_calls_in_flight_are_rescued_and_no_more_are_made(
    bench, provider, break_the_disk
):
    provider.routes["/things"] = Raw(chunks=[b"in flight"])

    def script(_):
        bench.ask("a")
        with bench.client.stream("GET", URL) as reply:
            break_the_disk()
            with contextlib.suppress(BaseException):
                bench.ask("b")
            reply.read()
        bench.ask("c")

    with pytest.raises(AgentReplayError, match="No space left on device") as caught:
        bench.record(script)
    assert len(provider.requests) == 3
    bench.path = Path(re.search(r"safe in (.*?\.jsonl)", str(caught.value))[1])
    bench.replay(lambda _: [bench.ask("a"), bench.ask("b"), bench.client.get(URL)])


@pytest.mark.parametrize(
    ("prompts", "message"), [("", "Its calls are all there"), ("b", "No other folder could take")]
)
def test_a_failed_write_says_what_is_lost(bench, break_the_disk, prompts, message):
    with pytest.raises(AgentReplayError, match=message), bench.open("record"):  # noqa: PT012
        bench.ask("a")
        break_the_disk(everywhere=True)
        list(map(bench.ask, prompts))


def test_the_file_is_synced_when_it_is_finished_and_when_a_call_is_rescued(
    bench, monkeypatch, break_the_disk
):
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    with bench.open("record"):
        bench.ask("a")
        assert not synced
    assert len(synced) == 1
    break_the_disk()
    with pytest.raises(AgentReplayError, match="is safe in"):
        bench.record(lambda _: bench.ask("b"))
    assert len(synced) == 2


def test_mode_off_reads_and_writes_nothing(bench):
    bench.path.mkdir()
    with bench.open("off") as replay:
        assert bench.ask("a") == replay.calls[0].text


def test_a_refusal_names_the_cassette_as_it_can_be_typed(bench, monkeypatch):
    bench.record(lambda _: bench.ask("a"))
    (line,) = bench.lines()
    bench.path.write_text(json.dumps({**line, "response": {"status": 200, "base64": "AAAA!"}}))
    monkeypatch.chdir(bench.path.parent)
    replays = []
    with pytest.raises(AgentReplayError, match=r"^cassette\.jsonl: the response of .* malformed"):
        bench.replay(lambda replay: (replays.append(replay), bench.ask("a")))
    assert replays[0].calls[0].response is None


@pytest.mark.parametrize(
    ("url", "settings"),
    [
        (URL, {}),
        (URL, {"live_hosts": "api.example.test"}),
        ("https://api.openai.com/v1/traces", {}),
    ],
)
def test_a_placeholder_for_a_key_is_never_sent(bench, provider, monkeypatch, url, settings):
    with contextlib.suppress(AgentReplayError), bench.open("auto", **settings):
        key = os.environ["OPENAI_API_KEY"]
        assert PLACEHOLDER in key
        bench.client.post(url, headers={"authorization": f"Bearer {key}"})
    assert provider.requests == []


@pytest.mark.parametrize(
    ("path", "settings"),
    [("/api/chat", {"live_hosts": "127.0.0.1"}), ("/db", {}), ("/db", {"live_hosts": "127.0.0.1"})],
)
def test_loopback_traffic_that_is_left_alone_stays_so_beside_routes(
    bench, provider, path, settings
):
    with bench.open("replay", **settings) as replay:
        replay.routes.get("/other").respond(418)
        bench.client.post(provider.url + path, json={"model": "m", "messages": []})
        assert bench.client.get(f"{provider.url}/other").status_code == 418
    assert len(provider.requests) == 1


def test_a_host_that_is_in_both_lists_is_recorded(bench):
    hosts = ["api.example.test"]
    bench.record(lambda _: bench.ask("a"), live_hosts=hosts, record_hosts=hosts)
    assert len(bench.lines()) == 1


def test_a_scheme_that_is_not_http_is_left_to_the_client(bench):
    with bench.open("replay"), pytest.raises(httpx2.UnsupportedProtocol):
        bench.client.get("ftp://api.example.test/a")


def test_a_login_is_live_while_recording_and_a_stand_in_on_replay(bench, provider):
    provider.routes["/token"] = Raw(body={"access_token": SECRET})

    def script(_):
        return bench.client.post("https://oauth2.googleapis.com/token").json()["access_token"]

    assert (bench.record(script), bench.replay(script)) == (SECRET, "__REDACTED__")
    assert not bench.path.exists()


def test_a_recorded_token_is_fetched_again_for_new_calls_and_never_written(bench, provider):
    provider.routes["/token"] = Raw(body={"access_token": SECRET})

    def script(*prompts):
        reply = bench.client.post("http://api.example.test/token", data={"grant_type": "a"})
        token = reply.json()["access_token"]
        return [token, *(bench.ask(f"{prompt} {token}") for prompt in prompts)][0]

    assert bench.record(lambda _: script()) == bench.record(lambda _: script("a")) == SECRET
    assert bench.replay(lambda _: script("a")) == stand_in(SECRET)
    assert (len(bench.lines()), SECRET in bench.text()) == (2, False)
    provider.routes["/token"] = DROP
    with bench.open("record"), pytest.raises(httpx2.TransportError):
        script()


def test_a_secret_that_shows_only_in_a_replayed_call_is_taken_out(bench):
    bench.record(lambda _: bench.ask("known"))
    with bench.open("record"):
        bench.ask(f"Use {SECRET}")
        bench.ask("known", headers={"x-api-key": SECRET})
    assert SECRET not in bench.text()


def test_a_secret_that_shows_between_two_recorded_calls_is_taken_out_of_the_first(bench):
    with bench.open("record"):
        bench.ask(f"Use {SECRET}")
        bench.ask("b", headers={"x-api-key": SECRET})
    assert SECRET not in bench.text()


def test_a_secret_is_never_on_disk_even_before_the_run_ends(bench, provider, monkeypatch):
    provider.queue(Raw(body={"access_token": SECRET}))
    with bench.open("record"):
        bench.client.get(URL)
        bench.client.get(URL, params={"api_key": SECRET[::-1], "note": SECRET[::-1]})
        assert SECRET not in bench.text()
        assert SECRET[::-1] not in bench.text()


def test_reading_too_far_shows_no_secret_that_only_a_replayed_call_had(bench, provider):
    provider.queue(Raw(chunks=[b"one"]))
    url = f"{URL}/{SECRET}"
    with bench.open("record"), bench.client.stream("GET", url):
        pass
    assert SECRET not in bench.misses(lambda _: bench.client.get(url, headers={"token": SECRET}))


def test_the_variable_behind_an_endpoint_is_noted_for_each_call_that_used_it(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://api.example.test/v1")
    with bench.open("record"):
        bench.ask("a")
        bench.ask("a", url="http://other.example.test/v1/chat/completions")
    noted = [list(line.get("volatile", {}).get("env", ())) for line in bench.lines()]
    assert noted == [["OPENAI_BASE_URL"], []]


def test_a_run_notes_twice_what_it_renamed(bench):
    bench.record(lambda _: bench.ask("open ORD-1"))
    bench.record(
        lambda _: list(map(bench.ask, ["open ORD-2", "a", "b", "c"])), volatile=[r"ORD-\d"]
    )
    noted = [len(line.get("volatile", {}).get("renamed", ())) for line in bench.lines()]
    assert noted == [0, 1, 1, 0]


def test_a_function_of_an_outer_cassette_is_no_parent_in_an_inner_one(bench, tmp_path):
    @recorded
    def outer():
        with bench.open("record"):
            return bench.ask("a")

    with use_cassette(tmp_path / "outer.jsonl", "record"):
        answer = outer()
    assert bench.replay(lambda _: bench.ask("a")) == answer


def test_a_window_answers_as_often_as_it_is_asked(bench):
    def script(replay):
        def ask():
            return bench.ask("a")

        return [replay.window("2026-01-01", "2026-01-02", ask) for _ in range(2)]

    assert bench.record(script) == bench.replay(script) == ["answer 1 to: a"] * 2
    assert [line["key"]["occurrence"] for line in bench.lines("window")] == [0]


def test_a_miss_is_not_followed_by_a_report_of_unused_calls(bench):
    bench.record(lambda _: bench.ask("a"))
    with (
        pytest.raises(CassetteMiss),
        bench.open("replay", all_used=True) as replay,
        contextlib.suppress(CassetteMiss),
    ):
        bench.ask("b")
    assert [event["kind"] for event in replay.events] == ["miss"]


def test_a_window_fixes_no_volatile_value(bench):
    def script(replay, order):
        replay.window("2026-01-01", "2026-01-02", int, name="w", signature="ORD-1")
        return bench.ask(order)

    bench.record(lambda replay: script(replay, "ORD-1"))
    answer = bench.replay(lambda replay: script(replay, "ORD-2"), volatile=[r"ORD-\d"])
    assert answer.endswith("ORD-2")


def test_mode_off_writes_nothing_for_a_secret_that_shows_late(bench):
    with bench.open("off") as replay:
        bench.ask(SECRET)
        replay.secret(SECRET)
    assert not bench.path.exists()


def test_outside_pytest_the_projects_folder_is_the_root(bench, monkeypatch, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.pytest.ini_options]")
    monkeypatch.chdir(tmp_path)
    seams.leave_pytest(monkeypatch)
    bench.record(lambda _: bench.ask(str(tmp_path)))
    assert bench.lines()[0]["request"]["json"]["messages"][0]["content"] == "<replay:root>"


def test_a_block_expects_the_calls_of_a_teardown_too(bench):
    bench.record(lambda _: [bench.ask("a"), bench.ask("b")])
    bench.path.write_text(bench.text().replace('"seq":1', '"seq":1,"teardown":true'))
    assert [line.get("teardown") for line in bench.lines()] == [None, True]
    bench.misses(lambda _: bench.ask("a"), all_used=True)
    bench.replay(lambda _: [bench.ask("a"), bench.ask("b")], all_used=True)


def test_a_call_is_on_disk_and_in_the_journal_before_its_block_ends(bench, tmp_path):
    journal = Journal(tmp_path / "journal")
    with bench.open("record", journal=journal, run_id="run"):
        bench.ask("a")
        assert types(bench.path) == ["call"]
        assert [event["kind"] for event in journal.read_from("run", 0)] == ["recorded"]
    assert types(bench.path) == ["call", "finished"]


@pytest.mark.parametrize("mode", ["record", "fresh"])
@pytest.mark.parametrize("has_old", [True, False])
def test_a_worker_replays_what_another_recorded_while_it_waited(bench, provider, mode, has_old):
    if has_old:
        bench.record(lambda _: bench.ask("old"))
    with bench.open(mode) as replay:
        with failing(bench, mode):
            bench.ask("a")
        seams.catch_up(replay)
        assert bench.ask("a") == f"answer {1 + has_old} to: a"
        assert replay.calls[0].replayed
    assert not new_file(bench).exists()
    assert len(bench.lines()) == 1 + (has_old and mode == "record")
    assert types(bench.path)[-1] == "finished"


def test_catching_up_takes_in_all_that_others_wrote_and_none_of_its_own(bench, provider):
    @recorded
    def tool():
        return bench.ask("inside")

    @recorded
    def early():
        return 1

    def theirs(name):
        statuses = [bench.client.get(URL).status_code]
        return tool(), bench.ask("long " * 100, user=name), statuses

    bench.record(lambda _: [bench.ask("old", user="x"), early(), bench.ask("unused")])
    with bench.open("record", ignore=["user"]) as replay:
        bench.ask("old", user="y"), early(), bench.ask("mine", user="x")
        provider.queue(error(500))
        answers = bench.record(lambda _: theirs("x"))
        seams.catch_up(replay)
        assert theirs("y") == answers
        bench.ask("old", user="x"), bench.ask("mine", user="y")
        assert [call.replayed for call in replay.calls[2:]] == [True] * 3 + [False] * 2


def test_a_stale_fresh_cassette_is_not_resumed_by_a_run_that_only_records(bench):
    new_file(bench).write_text("")
    bench.record(lambda replay: [seams.catch_up(replay), bench.ask("a")])
    assert new_file(bench).read_text() == ""


def test_a_call_is_counted_within_its_parent_and_no_other(bench):
    bench.record(lambda _: bench.client.get(URL))
    bench.replay(lambda _: bench.client.get(URL))
    (line,) = bench.lines()
    bench.path.write_text(json.dumps({**line, "key": {**line["key"], "parent": "other.0"}}))
    bench.misses(lambda _: bench.client.get(URL))


@pytest.mark.parametrize("is_accepted", [True, False])
def test_a_fresh_cassette_is_resumed_wherever_another_worker_left_it(bench, is_accepted):
    bench.record(lambda _: bench.ask("old"))
    with failing(bench, "fresh") as replay:
        with bench.open("fresh") if is_accepted else failing(bench, "fresh"):
            answers = bench.ask("a"), bench.ask("b")
        seams.catch_up(replay)
        assert (bench.ask("a"), bench.ask("b")) == answers
        bench.ask("c")
    resumed = bench.path if is_accepted else new_file(bench)
    assert (types(resumed).count("call"), new_file(bench).exists()) == (3, not is_accepted)


def test_a_script_answers_before_the_cassette_and_takes_no_place_in_it(bench, provider):
    with bench.open("record") as replay:
        replay.script("given")
        texts = [bench.ask("a") for _ in range(2)]
    assert [call.text for call in replay.calls] == texts
    assert (texts[0], len(provider.requests)) == ("given", 1)
    assert [line["key"]["occurrence"] for line in bench.lines()] == [0]


def test_a_budget_refuses_a_live_call_and_what_was_paid_for_is_kept(bench, provider):
    def script(replay):
        bench.ask("a")
        with pytest.raises(BaseException, match=r"budget .* is spent"):
            bench.ask("b")
        assert [event["kind"] for event in replay.events] == ["recorded", "error"]
        ended.append(True)

    ended = []
    with pytest.raises(AgentReplayError, match=r"budget .* is spent"):
        bench.record(script, budget=1e-9)
    assert (ended, types(bench.path), len(provider.requests)) == ([True], ["call"], 1)
