"""Focal diversity: how well a team covers for each of its members' misses, among all teams of its size.

Teams are rows of model positions, rising within a row.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import comb, isnan
from typing import Any, TypeVar

import numpy as np

from . import _focal

#: Past this many teams of one size, a seeded sample of ``SAMPLE`` teams stands in for them.
MOST_TEAMS, SAMPLE = 5_000_000, 500_000
# A team's diversity takes one step for each three of its members, so large teams are limited by those steps
# too: to about a second for listing all teams of a size, and to less for a sample, of which there may be 60.
_MOST_STEPS, _SAMPLE_STEPS, _SMALLEST_SAMPLE = 1_000_000_000, 30_000_000, 1000
T = TypeVar("T")

#: The columns of ``FocalDiversity.scores``.
MEASURES = ("focal_pairwise", "focal_nonpairwise", "raw_pairwise", "raw_nonpairwise")
NONPAIRWISE = MEASURES.index("focal_nonpairwise")

_TEAMS_PER_THREAD = 20_000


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


def focal_fields(scores: np.ndarray, graded_scores: np.ndarray) -> dict[str, Any]:
    """One team's ``MEASURES`` and ``focal_graded`` by name, with None for NaN."""
    named = dict(zip(MEASURES, scores.tolist(), strict=True), focal_graded=float(graded_scores[NONPAIRWISE]))
    return {name: None if isnan(score) else score for name, score in named.items()}


class FocalDiversity:
    """Eq. 15-17 of "Exploring Model Learning Heterogeneity for Boosting Ensemble Robustness".

    All four measures lie in 0-1, and higher is more diverse. The normalised ones compare teams of one
    size only.

    Args:
        correct: (models, objects), True where the model finds the object.
        weighting: ``equal``, or ``rank`` to weigh focal models by their accuracy rank in the team.
    """

    def __init__(self, correct: np.ndarray, weighting: str = "equal", seed: int = 0, jobs: int = 1) -> None:
        self.models, self._seed, self._jobs = len(correct), seed, jobs
        self._accuracy = correct.sum(axis=1, dtype=np.int64) * (weighting == "rank")
        self._bounds: dict[int, np.ndarray] = {}
        padded = np.pad(~correct, ((0, 0), (0, -correct.shape[1] % 64)))
        misses = np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)
        self._table = np.empty(comb(self.models + 2, 3), np.int32)

        def count(part: int, parts: int) -> None:
            _focal.count_joint_misses(misses, part, parts, np.empty(misses.shape[1], np.uint64), self._table)

        self._spread(count, len(self._table))

    def teams(self, size: int) -> np.ndarray:
        """The teams over which scores of this size are normalised."""
        return teams_or_sample(self.models, size, self._seed)

    def scores(self, teams: np.ndarray) -> np.ndarray:
        """(teams, 4) ``MEASURES`` of teams of one size. NaN where a measure is undefined."""
        teams = np.ascontiguousarray(teams, np.int16)
        size = teams.shape[1]
        out = np.full((len(teams), len(MEASURES)), np.nan)
        if size < 2:
            return out
        if size not in self._bounds:
            self._bounds[size] = self._find_bounds(self.teams(size))

        def score(part: int, parts: int) -> None:
            rows, results = np.array_split(teams, parts)[part], np.array_split(out, parts)[part]
            workspace = np.empty((size, 3))
            _focal.score_teams(self._table, rows, self._bounds[size], self._accuracy, workspace, results)

        self._spread(score, len(teams))
        return out

    def of(self, teams: Sequence[Sequence[int]]) -> np.ndarray:
        """``scores`` of teams of mixed sizes."""
        sizes = np.array([len(team) for team in teams])
        out = np.empty((len(teams), len(MEASURES)))
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            out[rows] = self.scores(np.array([teams[row] for row in rows.tolist()]))
        return out

    def _find_bounds(self, teams: np.ndarray) -> np.ndarray:
        def widen(part: int, parts: int) -> np.ndarray:
            bounds = np.tile([np.inf, -np.inf], (self.models, 2, 1))
            rows = np.array_split(teams, parts)[part]
            _focal.widen_bounds(self._table, rows, np.empty((teams.shape[1], 3)), bounds)
            return bounds

        parts = np.array(self._spread(widen, len(teams)))
        return np.stack([parts[..., 0].min(axis=0), parts[..., 1].max(axis=0)], axis=-1)

    def _spread(self, work: Callable[[int, int], T], rows: int) -> list[T]:
        parts = min(self._jobs, rows // _TEAMS_PER_THREAD)
        if parts < 2:
            return [work(0, 1)]
        with ThreadPoolExecutor(parts) as threads:
            return list(threads.map(work, range(parts), [parts] * parts))
