"""The clocks that replay waits by, taken before any test can replace them.

freezegun also replaces every module's name for a clock, but does not look inside a `partial`.
"""

import time
from functools import partial

clock = partial(time.monotonic)
process_time = partial(time.process_time)
thread_time = partial(time.thread_time)
