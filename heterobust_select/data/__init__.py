"""Validated columns, names, limits and errors: what every other folder builds on."""
