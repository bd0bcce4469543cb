"""Matching, average precision and the bootstrap."""
