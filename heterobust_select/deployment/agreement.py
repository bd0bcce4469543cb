"""Whether two members' confident boxes coincide. If they do not, one of the two is being misread."""

from typing import NamedTuple

import numpy as np

#: A box is confident from this score on, after any calibration.
CONFIDENT = 0.3
#: On each image, a member's best few boxes are looked for among the other's best many.
_SOUGHT, _KEPT = 5, 20
#: At this IoU, real models share 63% or more of their top boxes. Misread ones share 21% or less.
_SAME_OBJECT = 0.7
#: Boxes count as one piece of evidence if they differ by less than this share of the largest coordinate,
#: as one object does over the frames of a video.
_SAME_PLACE = 0.05


class TopBoxes(NamedTuple):
    """The strongest boxes of one member on each of I images, strongest first.

    Attributes:
        boxes: (I, K, 4), padded with zeros.
        labels: (I, K), padded with -1.
        confident: (I, K)
    """

    boxes: np.ndarray
    labels: np.ndarray
    confident: np.ndarray

    @classmethod
    def of(
        cls, images: int, image: np.ndarray, label: np.ndarray, boxes: np.ndarray, scores: np.ndarray
    ) -> "TopBoxes":
        order = np.lexsort((-scores, image))
        rank = np.arange(len(order)) - np.searchsorted(image[order], image[order])
        rows, rank = order[rank < _KEPT], rank[rank < _KEPT]
        top = cls(np.zeros((images, _KEPT, 4)), np.full((images, _KEPT), -1), np.zeros((images, _KEPT), bool))
        for padded, values in zip(top, (boxes[rows], label[rows], scores[rows] >= CONFIDENT), strict=True):
            padded[image[rows], rank] = values
        return top


class Agreement(NamedTuple):
    """Of one member's ``sought`` boxes, how many the other has too, and how many with the same class."""

    sought: int
    found: int
    same_class: int

    @property
    def share(self) -> float:
        return self.found / max(self.sought, 1)


def agreement(first: TopBoxes, second: TopBoxes) -> Agreement:
    """On the images where both are confident. The better direction counts: one may find far fewer objects."""
    both = first.confident[:, :1] & second.confident[:, :1]
    directions = _look_for(first, second, both), _look_for(second, first, both)
    return max(directions, key=lambda found: (found.share, found.sought))


def _look_for(own: TopBoxes, other: TopBoxes, images: np.ndarray) -> Agreement:
    image, rank = np.nonzero(own.confident[:, :_SOUGHT] & images)
    if not len(image):
        return Agreement(0, 0, 0)
    boxes = own.boxes[image, rank]
    cells = np.rint(boxes / (_SAME_PLACE * np.abs(boxes).max() or 1.0)).astype(np.int8)
    distinct = np.unique(cells.view(np.int32), return_index=True)[1]
    image, rank = image[distinct], rank[distinct]
    meets = _iou(boxes[distinct, None], other.boxes[image]) >= _SAME_OBJECT
    same_class = meets & (other.labels[image] == own.labels[image, rank, None])
    return Agreement(len(image), int(meets.any(axis=1).sum()), int(same_class.any(axis=1).sum()))


def _iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = np.moveaxis(a, -1, 0), np.moveaxis(b, -1, 0)
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    shared = width * np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    union = (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)
