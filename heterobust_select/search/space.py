"""What is known about the allowed teams before any is fused."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..diversity.focal import NONPAIRWISE, FocalDiversity
from ..diversity.teams import largest
from ..scoring.candidate import ModelIndices
from .constraints import Constraints, rows_as_teams

# No strategy looks further down one size's teams than this.
_MOST_RANKED = 100_000


class _Size(NamedTuple):
    teams: int
    most_diverse: np.ndarray  # (teams, size), the most diverse first
    least_diverse: ModelIndices | None


class SearchSpace:
    """The constraints, and every team's focal diversity.

    Attributes:
        correct: (models, objects) which objects each model finds on the selection images.
    """

    def __init__(self, constraints: Constraints, correct: np.ndarray, focal: FocalDiversity) -> None:
        self.constraints, self.correct, self.focal = constraints, correct, focal
        self._size = cache(self._rank_by_diversity)

    def diversity(self, teams: Sequence[ModelIndices]) -> np.ndarray:
        """The search's second objective: normalised non-pairwise focal diversity, with null as 0."""
        return np.nan_to_num(self.focal.of(teams)[:, NONPAIRWISE])

    def diversity_of_rows(self, teams: np.ndarray) -> np.ndarray:
        """``diversity`` for an array of teams of one size."""
        return np.nan_to_num(self.focal.scores(teams)[:, NONPAIRWISE])

    def count(self, size: int) -> int:
        """How many allowed teams ``Constraints.teams`` lists."""
        return self._size(size).teams

    def most_diverse(self, size: int, n: int) -> list[ModelIndices]:
        """Up to ``n`` allowed teams, the most diverse first."""
        return rows_as_teams(self._size(size).most_diverse[:n])

    def extremes(self, size: int) -> list[ModelIndices]:
        """The most and the least diverse allowed team, or nothing if there is no allowed team."""
        least = self._size(size).least_diverse
        return [*self.most_diverse(size, 1), least] if least else []

    def _rank_by_diversity(self, size: int) -> _Size:
        teams = self.constraints.teams(size)
        if not len(teams):
            return _Size(0, teams, None)
        scores = self.diversity_of_rows(teams)
        return _Size(
            len(teams), teams[largest(scores, _MOST_RANKED)], tuple(teams[np.argmin(scores)].tolist())
        )
