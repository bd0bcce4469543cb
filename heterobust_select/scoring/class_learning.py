"""Fitting a team of classifiers' pooling, and judging it by cross-validation."""

from collections.abc import Callable

import numpy as np

from ..classification.pooling import Shortlists, fit_pooling, pooled, shortlists
from ..metrics.classification import ImageResults
from .candidate import Candidate, LearnedFit
from .class_stack import StackedClassifiers
from .split import Split, deal_folds

FOLDS = 4
# A fit looks at evenly spaced images with about this many features in all, which bounds its time and memory.
_MOST_FEATURES = 4_000_000


def learn_pooling(
    candidate: Candidate, stacked: StackedClassifiers, split: Split, should_stop: Callable[[], bool]
) -> LearnedFit | None:
    """One fit for all the conditions, on the selection images. None if it was told to stop."""
    columns = stacked.columns(split.selection)
    truth, fold = stacked.truth[columns], deal_folds(split, FOLDS)[stacked.image[columns]]
    conditions = [shortlists(stack, candidate.members, columns) for stack in stacked.conditions]
    image_weights = np.ones(len(truth))
    if stacked.metric.by_class:
        image_weights /= np.bincount(truth)[truth]
        image_weights /= image_weights.mean()
    step = sum(lists.features.size for lists in conditions) // _MOST_FEATURES + 1

    def fitted_on(rows: np.ndarray) -> np.ndarray:
        rows, times = rows[::step], len(conditions)
        joined = Shortlists.join([lists.take(rows) for lists in conditions])
        return fit_pooling(joined, np.tile(truth[rows], times), np.tile(image_weights[rows], times) / times)

    # Selection images come first among the columns, so a row here is also a column there.
    out_of_fold = [ImageResults(np.empty(len(truth), np.int32), np.empty(len(truth))) for _ in conditions]
    for number in np.unique(fold):
        if should_stop():
            return None
        rows, coefficients = np.flatnonzero(fold == number), fitted_on(np.flatnonzero(fold != number))
        for results, lists in zip(out_of_fold, conditions, strict=True):
            results.label[rows], results.of_truth[rows] = pooled(lists.take(rows), coefficients, truth[rows])
    return LearnedFit(tuple(fitted_on(np.arange(len(truth))).tolist()), split.selection, out_of_fold)


def pooled_results(
    candidate: Candidate, fit: LearnedFit, stacked: StackedClassifiers, condition: int, images: np.ndarray
) -> ImageResults:
    """For the columns of these images: out of fold if it was fitted on them, else as deployed."""
    columns = stacked.columns(images)
    if not (images & ~fit.images).any():
        return ImageResults(*(values[columns] for values in fit.out_of_fold[condition]))
    lists = shortlists(stacked.conditions[condition], candidate.members, columns)
    return ImageResults(*pooled(lists, np.array(fit.record), stacked.truth[columns]))


def pooled_confidence(
    candidate: Candidate, fit: LearnedFit, stacked: StackedClassifiers, condition: int, columns: np.ndarray
) -> np.ndarray:
    """The probability that the deployed team gives its label, in each of these columns."""
    lists = shortlists(stacked.conditions[condition], candidate.members, columns)
    coefficients = np.array(fit.record)
    label = pooled(lists, coefficients, stacked.truth[columns])[0]
    return pooled(lists, coefficients, label)[1]
