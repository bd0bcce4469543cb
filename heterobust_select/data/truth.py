"""The labelled images that models are measured against."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .boxes import column, coordinates, positions
from .detections import Detections
from .errors import InputError, some
from .names import ClassIndex, ImageIndex, image_order


@dataclass(eq=False)
class Truth:
    """I images, C classes and N objects. Images are put in id order; objects keep their file order.

    Attributes:
        metric: The metric of the truth's own kind: ``coco`` or ``voc07``.
        image_ids, file_names: (I,) text; a file name may be empty.
        image_sizes: (I, 2) width and height in pixels, 0 where unknown.
        class_ids: (C,) the truth's own numbers.
        class_names: (C,)
        object_ids: (N,) distinct numbers.
        image, label: (N,) positions among the images and the classes.
        boxes, sizes: (N, 4) and (N, 2), as in ``Detections``.
        area: (N,) COCO's area.
        crowd, difficult: (N,) flags of objects that count neither for nor against a model.
    """

    metric: str
    image_ids: Sequence[str]
    file_names: Sequence[str]
    image_sizes: np.ndarray
    class_ids: np.ndarray
    class_names: Sequence[str]
    object_ids: np.ndarray
    image: np.ndarray
    label: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray
    area: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray

    def __post_init__(self) -> None:
        images, classes, n = len(self.image_ids), len(self.class_names), len(self.object_ids)
        self.class_ids = column(self.class_ids, np.int64, (classes,), "class ids")
        self.object_ids = column(self.object_ids, np.int64, (n,), "object ids")
        self.label = positions(self.label, n, classes, "label")
        self.boxes = coordinates(self.boxes, (n, 4), "boxes")
        self.sizes = coordinates(self.sizes, (n, 2), "sizes")
        self.area = column(self.area, np.float64, (n,), "area")
        self.crowd = column(self.crowd, np.bool_, (n,), "crowd")
        self.difficult = column(self.difficult, np.bool_, (n,), "difficult")
        _refuse_repeats(self.image_ids, "image id")
        _refuse_repeats(self.class_names, "class name")
        _refuse_repeats(self.class_ids.tolist(), "class id")
        _refuse_repeats(self.object_ids.tolist(), "object id")

        order = sorted(range(images), key=lambda i: image_order(self.image_ids[i]))
        self.image = np.argsort(order).astype(np.int32)[positions(self.image, n, images, "image")]
        self.image_sizes = coordinates(self.image_sizes, (images, 2), "image sizes")[order]
        self.image_ids = [self.image_ids[i] for i in order]
        self.file_names = [self.file_names[i] for i in order]

    def __len__(self) -> int:
        return len(self.object_ids)

    @cached_property
    def images(self) -> ImageIndex:
        return ImageIndex(self.image_ids, self.file_names)

    @cached_property
    def classes(self) -> ClassIndex:
        return ClassIndex(self.class_names)

    @property
    def counted(self) -> np.ndarray:
        """(N,) True for the objects that a model has to find."""
        return ~(self.crowd | self.difficult)

    @property
    def is_normalized(self) -> bool:
        """Whether boxes are in 0-1 for want of image sizes. Every image then counts as 1 x 1."""
        return bool((self.image_sizes == 1).all())

    def image_mask(self, spellings: Iterable[str]) -> np.ndarray:
        """(I,) True for the images named. Names of other images are passed over."""
        found = self.images.find_all(spellings)
        mask = np.zeros(len(self.image_ids), bool)
        mask[found[found >= 0]] = True
        return mask

    def ids_of(self, mask: np.ndarray) -> list[str]:
        """The ids of the images in a mask."""
        return [self.image_ids[i] for i in np.flatnonzero(mask).tolist()]

    def locate(self, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
        """Each detection's position among these images and these classes; negative where it has none."""
        return (
            self.images.find_all(detections.image_ids)[detections.image],
            self.classes.find_all(detections.class_names)[detections.label],
        )


def _refuse_repeats(values: Sequence[object], what: str) -> None:
    if len(set(values)) != len(values):
        repeated = [value for value, times in Counter(values).items() if times > 1]
        raise InputError(f"The truth has the same {what} twice: {some(repeated)}. Make each one distinct.")
