"""Scoring teams, the search strategies, tuning and pruning."""
