"""Which recorded call answers a request, and why none does. No I/O.

When in doubt, a false miss and never a false hit.
"""
