"""Teams as rows of model positions, rising within a row."""

from math import comb

import numpy as np

#: Past this many teams of one size, a seeded sample of ``SAMPLE`` teams stands in for them.
MOST_TEAMS, SAMPLE = 5_000_000, 500_000
# A team's diversity takes one step for each three of its members, so large teams are limited by those steps
# too: to about a second for listing all teams of a size, and to less for a sample, of which there may be 60.
_MOST_STEPS, _SAMPLE_STEPS, _SMALLEST_SAMPLE = 1_000_000_000, 30_000_000, 1000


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
    """All teams of a size, or a sample without repeats if there are too many."""
    steps = max(comb(size, 3), 1)
    if comb(models, size) <= min(MOST_TEAMS, _MOST_STEPS // steps):
        return all_teams(models, size)
    sample = min(SAMPLE, max(_SAMPLE_STEPS // steps, _SMALLEST_SAMPLE))
    random = np.random.default_rng([seed, size])
    teams = np.empty((sample, size), np.int16)
    for column, top in enumerate(range(models - size, models)):  # Floyd's sampling, for all rows at once
        pick = random.integers(0, top + 1, sample, np.int16)
        teams[:, column] = np.where((teams[:, :column] == pick[:, None]).any(axis=1), top, pick)
    teams.sort(axis=1)
    return np.unique(teams.view(f"V{2 * size}")).view(np.int16).reshape(-1, size)


def largest(scores: np.ndarray, n: int) -> np.ndarray:
    """The positions of the ``n`` largest scores, largest first, and earlier first among equals."""
    rows = np.arange(len(scores))
    if n < len(scores):
        rows = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return rows[np.argsort(-scores[rows], kind="stable")[:n]]
