"""Learned fusion of boxes: its features, its network, fitting it and applying it."""
