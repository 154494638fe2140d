"""The proxy, which is the adapter for child processes in any language."""
