"""The formats that bodies travel in. Nothing here does I/O."""
