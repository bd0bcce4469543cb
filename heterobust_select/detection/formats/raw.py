"""What every reader of detections takes and gives."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np

from ...data.errors import InputError, unknown
from ...data.names import ImageIndex, lookup
from ...data.options import BOXES, MIN_PIXELS, BoxFormat
from ...files.images import Size
from ...files.notes import Notes
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.text import as_id
from .layouts import Resizing
from .outlined import ANGLES, RawOutlines

#: Each ``--format``, and the kind of files that it takes.
FORMATS = {
    "coco": "file",
    "table": "file",
    "yolo": "lines",
    "text": "lines",
    "devkit": "lines",
    "dota": "lines",
    "kaggle": "file",
    "image-json": "image-json",
    "score-maps": "maps",
    "label-maps": "maps",
    "rle": "file",
}

#: The label of every row of a table that has no class column.
NO_LABEL = "object"
HAS_SCORES = "its boxes have scores, as a model's have. Check that it is the truth, and not predictions."
WAY_IN = (
    "Convert it to a table with one box to a row, and the columns image_id, label, x1, y1, x2, y2 and for "
    "detections score: a CSV or Parquet file, or in Python a DataFrame. If it gives each image one class, "
    "it is for classifiers: import their truth with --task classification."
)
NAME_COLUMNS = "If the box is there under other headings, name them, as in --columns x1=A,y1=B,x2=C,y2=D."


@dataclass(frozen=True)
class ImageSizes:
    """Each image's size, 0 if unknown, and file name. Without ``has_ids``, images go by file name."""

    sizes: dict[str, Size] = field(default_factory=dict)
    file_names: dict[str, str] = field(default_factory=dict)
    has_ids: bool = False

    def sizes_of(self, images: Sequence[str], otherwise: np.ndarray | None = None) -> np.ndarray:
        """(images, 2) width and height. Where one is unknown: that of ``otherwise``, or 0."""
        sizes = np.zeros((len(images), 2)) if otherwise is None else otherwise
        if not self.sizes:
            return sizes
        index = ImageIndex(list(self.sizes), [self.file_names.get(image, image) for image in self.sizes])
        known = lookup(np.array(list(self.sizes.values()), float), index.find_all(images), 0)
        return np.where(known > 0, known, sizes)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the user says about a file. None leaves it to be detected.

    Attributes:
        labels: The key of a ``Numbering``.
        class_names: The model's own class names, by number.
        background: A segmenter's background class: a name, a number or ``none``.
        shape: That of the pool or the team.
    """

    roles: ColumnRoles = NO_ROLES
    format: str | None = None
    box_format: str | None = None
    normalized: bool | None = None
    labels: str | None = None
    class_names: dict[int, str] | None = None
    score_scale: float | None = None
    min_pixels: int = MIN_PIXELS
    background: str | None = None
    resized: Resizing | None = None
    shape: str = BOXES
    angle: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise unknown("--format", str(self.format), FORMATS)
        if self.box_format not in (None, *get_args(BoxFormat)):
            raise unknown("--box-format", str(self.box_format), get_args(BoxFormat))
        if self.score_scale is not None and not 1e-9 <= self.score_scale <= 1e9:
            remedy = "Give a positive number, such as 1 or 100."
            raise InputError(f"--score-scale is {self.score_scale}. {remedy}")
        if self.angle not in (None, *ANGLES):
            raise unknown("--angle", str(self.angle), ANGLES)
        if self.min_pixels < 1:
            raise InputError(f"--min-pixels is {self.min_pixels}. It must be at least 1.")


@dataclass(eq=False, kw_only=True)
class RawBoxes:
    """N detections as a file has them, before anything is decided about their meaning.

    Attributes:
        images, labels: The distinct spellings. An image may have no rows.
        image, label: (N,) positions among those.
        values: (N, 4) finite numbers, in the layout ``box_format`` that the format declares.
        scores: (N,)
        exact: ``images`` lists all that the model was run on.
        file_names, sizes: What the file says about an image, by its spelling.
        class_names: What the file calls its label numbers.
        names_from_rows: Those are only the names that occur in its rows, not all that the model knows.
        map_sizes: For a segmenter, (images, 2) the size of the map that an image's values are pixels of.
        channels, background: For a segmenter, the number of its channels if known, and the one left out.
        alternative: The same file read as another format, where only the truth can tell the two apart.
        outlines: For masks or rotated boxes. Unless they are angles, ``values`` lie around them.
    """

    format: str
    location: str
    images: list[str]
    labels: list[str]
    image: np.ndarray
    label: np.ndarray
    values: np.ndarray
    scores: np.ndarray
    box_format: BoxFormat
    exact: bool = False
    file_names: dict[str, str] = field(default_factory=dict)
    sizes: dict[str, Size] = field(default_factory=dict)
    class_names: dict[int, str] | None = None
    names_from_rows: bool = False
    map_sizes: np.ndarray | None = None
    channels: int | None = None
    background: int | None = None
    alternative: "RawBoxes | None" = None
    outlines: RawOutlines | None = None
    notes: Notes = field(default_factory=Notes)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def from_masks(self) -> bool:
        """Whether the boxes were made from a segmenter's output."""
        return self.map_sizes is not None

    @property
    def named_images(self) -> list[str]:
        """Each image's file name, or its id where it has none."""
        return [self.file_names.get(image) or image for image in self.images]

    def image_sizes(self, given: ImageSizes) -> np.ndarray:
        """(images, 2) as the file has them, else as ``given`` has them, else 0."""
        listed = given.sizes_of(self.images)
        if self.file_names:
            listed = given.sizes_of(self.named_images, listed)
        own = np.array([self.sizes.get(image, (0, 0)) for image in self.images], float).reshape(-1, 2)
        return np.where(own > 0, own, listed)


class RawTruth(NamedTuple):
    """A truth file's boxes, and what else it says about each. ``area`` is NaN where it is not given."""

    rows: RawBoxes
    object_ids: np.ndarray | None = None
    area: np.ndarray | float = np.nan
    crowd: np.ndarray | bool = False
    difficult: np.ndarray | bool = False
    ignore: np.ndarray | bool = False


def in_unit_range(scores: np.ndarray) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def factorize(values: Sequence[Hashable], listed: Iterable[Hashable] = ()) -> tuple[list[str], np.ndarray]:
    """The distinct spellings of ``listed`` and ``values``, and each value's position among them."""
    texts: dict[str, int] = {}
    distinct = dict.fromkeys(listed) | dict.fromkeys(values)
    position = {value: texts.setdefault(as_id(value), len(texts)) for value in distinct}
    return list(texts), np.fromiter(map(position.__getitem__, values), np.int32, len(values))


def unknown_format(location: str, found: str) -> InputError:
    return InputError(f"{location}: its format is not known ({found}). {WAY_IN}")
