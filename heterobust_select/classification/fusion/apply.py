"""Fusing a deployed team of classifiers, through the code that the search scored it with."""

from collections.abc import Sequence

import numpy as np

from ..data import ClassOutputs
from .averaging import VOTE, as_votes, averaged, averaged_table, stack_probabilities
from .calibration import ClassCalibration
from .pooling import pooled, pooled_table, shortlists

#: Far above any fitted coefficient of a pooling, and low enough that no logit overflows.
LARGEST_COEFFICIENT = 1e4


def fuse_classifiers(
    outputs: Sequence[ClassOutputs],
    classes: int,
    fusion: str,
    calibrations: Sequence[ClassCalibration | None],
    weights: Sequence[float] | None = None,
    pooling: Sequence[float] | None = None,
) -> ClassOutputs:
    """The team's label, confidence and probabilities. An image's result does not depend on the others.

    Args:
        outputs: Of two or more members, on the same images. The caller has checked them: labels are below
            ``classes``, and probabilities are (N, ``classes``), finite and not negative.
        fusion: ``average`` or ``vote``.
        pooling: A learned fusion's coefficients: one for each member, and one more. It then takes the place
            of ``fusion`` and ``weights``.
    """
    images, members = len(outputs[0].label), range(len(outputs))
    has_table = [one.probabilities is not None for one in outputs]
    no_truth = np.zeros(images, np.int32)
    stack = stack_probabilities(zip(outputs, calibrations, strict=True), has_table, no_truth, classes)
    if pooling is not None:
        lists, coefficients = shortlists(stack, members, np.arange(images)), np.array(pooling)
        label, table = pooled(lists, coefficients, no_truth)[0], pooled_table(lists, coefficients, classes)
    else:
        stack = as_votes(stack) if fusion == VOTE else stack
        label, table = averaged(stack, members, weights, images)[0], averaged_table(stack, weights)
    return ClassOutputs(label, table[np.arange(images), label].astype(np.float64), table)
