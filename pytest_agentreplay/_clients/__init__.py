"""The adapters, which translate between an HTTP client and the engine, and decide nothing."""
