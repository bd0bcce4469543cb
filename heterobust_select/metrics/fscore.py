"""The F score of all classes together, at a score cut."""

import numpy as np


def f_score(hits: np.ndarray, kept: np.ndarray, objects: np.ndarray | int, beta: float) -> np.ndarray:
    """In points, averaged over the last axis, which runs over IoU thresholds.

    Of the ``kept`` detections, ``hits`` are true positives. With no objects and none kept, it is 0.
    """
    weighed = beta**2 * objects + kept
    return (100 * (1 + beta**2) * hits / np.where(weighed > 0, weighed, 1)).mean(axis=-1)


def count_by(
    keys: np.ndarray, size: int, hit: np.ndarray, ignored: np.ndarray, thresholds: int
) -> tuple[np.ndarray, np.ndarray]:
    """(size, thresholds) each: the true positives with each key, and the detections that are not ignored."""
    marked = np.flatnonzero(hit | ignored)

    def with_bit(masks: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [np.bincount(keys[marked], masks[marked] >> t & 1, size) for t in range(thresholds)]
        )

    return with_bit(hit), np.bincount(keys, minlength=size)[:, None] - with_bit(ignored)


def best_cut(
    scores: np.ndarray, hit: np.ndarray, ignored: np.ndarray, objects: int, thresholds: int, beta: float
) -> float:
    """The lowest score to keep for the best F over the first ``thresholds``. Among equals, the highest."""
    # Lowering the cut helps only when it lets in a true positive, so only their scores are tried.
    cuts = np.unique(scores[hit & ((1 << thresholds) - 1) != 0])
    if not len(cuts):
        return float(scores.max()) if len(scores) else 0.0
    rows = np.flatnonzero(scores >= cuts[0])
    cuts_above = len(cuts) - np.searchsorted(cuts, scores[rows], "right")
    hits, kept = count_by(cuts_above, len(cuts), hit[rows], ignored[rows], thresholds)
    return float(cuts[::-1][np.argmax(f_score(hits.cumsum(axis=0), kept.cumsum(axis=0), objects, beta))])
