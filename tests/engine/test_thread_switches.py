"""A thread switch at any line of a call's decision must not change its answer."""

import contextlib
import sys
import threading
from itertools import count

from pytest_agentreplay import recorded


@contextlib.contextmanager
def at_each_step(action):
    """Calls `action` with the frame, at each line and return that this thread runs."""

    def trace(frame, event, _):
        action(frame, event)
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(outer)


def is_in_session(frame):
    return frame.f_code.co_filename.endswith("session.py")


def test_a_call_keeps_its_answer_while_another_thread_replays_a_function(bench):
    @recorded
    def tool():
        return bench.ask("inside")

    def ask_and_switch_at(step):
        decided, paused, go_on = threading.Event(), threading.Event(), threading.Event()
        steps = count()

        def pause_after_the_decision(frame, event):
            if (frame.f_code.co_name, event) == ("decide", "return"):
                decided.set()
            elif decided.is_set() and not is_in_session(frame):
                paused.set()
                go_on.wait()

        def replay_the_function():
            with at_each_step(pause_after_the_decision):
                tool()

        def switch(frame, event):
            if is_in_session(frame) and next(steps) == step:
                go_on.set()
                other.join(0.01)  # It may rightly be waiting for the lock.

        other = threading.Thread(target=replay_the_function, daemon=True)
        other.start()
        assert paused.wait(30)
        with at_each_step(switch):
            answer = bench.ask("outside")
        has_switched = go_on.is_set()
        go_on.set()
        other.join()
        return answer, has_switched

    _, expected = bench.record(lambda _: [tool(), bench.ask("outside")])
    for step in count():
        with bench.open("replay"):
            answer, has_switched = ask_and_switch_at(step)
        assert answer == expected
        if not has_switched:
            break
    assert step > 20
