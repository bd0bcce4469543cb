"""Focal diversity: how well a team covers for each of its members' misses."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import comb, isnan
from typing import TypeVar

import numpy as np

from . import _focal
from .teams import teams_or_sample

T = TypeVar("T")

#: The columns of ``FocalDiversity.scores``.
MEASURES = ("focal_pairwise", "focal_nonpairwise", "raw_pairwise", "raw_nonpairwise")
NONPAIRWISE = MEASURES.index("focal_nonpairwise")

_TEAMS_PER_THREAD = 20_000


def focal_fields(scores: np.ndarray, graded_scores: np.ndarray) -> dict[str, float | None]:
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
        size, out = teams.shape[1], np.full((len(teams), len(MEASURES)), np.nan)
        if size < 2:
            return out
        if size not in self._bounds:
            self._bounds[size] = self._find_bounds(self.teams(size))

        def score(part: int, parts: int) -> None:
            rows, results = np.array_split(teams, parts)[part], np.array_split(out, parts)[part]
            _focal.score_teams(
                self._table, rows, self._bounds[size], self._accuracy, np.empty((size, 3)), results
            )

        self._spread(score, len(teams))
        return out

    def of(self, teams: Sequence[Sequence[int]]) -> np.ndarray:
        """``scores`` of teams of mixed sizes."""
        sizes, out = np.array([len(team) for team in teams]), np.empty((len(teams), len(MEASURES)))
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
