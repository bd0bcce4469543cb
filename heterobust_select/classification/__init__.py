"""Image classification: all that is particular to classifiers. ``tasks.py`` leads here."""
