"""Counting a classifier's results, class by class."""

import numpy as np

from ...kernels.compiling import kernel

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
            loss, product = loss - np.log(product), 1.0
    out[IMAGES, 0], out[RIGHT, 0], out[GIVEN, 0], out[LOSS, 0] = (
        len(rows),
        right,
        given,
        loss - np.log(product),
    )
