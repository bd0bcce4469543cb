"""Boxes as columns: a model's detections, the truth's objects, and how a model's output is read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import NamedTuple

import msgspec
import numpy as np

from ..data.arrays import column, coordinates, positions
from ..data.errors import some
from ..data.options import BOXES, BoxFormat, Shape
from ..data.truth import Truth
from .shapes.outlines import Outlines, join_outlines


def from_xyxy(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(boxes, sizes)`` from rows of x1, y1, x2, y2."""
    boxes = np.asarray(values, np.float64).reshape(-1, 4)
    return boxes, boxes[:, 2:] - boxes[:, :2]


def from_xywh(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(boxes, sizes)`` from rows of x, y, width, height."""
    rows = np.asarray(values, np.float64).reshape(-1, 4)
    return np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]]), rows[:, 2:]


def is_solid(boxes: np.ndarray) -> np.ndarray:
    """True for boxes that are neither inverted nor empty. Only those are fused."""
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


class ImageBoxes(NamedTuple):
    """N boxes on one image: (N, 4) x1, y1, x2, y2, (N,) scores, (N,) labels, and any outlines."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    outlines: Outlines | None = None

    def take(self, rows: np.ndarray) -> "ImageBoxes":
        outlines = self.outlines and self.outlines.take(rows)
        return ImageBoxes(self.boxes[rows], self.scores[rows], self.labels[rows], outlines)

    def as_bytes(self) -> tuple[bytes, ...]:
        """Equal for equal outputs."""
        outlines = msgspec.json.encode(self.outlines.segmentations()) if self.outlines else b""
        return self.boxes.tobytes(), self.scores.tobytes(), self.labels.tobytes(), outlines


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
            follows from the other to the last bit; ``from_xywh`` and ``from_xyxy`` give both.
        scores: (N,)
        outlines: The masks or rotated boxes. ``boxes`` are then the upright ones around them.
    """

    image_ids: Sequence[str]
    class_names: Sequence[str]
    image: np.ndarray
    label: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray
    outlines: Outlines | None = None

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
        return self.renamed(rows, self.image_ids, self.image, self.class_names, self.label)

    def renamed(
        self,
        rows: np.ndarray,
        image_ids: Sequence[str],
        image: np.ndarray,
        class_names: Sequence[str],
        label: np.ndarray,
    ) -> "Detections":
        """Some rows, on other lists of images and classes. ``image`` and ``label`` have all N rows."""
        boxes, sizes, scores = self.boxes[rows], self.sizes[rows], self.scores[rows]
        outlines = self.outlines and self.outlines.take(rows)
        return Detections(image_ids, class_names, image[rows], label[rows], boxes, sizes, scores, outlines)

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
        if not parts:
            return cls([], [], np.empty(0), np.empty(0), np.empty((0, 4)), np.empty((0, 2)), np.empty(0))
        images: dict[str, int] = {}
        classes: dict[str, int] = {}

        def recode(codes: np.ndarray, names: Sequence[str], table: dict[str, int]) -> np.ndarray:
            return np.array([table.setdefault(name, len(table)) for name in names], np.int32)[codes]

        image = np.concatenate([recode(part.image, part.image_ids, images) for part in parts])
        label = np.concatenate([recode(part.label, part.class_names, classes) for part in parts])
        boxes = np.concatenate([part.boxes for part in parts])
        sizes = np.concatenate([part.sizes for part in parts])
        scores = np.concatenate([part.scores for part in parts])
        outlines = join_outlines(part.outlines for part in parts)
        return cls(list(images), list(classes), image, label, boxes, sizes, scores, outlines)


@dataclass(eq=False)
class BoxTruth(Truth):
    """``Truth`` whose N objects, on I images, have boxes.

    Attributes:
        image_sizes: (I, 2) width and height in pixels, 0 where unknown.
        boxes, sizes: (N, 4) and (N, 2), as in ``Detections``.
        area: (N,) COCO's area.
        crowd, difficult: (N,) flags of objects that count neither for nor against a model.
        outlines: The masks or rotated boxes, which are then what is scored.
    """

    task = "detection"
    image_sizes: np.ndarray
    boxes: np.ndarray
    sizes: np.ndarray
    area: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray
    outlines: Outlines | None = None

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
    def drawn_sizes(self) -> np.ndarray:
        return self.image_sizes

    @property
    def shape(self) -> Shape:
        return self.outlines.shape if self.outlines else BOXES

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


class Reading(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a model's output is read. It is stored in the pool and in the team file.

    Attributes:
        format: The file format, or ``run`` for a model that was run into the pool.
        matching: How images were matched: by ``id``, by ``file name``, or by ``id as a file name``.
        box_format: The meaning of a box's four numbers.
        declared: The layout that the file's format or header claimed. Evidence may have overruled it.
        normalized: Whether they are shares of the image's size instead of pixels.
        score_scale: Scores are divided by this: 100 for percentages.
        numbering: The label numbering, in words.
        labels: Every label number the model can give, as text, with its class name. A name that the
            truth lacks, or None, means that such boxes are passed over. Also holds label names that
            the truth lacks; the truth's own class names need no entry.
        min_score: The lowest score seen, after scaling. None without detections.
        min_pixels, background, channels: For a segmenter: the smallest component, the background
            class, and the class name of each channel.
        resized: The boxes are in the model's input, resized in this way, such as ``letterbox:640``.
        one_based: Left and top edges are moved by a pixel, to match VOC truth, which counts from 1.
        columns: Each heading's role, as ``--columns`` gave it.
        angle: The unit and direction of a rotated box's angle, such as ``degrees-clockwise``.
    """

    format: str = "run"
    matching: str = "id"
    box_format: BoxFormat = "xyxy"
    declared: BoxFormat | None = None
    normalized: bool = False
    score_scale: float = 1.0
    numbering: str = "names"
    labels: dict[str, str | None] = {}
    min_score: float | None = None
    min_pixels: int | None = None
    background: str | None = None
    channels: list[str] | None = None
    # These are left out of stored JSON unless they are set.
    resized: str | msgspec.UnsetType = msgspec.UNSET
    one_based: bool | msgspec.UnsetType = msgspec.UNSET
    columns: dict[str, str] | msgspec.UnsetType = msgspec.UNSET
    angle: str | msgspec.UnsetType = msgspec.UNSET

    @property
    def from_masks(self) -> bool:
        """Whether the boxes are made from a segmenter's output."""
        return self.min_pixels is not None

    @property
    def numbered_labels(self) -> dict[int, str | None]:
        """Every label number that the model can give, with its class name."""
        numbered = {
            int(key): name for key, name in self.labels.items() if re.fullmatch(r"-?[0-9]{1,18}", key)
        }
        return dict(enumerate(self.channels or ())) | numbered

    def label_advice(self, label: object, classes: Sequence[str]) -> str:
        """What to tell a user who gave a label that the model cannot have. ``classes`` are the truth's."""
        numbered = self.numbered_labels
        close = get_close_matches(label, classes, n=1) if isinstance(label, str) else []
        hint = f"Did you mean '{close[0]}'? " if close else ""
        names = f"class names: {some(classes, 20)}."
        if not numbered:
            return f"{hint}It was imported without label numbers, so give {names}"
        examples = some((f"{n} for {numbered[n]}" for n in sorted(numbered) if numbered[n]), 3)
        return (
            f"{hint}Give its labels as they were imported ({self.numbering}), from {min(numbered)} to "
            f"{max(numbered)}: {examples}. Or give {names}"
        )


def box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of (..., 4) corners that broadcast. An inverted or empty box overlaps nothing."""
    shared = _area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return np.divide(shared, union, out=np.zeros(shared.shape), where=shared > 0)


def _area(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    sides = np.maximum(end - start, 0)
    return sides[..., 0] * sides[..., 1]
