"""MCP servers on standard input and output: a stub in their place, and the end that it calls."""
