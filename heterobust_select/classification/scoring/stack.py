"""Many classifiers' probabilities, laid out so that any team is scored, or its pooling fitted, quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...scoring.bootstrap import gains_are_beyond_chance
from ...scoring.candidate import Candidate, LearnedFit
from ...scoring.split import Split, deal_folds
from ..fusion.averaging import VOTE, ProbabilityStack, as_votes, averaged, averaged_probability
from ..fusion.pooling import LikelyClasses, fit_pooling, likely_classes, pooled
from ..metrics import ClassMetric, ImageResults

# A job for a thread or a cluster worker covers about this many probabilities, or it is mostly overhead.
_PROBABILITIES_PER_JOB = 5_000_000
FOLDS = 4
# A fit looks at evenly spaced images with about this many features in all, which bounds its time and memory.
_MOST_FEATURES = 4_000_000


@dataclass(eq=False)
class StackedClassifiers:
    """The ``Scorable`` of classification.

    Attributes:
        conditions: Each has one column for each entry of ``image``.
        image: The truth's image behind each column. Selection images come first, so that they lie together.
        truth: Each column's class.
        search_metric: What teams are searched by, in points.
    """

    conditions: list[ProbabilityStack]
    image: np.ndarray
    truth: np.ndarray
    metric: ClassMetric
    search_metric: ClassMetric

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

    def results(self, team: Candidate, condition: int, images: np.ndarray, vote: bool) -> ImageResults:
        """For the columns of these images. A learned fusion is out of fold if it was fitted on them.

        As a stage of a cascade, a team of one is calibrated too, and never votes.
        """
        columns, fit = self.columns(images), team.learned
        if fit is None:
            return self.fuse(team, condition, len(self.image), vote and team.is_fused).take(columns)
        if not (images & ~fit.images).any():
            return fit.out_of_fold[condition].take(columns)
        lists = likely_classes(self.conditions[condition], team.members, columns)
        return ImageResults(*pooled(lists, np.array(fit.record), self.truth[columns]))

    def confidence(self, team: Candidate, condition: int, columns: np.ndarray) -> np.ndarray:
        """The probability that the deployed team gives its label, in each of these columns."""
        if team.learned:
            lists = likely_classes(self.conditions[condition], team.members, columns)
            coefficients = np.array(team.learned.record)
            label, _ = pooled(lists, coefficients, self.truth[columns])
            return pooled(lists, coefficients, label)[1]
        vote = team.fusion_name == VOTE
        stack = (self._votes if vote else self.conditions)[condition]
        label = self.fuse(team, condition, len(self.image), vote).label[columns]
        return averaged_probability(stack, team.members, team.weights, columns, label)

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray, part: int, parts: int) -> np.ndarray:
        # A team is not worth cutting up, so the first part is the whole.
        columns = self.columns(images) if part == 0 else np.empty(0, np.int64)
        reach = int(columns.max(initial=-1)) + 1
        classes = self.classes if self.metric.by_class else 1
        tallies = np.empty((len(candidates), len(self.conditions), 4, classes))
        for candidate, by_condition in zip(candidates, tallies, strict=True):
            for condition, out in enumerate(by_condition):
                results = self.fuse(candidate, condition, reach, vote=candidate.fusion.name == VOTE)
                results.tally_into(self.truth, columns, out)
        return np.stack([self.search_terms(tallies), self.metric.terms(tallies)], axis=1)

    def search_terms(self, tallies: np.ndarray) -> np.ndarray:
        return self.search_metric.terms(tallies) / self.search_metric.point


def learn_pooling(
    candidate: Candidate, stacked: StackedClassifiers, split: Split, insist: bool
) -> LearnedFit | None:
    """One fit for all the conditions, on the selection images. None if, out of fold, it lowers the loss of
    the plain average by no more than chance, unless the caller ``insist``s."""
    columns = stacked.columns(split.selection)
    truth = stacked.truth[columns]
    fold = deal_folds(split, FOLDS)[stacked.image[columns]]
    conditions = [likely_classes(stack, candidate.members, columns) for stack in stacked.conditions]
    image_weights = np.ones(len(truth))
    if stacked.metric.by_class:
        image_weights /= np.bincount(truth)[truth]
        image_weights /= image_weights.mean()
    step = sum(lists.features.size for lists in conditions) // _MOST_FEATURES + 1

    def fitted_on(rows: np.ndarray) -> np.ndarray:
        rows, times = rows[::step], len(conditions)
        joined = LikelyClasses.join([lists.take(rows) for lists in conditions])
        return fit_pooling(joined, np.tile(truth[rows], times), np.tile(image_weights[rows], times) / times)

    # Selection images come first among the columns, so a row here is also a column there.
    out_of_fold = [ImageResults(np.empty(len(truth), np.int32), np.empty(len(truth))) for _ in conditions]
    for number in np.unique(fold):
        coefficients = fitted_on(np.flatnonzero(fold != number))
        rows = np.flatnonzero(fold == number)
        for results, lists in zip(out_of_fold, conditions, strict=True):
            results.label[rows], results.of_truth[rows] = pooled(lists.take(rows), coefficients, truth[rows])
    averages = (stacked.results(candidate, c, split.selection, vote=False) for c in range(len(conditions)))
    gains = sum(average.losses() - own.losses() for average, own in zip(averages, out_of_fold, strict=True))
    if not (insist or gains_are_beyond_chance(image_weights * gains, split.groups[stacked.image[columns]])):
        return None
    return LearnedFit(tuple(fitted_on(np.arange(len(truth))).tolist()), split.selection, out_of_fold)
