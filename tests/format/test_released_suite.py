"""A suite that passed with the first release passes unchanged, through every client.

Its cassettes were recorded by commit 32f8c16 from the scripted provider of `tests/support`.
"""

import shutil
from pathlib import Path

FROZEN = Path(__file__).with_name("released_suite")


def test_it_passes_unplugged_and_changes_no_byte(suite):
    shutil.copy(FROZEN / "clients.py", suite.root / "test_clients.py")
    shutil.copytree(FROZEN / "cassettes", suite.root / "cassettes")
    before = [path.read_bytes() for path in suite.cassettes()]
    assert {line["v"] for path in suite.cassettes() for line in suite.lines(path)} == {1}
    suite.run_unplugged().assert_outcomes(passed=16)
    assert [path.read_bytes() for path in suite.cassettes()] == before
