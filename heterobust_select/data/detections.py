"""What one model found, as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .boxes import column, coordinates, positions


@dataclass(eq=False)
class Detections:
    """N detections in file order, which breaks ties between equal scores.

    Images and classes go by name, so detections outlive a change of truth.

    Attributes:
        image_ids: The distinct image ids.
        class_names: The distinct class names.
        image: (N,) positions in ``image_ids``.
        label: (N,) positions in ``class_names``.
        boxes: (N, 4) x1, y1, x2, y2 in pixels.
        sizes: (N, 2) width and height. COCO's IoU uses these and VOC's the corners, and neither
            follows from the other to the last bit; ``boxes.from_xywh`` and ``from_xyxy`` give both.
        scores: (N,)
    """

    image_ids: Sequence[str]
    class_names: Sequence[str]
    image: np.ndarray
    label: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray

    def __post_init__(self) -> None:
        n = len(self.scores)
        self.image = positions(self.image, n, len(self.image_ids), "image")
        self.label = positions(self.label, n, len(self.class_names), "label")
        self.boxes = coordinates(self.boxes, (n, 4), "boxes")
        self.sizes = coordinates(self.sizes, (n, 2), "sizes")
        self.scores = column(self.scores, np.float64, (n,), "scores")

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: np.ndarray) -> "Detections":
        """The rows that a mask or a list of positions selects."""
        columns = (self.image, self.label, self.boxes, self.sizes, self.scores)
        return Detections(self.image_ids, self.class_names, *(values[rows] for values in columns))

    def on_images(self, image_ids: Iterable[str]) -> "Detections":
        """The rows on these images."""
        wanted = set(image_ids)
        return self.take(np.array([image in wanted for image in self.image_ids], bool)[self.image])

    def shift_origin(self, pixels: int) -> "Detections":
        """The boxes with their left and top edges moved by this much, but never past the opposite ones."""
        shift = np.minimum(pixels, np.maximum(self.sizes, 0))
        boxes = np.hstack([self.boxes[:, :2] + shift, self.boxes[:, 2:]])
        return replace(self, boxes=boxes, sizes=self.sizes - shift)

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        """The rows of all parts, in order. No parts give no detections."""
        images: dict[str, int] = {}
        classes: dict[str, int] = {}

        def recode(codes: np.ndarray, names: Sequence[str], table: dict[str, int]) -> np.ndarray:
            return np.array([table.setdefault(name, len(table)) for name in names], np.int32)[codes]

        image = np.concatenate(
            [np.empty(0, np.int32), *(recode(p.image, p.image_ids, images) for p in parts)]
        )
        label = np.concatenate(
            [np.empty(0, np.int32), *(recode(p.label, p.class_names, classes) for p in parts)]
        )
        return cls(
            list(images),
            list(classes),
            image,
            label,
            np.concatenate([np.empty((0, 4)), *(p.boxes for p in parts)]),
            np.concatenate([np.empty((0, 2)), *(p.sizes for p in parts)]),
            np.concatenate([np.empty(0), *(p.scores for p in parts)]),
        )
