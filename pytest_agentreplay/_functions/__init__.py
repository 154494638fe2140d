"""What a run does besides HTTP: recorded functions, windows and phases."""
