"""The objects that users hold, and the one way to open a cassette."""
