"""What tests of behaviour need of the product, and cannot have by a public name.

Outside `tests/unit`, this is the place for private names. When the product's insides change, mend
the seam, and leave its tests as they are. Each seam imports for itself, so one that is out of date
fails only the tests that use it. `patch` is a `pytest.MonkeyPatch`.
"""

import importlib
import os
import time

# Each constant, in every module that has its own name for it.
LIMITS = {
    "request": ["_matching.content.MAX_BODY"],
    "response": ["_engine.recording.MAX_BODY"],
    "export": ["_vcr.exporting.MAX_BODY"],
    "items written": ["_cassette.splitting.MAX_ITEMS"],
    "items read": ["_cassette.parts.MAX_ITEMS"],
    "request read": ["_cassette.parts.MAX_BODY"],
    "unfolded": [f"_cassette.{name}.MAX_UNFOLDED" for name in ("packing", "parts", "reading")],
}
PATIENCE = {
    "earlier call": [f"_engine.order._{end}_PATIENCE_SECONDS" for end in ("LEAST", "MOST")],
    "busy thread": ["_engine.turns._MOST_RUNNING_SECONDS"],
    "head start": ["_engine.turns._HEAD_START_SECONDS"],
    "late caller": ["_engine.turns._LATE_SECONDS"],
    "aiohttp body": ["_clients.aiohttp._MOMENT_SECONDS"],
    "earlier MCP call": ["_clients.mcp.player._PATIENCE_SECONDS"],
    "MCP answer": ["_clients.mcp.player._PATIENCE_FOR_NO_ANSWER"],
    "WebSocket message": ["_engine.conversation._PATIENCE_SECONDS"],
    "silence": ["_clients.proxy.any_host._SECONDS_OF_SILENCE"],
    "hang-up": ["_clients.proxy.relay._SECONDS_TO_HANG_UP"],
}
EXPLAINING = ("_explain", "_plugin", "_providers", "_review", "drift.py")
"""The folders and files whose code says what has changed, and what that costs."""
SWEEPING = ("sweep.py", "index.py")
"""The files whose code looks for a new secret in what the run has written."""
READING_SOURCES = "project_texts.py"
"""The file whose code reads the project's sources, once, at the first call that is not recorded."""
MODULES = {"children": "_children.host", "secrets": "_secrets"}

IMPATIENT_WATCHDOG = """
from pytest_agentreplay._plugin import watchdog

watchdog.PATIENCE_SECONDS = 0.2
"""
"""A `conftest.py` under which a test that hangs after a miss is ended soon."""

RUN_AGAIN = "from pytest_agentreplay._plugin.reruns import run_again\n"
"""The start of a `conftest.py` that runs some tests again in a new process."""


def _module(name):
    return importlib.import_module(f"pytest_agentreplay.{name}")


def _set(patch, name, value):
    module, _, attribute = name.rpartition(".")
    patch.setattr(_module(module), attribute, value)


def _runtime():
    return _module("_engine.runtime").runtime


# Another machine, or another process


def set_folders(patch, root="", basetemp="", tmp_path=""):
    """Have the folders of a pytest run elsewhere. `tmp_path` is a name within `basetemp`."""
    folders = _module("_support.folders").Folders(str(root), str(basetemp), tmp_path)
    patch.setattr(_runtime(), "folders", folders)


def forget_generated_ids(patch):
    """As a new process, which has generated none."""
    patch.setattr(_runtime().generated, "generations", [_module("_support.generated").Ids()])


def leave_pytest(patch):
    """`use_cassette` then finds its project by the working folder, as in a script."""
    patch.setattr(_runtime(), "project", None)


def listen_on_a_port(patch):
    """Children and MCP stubs then reach this process as they do on macOS and Windows."""
    _set(patch, "_clients.listener._HAS_NAMES", False)


# Limits and time


def set_limit(patch, what, value):
    for name in LIMITS[what]:
        _set(patch, name, value)


def set_patience(patch, what, seconds):
    """How long the product waits for `what`."""
    for name in PATIENCE[what]:
        _set(patch, name, seconds)


def count_pauses(patch, meanwhile=lambda count: None):
    """Gives the list of replay's waits. None is slept, and its clock moves a second with each."""
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        meanwhile(len(waits))

    async def pause(seconds):
        if seconds:
            sleep(seconds)

    _set(patch, "_engine.playback._sleep", sleep)
    _set(patch, "_engine.playback._pause", pause)
    _set(patch, "_engine.playback.clock", lambda: len(waits))
    return waits


def time_live_call(patch, start, end):
    """The next live call begins and ends at these readings of the clock."""
    _set(patch, "_engine.recording.clock", iter([start, end]).__next__)


# The disk


def wrap_writes(set_attribute, wrap):
    """`wrap(write)` stands in for `write(file, data)`, by which all bytes reach a file."""
    files = _module("_support.files")
    set_attribute(files, "_write", wrap(files._write))


def reach_the_disk_through_os(set_attribute):
    """The product goes beneath `os`, where neither a planted fault nor blockbuster would see it."""
    set_attribute(_module("_support.disk"), "_system", os)


def slow_down_reading(patch, seconds):
    """Each time that a cassette is read ahead for an event loop takes this much longer."""
    session = _module("_engine.session").Session
    prepare = session.prepare

    def slowly(self):
        time.sleep(seconds)
        prepare(self)

    patch.setattr(session, "prepare", slowly)


# Steps that only a whole pytest run, or a coding agent's, takes by itself


def catch_up(replay):
    """Take in what others have recorded, as an xdist worker does when its turn has come."""
    replay._session.catch_up()


def declare_folder(replay, kind, folder):
    """Have the folder renamed, as `run_agent` does with its `cwd`."""
    replay._session.declare_folder(kind, folder)


def prune(path, lines, totals=None):
    """Drop these parsed lines, as a prune does with those that no test has used."""
    store = _module("_cassette.changing")
    dropped = {(line["run"], line.get("seq", 0)) for line in lines}
    totals = totals and _module("_cassette.lines").Totals(**totals)
    (applied,) = store.apply([store.Revision(path, "", dropped, totals=totals)])
    assert not applied.problem


# What the product knows, to check that a list is complete or that a module stays unloaded


def short_flags():
    return _module("_plugin.options").SHORT_FLAGS


def module_for(what):
    """Its full name. It is imported, so that no test looks for a module that is gone."""
    return _module(MODULES[what]).__name__


def vcrpy_calls(path):
    """Each has a public `Request` and `Response`. vcrpy itself cannot read all such files."""
    return _module("_vcr.reading").read(path)


def own_high_ports(patch):
    """As if this process had bound every port that the system hands out."""
    patch.setattr(_module("_isolation.ports"), "bound", {*range(32768, 65536)})


def set_home(patch, home):
    """Also one of another system, which this one would not take for a full path."""
    homes = (("<replay:home>", home),)
    patch.setattr(_module("_engine.state"), "homes", lambda: homes)


def temporary_name(patch, folder):
    """A name as `tempfile` would have made it in another machine's folder, and its only one."""
    name = os.urandom(4).hex()
    patch.setattr(_runtime().generated, "_temporary", {name: folder})
    return name


def store_no_places(patch):
    patch.setattr(_module("_matching.volatile.places").Places, "edits", lambda *_: [])
    patch.setattr(_module("_engine.writer"), "unnamed", lambda folder, homes: folder)
