"""A paired bootstrap over images that resamples matches instead of matching again."""

from statistics import NormalDist

import numpy as np

from ._precision import new_ranking, weighted_average_precision
from .fscore import f_score
from .matches import Matches

RESAMPLES = 400
# Keeps these random numbers apart from those of the split, which has the same seed.
_RANDOM_STREAM = 95
_Z95 = NormalDist().inv_cdf(0.975)


class Bootstrap:
    """One set of image weights, so that everything that is scored with it is paired.

    Args:
        weights: (groups, resamples) how often each group of images counts.
        row: Per image of the truth, its group's row of ``weights``.
    """

    def __init__(self, weights: np.ndarray, row: np.ndarray) -> None:
        self._weights, self._row, self.groups = weights, row, len(weights)

    @classmethod
    def draw(cls, images: np.ndarray, groups: np.ndarray, seed: int) -> "Bootstrap":
        """Resample the images of a mask. Images with the same number in ``groups`` share one weight.

        The weights are exponential (Rubin's Bayesian bootstrap). Whole-number weights would often be 0,
        and rare classes would vanish from a resample.
        """
        distinct, group = np.unique(groups[images], return_inverse=True)
        row = np.zeros(len(images), np.int32)
        row[images] = group
        random = np.random.default_rng([seed, _RANDOM_STREAM])
        return cls(random.exponential(size=(len(distinct), RESAMPLES)), row)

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

    def f_scores(self, matches: Matches, beta: float, cut: float | None) -> np.ndarray:
        """(resamples,) the F score in points, with the cut held fixed."""
        hits, kept = matches.count_above(cut, self._row[matches.image], self.groups)
        objects = np.bincount(self._row[matches.object_image], minlength=self.groups)[:, None]
        hits, kept, objects = (
            np.einsum("gb,gt->bt", self._weights, counts) for counts in (hits, kept, objects)
        )
        return f_score(hits, kept, objects, beta)

    def errors(self, matches: Matches, cut: float | None = None) -> np.ndarray:
        """(resamples,) how far the metric strays from its mean, in points. ``cut`` is for an F score."""
        if matches.metric.beta is None:
            return unbiased_errors(*self.class_aps(matches))
        return unbiased_errors(
            self.f_scores(matches, matches.metric.beta, cut)[None], np.array([self.groups])
        )

    def sums(self, image: np.ndarray, keys: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        """(resamples, size) for each key, the weighted sum of the values with that key."""
        from scipy.sparse import csr_array

        return (
            csr_array((values.astype(float), (keys, self._row[image])), (size, self.groups)) @ self._weights
        ).T

    def groups_with(self, image: np.ndarray, keys: np.ndarray, size: int) -> np.ndarray:
        """(size,) how many groups hold each key."""
        return np.bincount(
            np.unique(keys * np.int64(self.groups) + self._row[image]) // self.groups, minlength=size
        )


def unbiased_errors(terms: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(resamples,) how far the mean of (terms, resamples) strays. Each term rests on so many ``groups``.

    Exponential weights give a mean of n values (n - 1) / (n + 1) of its true variance. Rare classes have a
    small n and make most of mAP's variance, so each term is scaled back up by its own n.
    """
    n = np.maximum(groups, 2)[:, None]
    return ((terms - terms.mean(axis=1, keepdims=True)) * np.sqrt((n + 1) / (n - 1))).mean(axis=0)


def interval(difference: float, resampled: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a measured difference, from its resamples."""
    half = _Z95 * float(resampled.std(ddof=1))
    return difference - half, difference + half
