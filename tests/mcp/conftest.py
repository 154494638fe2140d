import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassette.jsonl"


@pytest.fixture
def script(tmp_path):
    """A copy of the plain server, which a test may delete."""
    return Path(shutil.copy(Path(__file__).with_name("plain_server.py"), tmp_path))


@pytest.fixture
def server(script):
    return [sys.executable, "-S", str(script)]
