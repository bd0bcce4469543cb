"""The fixed fusions of classifiers: the average of their probabilities, and the plurality vote."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..data.class_outputs import NO_CLASS, ClassOutputs
from ._averaging import BLOCK, Fused, ProbabilityStack, average, average_of_labels
from .calibration import ClassCalibration

AVERAGE, VOTE = "average", "vote"
FIXED_FUSIONS = (AVERAGE, VOTE)

# The share of a vote that depends on the voter's confidence. It breaks ties, and can outweigh no whole vote.
_TIE_BREAK = 1e-3
_ROWS_AT_ONCE = 4096
_NO_TABLE = np.empty((0, 0), np.float32)


def stack_probabilities(
    models: Iterable[tuple[ClassOutputs, ClassCalibration | None]],
    has_table: Sequence[bool],
    images: int,
    classes: int,
) -> ProbabilityStack:
    """Each model's probabilities, calibrated if it has a calibration. Models are read one at a time."""
    table_of = np.where(has_table, np.cumsum(has_table) - 1, -1)
    label, (extra, rest) = (
        np.empty((len(has_table), images), np.int32),
        np.empty((2, len(has_table), images), np.float32),
    )
    tables = np.empty((sum(has_table), classes, images), np.float32)
    for m, (outputs, calibration) in enumerate(models):
        if outputs.probabilities is not None:
            for start in range(0, images, _ROWS_AT_ONCE):
                part = outputs.probabilities[start : start + _ROWS_AT_ONCE]
                part = calibration.of_probabilities(part) if calibration else part
                tables[table_of[m], :, start : start + _ROWS_AT_ONCE] = part.T
            confidence = tables[table_of[m]].max(axis=0)
        elif calibration:
            confidence = calibration.of_confidence(outputs)
        else:
            confidence = np.ones(images) if outputs.confidence is None else outputs.confidence
        # A model's label is at least as likely as any other class. Without a label, all are equally likely.
        confidence = np.where(outputs.label == NO_CLASS, 1 / classes, np.maximum(confidence, 1 / classes))
        others = (1 - confidence) / max(classes - 1, 1)
        label[m], extra[m], rest[m] = outputs.label, np.maximum(confidence - others, 0), others
    return ProbabilityStack(tables, table_of, label, extra, rest)


def as_votes(stack: ProbabilityStack) -> ProbabilityStack:
    """Each model puts all but a sliver of its probability on its label."""
    votes = np.where(stack.label == NO_CLASS, 0, 1 - _TIE_BREAK * (1 - stack.extra)).astype(np.float32)
    rest = (1 - votes) / np.float32(stack.tables.shape[1])
    return ProbabilityStack(stack.tables[:0], np.full_like(stack.table_of, -1), stack.label, votes, rest)


def new_fused(images: int) -> Fused:
    return Fused(np.zeros(images, np.int32), *np.zeros((2, images), np.float32))


def average_into(
    stack: ProbabilityStack,
    members: Sequence[int],
    weights: Sequence[float] | None,
    truth: np.ndarray,
    images: range,
    out: Fused,
    table: np.ndarray = _NO_TABLE,
) -> None:
    """Fill ``out`` on a range of the images, and a (C, N) ``table`` of all probabilities if one is given."""
    given = weights or [1.0] * len(members)
    total = sum(given)
    models, shares = np.array(members, np.int64), np.array([weight / total for weight in given], np.float32)
    if len(table) or any(stack.table_of[model] >= 0 for model in members):
        average(
            stack, models, shares, truth, images.start, images.stop, np.empty(BLOCK, np.float32), out, table
        )
    else:
        average_of_labels(stack, models, shares, truth, images.start, images.stop, out)
