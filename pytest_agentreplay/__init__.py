"""Record a test's calls to LLM providers once, and replay them offline."""
