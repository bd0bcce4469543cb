"""Many classifiers' probabilities under one condition, laid out so that any team is scored quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..classification.averaging import VOTE, ProbabilityStack, as_votes, average_into, new_fused
from ..metrics.classification import ClassMetric, ImageResults
from .candidate import Candidate

# A job for a thread or a cluster worker covers about this many probabilities, or it is mostly overhead.
_PROBABILITIES_PER_JOB = 5_000_000


@dataclass(eq=False)
class StackedClassifiers:
    """The ``Scorable`` of classification.

    Attributes:
        conditions: Each has one column for each entry of ``image``.
        image: The truth's image behind each column. Selection images come first, so that they lie together.
        truth: Each column's class.
    """

    conditions: list[ProbabilityStack]
    image: np.ndarray
    truth: np.ndarray
    metric: ClassMetric

    @property
    def classes(self) -> int:
        return self.conditions[0].tables.shape[1]

    @property
    def teams_per_job(self) -> int:
        return max(1, _PROBABILITIES_PER_JOB // (len(self.image) * self.classes))

    @cached_property
    def _votes(self) -> list[ProbabilityStack]:
        return list(map(as_votes, self.conditions))

    def columns(self, images: np.ndarray) -> np.ndarray:
        return np.flatnonzero(images[self.image])

    def fuse(self, candidate: Candidate, condition: int, columns: np.ndarray, vote: bool) -> ImageResults:
        """With an entry for every column, of which only ``columns`` are sure to be filled."""
        stack, out = (self._votes if vote else self.conditions)[condition], new_fused(len(self.image))
        span = range(int(columns[0]), int(columns[-1]) + 1) if len(columns) else range(0)
        average_into(stack, candidate.members, candidate.weights, self.truth, span, out)
        return ImageResults(out.label, out.of_truth)

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray, part: int, parts: int) -> np.ndarray:
        """A vote has no probabilities to speak of, so its search score is that of the members' average."""
        columns = (
            self.columns(images) if part == 0 else np.empty(0, np.int64)
        )  # a team is not worth cutting up
        tallies = np.empty((len(candidates), 2, len(self.conditions), 4, self.classes))
        for (averaged, as_fused), candidate in zip(tallies, candidates, strict=True):
            for condition in range(len(self.conditions)):
                self.fuse(candidate, condition, columns, vote=False).tally_into(
                    self.truth, columns, averaged[condition]
                )
                as_fused[condition] = averaged[condition]
                if candidate.fusion.name == VOTE:
                    self.fuse(candidate, condition, columns, vote=True).tally_into(
                        self.truth, columns, as_fused[condition]
                    )
        return np.stack([self.metric.search_terms(tallies[:, 0]), self.metric.terms(tallies[:, 1])], axis=1)
