"""Kills each job that writes cassettes at random moments, and fails each of its writes.

Every job runs in a fork of this process, so that the moment falls in the work and not in start-up.
"""

import contextlib
import errno
import fcntl
import inspect
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import traceback
import warnings
from collections import Counter
from http.server import ThreadingHTTPServer
from pathlib import Path

import genai_prices.data  # noqa: F401  Or an update would spend most of its time loading it.
import httpx2
import pytest

from benchmarks.provider import Handler, prose
from pytest_agentreplay import AgentReplayError, use_cassette
from tests.support import seams
from tests.support.command import main as command
from tests.support.command import output_of

for name in "import", "scrub":
    output_of(name, "--help")  # Or each fork would load the command.

TURNS = 12
ROOT = Path(__file__).parents[1]
CASSETTE = Path("cassettes/test_job/test_job.jsonl")
NEW = CASSETTE.with_suffix(".jsonl.new")


class Counting(Handler):
    """Each answer says how many times its request has been paid for."""

    paid = Counter()  # noqa: RUF012

    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        self.paid[request] += 1
        self.send_response(200)
        self.send_header("content-length", 4)
        self.end_headers()
        self.wfile.write(b"%4d" % self.paid[request])


class Quiet(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Its clients are killed all the time."""


@contextlib.contextmanager
def provider():
    """In a process of its own, as this one must have no threads when it forks."""
    with Quiet(("127.0.0.1", 0), Counting) as server:
        child = fork(server.serve_forever)
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def fork(work):
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def converse(url, topic, turns=TURNS, heard=lambda answer: None, edited_from=TURNS):
    messages, answers = [], []
    with httpx2.Client(verify=False) as client:
        for turn in range(turns):
            text = f"{topic} {prose(turn, 500)}{' Edited.' * (turn >= edited_from)}"
            messages.append({"role": "user", "content": text})
            answers.append(int(client.post(url, json={"model": "m", "messages": messages}).text))
            heard(answers[-1])
    return answers


class Job:
    """`prepare` fills the current folder, `run` is what gets hurt, and `check` looks afterwards."""

    def __init__(self, url):
        self.url, self.topic = url, f"topic-{os.urandom(8).hex()}"

    def talk(self, mode, path=CASSETTE, **options):
        with use_cassette(path, mode):
            return converse(self.url, self.topic, **options)

    def prepare(self):
        self.talk("record")
        self.before = CASSETTE.read_bytes()

    def received(self):
        return list(map(int, Path("log").read_text().split())) if Path("log").exists() else []

    def talk_and_log(self, mode, began):
        with open("log", "w", buffering=1) as log:
            began()
            self.talk(mode, heard=lambda answer: print(answer, file=log))


class Record(Job):
    def prepare(self):
        pass

    def run(self, began):
        self.talk_and_log("record", began)

    def check(self, killed):
        received, answers = self.received(), self.talk("record")
        assert answers[: len(received)] == received, "a finished call was paid for again"
        assert killed or answers == [1] * TURNS, "a paid call was lost"
        assert self.talk("replay") == answers


class Fresh(Job):
    def run(self, began):
        self.talk_and_log("fresh", began)

    def check(self, killed):
        received = self.received()
        if CASSETTE.read_bytes() != self.before:
            assert self.talk("replay") == [2] * TURNS, "the old cassette was harmed"
        elif received:
            assert self.talk("replay", NEW, turns=len(received)) == received, "a call was lost"
        assert self.talk("fresh") == self.talk("replay")


class Rewrite(Job):
    """The cassette is at all times the old one or the new one, and a second run completes it."""

    def check(self, killed):
        after = CASSETTE.read_bytes() if CASSETTE.exists() else None
        os.waitpid(fork(lambda: self.run(lambda: None)), 0)
        assert self.is_done(), "the next run did not recover"
        assert after in (self.before, CASSETTE.read_bytes()), "the cassette was left half done"


class Scrub(Rewrite):
    def run(self, began):
        os.environ["LEAKED"] = self.topic
        began()
        quietly(command, ["scrub", "cassettes", "--env", "LEAKED"])

    def is_done(self):
        return self.topic not in CASSETTE.read_text() and self.talk("replay") == [1] * TURNS


class Prune(Rewrite):
    def prepare(self):
        super().prepare()
        call = f"converse({self.url!r}, {self.topic!r}, 3)"
        Path("test_job.py").write_text(f"from {__name__} import converse\ndef test_job(): {call}")
        Path("pytest.ini").touch()

    def run(self, began):
        class Start:
            @pytest.hookimpl(tryfirst=True)
            def pytest_sessionfinish(self):
                began()

        run_pytest(Start(), "--agent-replay-prune")

    def is_done(self):
        kept = CASSETTE.read_text().count('"type":"call"')
        return kept == 3 and self.talk("replay", turns=3) == [1] * 3


class Update(Job):
    """The first calls are too old, and come back under their own keys. The rest have changed."""

    OLD = 4

    def prepare(self):
        super().prepare()
        self.before = re.sub(rb'"at":"\d{4}', b'"at":"2020', self.before)
        CASSETTE.write_bytes(self.before)
        heard = "lambda answer: print(answer, file=log)"
        call = f"converse({self.url!r}, {self.topic!r}, heard={heard}, edited_from={self.OLD})"
        Path("test_job.py").write_text(
            f"from {__name__} import converse\n"
            f"def test_job():\n    with open('log', 'w', buffering=1) as log: {call}"
        )
        Path("pytest.ini").touch()

    def run(self, began):
        failures = []

        class Watch:
            def pytest_runtest_logstart(self):
                began()

            def pytest_runtest_logreport(self, report):
                failures.extend([report.longreprtext] * report.failed)

        run_pytest(Watch(), "--agent-replay-update", "--agent-replay-max-age=30")
        if failures:
            raise AgentReplayError(failures[0])

    def check(self, killed):
        received, after = self.received(), CASSETTE.read_bytes()
        os.waitpid(fork(lambda: self.run(lambda: None)), 0)
        answers = self.talk("replay", edited_from=self.OLD)
        assert after in (self.before, CASSETTE.read_bytes()), "the cassette was left half done"
        assert answers[: len(received)] == received, "a finished call was paid for again"
        once_more = [2] * self.OLD + [1] * (TURNS - self.OLD)
        assert killed or answers == once_more, "a paid call was lost"
        text = CASSETTE.read_text()
        assert text.count('"type":"call"') == TURNS, "an unused call was left"
        assert '"at":"2020' not in text, "an old call was left"


class Resume(Job):
    """A `--fresh` under pytest, which the same command goes on with after a kill."""

    def prepare(self):
        super().prepare()
        call = f"converse({self.url!r}, {self.topic!r}, heard=lambda it: print(it, file=log))"
        Path("test_job.py").write_text(
            f"from {__name__} import converse\n"
            f"def test_job():\n    with open('log', 'w', buffering=1) as log: {call}"
        )
        Path("pytest.ini").touch()

    def run(self, began):
        class Start:
            def pytest_runtest_logstart(self):
                began()

        run_pytest(Start(), "--fresh", "-p", "cacheprovider")

    def check(self, killed):
        received, is_old = self.received(), CASSETTE.read_bytes() == self.before
        assert is_old or self.talk("replay") == [2] * TURNS, "the old cassette was harmed"
        os.waitpid(fork(lambda: self.run(lambda: None)), 0)
        answers = self.talk("replay")
        assert min(answers) > 1, "an old call was left"
        if killed and is_old:
            assert answers[: len(received)] == received, "a finished call was paid for again"


class Retry(Job):
    """The test fails on new answers, which then leave a cassette that has older ones too.

    The job ends where the next attempt would start, since that only records.
    """

    KEPT = 4

    def prepare(self):
        super().prepare()
        call = f"converse({self.url!r}, {self.topic!r}, edited_from={self.KEPT})"
        Path("test_job.py").write_text(
            f"from {__name__} import converse\ndef test_job(): assert not {call}"
        )
        Path("pytest.ini").touch()

    def run(self, began):
        class Start:
            def pytest_runtest_logfinish(self):
                began()

        subprocess.run = lambda *arguments, **options: os._exit(0)
        run_pytest(Start(), "--record", "--agent-replay-retry=1")

    def check(self, killed):
        assert self.talk("replay") == [1] * TURNS, "a call that had passed was lost"
        calls = CASSETTE.read_text().count('"type":"call"')
        if killed:
            assert calls in (TURNS, 2 * TURNS - self.KEPT), "the cassette was left half done"
        os.waitpid(fork(lambda: self.run(lambda: None)), 0)
        assert self.talk("replay") == [1] * TURNS, "a call that had passed was lost"
        with use_cassette(CASSETTE, "record"):
            answers = converse(self.url, self.topic, edited_from=self.KEPT)
        assert min(answers[self.KEPT :]) > 1, "a rejected answer was left"


class Rename(Job):
    """The test was `test_old`. Its calls are at all times whole under one name or the other."""

    OLD = CASSETTE.with_stem("test_old")

    def prepare(self):
        call = f"converse({self.url!r}, {self.topic!r})"
        Path("pytest.ini").touch()
        # The trial is a new process, to which this module would be slow to import.
        imports = f"import httpx2\nfrom benchmarks.provider import prose\nTURNS = {TURNS}"
        source = f"{imports}\n{inspect.getsource(converse)}\ndef test_job(): {call}"
        Path("test_job.py").write_text(source)
        self.talk("record", self.OLD)
        *calls, last = self.OLD.read_text().splitlines(keepends=True)
        self.OLD.write_text("".join(calls) + json.dumps(json.loads(last) | {"owner": "test_old"}))

    def run(self, began):
        # The trial, which takes far longer, writes nothing. So the work begins with the first lock.
        def flock(*arguments, real=fcntl.flock):
            began()
            fcntl.flock = real
            return real(*arguments)

        fcntl.flock = flock
        os.environ["PYTHONPATH"] = str(ROOT)
        run_pytest(object(), "--agent-replay-update", "--agent-replay-prune")

    def check(self, killed):
        whole = CASSETTE if CASSETTE.exists() else self.OLD
        assert self.talk("replay", whole) == [1] * TURNS, "the cassette was harmed"
        os.waitpid(fork(lambda: self.run(lambda: None)), 0)
        assert self.talk("replay") == [1] * TURNS, "a call was paid for again"


class Merge(Rewrite):
    """Each side has one of the test's two conversations, and a call that it no longer makes."""

    def prepare(self):
        sides = []
        for side in "ab":
            with use_cassette(f"{side}.jsonl", "record"):
                converse(self.url, f"{side} {self.topic}", TURNS // 2 + 1)
            sides.append(Path(f"{side}.jsonl").read_bytes())
        self.before = b"<<<<<<< ours\n%b=======\n%b>>>>>>> theirs\n" % tuple(sides)
        CASSETTE.parent.mkdir(parents=True)
        CASSETTE.write_bytes(self.before)
        call = f"converse({self.url!r}, side + ' {self.topic}', {TURNS // 2})"
        Path("test_job.py").write_text(
            f"from {__name__} import converse\ndef test_job():\n    for side in 'ab': {call}"
        )
        Path("pytest.ini").touch()

    def run(self, began):
        class Start:
            @pytest.hookimpl(tryfirst=True)
            def pytest_runtest_logfinish(self):
                began()

        run_pytest(Start(), "--agent-replay-update")

    def is_done(self):
        with use_cassette(CASSETTE, "replay"):
            answers = [converse(self.url, f"{side} {self.topic}", TURNS // 2) for side in "ab"]
        text = CASSETTE.read_text()
        is_clean = text.count('"type":"call"') == TURNS and "<<<<<<<" not in text
        return is_clean and answers == [[1] * (TURNS // 2)] * 2


class Import(Rewrite):
    def prepare(self):
        self.before, messages, interactions = None, [], []
        for turn in range(TURNS):
            messages.append({"role": "user", "content": f"{self.topic} {prose(turn, 500)}"})
            body = json.dumps({"model": "m", "messages": messages})
            headers = {"content-type": ["application/json"]}
            request = {"method": "POST", "uri": self.url, "headers": headers, "body": body}
            response = {"status": {"code": 200, "message": "OK"}, "body": {"string": "7"}}
            interactions.append({"request": request, "response": {**response, "headers": {}}})
        Path("test_job.yaml").write_text(json.dumps({"interactions": interactions, "version": 1}))

    def run(self, began):
        began()
        quietly(command, ["import", "test_job.yaml", "-o", str(CASSETTE.parent)])

    def is_done(self):
        return self.talk("replay") == [7] * TURNS


JOBS = Record, Fresh, Resume, Update, Retry, Rename, Merge, Prune, Scrub, Import


def run_pytest(plugin, *flags):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    arguments = ["-p", "agent_replay", "-p", "no:cacheprovider", "--assert=plain", "-s"]
    arguments += ["-o", "agent_replay_prove=false"]  # It writes nothing, and takes the most time.
    quietly(pytest.main, [*arguments, *flags], [plugin])


def quietly(function, *arguments):
    with (
        open(os.devnull, "w") as sink,
        contextlib.redirect_stdout(sink),
        contextlib.redirect_stderr(sink),
    ):
        return function(*arguments)


@contextlib.contextmanager
def prepared(kind, url):
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of torn lines.
        os.chdir(folder)
        try:
            job = kind(url)
            job.prepare()
            yield job
            assert os.listdir(CASSETTE.parent) == [CASSETTE.name], "something was left behind"
        finally:
            os.chdir(home)


def run_for(job, seconds):
    """Kills the job that long after its work began. Gives the time that it took, if it ended."""
    listen, tell = os.pipe()
    child = fork(lambda: job.run(lambda: os.write(tell, b"!")))
    os.close(tell)
    assert os.read(listen, 1), "the job never began"
    began = time.monotonic()
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    os.close(listen)
    assert os.WIFSIGNALED(status) or status == 0
    return None if os.WIFSIGNALED(status) else time.monotonic() - began


def kill_campaign(kills, rng):
    """`kills` is for each job. Runs that end before their kill are checked too, but not counted."""
    with provider() as url:
        for kind in JOBS:
            with prepared(kind, url) as job:
                duration = run_for(job, None)
                job.check(killed=False)
            hits = 0
            while hits < kills:
                with prepared(kind, url) as job:
                    took = run_for(job, rng.uniform(0, duration))
                    hits, duration = hits + (took is None), min(duration, took or duration)
                    job.check(killed=True)
            yield f"{kind.__name__.lower()}: {hits} kills, nothing lost or harmed"


def run_with_fault(job, number, code):
    """Fails the job's `number`th write, sync or rename. A write fails half done."""
    count = itertools.count()

    def failing(real, half=lambda *arguments: None):
        def call(*arguments):
            if next(count) != number:
                return real(*arguments)
            half(*arguments)
            os.mkdir("hurt")
            raise OSError(code, os.strerror(code))

        return call

    def write_half(file, data):
        file.write(data[: len(data) // 2])

    seams.wrap_writes(setattr, lambda write: failing(write, write_half))
    seams.reach_the_disk_through_os(setattr)
    os.fsync, os.replace = failing(os.fsync), failing(os.replace)
    tempfile.tempdir = os.getcwd()
    try:
        job.run(lambda: None)
    except AgentReplayError as error:
        message = str(error)
    else:
        return
    assert CASSETTE.name in message, message
    assert os.strerror(code) in message, message
    if rescued := re.search(r"safe in (\S+)\. Move that file to (\S+)\.$", message):
        shutil.move(*rescued.groups())


def fault_campaign(codes=(errno.ENOSPC, errno.EIO), step=1):
    with provider() as url:
        for kind in JOBS:
            faults = 0
            for code in codes:
                for number in itertools.count(0, step):
                    with prepared(kind, url) as job:
                        child = fork(lambda: run_with_fault(job, number, code))  # noqa: B023
                        assert os.waitpid(child, 0)[1] == 0
                        hurt = os.path.exists("hurt")
                        job.check(killed=False)
                    if not hurt:
                        break
                    faults += 1
            assert faults, "no write was reached"
            yield f"{kind.__name__.lower()}: {faults} failed writes, nothing lost or harmed"
