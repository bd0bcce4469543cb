"""Attacks, corruptions and vulnerability."""
