"""The journal's files: streams of events that can be read while they are written."""
