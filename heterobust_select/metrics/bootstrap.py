"""A paired bootstrap over images that resamples matches instead of matching again."""

from statistics import NormalDist

import numpy as np

from ..data.kernels import scratch
from ._precision import weighted_average_precision
from .matches import Matches

RESAMPLES = 400
_Z95 = NormalDist().inv_cdf(0.975)


class Bootstrap:
    """Draws one set of image weights, so that everything scored with it is paired.

    The weights are exponential (Rubin's Bayesian bootstrap). Whole-number weights would often be 0,
    and rare classes would vanish from a resample.

    Args:
        images: A mask of the images to resample.
        groups: Per image of the truth, its group. A group's images share one weight.
    """

    def __init__(self, images: np.ndarray, groups: np.ndarray, seed: int, resamples: int = RESAMPLES) -> None:
        distinct, group = np.unique(groups[images], return_inverse=True)
        self.groups = len(distinct)
        self._row = np.zeros(len(images), np.int32)
        self._row[images] = group
        self._weights = np.random.default_rng([seed, 95]).exponential(size=(self.groups, resamples))

    def maps(self, matches: Matches) -> np.ndarray:
        """(resamples,) mAP in points. ``matches`` lie on the resampled images."""
        resamples, metric = self._weights.shape[1], matches.metric
        total, running = np.zeros(resamples), np.empty((3, resamples))
        labels, starts = np.unique(matches.object_label, return_index=True)
        for label, objects in zip(labels, np.split(self._row[matches.object_image], starts[1:]), strict=True):
            rows = slice(*matches.offsets[label : label + 2])
            hit, ignored = matches.hit[rows], matches.ignored[rows]
            room = np.count_nonzero(((hit | ignored) != 0) & (ignored != metric.everywhere)) + 1
            holders, counts = np.unique(objects, return_counts=True)
            weighted_average_precision(
                matches.scores[rows],
                hit,
                ignored,
                self._row[matches.image[rows]],
                self._weights,
                np.einsum("i,ib->b", counts, self._weights[holders]),
                len(metric.thresholds),
                len(metric.recalls),
                scratch("sort.keys", np.float64, 2 * room),
                scratch("sort.rows", np.int64, 2 * room),
                np.empty((room, resamples)),
                running,
                total,
            )
        return 100 * total / len(labels)


def interval(difference: float, resampled: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a measured difference, from its resamples."""
    half = _Z95 * float(resampled.std(ddof=1))
    return difference - half, difference + half
