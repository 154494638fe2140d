"""Mutation testing of matching, the engine and the store."""
