"""What chance does to a figure: a paired bootstrap over images, and the lead that chance alone may give.

Each task weighs its results with the bootstrap, instead of scoring again.
"""

from statistics import NormalDist

import numpy as np

RESAMPLES = 400
# Keeps these random numbers apart from those of the split, which has the same seed.
_RANDOM_STREAM = 95
_Z95 = NormalDist().inv_cdf(0.975)
#: How sure a lead must be to count: for one thing that was tried, and for the best of many teams. These are
#: one and two standard errors.
ONE_TRY, BEST_OF_MANY = NormalDist().cdf(1), NormalDist().cdf(2)


class Bootstrap:
    """One set of image weights, so that everything that is scored with it is paired.

    Args:
        weights: (groups, resamples) how often each group of images counts.
        row: Per image of the truth, its group's row of ``weights``.
    """

    def __init__(self, weights: np.ndarray, row: np.ndarray) -> None:
        self.weights, self.row, self.groups = weights, row, len(weights)

    @classmethod
    def draw(
        cls, images: np.ndarray, groups: np.ndarray, seed: int, resamples: int = RESAMPLES
    ) -> "Bootstrap":
        """Resample the images of a mask. Images with the same number in ``groups`` share one weight.

        The weights are exponential (Rubin's Bayesian bootstrap). Whole-number weights would often be 0,
        and rare classes would vanish from a resample.
        """
        distinct, group = np.unique(groups[images], return_inverse=True)
        row = np.zeros(len(images), np.int32)
        row[images] = group
        random = np.random.default_rng([seed, _RANDOM_STREAM])
        return cls(random.exponential(size=(len(distinct), resamples)), row)

    def sums(self, image: np.ndarray, keys: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
        """(resamples, size) for each key, the weighted sum of the values with that key."""
        from scipy.sparse import csr_array

        by_group = csr_array((values.astype(float), (keys, self.row[image])), (size, self.groups))
        return (by_group @ self.weights).T

    def groups_with(self, image: np.ndarray, keys: np.ndarray, size: int) -> np.ndarray:
        """(size,) how many groups hold each key."""
        pairs = np.unique(keys * np.int64(self.groups) + self.row[image])
        return np.bincount(pairs // self.groups, minlength=size)


def unbiased_errors(terms: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(resamples,) how far the mean of (terms, resamples) strays. Each term rests on so many ``groups``.

    Exponential weights give a mean of n values (n - 1) / (n + 1) of its true variance. Rare classes have a
    small n and make most of mAP's variance, so each term is scaled back up by its own n. A term that rests on
    one group hardly moves at all. How far it lies from the other terms stands for its error, with a random
    sign that is the same for every team.
    """
    n = np.maximum(groups, 2)[:, None]
    means = terms.mean(axis=1, keepdims=True)
    errors = (terms - means) * np.sqrt((n + 1) / (n - 1))
    alone = groups == 1
    signs = np.random.default_rng(_RANDOM_STREAM).choice([-1.0, 1.0], errors[alone].shape)
    errors[alone] += signs * (means[alone] - means.mean())
    return errors.mean(axis=0)


def interval(difference: float, resampled: np.ndarray) -> tuple[float, float]:
    """The 95% interval of a measured difference, from its resamples."""
    half = _Z95 * float(resampled.std(ddof=1))
    return difference - half, difference + half


def is_beyond_chance(lead: float, standard_error: float, groups: int, confidence: float) -> bool:
    """By Student's t, since an error that is estimated from few groups may itself be far too small.

    No more is asked than the groups can show: n of them cannot rule out what happens once in n + 1.
    Otherwise a few long videos could never overturn a default, however many frames they have.
    """
    from scipy.special import stdtrit

    attainable = min(confidence, groups / (groups + 1))
    return groups > 1 and bool(lead > stdtrit(groups - 1, attainable) * standard_error)


def gains_are_beyond_chance(gains: np.ndarray, groups: np.ndarray) -> bool:
    """Whether one try has gained in sum, given what it gains on each case and each case's group."""
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], gains)
    n = len(by_group)
    return n > 1 and is_beyond_chance(by_group.mean(), by_group.std(ddof=1) / n**0.5, n, ONE_TRY)
