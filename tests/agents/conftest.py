"""The real programs of `package.json`, run where they can reach nothing but loopback.

AGENT_PROGRAMS names the folder that they were installed in. The PATH is never searched for them.
A test that asks for `programs` is run again by a pytest of its own, in a new network namespace
and with an environment that is built here, so that no login or setting of the user's is in reach.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

INSIDE = "AGENT_TESTS_LEFT_NETWORK"
NETWORK = "/proc/self/ns/net"
UNSHARE = ["unshare", "--net", *(["--map-root-user"] if getattr(os, "geteuid", int)() else [])]
ISOLATED = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SYSTEM_PATH = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"]


def unavailable(reason):
    (pytest.fail if os.environ.get("REQUIRE_AGENTS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def programs():
    """The folder that holds `node_modules`."""
    folder = Path(os.environ.get("AGENT_PROGRAMS", "")).absolute()
    names = "claude", "codex", "opencode"
    installed = all((folder / "node_modules" / ".bin" / name).exists() for name in names)
    if not (os.environ.get("AGENT_PROGRAMS") and installed and shutil.which("node")):
        unavailable("AGENT_PROGRAMS names no folder with tests/agents/package.json installed")
    if INSIDE in os.environ:
        assert os.environ[INSIDE].startswith("net:")
        assert os.environ[INSIDE] != os.readlink(NETWORK)
    elif not shutil.which("unshare") or _isolated(["true"], {"PATH": _path(folder)}).returncode:
        unavailable("the agents run only without a network, and `unshare --net` does not work here")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if "programs" not in pyfuncitem.fixturenames or INSIDE in os.environ:
        return None
    folder, scratch = pyfuncitem.funcargs["programs"], pyfuncitem.funcargs["tmp_path"]
    env = {
        "PATH": _path(folder),
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "AGENT_PROGRAMS": str(folder),
        "REQUIRE_AGENTS": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        INSIDE: os.readlink(NETWORK),
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-pagent_replay",
        "-pno:cacheprovider",
    ]
    inner = _isolated([*command, pyfuncitem.nodeid], env, pyfuncitem.config.rootpath)
    if inner.returncode or "1 passed" not in inner.stdout:
        pytest.fail(inner.stdout + inner.stderr, pytrace=False)
    return True


def _path(folder):
    node = os.path.dirname(shutil.which("node"))
    return os.pathsep.join([str(folder / "node_modules" / ".bin"), node, *SYSTEM_PATH])


def _isolated(command, env, cwd=None):
    return subprocess.run(
        [*ISOLATED, *command],
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
