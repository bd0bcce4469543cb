"""Who is right about what, from the correctness that a pool stores. Nothing is fused."""

from collections.abc import Sequence

import numpy as np

from ..fusion.calibration import Calibration
from ..metrics.metric import Metric
from .comparison import Comparison
from .teams import evaluator_of, fit_calibration


def found_objects(
    comparison: Comparison,
    images: np.ndarray,
    calibrations: Sequence[Calibration | None],
    min_score: float,
    graded: bool,
) -> np.ndarray:
    """(models, objects) which objects on these images each model finds with at least ``min_score``.

    Each condition adds its own columns. If ``graded``, so does each IoU threshold of the metric, and there an
    object is found only if its match reaches that IoU.
    """
    pool, labels, metric = comparison.pool, comparison.pool.labels, comparison.metric
    objects, rows = labels.counted & images[labels.image] & comparison.classes[labels.label], []
    for name, calibration in zip(comparison.models, calibrations, strict=True):
        raw, iou = np.hstack([np.array(pool.matched(name, c))[:, objects] for c in comparison.conditions])
        found = ~np.isnan(raw) & ((calibration(raw) if calibration else raw) >= min_score)
        rows.append(
            (found & (iou >= metric.thresholds[:, None])).ravel()
            if graded and isinstance(metric, Metric)
            else found
        )
    return np.array(rows)


def correctness_on_all_images(
    comparison: Comparison, calibrate: bool, min_score: float
) -> tuple[np.ndarray, np.ndarray]:
    """The plain and the graded matrix. A classifier is right or wrong, whatever its confidence."""
    calibrations: list[Calibration | None] = [None] * len(comparison.models)
    if not isinstance(comparison.metric, Metric):
        min_score = -np.inf
    elif calibrate:
        evaluator = evaluator_of(comparison)
        calibrations = [
            fit_calibration(comparison.pool, name, evaluator, comparison.images) for name in comparison.models
        ]
    plain, graded = (
        found_objects(comparison, comparison.images, calibrations, min_score, g) for g in (False, True)
    )
    return plain, graded
