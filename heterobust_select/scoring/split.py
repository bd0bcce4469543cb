"""Selection images and held-out images. The split looks at image ids only, never at their objects."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..data.errors import InputError, count, some
from ..data.names import lookup
from ..data.options import SplitOptions
from ..data.truth import Truth

DEFAULT_HOLDOUT, FEWEST_TO_HOLD_OUT = 0.3, 200


class Split(NamedTuple):
    """The selection images and the held-out images, as masks of the truth's images."""

    selection: np.ndarray
    holdout: np.ndarray
    groups: np.ndarray  # images with the same number stay together
    group_names: list[str] | None  # by number; None if every image is a group of its own
    seed: int
    warnings: list[str]

    def without_holdout(self) -> "Split":
        """With the held-out images among the selection images."""
        return self._replace(selection=self.selection | self.holdout, holdout=np.zeros_like(self.holdout))


def sample_groups(images: np.ndarray, groups: np.ndarray, share: float, seed: list[int]) -> np.ndarray:
    """A mask of whole groups that make up about ``share`` of ``images``, but never all of them."""
    distinct, sizes = np.unique(groups[images], return_counts=True)
    if share == 0 or len(distinct) < 2:
        return np.zeros_like(images)
    order = np.random.default_rng(seed).permutation(len(distinct))
    taken = 1 + np.argmin(np.abs(np.cumsum(sizes[order])[:-1] - share * sizes.sum()))
    return images & np.isin(groups, distinct[order[:taken]])


def deal_folds(split: Split, folds: int) -> np.ndarray:
    """Each selection image's fold for cross-validation. Groups stay whole; folds are about equally large."""
    distinct, group, sizes = np.unique(split.groups[split.selection], return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng([split.seed, 2]).permutation(len(distinct))
    fold_of_group = np.empty(len(distinct), np.int64)
    filled = [0] * folds
    for largest in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        fold_of_group[largest] = emptiest = filled.index(min(filled))
        filled[emptiest] += sizes[largest]
    result = np.full(len(split.selection), -1)
    result[split.selection] = fold_of_group[group]
    return result


def _numbered_groups(
    truth: Truth, images: np.ndarray, groups: Mapping[str, str] | None
) -> tuple[np.ndarray, list[str] | None]:
    if groups is None:
        return np.arange(len(images)), None
    names: dict[int, str] = {}
    for image, name in zip(truth.images.find_all(map(str, groups)).tolist(), groups.values(), strict=True):
        if image >= 0 and names.setdefault(image, str(name)) != str(name):
            raise InputError(f"--groups puts image {truth.image_ids[image]} in two groups. Keep one.")
    if missing := [truth.image_ids[i] for i in np.flatnonzero(images).tolist() if i not in names]:
        raise InputError(
            f"--groups has no row for {count(len(missing), 'image')}: {some(missing)}. Give each a group."
        )
    distinct, numbers = np.unique([names.get(i, "") for i in range(len(images))], return_inverse=True)
    return numbers, distinct.tolist()


def split_images(truth: Truth, images: np.ndarray, options: SplitOptions, seed: int) -> Split:
    seed = seed if options.split_seed is None else options.split_seed
    groups, names = _numbered_groups(truth, images, options.groups)
    if options.holdout_ids is None:
        default = DEFAULT_HOLDOUT if images.sum() >= FEWEST_TO_HOLD_OUT else 0.0
        share = default if options.holdout is None else options.holdout
        holdout = sample_groups(images, groups, share, [seed])
        if share and not holdout.any():
            raise InputError("Nothing can be held out: the images form a single group. Pass --holdout 0.")
        return Split(images & ~holdout, holdout, groups, names, seed, warnings=[])

    ids = [str(image_id) for image_id in options.holdout_ids]
    holdout = images & truth.image_mask(ids)
    if not holdout.any() or holdout.sum() == images.sum():
        raise InputError(
            f"--holdout-ids names {'all' if holdout.any() else 'none'} of the "
            f"{count(int(images.sum()), 'image')} that the models are compared on. It must name some."
        )
    if np.isin(groups[holdout], groups[images & ~holdout]).any():
        raise InputError("--holdout-ids cuts through a group of --groups. Hold out whole groups.")
    others = int((~lookup(images, truth.images.find_all(ids), False)).sum())
    warning = f"{count(others, 'id')} of --holdout-ids name no image that the models are compared on."
    return Split(images & ~holdout, holdout, groups, names, seed, [warning] if others else [])
