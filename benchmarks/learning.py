"""Where learned fusion could go wrong, and what its scores mean. All figures are on held-out images."""

from collections import defaultdict

import numpy as np
from common import REAL_POOLS, SEEDS, real_pool, run_parts, show
from pycocotools import mask

from heterobust_select import Selection, select_team
from heterobust_select.detection.data import BoxTruth, Detections
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_metric
from heterobust_select.detection.scoring.deployed import fuse_pool
from heterobust_select.detection.storage import DetectorPool

_SCORE_BINS = 10
# Most boxes score next to nothing and are rightly so, which would hide any error among the others.
_LOWEST_JUDGED = 0.05


def weak_members() -> None:
    pool, pair, rows = real_pool("coco"), ["yolo11n", "yolo26n"], []

    def held_out(members: list[str], fusion: str) -> np.ndarray:
        others = [name for name in pool.models if name not in members]
        options = {"require": members, "exclude": others, "fusion": fusion, "calibrate": True, "tune": False}
        return np.array([select_team(pool, seed=seed, **options).recommended.holdout_value for seed in SEEDS])

    for fusion in ("consensus", "learned"):
        alone = held_out(pair, fusion)
        changes = [held_out([*pair, weak], fusion) - alone for weak in ("deeplabv3_mnv2", "fastestdet")]
        rows.append([fusion, alone.mean(), *(f"{c.mean():+.2f} ({c.min():+.2f})" for c in changes)])
    show(
        "yolo11n and yolo26n: mean (worst) change",
        ["fusion", "mAP", "with the segmenter", "with fastestdet"],
        rows,
    )


def _held_out_output(pool: DetectorPool, result: Selection) -> tuple[Detections, np.ndarray]:
    images = pool.truth.image_mask(result.details.holdout_ids)
    return fuse_pool(result.team._deployed, pool, "clean", images), images


def _share_of_second_boxes(truth: BoxTruth, found: Detections) -> float:
    """A second box overlaps, at IoU 0.5, only objects that stronger boxes have found."""
    (image, label), objects = truth.locate(found), defaultdict(list)
    for row in np.flatnonzero(~truth.crowd).tolist():
        objects[truth.image[row], truth.label[row]].append(row)
    boxes, true_boxes = (
        np.hstack([found.boxes[:, :2], found.sizes]),
        np.hstack([truth.boxes[:, :2], truth.sizes]),
    )
    taken, repeats = np.zeros(len(truth), bool), 0
    for row in np.argsort(-found.scores, kind="stable"):
        near = objects[image[row], label[row]]
        overlap = np.ravel(mask.iou(boxes[[row]], true_boxes[near], [0] * len(near)))
        free = np.where(taken[near], 0, overlap)
        if np.any(free >= 0.5):
            taken[near[free.argmax()]] = True
        elif np.any(overlap >= 0.5):
            repeats += 1
    return repeats / len(found)


def _calibration_error(truth: BoxTruth, found: Detections, images: np.ndarray) -> float:
    """The mean gap, in bins of score, between a score and the share of IoU thresholds its box meets."""
    matches = Evaluator(truth, get_metric(truth.metric)).match(found)[0].on(images)
    judged = (matches.ignored != matches.metric.everywhere) & (matches.scores >= _LOWEST_JUDGED)
    scores, shares = (
        matches.scores[judged],
        np.bitwise_count(matches.hit[judged]) / len(matches.metric.thresholds),
    )
    return float(np.abs(np.bincount((scores * _SCORE_BINS).astype(int), scores - shares)).sum() / len(scores))


def scores() -> None:
    """The default job's members on each pool: alone, under consensus, and with their learned fusion."""
    rows = []
    for name in REAL_POOLS:
        pool, figures = real_pool(name), defaultdict(list)
        for seed in SEEDS:
            default = select_team(pool, seed=seed)
            same = {"require": default.team.members, "max_size": len(default.team.members), "tune": False}
            results = {
                "the best single model": select_team(pool, seed=seed, min_size=1, max_size=1),
                "consensus": select_team(pool, seed=seed, fusion="consensus", **same),
                "the default job": default,
            }
            for title, result in results.items():
                found, images = _held_out_output(pool, result)
                repeats = _share_of_second_boxes(
                    pool.truth, found.take(found.scores >= result.team.threshold)
                )
                point = result.operating_point
                error = _calibration_error(pool.truth, found, images) if found.scores.max() <= 1 else np.nan
                figures[title].append(
                    [point.threshold, point.holdout_precision, point.holdout_recall, repeats, error]
                )
        for title, values in figures.items():
            threshold, *shares, error = np.mean(values, axis=0)
            rows.append(
                [name.upper(), title, threshold, *(f"{share:.1%}" for share in shares), f"{error:.3f}"]
            )
    show(
        "Means over five seeds",
        ["pool", "", "threshold", "precision", "recall", "second boxes", "calibration error"],
        rows,
    )


def graded_diversity() -> None:
    """Over all teams of three, on the selection images."""
    rows = []
    for name in ("coco", "kaist"):
        options = {"search": "exhaustive", "min_size": 3, "max_size": 3, "tune": False}
        sizes = [select_team(real_pool(name), seed=seed, **options).details.sizes[0] for seed in SEEDS]
        plain, graded = np.array([[size.rank_correlation, size.graded_rank_correlation] for size in sizes]).T
        rows.append(
            [name.upper(), sizes[0].scored, *(f"{c.mean():.3f} ({c.min():.3f})" for c in (plain, graded))]
        )
    show("Spearman's correlation with mAP: mean (lowest)", ["pool", "teams", "at IoU 0.5", "graded"], rows)


if __name__ == "__main__":
    run_parts([weak_members, scores, graded_diversity])
