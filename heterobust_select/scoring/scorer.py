"""One figure for each candidate."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from .backends import ScoringBackend
from .candidate import Candidate
from .task import Task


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

    def values(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[float]:
        """The metric of each candidate on the images of a mask."""
        by_fixed_rule = [c for c in candidates if c.is_fused and not c.learned]
        fused = dict(zip(by_fixed_rule, self.backend.terms(by_fixed_rule, images), strict=True))
        terms = (fused[c] if c in fused else self.task.terms(c, images) for c in candidates)
        return [float(self.over_conditions(np.nanmean(of_team, axis=1))) for of_team in terms]

    def over_conditions(self, values: np.ndarray) -> np.ndarray:
        """Reduce the first axis, which has one entry per condition."""
        return values.min(axis=0) if self.robust == "worst" else values.mean(axis=0)
