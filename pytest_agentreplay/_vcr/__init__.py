"""The cassettes of vcrpy, pytest-recording and cassetter."""
