"""What must never be written, and how it is found."""
