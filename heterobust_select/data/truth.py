"""Labelled images, as every task has them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from .arrays import column, positions
from .errors import InputError, some
from .names import ClassIndex, ImageIndex, image_order
from .options import Shape


@dataclass(eq=False)
class Truth:
    """I images, C classes and N objects. Images are put in id order; objects keep their file order.

    Attributes:
        metric: The metric of the truth's own kind: ``coco``, for example.
        image_ids, file_names: (I,) text; a file name may be empty.
        class_ids: (C,) the truth's own numbers.
        class_names: (C,)
        object_ids: (N,) distinct numbers.
        image, label: (N,) positions among the images and the classes.
    """

    task: ClassVar[str]
    metric: str
    image_ids: Sequence[str]
    file_names: Sequence[str]
    class_ids: np.ndarray
    class_names: Sequence[str]
    object_ids: np.ndarray
    image: np.ndarray
    label: np.ndarray

    def __post_init__(self) -> None:
        images, classes, n = len(self.image_ids), len(self.class_names), len(self.object_ids)
        self.class_ids = column(self.class_ids, np.int64, (classes,), "class ids")
        self.object_ids = column(self.object_ids, np.int64, (n,), "object ids")
        self.label = positions(self.label, n, classes, "label")
        _refuse_repeats(self.image_ids, "image id")
        _refuse_repeats(self.class_names, "class name")
        _refuse_repeats(self.class_ids.tolist(), "class id")
        _refuse_repeats(self.object_ids.tolist(), "object id")
        self._reorder_images(sorted(range(images), key=lambda i: image_order(self.image_ids[i])))

    def _reorder_images(self, order: list[int]) -> None:
        self.image = np.argsort(order).astype(np.int32)[positions(self.image, len(self), len(order), "image")]
        self.image_ids = [self.image_ids[i] for i in order]
        self.file_names = [self.file_names[i] for i in order]

    def __len__(self) -> int:
        return len(self.object_ids)

    @property
    def drawn_sizes(self) -> np.ndarray | None:
        """(I, 2) the width and height that it was drawn at, 0 where unknown. None if it has no positions."""
        return None

    @property
    def shape(self) -> Shape | None:
        """That of its objects. None if they have no positions."""
        return None

    @cached_property
    def images(self) -> ImageIndex:
        return ImageIndex(self.image_ids, self.file_names)

    @cached_property
    def classes(self) -> ClassIndex:
        return ClassIndex(self.class_names)

    @property
    def counted(self) -> np.ndarray:
        """(N,) True for the objects that a model has to find."""
        return np.ones(len(self), bool)

    @property
    def names_by_id(self) -> dict[int, str]:
        return dict(zip(self.class_ids.tolist(), self.class_names, strict=True))

    def image_mask(self, spellings: Iterable[str]) -> np.ndarray:
        """(I,) True for the images named. Names of other images are passed over."""
        found = self.images.find_all(spellings)
        mask = np.zeros(len(self.image_ids), bool)
        mask[found[found >= 0]] = True
        return mask

    def ids_of(self, mask: np.ndarray) -> list[str]:
        """The ids of the images in a mask."""
        return [self.image_ids[i] for i in np.flatnonzero(mask).tolist()]


def _refuse_repeats(values: Sequence[object], what: str) -> None:
    if len(set(values)) != len(values):
        repeated = [value for value, times in Counter(values).items() if times > 1]
        raise InputError(f"The truth has the same {what} twice: {some(repeated)}. Make each one distinct.")


class Correctness(NamedTuple):
    """Per object of the truth, the detection that matched it at the lowest IoU threshold, or NaN."""

    score: np.ndarray
    iou: np.ndarray
