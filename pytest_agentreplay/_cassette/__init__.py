"""The cassette file, and how it is read and written. `docs/format.md` is the specification."""
