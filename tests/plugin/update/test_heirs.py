"""Renamed tests whose cassettes have not followed yet, and cassettes that are unfinished."""

import shutil
import textwrap

import pytest

NO_PROOF = "-oagent_replay_prove=false"
SHOP = """
@pytest.fixture(scope="module")
def plan():
    return chat("Plan")

def test_plan(plan):
    pass

@pytest.mark.parametrize("n", ["one", "two"])
def test_case(n):
    chat(f"Case {len(n)} {n[-1]}")

def test_pure():
    pass
"""


def rename_file(it, name):
    new = it.suite.root / name
    new.parent.mkdir(exist_ok=True)
    (it.suite.root / "test_x.py").rename(new)


@pytest.fixture
def shop(project):
    it = project(SHOP)
    it.update(NO_PROOF, pays=3)
    return it


def test_a_renamed_test_with_no_marker_is_not_paid_for_by_a_plain_run(shop):
    shop.suite.edit("test_x.py", "test_case", "test_other")
    result = shop.run(pays=0).assert_outcomes(passed=2, failed=2)
    assert "2 tests: kept offline, as cassettes/test_x has cassettes that no test" in result.output
    shop.run("test_x.py::test_other[two]", pays=0).assert_outcomes(failed=1)
    shop.update(pays=0).assert_outcomes(passed=4)


@pytest.mark.parametrize("name", ["test_y.py", "unit/test_y.py"])
def test_nor_is_a_renamed_module_or_its_fixture(shop, name):
    rename_file(shop, name)
    shop.run(pays=0).assert_outcomes(passed=1, failed=2, errors=1)


@pytest.mark.parametrize("name", ["test_y.py", "unit/test_y.py"])
def test_nor_is_a_test_whose_file_and_function_were_both_renamed(shop, name):
    for old in "test_plan", "test_case", "test_pure":
        shop.suite.edit("test_x.py", old, f"{old}_anew")
    shop.suite.edit("test_x.py", "plan()", "plan_anew()")
    shop.suite.edit("test_x.py", "(plan)", "(plan_anew)")
    rename_file(shop, name)
    result = shop.run(pays=0).assert_outcomes(passed=1, failed=2, errors=1)
    assert "has lost its test" in result.output
    shop.update(NO_PROOF, pays=0).assert_outcomes(passed=4)
    shop.offline().assert_outcomes(passed=4)


CALLERS = {
    "child": "subprocess.run([sys.executable, '-c', FETCH, url], check=True)",
    "shell": "os.system(f'curl -qsS {url}')",
    "spawned": "in_a_child(url, 'spawn')",
    "forked": "in_a_child(url, 'fork')",
    "primp": "import primp; primp.get(url)",
    "primp's client": "import primp; primp.Client().get(url)",
    "curl_cffi": "import curl_cffi; curl_cffi.get(url)",
}


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("caller", CALLERS)
def test_nor_is_one_that_calls_by_a_child_or_a_native_client(project, provider, caller):
    pytest.importorskip("primp")
    pytest.importorskip("curl_cffi")
    it = project(f"""
        import multiprocessing, subprocess, sys, urllib.request
        FETCH = "import sys, urllib.request as it; it.urlopen(sys.argv[1])"

        def in_a_child(url, way):
            context = multiprocessing.get_context(way)
            child = context.Process(target=urllib.request.urlopen, args=[url])
            child.start()
            child.join()

        def test_old():
            url = word("url", "https://api.acme.test/a")
            {CALLERS[caller]}
        """)
    it.update(NO_PROOF, pays=1)
    it.suite.edit("test_x.py", "test_old", "test_new")
    rename_file(it, "test_y.py")
    assert "has lost its test" in it.run(pays=0).assert_outcomes(failed=1).output
    it.run(pays=1, url=f"{provider.url}/a").assert_outcomes(passed=1)
    it.update(NO_PROOF, pays=0).assert_outcomes(passed=1)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_nor_is_the_child_of_a_wide_fixture(project):
    it = project("""
        @pytest.fixture(scope="module")
        def old_page():
            os.system("curl -qsS https://api.acme.test/a")

        def test_old(old_page): pass
        """)
    it.update(NO_PROOF, pays=1)
    it.suite.edit("test_x.py", "old", "new")
    rename_file(it, "test_y.py")
    assert "has lost its test" in it.run(pays=0).output


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("by_a_child", [True, False])
def test_other_children_are_watched_only_for_a_stray_that_has_calls_of_one(project, by_a_child):
    call = "os.system('curl -qsS https://api.acme.test/a')" if by_a_child else "chat('One')"
    it = project(f"def test_old(): {call}")
    it.update(NO_PROOF, pays=1)
    (it.suite.root / "test_x.py").unlink()
    live = f"""
        import subprocess, sys
        from unittest import mock

        ISSUER = (
            "import ssl; pem = ssl.get_server_certificate(('other.test', 443));"
            "from cryptography import x509;"
            "print(x509.load_pem_x509_certificate(pem.encode()).issuer)"
        )

        def test_nothing_is_searched_under_its_mocks():
            with mock.patch("os.scandir", side_effect=RuntimeError):
                assert (b"AGENT_REPLAY_PROXY" in subprocess.check_output("env")) is {by_a_child}

        def test_another_host_shows_its_own_certificate():
            assert b"agent-replay" not in subprocess.check_output([sys.executable, "-c", ISSUER])
        """
    it.suite.write("test_live.py", live)
    it.run(pays=0).assert_outcomes(passed=2)


