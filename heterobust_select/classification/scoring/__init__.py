"""Scoring teams of classifiers on a pool: in a search, and as deployed."""
