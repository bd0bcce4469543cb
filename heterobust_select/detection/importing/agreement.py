"""What the readings of a file are judged by, and which of them the truth supports."""

from collections.abc import Callable
from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from ...data.names import lookup
from ..data import BoxTruth, Reading, box_iou
from ..formats.raw import ImageSizes, ReadOptions

#: Bounds on a sample's size, and on its pairs of a box and an object of the same image.
_LARGEST_SAMPLE, _FEWEST_BOXES = 3000, 20
_MOST_PAIRS = 1_000_000


class Context(NamedTuple):
    """What is known besides the file that is being read, and where its notices go.

    Attributes:
        sizes: Image sizes, for images whose size the truth does not have.
        prior: How the same model was read before. It stands unless the evidence against it is strong.
    """

    truth: BoxTruth
    options: ReadOptions
    sizes: ImageSizes
    prior: Reading | None
    notice: Callable[[str], None]


class TruthSample:
    """Compares a sample of boxes with the truth's objects."""

    def __init__(self, truth: BoxTruth) -> None:
        self._truth = truth
        self._order = np.argsort(truth.image, kind="stable")
        self._objects = np.bincount(truth.image, minlength=len(truth.image_ids))
        self._first = np.cumsum(self._objects) - self._objects

    def sample(self, scores: np.ndarray, image: np.ndarray, times: int = 1) -> np.ndarray:
        """The top-scored rows on the truth's images: ``times`` as many as those images have objects."""
        rows = np.flatnonzero(image >= 0)
        objects = int(self._objects[np.flatnonzero(np.bincount(image[rows]))].sum())
        size = min(times * max(objects, _FEWEST_BOXES), _LARGEST_SAMPLE * min(times, 3))
        if len(rows) > size:
            rows = rows[scores[rows] >= np.partition(scores[rows], -size)[-size]]
        rows = rows[np.argsort(-scores[rows], kind="stable")[:size]]
        return rows[: max(_FEWEST_BOXES, np.searchsorted(np.cumsum(self._objects[image[rows]]), _MOST_PAIRS))]

    def pairs(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every pair of a box and an object of its image, as two arrays of positions."""
        counts, first = lookup(self._objects, image, 0), lookup(self._first, image, 0)
        box = np.repeat(np.arange(len(image)), counts)
        return box, self._order[np.arange(len(box)) + (first - np.cumsum(counts) + counts)[box]]

    def overlaps(self, boxes: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the ``pairs`` that overlap at IoU 0.5, whatever their classes."""
        box, objects = self.pairs(image)
        close = box_iou(boxes[box], self._truth.boxes[objects]) >= 0.5
        return box[close], objects[close]

    def best_ious(self, boxes: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """Each box's highest IoU with an object that it is paired with."""
        best = np.zeros(len(boxes))
        np.maximum.at(best, pairs[0], box_iou(boxes[pairs[0]], self._truth.boxes[pairs[1]]))
        return best


def sign_test(new: np.ndarray, old: np.ndarray, floor: float) -> Literal["better", "doubtful", "no better"]:
    """How a new reading compares with the old on the boxes where they differ.

    Args:
        new, old: Which of the sampled boxes agree with the truth under each.
        floor: The share of the boxes that a reading must get right to be believed at all.
    """
    wins, losses = int((new & ~old).sum()), int((old & ~new).sum())
    if wins <= 2 * losses or new.mean() < floor:
        return "no better"
    significant = wins - losses >= 3 * sqrt(wins + losses)  # three standard deviations of a fair coin
    decisive = wins >= 3 and 2 * wins >= len(old)  # few boxes, but it mends half of them
    return "better" if significant or decisive else "doubtful"
