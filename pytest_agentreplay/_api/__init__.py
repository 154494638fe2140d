"""The objects that users hold."""

from .opening import use_cassette
from .replay import Replay

__all__ = ["Replay", "use_cassette"]
