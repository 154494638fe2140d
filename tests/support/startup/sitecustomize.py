"""Puts a child process on the mock network before any plugin loads."""

import importlib.util
import os

# By path, because the child's project may have a `tests` package of its own.
_path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "network.py")
_spec = importlib.util.spec_from_file_location("mock_network", _path)
_module = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_module)
_module.Network.from_environment().install()
