"""Coding agents, run through the proxy. An adapter says how to start one and read its log."""
