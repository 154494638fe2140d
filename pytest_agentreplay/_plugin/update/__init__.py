"""Updating: what a change will cost, the update itself, and its budget."""
