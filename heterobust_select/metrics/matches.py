"""Matched detections, and every figure that follows from them without matching again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import sub

import numpy as np

from ._precision import ap_room, average_precision
from .fscore import best_cut, count_by, f_score
from .metric import Metric


@dataclass(frozen=True, eq=False)
class Matches:
    """N detections, sorted by class and then by image. Among equal scores, the earlier row ranks first.

    Attributes:
        offsets: (C + 1,) where each class's rows begin.
        image: (N,) positions among the truth's images.
        scores: (N,)
        hit, ignored: (N,) one bit per IoU threshold: a true positive; neither true nor false.
        object_image, object_label: The objects to be found, sorted by class.
    """

    metric: Metric
    offsets: np.ndarray
    image: np.ndarray
    scores: np.ndarray
    hit: np.ndarray
    ignored: np.ndarray
    object_image: np.ndarray
    object_label: np.ndarray

    def on(self, images: np.ndarray) -> "Matches":
        """The part on the images of a mask."""
        rows, objects = np.flatnonzero(images[self.image]), images[self.object_image]
        return Matches(
            self.metric,
            np.searchsorted(rows, self.offsets),
            self.image[rows],
            self.scores[rows],
            self.hit[rows],
            self.ignored[rows],
            self.object_image[objects],
            self.object_label[objects],
        )

    def class_ap(self) -> np.ndarray:
        """(C,) AP in points; NaN for a class without objects."""
        metric, offsets = self.metric, self.offsets.tolist()
        largest, out = max(map(sub, offsets[1:], offsets), default=0), np.empty(len(offsets) - 1)
        average_precision(
            self.scores, self.hit, self.ignored, self.offsets, self.object_label,
            len(metric.thresholds), metric.recalls, ap_room(largest, len(metric.recalls)), out,
        )  # fmt: skip
        return out

    def map(self) -> float | None:
        """mAP in points over the classes that have objects; None if there are no objects."""
        return float(np.nanmean(self.class_ap())) if len(self.object_label) else None

    def value(self, cut: float | None = None) -> float | None:
        """The metric in points; None if there are no objects.

        An F score is taken at ``cut``, by default the best one for these matches. AP takes no cut.
        """
        return float(np.nanmean(self.terms(cut))) if len(self.object_label) else None

    def terms(self, cut: float | None = None) -> np.ndarray:
        """The figures whose mean is ``value``: each class's AP, or the one F score."""
        if self.metric.beta is None:
            return self.class_ap()
        hits, kept = self.count_above(cut, np.zeros(len(self.scores), np.int64), 1)
        return f_score(hits, kept, len(self.object_label), self.metric.beta)

    def per_class(self, cut: float | None = None) -> np.ndarray:
        """(C,) the metric on each class alone; NaN for a class without objects."""
        if self.metric.beta is None:
            return self.class_ap()
        classes = len(self.offsets) - 1
        objects = np.bincount(self.object_label, minlength=classes)
        hits, kept = self.count_above(cut, np.repeat(np.arange(classes), np.diff(self.offsets)), classes)
        return np.where(objects > 0, f_score(hits, kept, objects[:, None], self.metric.beta), np.nan)

    def count_above(self, cut: float | None, keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """``fscore.count_by`` for the detections that reach the cut. ``keys`` has one entry per detection."""
        rows = np.flatnonzero(self.scores >= (self.best_threshold() if cut is None else cut))
        return count_by(keys[rows], size, self.hit[rows], self.ignored[rows], len(self.metric.thresholds))

    def best_threshold(self) -> float:
        """The score cut with the best F score: the metric's own, or under AP, F1 at its lowest IoU."""
        thresholds = len(self.metric.thresholds) if self.metric.beta else 1
        return best_cut(
            self.scores, self.hit, self.ignored, len(self.object_label), thresholds, self.metric.beta or 1
        )

    def precision_recall(self, threshold: float) -> tuple[float | None, float | None]:
        """At the metric's lowest IoU, of the detections that score at least ``threshold``."""
        kept = (self.scores >= threshold) & (self.ignored & 1 == 0)
        hits, total, objects = int((self.hit[kept] & 1).sum()), int(kept.sum()), len(self.object_label)
        return hits / total if total else None, hits / objects if objects else None


def join_matches(parts: Sequence[Matches]) -> Matches:
    """The matches of detections on separate images, as one."""
    classes = np.arange(len(parts[0].offsets) - 1, dtype=np.int32)
    label = np.concatenate([classes.repeat(np.diff(part.offsets)) for part in parts])
    image = np.concatenate([part.image for part in parts])
    order = np.lexsort((image, label))
    return replace(
        parts[0],
        offsets=np.sum([part.offsets for part in parts], axis=0),
        image=image[order],
        scores=np.concatenate([part.scores for part in parts])[order],
        hit=np.concatenate([part.hit for part in parts])[order],
        ignored=np.concatenate([part.ignored for part in parts])[order],
    )
