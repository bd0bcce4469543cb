"""Models that look like parts of one: the folds of a cross-validation, or one file to a class."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from ..data.errors import some

#: A fold has detections on at most this share of the images with objects.
_LARGEST_FOLD = 0.9
#: Two models that have detections on less than this share between them may be disjoint by chance.
_SMALLEST_PAIR = 0.3


class Extent(NamedTuple):
    """Masks of the truth's images and classes on which a model has detections, and its file's name.

    ``classes`` is None for a model that is known to have only some.
    """

    images: np.ndarray
    classes: np.ndarray | None
    source: str


def parts_of_one(extents: Mapping[str, Extent], with_objects: np.ndarray) -> Iterator[tuple[list[str], str]]:
    """Each set of models that share no image, or have one class each, and the notice about it."""
    folds = {n: e.images for n, e in extents.items() if 0 < e.images[with_objects].mean() <= _LARGEST_FOLD}
    by_images = [
        group
        for group in _disjoint_sets(folds)
        if len(group) > 2 or sum(folds[name][with_objects].mean() for name in group) >= _SMALLEST_PAIR
    ]
    taken = {name for group in by_images for name in group}
    single = {
        n: e.classes
        for n, e in extents.items()
        if n not in taken and e.classes is not None and e.classes.sum() == 1
    }
    for groups, what in ((by_images, "other images"), (_disjoint_sets(single), "one class of its own")):
        for group in groups:
            sources = [extents[name].source for name in group]
            start = commonprefix(sources)  # noqa: RUF071 (these are names, not paths)
            end = commonprefix([source[len(start) :][::-1] for source in sources])[::-1]  # noqa: RUF071
            text = (
                f"{some(group, 20)} look like parts of one model, since each has {what}. Alone, each misses "
                f"the rest. Remove them, and import their files under one name: 'NAME={start}*{end}', with "
                "the quotes and their folder."
            )
            yield group, text + ("" if groups is by_images else " For a model of one class, pass --knows.")


def _disjoint_sets(masks: Mapping[str, np.ndarray]) -> list[list[str]]:
    """A model joins the set that it does not overlap. Of several, the one that is named most alike."""
    sets: list[tuple[list[str], np.ndarray]] = []
    for name in sorted(masks):
        free = [entry for entry in sets if not (entry[1] & masks[name]).any()]
        if free:
            names, union = max(free, key=lambda entry: SequenceMatcher(None, entry[0][0], name).ratio())
            names.append(name)
            union |= masks[name]
        else:
            sets.append(([name], masks[name].copy()))
    return [names for names, _ in sets if len(names) > 1]
