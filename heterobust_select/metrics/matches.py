"""Matched detections, and every figure that follows from them without matching again."""

from dataclasses import dataclass

import numpy as np

from ..kernels.compiling import scratch
from ._precision import average_precision, new_ranking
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
        objects = np.bincount(self.object_label, minlength=len(self.offsets) - 1)
        room = int(np.diff(self.offsets).max(initial=0)) + 1
        out = np.empty(len(objects))
        average_precision(
            self.scores,
            self.hit,
            self.ignored,
            self.offsets,
            objects,
            len(self.metric.thresholds),
            self.metric.recalls,
            new_ranking(room),
            scratch("ap.gaps", np.int64, room),
            scratch("ap.precision", np.float64, room),
            out,
        )
        return 100 * out

    def map(self) -> float | None:
        """mAP in points over the classes that have objects; None if there are no objects."""
        return float(np.nanmean(self.class_ap())) if len(self.object_label) else None

    def best_threshold(self) -> float:
        """The score cut with the best F1 at IoU 0.5, over all classes together."""
        counted = self.ignored & 1 == 0
        order = np.argsort(-self.scores[counted], kind="stable")
        scores, hits = self.scores[counted][order], np.cumsum(self.hit[counted][order] & 1)
        if not len(scores):
            return 0.0
        cuts = np.flatnonzero(np.append(scores[1:] < scores[:-1], True))
        return float(scores[cuts[np.argmax(hits[cuts] / (cuts + 1 + len(self.object_label)))]])

    def precision_recall(self, threshold: float) -> tuple[float | None, float | None]:
        """At IoU 0.5, of the detections that score at least ``threshold``."""
        kept = (self.scores >= threshold) & (self.ignored & 1 == 0)
        hits, total, objects = int((self.hit[kept] & 1).sum()), int(kept.sum()), len(self.object_label)
        return hits / total if total else None, hits / objects if objects else None
