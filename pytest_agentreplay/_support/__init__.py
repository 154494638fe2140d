"""The values, errors, settings, hooks and files that every other layer builds on."""
