"""Each candidate's score, with the conditions taken together."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .backends import ScoringBackend
from .candidate import Candidate
from .task import Task


class Score(NamedTuple):
    """Higher is better in both."""

    search: float  # what teams are searched and chosen by
    metric: float  # what the user asked for


@dataclass(frozen=True)
class TeamScorer:
    """
    Attributes:
        backend: Scores the teams that a fixed rule fuses.
        executor: This machine's threads, for work that never goes to a cluster.
        robust: ``worst`` to rank a team by its worst condition. Otherwise conditions are averaged.
    """

    task: Task
    backend: ScoringBackend
    executor: Executor
    robust: str | None

    def scores(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[Score]:
        """On the images of a mask."""
        by_fixed_rule = [c for c in candidates if c.is_fused and not c.learned]
        fused = dict(zip(by_fixed_rule, self._means(self.backend.terms(by_fixed_rule, images)), strict=True))
        return [fused[c] if c in fused else self._means([self.task.terms(c, images)])[0] for c in candidates]

    def values(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[float]:
        """The search scores alone."""
        return [score.search for score in self.scores(candidates, images)]

    def _means(self, terms: list[np.ndarray]) -> list[Score]:
        if not terms:
            return []
        by_condition = np.moveaxis(np.nanmean(terms, axis=-1), -1, 0)
        return [Score(*pair) for pair in self.over_conditions(by_condition).tolist()]

    def over_conditions(self, values: np.ndarray) -> np.ndarray:
        """Reduce the first axis, which has one entry per condition."""
        return values.min(axis=0) if self.robust == "worst" else values.mean(axis=0)
