"""Masks and rotated boxes: what a detection may have beside the upright box around it."""
