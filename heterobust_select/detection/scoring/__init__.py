"""Scoring teams of detectors on a pool: in a search, and as deployed."""
