"""Calls and cassettes as people read and compare them. Nothing here prints."""
