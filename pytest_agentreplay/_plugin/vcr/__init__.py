"""Tests that were written for vcrpy, run from our cassettes."""
