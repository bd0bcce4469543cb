"""The labelled boxes that detectors are measured against."""

from dataclasses import dataclass

import numpy as np

from .boxes import column, coordinates
from .detections import Detections
from .labels import Labels


@dataclass(eq=False)
class Truth(Labels):
    """``Labels`` whose N objects, on I images, have boxes.

    Attributes:
        image_sizes: (I, 2) width and height in pixels, 0 where unknown.
        boxes, sizes: (N, 4) and (N, 2), as in ``Detections``.
        area: (N,) COCO's area.
        crowd, difficult: (N,) flags of objects that count neither for nor against a model.
    """

    image_sizes: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray
    area: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray

    def __post_init__(self) -> None:
        n = len(self)
        self.boxes = coordinates(self.boxes, (n, 4), "boxes")
        self.sizes = coordinates(self.sizes, (n, 2), "sizes")
        self.area = column(self.area, np.float64, (n,), "area")
        self.crowd = column(self.crowd, np.bool_, (n,), "crowd")
        self.difficult = column(self.difficult, np.bool_, (n,), "difficult")
        super().__post_init__()

    def _reorder_images(self, order: list[int]) -> None:
        super()._reorder_images(order)
        self.image_sizes = coordinates(self.image_sizes, (len(order), 2), "image sizes")[order]

    @property
    def counted(self) -> np.ndarray:
        """(N,) True for the objects that a model has to find."""
        return ~(self.crowd | self.difficult)

    @property
    def is_normalized(self) -> bool:
        """Whether boxes are in 0-1 for want of image sizes. Every image then counts as 1 x 1."""
        return bool((self.image_sizes == 1).all())

    def locate(self, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
        """Each detection's position among these images and these classes; negative where it has none."""
        return (
            self.images.find_all(detections.image_ids)[detections.image],
            self.classes.find_all(detections.class_names)[detections.label],
        )
