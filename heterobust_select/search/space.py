"""What is known about the allowed teams before any is fused."""

from collections.abc import Sequence
from dataclasses import dataclass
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


class DiversityRanking:
    """The allowed teams by their normalised non-pairwise focal diversity, with null taken as 0."""

    def __init__(self, constraints: Constraints, measures: FocalDiversity) -> None:
        self._constraints, self.measures = constraints, measures
        self._size = cache(self._rank)

    def of(self, teams: Sequence[ModelIndices]) -> np.ndarray:
        return np.nan_to_num(self.measures.of(teams)[:, NONPAIRWISE])

    def of_rows(self, teams: np.ndarray) -> np.ndarray:
        """For an array of teams of one size."""
        return np.nan_to_num(self.measures.scores(teams)[:, NONPAIRWISE])

    def count(self, size: int) -> int:
        """How many teams of this size are ranked."""
        return self._size(size).teams

    def most_diverse(self, size: int, n: int) -> list[ModelIndices]:
        """Up to ``n`` teams, the most diverse first."""
        return rows_as_teams(self._size(size).most_diverse[:n])

    def extremes(self, size: int) -> list[ModelIndices]:
        """The most and the least diverse team, or nothing if no team of this size is allowed."""
        least = self._size(size).least_diverse
        return [*self.most_diverse(size, 1), least] if least else []

    def _rank(self, size: int) -> _Size:
        teams = self._constraints.teams(size)
        if not len(teams):
            return _Size(0, teams, None)
        scores = self.of_rows(teams)
        return _Size(
            len(teams), teams[largest(scores, _MOST_RANKED)], tuple(teams[np.argmin(scores)].tolist())
        )


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """
    Attributes:
        correct: (models, objects) which objects each model finds on the selection images.
        focal: The paper's diversity, on ``correct``.
        graded: The same measure with a column for each IoU threshold of the metric.
        second_objective: The one of those two that steers the default search.
    """

    constraints: Constraints
    correct: np.ndarray
    focal: DiversityRanking
    graded: DiversityRanking
    second_objective: DiversityRanking

    def at_any_cost(self) -> "SearchSpace":
        constraints = self.constraints.at_any_cost()
        rankings = {one: DiversityRanking(constraints, one.measures) for one in (self.focal, self.graded)}
        return SearchSpace(
            constraints,
            self.correct,
            rankings[self.focal],
            rankings[self.graded],
            rankings[self.second_objective],
        )
