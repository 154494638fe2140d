"""Which recorded call answers a request. When in doubt, a false miss and never a false hit.

It reads and writes no cassette. What it must know of this machine, it asks a `Machine`.
"""
