"""The file: its lines, and how they are read and written. `docs/format.md` is the specification."""
