"""The metrics, and reading one from its name."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...data.errors import InputError, unknown
from ...data.options import ComparisonOptions
from ...scoring.metric import Metric

DEFAULT_MAX_DETS = ComparisonOptions.max_dets
#: A detection's outcome has one bit for each IoU threshold.
MOST_THRESHOLDS = 16
_ANY_NUMBER = 2**62


@dataclass(frozen=True, eq=False)
class BoxMetric(Metric):
    """Average precision or an F score, averaged over IoU thresholds.

    Attributes:
        thresholds: The IoU thresholds, rising.
        recalls: The recalls at which precision is sampled. Empty for the area under the curve.
        voc: Match as the VOC devkit does, not as pycocotools.
        max_dets: Detections that count per image and class.
        beta: For an F score, how many times as much recall counts as precision. None for AP.
    """

    name: str
    thresholds: np.ndarray
    recalls: np.ndarray
    voc: bool
    max_dets: int
    beta: float | None = None

    @property
    def everywhere(self) -> int:
        """The outcome mask with every threshold's bit set."""
        return (1 << len(self.thresholds)) - 1

    @cached_property
    def label(self) -> str:  # type: ignore[override]
        return "mAP" if self.beta is None else f"F{self.beta:g}"

    def as_map(self, value: float | None) -> float | None:
        return value if self.beta is None else None


# pycocotools builds its grids with linspace; the same call gives the same last bits.
_COCO_RECALLS = np.linspace(0.0, 1.0, 101)
METRICS = {
    "coco": BoxMetric("coco", np.linspace(0.5, 0.95, 10), _COCO_RECALLS, False, DEFAULT_MAX_DETS),
    "ap50": BoxMetric("ap50", np.array([0.5]), _COCO_RECALLS, False, DEFAULT_MAX_DETS),
    "ap75": BoxMetric("ap75", np.array([0.75]), _COCO_RECALLS, False, DEFAULT_MAX_DETS),
    "voc07": BoxMetric("voc07", np.array([0.5]), np.arange(11) / 10, True, _ANY_NUMBER),
    "voc12": BoxMetric("voc12", np.array([0.5]), np.empty(0), True, _ANY_NUMBER),
}

_NUMBER = r"[0-9]{0,9}\.?[0-9]{1,9}"
_FORM = re.compile(rf"(?:ap(?=@)|f(?P<beta>{_NUMBER}))(?:@(?P<iou>{_NUMBER}(?::{_NUMBER}:{_NUMBER})?))?")
_EXAMPLES = ("ap@0.4", "ap@0.5:0.75:0.05", "f1", "f2", "f2@0.3:0.8:0.05")
# pycocotools lowers a threshold of 1 to this, so that a perfect box survives rounding.
_HIGHEST_IOU = 1 - 1e-10


def get_metric(name: str, max_dets: int = DEFAULT_MAX_DETS) -> BoxMetric:
    metric = METRICS.get(name.lower()) or _parse(name.lower())
    return metric if metric.voc else replace(metric, max_dets=min(max_dets, _ANY_NUMBER))


def get_ap_metric(name: str) -> BoxMetric:
    """For the jobs that report mAP alone."""
    if name.lower() not in METRICS and not _FORM.fullmatch(name.lower()):
        raise unknown("metric", name, [*METRICS, *(form for form in _EXAMPLES if form.startswith("ap"))])
    metric = get_metric(name)
    if metric.beta is not None:
        raise InputError(
            f"--metric is {name}, but this job reports mAP. For an F score, use `score` afterwards."
        )
    return metric


def _parse(name: str) -> BoxMetric:
    form = _FORM.fullmatch(name)
    if not form:
        raise unknown("metric", name, [*METRICS, *_EXAMPLES])
    beta = None if form["beta"] is None else float(form["beta"])
    if beta == 0:
        raise InputError(f"--metric is {name}. The beta of an F score must be above 0.")
    thresholds = _thresholds(name, *map(float, (form["iou"] or "0.5").split(":")))
    return BoxMetric(name, thresholds, _COCO_RECALLS, False, DEFAULT_MAX_DETS, beta)


def _thresholds(name: str, first: float, last: float | None = None, step: float | None = None) -> np.ndarray:
    last = first if last is None else last
    if not 0 < first <= last <= 1:
        raise InputError(
            f"--metric is {name}. An IoU is above 0 and at most 1, and a range is FIRST:LAST:STEP."
        )
    steps = (last - first) / step if step else 0
    if step == 0 or abs(steps - round(steps)) > 1e-6:
        raise InputError(f"--metric is {name}, but steps of {step:g} do not lead from {first:g} to {last:g}.")
    if round(steps) >= MOST_THRESHOLDS:
        raise InputError(
            f"--metric {name} has {round(steps) + 1:,} IoU thresholds. "
            f"Take larger steps: at most {MOST_THRESHOLDS} fit."
        )
    return np.minimum(np.linspace(first, last, round(steps) + 1), _HIGHEST_IOU)
