"""Teams as rows of model positions, rising within a row."""

from math import comb

import numpy as np

#: Past this many teams of one size, a seeded sample of ``SAMPLE`` teams stands in for them.
MOST_TEAMS, SAMPLE = 5_000_000, 500_000


def all_teams(models: int, size: int) -> np.ndarray:
    """(teams, size), ordered by their last member, then by the one before it."""
    teams = np.zeros((1, 0), np.int16)
    for width in range(1, size + 1):
        # In this order, the teams drawn from the first m models are a prefix of all teams.
        lasts = range(width - 1, models - size + width)
        wider = np.empty((sum(comb(last, width - 1) for last in lasts), width), np.int16)
        start = 0
        for last in lasts:
            n = comb(last, width - 1)
            wider[start : start + n, :-1], wider[start : start + n, -1] = teams[:n], last
            start += n
        teams = wider
    return teams


def teams_or_sample(models: int, size: int, seed: int) -> np.ndarray:
    """All teams of a size, or a sample without repeats if there are more than ``MOST_TEAMS``."""
    if comb(models, size) <= MOST_TEAMS:
        return all_teams(models, size)
    random = np.random.default_rng([seed, size])
    teams = np.empty((SAMPLE, size), np.int16)
    for column, top in enumerate(range(models - size, models)):  # Floyd's sampling, for all rows at once
        pick = random.integers(0, top + 1, SAMPLE, np.int16)
        teams[:, column] = np.where((teams[:, :column] == pick[:, None]).any(axis=1), top, pick)
    teams.sort(axis=1)
    return np.unique(teams.view(f"V{2 * size}")).view(np.int16).reshape(-1, size)


def largest(scores: np.ndarray, n: int) -> np.ndarray:
    """The positions of the ``n`` largest scores, largest first, and earlier first among equals."""
    rows = np.arange(len(scores))
    if n < len(scores):
        rows = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return rows[np.argsort(-scores[rows], kind="stable")[:n]]
