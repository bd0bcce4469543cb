"""A paired bootstrap over images that resamples matches instead of matching again."""

from statistics import NormalDist

import numpy as np

from ._precision import new_ranking, weighted_average_precision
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

    def class_aps(self, matches: Matches) -> tuple[np.ndarray, np.ndarray]:
        """For the classes with objects: (classes, resamples) AP in points, and how many groups hold each.

        ``matches`` lie on the resampled images.
        """
        resamples, metric = self._weights.shape[1], matches.metric
        labels, starts = np.unique(matches.object_label, return_index=True)
        aps, held_by = np.zeros((len(labels), resamples)), np.zeros(len(labels))
        for c, objects in enumerate(np.split(self._row[matches.object_image], starts[1:])):
            rows = slice(*matches.offsets[labels[c] : labels[c] + 2])
            hit, ignored = matches.hit[rows], matches.ignored[rows]
            marked = np.count_nonzero(((hit | ignored) != 0) & (ignored != metric.everywhere))
            holders, counts = np.unique(objects, return_counts=True)
            held_by[c] = len(holders)
            weighted_average_precision(
                matches.scores[rows],
                hit,
                ignored,
                self._row[matches.image[rows]],
                self._weights,
                np.einsum("i,ib->b", counts, self._weights[holders]),
                len(metric.thresholds),
                len(metric.recalls),
                new_ranking(len(hit)),
                np.empty((marked + 1, resamples)),
                np.empty((3, resamples)),
                aps[c],
            )
        return 100 * aps, held_by

    def errors(self, matches: Matches) -> np.ndarray:
        """(resamples,) how far mAP strays from its mean, in points.

        Exponential weights give a mean of n values (n - 1) / (n + 1) of its true variance. Rare classes
        have a small n and make most of mAP's variance, so each class is scaled back up by its own n.
        """
        aps, n = self.class_aps(matches)
        n = np.maximum(n, 2)[:, None]
        return ((aps - aps.mean(axis=1, keepdims=True)) * np.sqrt((n + 1) / (n - 1))).mean(axis=0)


def interval(difference: float, resampled: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a measured difference, from its resamples."""
    half = _Z95 * float(resampled.std(ddof=1))
    return difference - half, difference + half
