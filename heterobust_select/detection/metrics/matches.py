"""Matched detections, and every figure that follows from them without matching again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import sub

import numpy as np

from ...scoring.bootstrap import Bootstrap, unbiased_errors
from ...teams.precision import Outcomes
from ._precision import ap_workspace, average_precision, new_ranking, weighted_average_precision
from .metric import BoxMetric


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

    metric: BoxMetric
    offsets: np.ndarray
    image: np.ndarray
    scores: np.ndarray
    hit: np.ndarray
    ignored: np.ndarray
    object_image: np.ndarray
    object_label: np.ndarray

    def labels(self) -> np.ndarray:
        """(N,) positions among the truth's classes."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int64), np.diff(self.offsets))

    def on(self, images: np.ndarray, all_objects: bool = False) -> "Matches":
        """The detections on the images of a mask, with the objects on those images or on all."""
        rows = np.flatnonzero(images.take(self.image))
        objects = slice(None) if all_objects else images[self.object_image]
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
            self.scores, self.hit, self.ignored, self.offsets, np.ascontiguousarray(self.object_label),
            len(metric.thresholds), metric.recalls, ap_workspace(largest, len(metric.recalls)), out,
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
        hits, kept = self.count_above(cut, self.labels(), classes)
        return np.where(objects > 0, f_score(hits, kept, objects[:, None], self.metric.beta), np.nan)

    def count_above(self, cut: float | None, keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """``_count_by`` for the detections that reach the cut. ``keys`` has one entry per detection."""
        rows = np.flatnonzero(self.scores >= (self.best_threshold() if cut is None else cut))
        return self._count_by(rows, keys[rows], size, len(self.metric.thresholds))

    def _count_by(
        self, rows: np.ndarray, keys: np.ndarray, size: int, thresholds: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """(size, thresholds) each: the rows' true positives with each key, and those not ignored."""
        hit, ignored = self.hit[rows], self.ignored[rows]
        marked = np.flatnonzero(hit | ignored)

        def with_bit(masks: np.ndarray) -> np.ndarray:
            return np.column_stack(
                [np.bincount(keys[marked], masks[marked] >> t & 1, size) for t in range(thresholds)]
            )

        return with_bit(hit), np.bincount(keys, minlength=size)[:, None] - with_bit(ignored)

    def best_threshold(self) -> float:
        """The highest cut with the best F score: the metric's own, or under AP, F1 at its lowest IoU."""
        scores, beta = self.scores, self.metric.beta
        thresholds = len(self.metric.thresholds) if beta else 1
        # Lowering the cut helps only when it lets in a true positive, so only their scores are tried.
        cuts = np.unique(scores[self.hit & ((1 << thresholds) - 1) != 0])
        if not len(cuts):
            return float(scores.max()) if len(scores) else 0.0
        rows = np.flatnonzero(scores >= cuts[0])
        cuts_above = len(cuts) - np.searchsorted(cuts, scores[rows], "right")
        hits, kept = self._count_by(rows, cuts_above, len(cuts), thresholds)
        f_scores = f_score(hits.cumsum(axis=0), kept.cumsum(axis=0), len(self.object_label), beta or 1)
        return float(cuts[::-1][np.argmax(f_scores)])

    def outcomes(self) -> Outcomes:
        """At the metric's lowest IoU."""
        counted = self.ignored & 1 == 0
        return Outcomes(self.scores[counted], self.hit[counted] & 1 == 1, len(self.object_label))

    def precision_recall(self, threshold: float) -> tuple[float | None, float | None]:
        """Of the ``outcomes`` that score at least ``threshold``."""
        point = self.outcomes().at_threshold(threshold)
        return point.precision, point.recall


def join_matches(parts: Sequence[Matches], own_objects: bool = False) -> Matches:
    """The matches of detections on separate images, as one. The objects are those of the first part, unless
    each part has only its ``own_objects``."""
    whole = parts[0]
    if own_objects:
        objects = np.hstack([(part.object_image, part.object_label) for part in parts])
        object_image, object_label = objects[:, np.argsort(objects[1], kind="stable")]
        whole = replace(whole, object_image=object_image, object_label=object_label)
    label = np.concatenate([part.labels() for part in parts])
    image = np.concatenate([part.image for part in parts])
    order = np.argsort(label << 32 | image, kind="stable")  # unlike lexsort, it merges the sorted parts
    return replace(
        whole,
        offsets=np.sum([part.offsets for part in parts], axis=0),
        image=image[order],
        scores=np.concatenate([part.scores for part in parts])[order],
        hit=np.concatenate([part.hit for part in parts])[order],
        ignored=np.concatenate([part.ignored for part in parts])[order],
    )


def f_score(hits: np.ndarray, kept: np.ndarray, objects: np.ndarray | int, beta: float) -> np.ndarray:
    """In points, averaged over the last axis, which runs over IoU thresholds.

    Of the ``kept`` detections, ``hits`` are true positives. With no objects and none kept, it is 0.
    """
    weighed = beta**2 * objects + kept
    return (100 * (1 + beta**2) * hits / np.where(weighed > 0, weighed, 1)).mean(axis=-1)


def resampled_aps(bootstrap: Bootstrap, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """For the classes with objects: (classes, resamples) AP in points, and how many groups hold each.

    ``matches`` lie on the resampled images.
    """
    resamples, metric = bootstrap.weights.shape[1], matches.metric
    labels, starts = np.unique(matches.object_label, return_index=True)
    aps, held_by = np.zeros((len(labels), resamples)), np.zeros(len(labels))
    for c, objects in enumerate(np.split(bootstrap.row[matches.object_image], starts[1:])):
        rows = slice(*matches.offsets[labels[c] : labels[c] + 2])
        hit, ignored = matches.hit[rows], matches.ignored[rows]
        marked = np.count_nonzero(((hit | ignored) != 0) & (ignored != metric.everywhere))
        holders, counts = np.unique(objects, return_counts=True)
        held_by[c] = len(holders)
        weighted_average_precision(
            matches.scores[rows],
            hit,
            ignored,
            bootstrap.row[matches.image[rows]],
            bootstrap.weights,
            np.einsum("i,ib->b", counts, bootstrap.weights[holders]),
            len(metric.thresholds),
            len(metric.recalls),
            new_ranking(len(hit)),
            np.empty((marked + 1, resamples)),
            np.empty((4, resamples)),
            aps[c],
        )
    return 100 * aps / len(metric.thresholds) / max(len(metric.recalls), 1), held_by


def resampled_f_scores(bootstrap: Bootstrap, matches: Matches, beta: float, cut: float | None) -> np.ndarray:
    """(resamples,) the F score in points, with the cut held fixed."""
    hits, kept = matches.count_above(cut, bootstrap.row[matches.image], bootstrap.groups)
    objects = np.bincount(bootstrap.row[matches.object_image], minlength=bootstrap.groups)[:, None]
    hits, kept, objects = (
        np.einsum("gb,gt->bt", bootstrap.weights, counts) for counts in (hits, kept, objects)
    )
    return f_score(hits, kept, objects, beta)


def resampling_errors(bootstrap: Bootstrap, matches: Matches, cut: float | None = None) -> np.ndarray:
    """(resamples,) how far the metric strays from its mean, in points. ``cut`` is for an F score."""
    if matches.metric.beta is None:
        return unbiased_errors(*resampled_aps(bootstrap, matches))
    f_scores = resampled_f_scores(bootstrap, matches, matches.metric.beta, cut)
    return unbiased_errors(f_scores[None], np.array([bootstrap.groups]))
