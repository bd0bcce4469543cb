"""Scoring a given team on given images: the task, the split, and the threads or cluster that do it."""
