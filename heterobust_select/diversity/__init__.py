"""Diversity measures. Boolean matrices go in: one row per model, True where it is right."""
