"""A client that lacks a private name which we rely on fails the covered tests, and no others."""

import re
import shutil
from importlib import metadata
from importlib.util import find_spec

import pytest

TESTS = """
    @pytest.fixture(scope="module")
    def wide(): ask("a")

    def test_unmarked(): import {module}

    @pytest.mark.agent_replay
    def test_marked(): ask("a")

    @pytest.mark.agent_replay
    def test_with_a_fixture(wide): pass

    def test_unmarked_again(): import {module}
"""


def release_without(suite, package, name):
    """Give the suite a copy of the package in which `name` has been renamed."""
    spec = find_spec(package)
    if spec is None:
        pytest.skip(f"{package} is not installed")
    copy = suite.root / package
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(spec.submodule_search_locations[0], copy, ignore=ignore)
    for path in list(copy.rglob("*.py")):
        source = path.read_bytes()
        path.unlink()
        renamed = path.with_stem("_renamed") if path.stem == name else path
        renamed.write_bytes(re.sub(rb"\b%s\b" % name.encode(), b"_renamed", source))


def assert_names(result, package, name):
    version = metadata.version({"grpc": "grpcio"}.get(package, package))
    assert re.search(f"Cannot intercept {package} {version}, .*{name}", result.output)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("aiohttp", "_payload"),
        ("aiohttp.web", "_handle_request"),
        ("grpc", "_channel"),
        ("httpx2", "_pool"),
        ("urllib3", "_raise_timeout"),
        ("websockets.sync.client", "get_in_progress"),
    ],
)
def test_only_covered_tests_fail_and_they_name_the_version(chat_suite, provider, module, name):
    package = module.partition(".")[0]
    suite = chat_suite(TESTS.format(module=module))
    release_without(suite, package, name)
    result = suite.run("test_x.py").assert_outcomes(passed=2, errors=2)
    assert_names(result, package, name)
    assert not provider.requests


def test_a_test_that_imports_it_late_cannot_swallow_the_error(chat_suite):
    suite = chat_suite("""
        @pytest.mark.agent_replay
        def test_marked():
            try:
                import urllib3
            except BaseException:
                pass
    """)
    release_without(suite, "urllib3", "_make_request")
    assert_names(suite.run("test_x.py").assert_outcomes(failed=1), "urllib3", "_make_request")


def test_a_wide_fixture_is_not_set_up_for_a_covered_test_to_come(chat_suite, provider):
    suite = chat_suite("""
        import urllib3

        @pytest.fixture(scope="module")
        def wide(): urllib3.request("GET", "http://api.example.test/")

        def test_unmarked(wide): pass
        def test_unrelated(): pass

        @pytest.mark.agent_replay
        def test_marked(wide): pass
    """)
    release_without(suite, "urllib3", "_make_request")
    result = suite.run("test_x.py").assert_outcomes(passed=1, errors=2)
    assert_names(result, "urllib3", "_make_request")
    assert not provider.requests


def test_mcp_fails_only_the_tests_that_list_a_server(chat_suite):
    name = "_create_platform_compatible_process"
    suite = chat_suite("""
        import mcp

        @pytest.mark.agent_replay
        def test_without_servers(): pass

        @pytest.mark.agent_replay(mcp=["shop"])
        def test_with_a_server(): pass
    """)
    release_without(suite, "mcp", name)
    assert_names(suite.run("test_x.py").assert_outcomes(passed=1, errors=1), "mcp", name)


def test_a_folder_that_only_has_a_clients_name_is_no_client(chat_suite):
    if find_spec("grpc"):
        pytest.skip("grpc is installed")
    suite = chat_suite("import grpc\n@pytest.mark.agent_replay\ndef test_marked(): pass")
    suite.write("grpc/__init__.py", "")
    suite.run().assert_outcomes(passed=1)
