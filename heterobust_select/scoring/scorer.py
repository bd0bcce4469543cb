"""Each candidate's score, with the conditions taken together."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import compress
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
        for_backend = [c.is_fused and not (c.learned or c.first_stage) for c in candidates]
        fused = iter(self._means(self.backend.terms(list(compress(candidates, for_backend)), images)))
        return [
            next(fused) if was_sent else self._means([self.task.terms(candidate, images)])[0]
            for candidate, was_sent in zip(candidates, for_backend, strict=True)
        ]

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
