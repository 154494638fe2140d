"""The providers that we know, one file each. `registry.py`, above, lists them."""
