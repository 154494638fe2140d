"""The `agent-replay` command, run as `python -m pytest_agentreplay`."""

import sys

from ._cli import main

sys.exit(main())
