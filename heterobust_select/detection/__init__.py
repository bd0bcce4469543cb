"""Object detection: all that is particular to boxes. ``tasks.py`` leads here."""
