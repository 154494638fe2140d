"""Volatile values: how they are found in a request, and put back into an answer."""
