"""The word that is written in the place of every secret."""

REDACTED = "__REDACTED__"
