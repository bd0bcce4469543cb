"""Telling a model that found nothing on some images from one that was not run on them."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..data.detections import Detections
from ..data.names import image_order

#: An image surely has objects if it is in the quarter with a model's highest scores, or among its best ten.
_SURE_SHARE, _FEWEST_SURE = 0.25, 10
#: The share of those on which a model may find nothing. The real COCO, VOC and KAIST models reach 1.3%.
#: One that gives only a few boxes per image misses whole images far more easily.
_TOLERATED, _TOLERATED_IF_SPARSE, _SPARSE_BOXES = 0.05, 1 / 3, 5
#: Fewer misses than this are never judged by their share.
_FEWEST_MISSES = 5
#: Consecutive images without detections are a gap if chance gives so many less often than this, and if
#: they hold this share of the sure images: in a video, a model can miss one object for many frames.
_GAP_CHANCE, _GAP_SHARE = 1e-4, 0.02


class Coverage(NamedTuple):
    """
    Attributes:
        images: How many images the other models have detections on.
        missing: Those of them on which this model has none, in id order.
        gap: Its longest run of missing images, if that cannot be chance.
        incomplete: It was very probably not run on all the images.
    """

    images: int
    missing: list[str]
    gap: list[str]
    incomplete: bool


def coverage(own: Detections, others: Sequence[Detections]) -> Coverage:
    """Compare the images of one model's detections with those of others, on the classes that it gives."""
    counts = np.bincount(own.image, minlength=len(own.image_ids))
    present = {own.image_ids[i] for i in np.flatnonzero(counts).tolist()}
    classes = {own.class_names[i] for i in np.unique(own.label).tolist()}
    seen, sure = set[str](), set[str]()
    for other in others:
        ranked = _images_by_top_score(other, classes or set(other.class_names))
        seen.update(ranked)
        sure.update(ranked[: max(int(_SURE_SHARE * len(ranked)), _FEWEST_SURE)])
    ordered = sorted(seen, key=image_order)
    runs = [list(run) for is_present, run in groupby(ordered, present.__contains__) if not is_present]
    missing, gap = [image for run in runs for image in run], max(runs, key=len, default=[])
    if not missing:
        return Coverage(len(seen), [], [], False)

    # The rate of misses outside the run, by Laplace's rule of succession.
    rate = (len(missing) - len(gap) + 1) / (len(seen) - len(gap) + 2)
    if len(seen) * rate ** len(gap) > _GAP_CHANCE or len(sure.intersection(gap)) < _GAP_SHARE * len(sure):
        gap = []
    misses = len(sure - present)
    sparse = not present or np.median(counts[counts > 0]) < _SPARSE_BOXES
    too_many = misses >= max((_TOLERATED_IF_SPARSE if sparse else _TOLERATED) * len(sure), _FEWEST_MISSES)
    disjoint = bool(present) and present.isdisjoint(seen)
    return Coverage(len(seen), missing, gap, bool(gap) or too_many or disjoint)


def _images_by_top_score(found: Detections, classes: set[str]) -> list[str]:
    """The images with a detection of these classes, the one with the highest score first."""
    rows = np.array([name in classes for name in found.class_names], bool)[found.label]
    top = np.full(len(found.image_ids), -np.inf)
    np.maximum.at(top, found.image[rows], found.scores[rows])
    return [found.image_ids[i] for i in np.argsort(-top, kind="stable")[: np.isfinite(top).sum()].tolist()]
