"""Finding secrets, so that none is ever written. Every secret becomes the same word."""

REDACTED = "__REDACTED__"
