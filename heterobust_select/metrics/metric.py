"""The four metrics."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.errors import unknown
from ..data.options import ComparisonOptions

DEFAULT_MAX_DETS = ComparisonOptions.max_dets
_NO_CUT = 2**62


@dataclass(frozen=True, eq=False)
class Metric:
    """
    Attributes:
        thresholds: The IoU thresholds, rising.
        recalls: The recalls at which precision is sampled. Empty for the area under the curve.
        voc: Match as the VOC devkit does, not as pycocotools.
        max_dets: Detections that count per image and class.
    """

    name: str
    thresholds: np.ndarray
    recalls: np.ndarray
    voc: bool
    max_dets: int

    @property
    def everywhere(self) -> int:
        """The outcome mask with every threshold's bit set."""
        return (1 << len(self.thresholds)) - 1


# pycocotools builds its grids with linspace; the same call gives the same last bits.
_COCO_RECALLS = np.linspace(0.0, 1.0, 101)
METRICS = {
    "coco": Metric("coco", np.linspace(0.5, 0.95, 10), _COCO_RECALLS, False, DEFAULT_MAX_DETS),
    "ap50": Metric("ap50", np.array([0.5]), _COCO_RECALLS, False, DEFAULT_MAX_DETS),
    "voc07": Metric("voc07", np.array([0.5]), np.arange(11) / 10, True, _NO_CUT),
    "voc12": Metric("voc12", np.array([0.5]), np.empty(0), True, _NO_CUT),
}


def get_metric(name: str, max_dets: int = DEFAULT_MAX_DETS) -> Metric:
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name] if METRICS[name].voc else replace(METRICS[name], max_dets=min(max_dets, _NO_CUT))
