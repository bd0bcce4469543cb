"""Measuring a team from a file beside a search's own teams: it fuses the pool's predictions as deployed."""

from typing import NamedTuple

import numpy as np

from ..deployment.classifier_team import ClassifierTeam
from ..deployment.team import DetectorTeam
from ..metrics.bootstrap import Bootstrap
from ..metrics.classification import CLASS_METRICS, ImageResults
from .classifier_teams import classes_by_image, fuse_classifier_pool
from .comparison import Comparison
from .split import Split
from .task import OperatingPoint
from .teams import evaluator_of, fuse_pool

DeployedTeam = DetectorTeam | ClassifierTeam


class DeployedFigures(NamedTuple):
    """The metric, higher being better. ``holdout`` and ``resampled`` are None unless asked for."""

    selection: np.ndarray  # (conditions,)
    holdout: np.ndarray | None  # (conditions,)
    resampled: np.ndarray | None  # (conditions, resamples) on the held-out images
    operating_point: OperatingPoint | None


def measure_deployed(
    team: DeployedTeam, comparison: Comparison, split: Split, held_out: bool, bootstrap: Bootstrap | None
) -> DeployedFigures:
    """``held_out`` says whether the held-out images can be scored."""
    if isinstance(team, DetectorTeam):
        return _of_detectors(team, comparison, split, held_out, bootstrap)
    return _of_classifiers(team, comparison, split, held_out, bootstrap)


def _of_detectors(
    team: DetectorTeam, comparison: Comparison, split: Split, held_out: bool, bootstrap: Bootstrap | None
) -> DeployedFigures:
    evaluator = evaluator_of(comparison)
    matches = [
        evaluator.match(fuse_pool(team, comparison.pool, condition, comparison.images))[0]
        for condition in comparison.conditions
    ]
    chosen_on, later = ([one.on(images) for one in matches] for images in (split.selection, split.holdout))
    cut = chosen_on[0].best_threshold() if team.threshold is None else team.threshold
    precision, recall = chosen_on[0].precision_recall(cut)
    holdout_precision, holdout_recall = later[0].precision_recall(cut) if held_out else (None, None)
    point = OperatingPoint(
        threshold=cut,
        precision=precision,
        recall=recall,
        holdout_precision=holdout_precision,
        holdout_recall=holdout_recall,
        iou=round(float(evaluator.metric.thresholds[0]), 6),
    )
    selection = np.array([one.value(cut) for one in chosen_on], float)
    if not held_out:
        return DeployedFigures(selection, None, None, point)
    values = np.array([one.value(cut) for one in later], float)
    resampled = values[:, None] + [bootstrap.errors(one, cut) for one in later] if bootstrap else None
    return DeployedFigures(selection, values, resampled, point)


def _of_classifiers(
    team: ClassifierTeam, comparison: Comparison, split: Split, held_out: bool, bootstrap: Bootstrap | None
) -> DeployedFigures:
    pool, metric = comparison.pool, CLASS_METRICS[comparison.metric.name]
    truth, classes = classes_by_image(pool.labels), len(pool.labels.class_names)
    results = [
        ImageResults.of(fuse_classifier_pool(team, pool, condition), truth, classes)
        for condition in comparison.conditions
    ]
    chosen_on, later = (
        np.flatnonzero(images & comparison.classes[truth]) for images in (split.selection, split.holdout)
    )

    def values_on(rows: np.ndarray) -> np.ndarray:
        return np.nanmean(
            metric.terms(np.array([one.tallies(truth, rows, classes) for one in results])), axis=1
        )

    if not held_out:
        return DeployedFigures(values_on(chosen_on), None, None, None)
    values, resampled = values_on(later), None
    if bootstrap:
        parts = (ImageResults(one.label[later], one.of_truth[later]) for one in results)
        resampled = values[:, None] + [
            metric.errors(one, truth[later], later, classes, bootstrap) for one in parts
        ]
    return DeployedFigures(values_on(chosen_on), values, resampled, None)
