"""The four metrics of classifiers, as scikit-learn defines them, from counts class by class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data.errors import unknown
from ..kernels.compiling import kernel
from ..scoring.bootstrap import Bootstrap, unbiased_errors
from ..scoring.metric import Metric
from .data import NO_CLASS, ClassOutputs

#: The rows of a table of tallies. Per class: its images, those that are right, the images that were given
#: this class, and the log loss summed over its images.
IMAGES, RIGHT, GIVEN, LOSS = range(4)
#: As in scikit-learn's log loss, a probability counts as at least this.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_NEARLY_UNDERFLOWING = 1e-280


@kernel
def tally(
    label: np.ndarray,
    of_truth: np.ndarray,
    truth: np.ndarray,
    rows: np.ndarray,
    product: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the (4, C) ``out`` from some rows. ``of_truth`` is the probability given to the true class."""
    for c in range(len(product)):
        out[IMAGES, c] = out[RIGHT, c] = out[GIVEN, c] = out[LOSS, c] = 0.0
        product[c] = 1.0
    # Logarithms are slow, so a class's probabilities are multiplied, and the product's logarithm is taken.
    for row in rows:
        r = np.uint64(row)
        own = np.uint64(truth[r])
        out[IMAGES, own] += 1.0
        out[RIGHT, own] += label[r] == truth[r]
        if label[r] >= 0:
            out[GIVEN, np.uint64(label[r])] += 1.0
        product[own] *= max(np.float64(of_truth[r]), LEAST_PROBABILITY)
        if product[own] < _NEARLY_UNDERFLOWING:
            out[LOSS, own] -= np.log(product[own])
            product[own] = 1.0
    for c in range(len(product)):
        out[LOSS, c] -= np.log(product[c])


@kernel
def tally_as_one_class(
    label: np.ndarray, of_truth: np.ndarray, truth: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Fill the (4, 1) ``out`` with the sums over the classes of what ``tally`` counts, which is quicker."""
    right, given, loss, product = 0, 0, 0.0, 1.0
    for row in rows:
        r = np.uint64(row)
        right += label[r] == truth[r]
        given += label[r] >= 0
        product *= max(np.float64(of_truth[r]), LEAST_PROBABILITY)
        if product < _NEARLY_UNDERFLOWING:
            loss -= np.log(product)
            product = 1.0
    out[IMAGES, 0] = len(rows)
    out[RIGHT, 0] = right
    out[GIVEN, 0] = given
    out[LOSS, 0] = loss - np.log(product)


class ImageResults(NamedTuple):
    """All that a metric needs to know of a classifier, per image."""

    label: np.ndarray
    of_truth: np.ndarray  # the probability that it gives the true class

    @classmethod
    def of(cls, outputs: ClassOutputs, truth: np.ndarray, classes: int) -> "ImageResults":
        """A classifier that gives only its likeliest class is taken to spread the rest evenly."""
        if outputs.probabilities is not None:
            return cls(outputs.label, outputs.probabilities[np.arange(len(truth)), truth].astype(np.float64))
        confidence = 1.0 if outputs.confidence is None else outputs.confidence.astype(np.float64)
        of_truth = np.where(outputs.label == truth, confidence, (1 - confidence) / max(classes - 1, 1))
        return cls(outputs.label, np.where(outputs.label == NO_CLASS, 1 / classes, of_truth))

    def take(self, rows: np.ndarray) -> "ImageResults":
        return ImageResults(self.label[rows], self.of_truth[rows])

    def losses(self) -> np.ndarray:
        return -np.log(np.maximum(self.of_truth.astype(np.float64), LEAST_PROBABILITY))

    def tally_into(self, truth: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        """``out`` is (4, classes), or (4, 1) for the sums over all classes."""
        if out.shape[1] == 1:
            tally_as_one_class(self.label, self.of_truth, truth, rows, out)
        else:
            tally(self.label, self.of_truth, truth, rows, np.empty(out.shape[1]), out)


def tallies_of(conditions: Sequence[ImageResults], truth: np.ndarray, classes: int) -> np.ndarray:
    """(conditions, 4, classes) from all the rows of each condition's results."""
    tallies = np.empty((len(conditions), 4, classes))
    for results, out in zip(conditions, tallies, strict=True):
        results.tally_into(truth, np.arange(len(truth)), out)
    return tallies


@dataclass(frozen=True)
class ClassMetric(Metric):
    """A metric whose methods take tallies of shape (..., 4, classes). In them, higher is better.

    Attributes:
        by_class: Every class counts the same. Otherwise every image does.
    """

    name: str
    label: str
    by_class: bool
    sign: int = 1
    point: float = 1.0
    digits: int = 2

    def per_class(self, tallies: np.ndarray) -> np.ndarray:
        """(..., classes) NaN where it is undefined."""
        images, right, given, loss = np.moveaxis(tallies, -2, 0)[[IMAGES, RIGHT, GIVEN, LOSS]]
        with np.errstate(invalid="ignore"):
            if self.name == "macro-f1":
                return 100 * 2 * right / (images + given)
            return -loss / images if self.name == "log-loss" else 100 * right / images

    def terms(self, tallies: np.ndarray) -> np.ndarray:
        """The figures whose mean is the metric."""
        return self.per_class(tallies if self.by_class else tallies.sum(axis=-1, keepdims=True))

    @property
    def smooth(self) -> "ClassMetric":
        """What teams that give probabilities are searched by: log loss, with the classes weighed alike."""
        return replace(LOG_LOSS, by_class=self.by_class)

    def errors(
        self, results: ImageResults, truth: np.ndarray, image: np.ndarray, classes: int, bootstrap: Bootstrap
    ) -> np.ndarray:
        """(resamples,) how far the metric strays from its mean. ``image`` holds each row's image."""
        own, given = truth, np.maximum(results.label, 0)
        if not self.by_class:
            own = given = np.zeros_like(truth)
            classes = 1
        sums = {
            IMAGES: (own, np.ones(len(truth))),
            RIGHT: (own, results.label == truth),
            GIVEN: (given, results.label != NO_CLASS),
            LOSS: (own, results.losses()),
        }
        tallies = np.stack([bootstrap.sums(image, *sums[row], classes) for row in sorted(sums)], axis=1)
        terms = self.per_class(tallies).T
        defined = ~np.isnan(terms[:, 0])
        return unbiased_errors(terms[defined], bootstrap.groups_with(image, own, classes)[defined])


LOG_LOSS = ClassMetric("log-loss", "log loss", by_class=False, sign=-1, point=0.01, digits=4)
CLASS_METRICS = {
    "accuracy": ClassMetric("accuracy", "accuracy", by_class=False),
    "balanced-accuracy": ClassMetric("balanced-accuracy", "balanced accuracy", by_class=True),
    "macro-f1": ClassMetric("macro-f1", "macro F1", by_class=True),
    "log-loss": LOG_LOSS,
}


def get_metric(name: str, _max_dets: int = 0) -> ClassMetric:
    if name.lower() not in CLASS_METRICS:
        raise unknown("metric for classifiers", name, CLASS_METRICS)
    return CLASS_METRICS[name.lower()]
