"""Many classifiers' probabilities under one condition, laid out so that any team is scored quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..classification.averaging import VOTE, ProbabilityStack, as_votes, averaged, averaged_probability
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
        return self.conditions[0].tables.shape[2]

    @property
    def teams_per_job(self) -> int:
        return max(1, _PROBABILITIES_PER_JOB // (len(self.image) * self.classes))

    @cached_property
    def _votes(self) -> list[ProbabilityStack]:
        return [as_votes(stack) for stack in self.conditions]

    def columns(self, images: np.ndarray) -> np.ndarray:
        return np.flatnonzero(images[self.image])

    def fuse(self, candidate: Candidate, condition: int, columns: int, vote: bool) -> ImageResults:
        """On the first so many columns."""
        stack = (self._votes if vote else self.conditions)[condition]
        return ImageResults(*averaged(stack, candidate.members, candidate.weights, columns))

    def confidence(self, candidate: Candidate, condition: int, columns: np.ndarray, vote: bool) -> np.ndarray:
        """The probability that the team gives its label, in each of these columns."""
        stack = (self._votes if vote else self.conditions)[condition]
        label = self.fuse(candidate, condition, len(self.image), vote).label[columns]
        return averaged_probability(stack, candidate.members, candidate.weights, columns, label)

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray, part: int, parts: int) -> np.ndarray:
        """A vote has no probabilities to speak of, so its search score is that of the members' average."""
        # A team is not worth cutting up, so the first part is the whole.
        columns = self.columns(images) if part == 0 else np.empty(0, np.int64)
        reach = int(columns.max(initial=-1)) + 1
        classes = self.classes if self.metric.by_class else 1
        of_average, of_team = np.empty((2, len(candidates), len(self.conditions), 4, classes))
        for condition in range(len(self.conditions)):
            for i, candidate in enumerate(candidates):
                self.fuse(candidate, condition, reach, vote=False).tally_into(
                    self.truth, columns, of_average[i, condition]
                )
            of_team[:, condition] = of_average[:, condition]
            for i, candidate in enumerate(candidates):
                if candidate.fusion.name == VOTE:
                    self.fuse(candidate, condition, reach, vote=True).tally_into(
                        self.truth, columns, of_team[i, condition]
                    )
        return np.stack([self.metric.search_terms(of_average), self.metric.terms(of_team)], axis=1)