def test_nor_is_one_that_has_left_its_folder_without_tests(project):
    it = project("def test_old(): chat('One')")
    rename_file(it, "old/test_x.py")
    it.update(NO_PROOF, pays=1)
    it.suite.edit("old/test_x.py", "test_old", "test_new")
    (it.suite.root / "old/test_x.py").rename(it.suite.root / "test_y.py")
    it.run(pays=0).assert_outcomes(failed=1)


def beside(it, name, tests):
    source = (it.suite.root / "test_x.py").read_text()
    it.suite.write(name, source.partition("@pytest.fixture")[0] + textwrap.dedent(tests))


def test_nor_is_one_that_moved_out_of_a_module_which_is_not_run_and_swallows_errors(shop):
    moved = """
        def test_moved():
            try:
                chat("Reworded too")
            except BaseException:
                pass
        """
    beside(shop, "test_y.py", moved)
    shop.suite.edit("test_x.py", "def test_case", "def helper")
    result = shop.run("test_y.py", pays=0).assert_outcomes(failed=1)
    assert "cassettes/test_x/test_case[" in result.output


def test_a_live_test_stays_live_while_no_stray_can_be_its_own(shop):
    live = """
        def test_same_host(): ask("a")
        def test_other_host(): httpx.get("http://other.test/a", verify=False)
        @pytest.mark.agent_replay(enabled=False)
        def test_meant_to_be_live(): ask("a")
        """
    beside(shop, "test_live.py", live)
    shop.suite.edit("test_x.py", '"two"]', '"two", "three"]')
    shop.run("test_x.py::test_case[three]", pays=1).assert_outcomes(passed=1)
    shop.suite.edit("test_x.py", '"one", "two", "three"', '"one"')  # As on another platform.
    shop.run(pays=3).assert_outcomes(passed=6)
    (shop.suite.root / "test_x.py").unlink()
    shop.run(pays=2).assert_outcomes(passed=2, failed=1)


def test_an_unfinished_cassette_follows_its_test(project):
    it = project("""
        class TestOld:
            @pytest.mark.parametrize("n", [1])
            def test_job(self, n):
                chat("One"), chat("Two")
                assert not word("bug")
                chat("Three")

        def test_by_hand():
            with use_cassette("cassettes/test_x/job.jsonl", mode="record"):
                chat("One"), chat("Two")
                assert not word("bug")
        """)
    it.run("--record", pays=4, bug="1").assert_outcomes(failed=2)
    it.suite.edit("test_x.py", "TestOld", "TestNew")
    result = it.update(NO_PROOF, pays=1).assert_outcomes(passed=2)
    assert "moved 1 cassette" in result.output
    assert sorted(name.partition(".")[0] for name in it.files()) == ["TestNew", "job"]
