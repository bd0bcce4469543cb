"""Fitted log-linear pooling: a class's logit is a weighted sum of the members' log-probabilities for it, and
of the log of their average. With all the weight on that last term, it is the average itself.

It tells apart only an image's *likely classes*: each member's likeliest few. The others share
their probability equally, which keeps a thousand classes as cheap as ten.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .averaging import ProbabilityStack
from .calibration import fit_coefficients, log_of, softmax

_CLASSES_PER_MEMBER = 3
# How hard the coefficients are pulled towards the plain average: about as hard as this many images pull.
_STIFFNESS = 10.0
_ROWS_AT_ONCE = 4096
_UNUSED = -1


class LikelyClasses(NamedTuple):
    """N images with J slots each, and one more slot for all the other classes together."""

    classes: np.ndarray  # (N, J) rising, with _UNUSED in place of a repeat
    counts: np.ndarray  # (N, J + 1) how many classes each slot stands for
    features: np.ndarray  # (members + 1, N, J + 1) log-probabilities of one class of the slot

    @classmethod
    def join(cls, parts: Sequence["LikelyClasses"]) -> "LikelyClasses":
        """The images of all parts. A part with fewer slots gets unused ones."""
        slots = max(part.classes.shape[1] for part in parts)

        def widened(values: np.ndarray, part: "LikelyClasses", filler: int) -> np.ndarray:
            before = [(0, 0)] * (values.ndim - 1)
            return np.pad(values, [*before, (slots - part.classes.shape[1], 0)], constant_values=filler)

        return cls(
            np.vstack([widened(part.classes, part, _UNUSED) for part in parts]),
            np.vstack([widened(part.counts, part, 0) for part in parts]),
            np.concatenate([widened(part.features, part, 0) for part in parts], axis=1),
        )

    def take(self, rows: np.ndarray) -> "LikelyClasses":
        return LikelyClasses(self.classes[rows], self.counts[rows], self.features[:, rows])

    def slot_of(self, truth: np.ndarray) -> np.ndarray:
        return np.column_stack([self.classes == truth[:, None], np.ones(len(truth), bool)]).argmax(axis=1)

    def log_counts(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.counts)


def likely_classes(stack: ProbabilityStack, members: Sequence[int], images: np.ndarray) -> LikelyClasses:
    """``images`` are positions among those of ``stack``."""
    classes = np.sort(np.hstack([_likeliest(stack, model, images) for model in members]), axis=1)
    classes[:, 1:][classes[:, 1:] == classes[:, :-1]] = _UNUSED
    listed = classes != _UNUSED
    others = stack.tables.shape[2] - listed.sum(axis=1)
    chances = np.empty((len(members), len(images), classes.shape[1] + 1))
    for own, model in zip(chances, members, strict=True):
        if stack.table_of[model] >= 0:
            table = stack.tables[stack.table_of[model]]
            own[:, :-1] = table[images[:, None], classes]
            own[:, -1] = _share_of_others(table, images, classes) / np.maximum(others, 1)
        else:
            own[:] = stack.rest[model, images, None]
            own[:, :-1] += (classes == stack.label[model, images, None]) * stack.extra[model, images, None]
    features = log_of(np.concatenate([chances, chances.mean(axis=0, keepdims=True)]))
    return LikelyClasses(classes, np.column_stack([listed, others]), features)


def _likeliest(stack: ProbabilityStack, model: int, images: np.ndarray) -> np.ndarray:
    if stack.table_of[model] < 0:
        return stack.label[model, images, None]
    table = stack.tables[stack.table_of[model]]
    result = np.empty((len(images), min(_CLASSES_PER_MEMBER, table.shape[1])), np.int32)
    for start in range(0, len(images), _ROWS_AT_ONCE):
        part = table[images[start : start + _ROWS_AT_ONCE]]
        for column in result[start : start + _ROWS_AT_ONCE].T:
            column[:] = part.argmax(axis=1)
            part[np.arange(len(part)), column] = -1
    return result


def _share_of_others(table: np.ndarray, images: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Summed directly: one minus the listed classes' share would be mostly rounding."""
    result = np.empty(len(images))
    for start in range(0, len(images), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = table[images[rows]]
        image, slot = np.nonzero(classes[rows] != _UNUSED)
        part[image, classes[rows][image, slot]] = 0
        result[rows] = part.sum(axis=1)
    return result


def fit_pooling(lists: LikelyClasses, truth: np.ndarray, image_weights: np.ndarray) -> np.ndarray:
    """(members + 1,) coefficients, by maximum likelihood."""
    plain_average = np.eye(len(lists.features))[-1]
    return fit_coefficients(
        lists.features, lists.slot_of(truth), plain_average, lists.log_counts(), image_weights, _STIFFNESS
    )


def _slot_chances(lists: LikelyClasses, coefficients: np.ndarray) -> np.ndarray:
    """(N, J + 1) the probability of one class of each slot."""
    logits = sum(weight * feature for weight, feature in zip(coefficients, lists.features, strict=True))
    return softmax(logits + lists.log_counts()) / np.maximum(lists.counts, 1)


def pooled(
    lists: LikelyClasses, coefficients: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The team's label, and the probability that it gives the true class."""
    chances = _slot_chances(lists, coefficients)
    rows = np.arange(len(truth))
    best = np.where(lists.classes == _UNUSED, -1, chances[:, :-1]).argmax(axis=1)
    return np.maximum(lists.classes[rows, best], 0), chances[rows, lists.slot_of(truth)]


def pooled_table(lists: LikelyClasses, coefficients: np.ndarray, classes: int) -> np.ndarray:
    """(N, C) every class's probability."""
    chances = _slot_chances(lists, coefficients)
    table = np.repeat(chances[:, -1:], classes, axis=1)
    image, slot = np.nonzero(lists.classes != _UNUSED)
    table[image, lists.classes[image, slot]] = chances[image, slot]
    return table
