"""Which columns of a table say what image a row is on, and which hold a box and its score.

Those of a box also show that a table holds no classes.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..data.errors import InputError
from ..data.names import image_key, image_suffix
from ..data.options import BoxFormat
from .roles import BOX_PARTS
from .table import Table
from .text import normalize_heading, whole_number

FILE = ("filename", "imagename", "imagepath", "imgname", "imgpath", "filepath", "imagefile", "file", "path")
FRAME = (
    *("frame", "frameid", "frameindex", "frameidx", "framenumber", "framenum", "frameno", "videoframe"),
    *("slice", "sliceindex", "page", "pagenumber", "tile", "tileid"),
)
IMAGE = ("imageid", "imgid", "image", "img", *FILE, *FRAME, "id")
#: What a frame number or a file name may be unique within.
_CLIP = re.compile(
    r"(video|vid|clip|movie|seq|sequence|scene|cam|camera|recording|folder|dir|directory|split|subset"
    r"|patient|study|series|volume|slide|doc|document)(id|uid|name|index|idx|number|no|path|file)?"
)
_SPLIT = ("split", "subset")
_VIDEO_FILE = re.compile(r"\.(mp4|avi|mov|mkv|webm|mpe?g|m4v|pdf)$", re.IGNORECASE)
_CORNERS = ("x0 y0 x1 y1", "x1 y1 x2 y2", "xmin ymin xmax ymax", "minx miny maxx maxy")
_ORIGINS = ("x y", "x1 y1", "xmin ymin", "left top", "x0 y0")
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre")
_LAYOUTS: list[tuple[BoxFormat, str]] = [
    *(("xyxy", names) for names in ("x0 y0 x1 y1 x2 y2 x3 y3", "x1 y1 x2 y2 x3 y3 x4 y4")),
    *(("xyxy", names) for names in (*_CORNERS, "left top right bottom", "xtl ytl xbr ybr")),
    *(("cxcywh", f"{centre} {size}") for size in ("w h", "width height") for centre in _CENTRES),
    *(("xywh", f"{origin} {size}") for size in ("w h", "width height") for origin in _ORIGINS),
]  # fmt: skip
#: Columns with all of a box's numbers in one cell.
_PACKED: dict[str, BoxFormat] = {
    **dict.fromkeys(("bbox", "box", "boxes", "bboxes"), "xywh"),
    **dict.fromkeys(("poly", "polygon"), "xyxy"),
    **dict.fromkeys(("rbox", "obb", "xywhr"), "cxcywh"),
}
SCORES = ("score", "confidence", "conf", "scores", "probability", "prob", "confidencescore")
#: The column of a Kaggle submission that holds all of an image's detections.
PREDICTIONS = "predictionstring"


class ImageColumn(NamedTuple):
    """The distinct image ids, each row's position among them, and the columns that they are made of."""

    ids: list[str]
    codes: np.ndarray
    columns: list[int]

    def texts(self) -> list[str]:
        return [self.ids[code] for code in self.codes.tolist()]


def varies_within(codes: np.ndarray, table: Table, column: int) -> bool:
    """Whether two rows of the same code have different values in a column. Empty cells do not count."""
    values = table.factorize(column, required=False)[1]
    filled = ~table.blank(column)
    last = np.zeros(len(codes) and codes.max() + 1, values.dtype)
    last[codes[filled]] = values[filled]
    return bool((last[codes] != values)[filled].any())


def main_image_column(table: Table, class_keys: tuple[str, ...] = ()) -> int | None:
    """``id`` may number the boxes and ``name`` may be the class, so those two are judged by their values."""
    if (column := table.find(IMAGE[:-1])) is not None:
        return column
    for column in filter(table.holds_text, range(len(table.keys))):
        if len(table) and all(map(image_suffix, table.distinct(column))):
            return column
    name = table.find(["name"])
    label = table.find(class_keys, taken=["name"])
    if name is not None and label is not None:
        # As a class name, it would be the same wherever the other class column is.
        classes = table.factorize(label, required=False)[1]
        if varies_within(classes, table, name):
            return name
    return table.find(["id"])


def image_column(table: Table, main: int, is_truth: bool = False) -> ImageColumn:
    """The ids in column ``main``. Where that alone does not identify an image, they become ``clip/frame``."""
    ids, codes = table.factorize(main)
    is_frame = normalize_heading(table.headings[main]) in FRAME
    clips = table.named("group") or [
        i for i, key in enumerate(table.keys) if _CLIP.fullmatch(key) and i != main
    ]
    # A frame number goes with its clip, so that a model's file of one clip fits the truth of many.
    named = [i for i in clips if is_frame and table.keys[i] not in _SPLIT and not table.blank(i).any()]
    if is_truth:
        named = [i for i in named if len(table.factorize(i)[0]) > 1]
    columns = [i for i in clips if i in named or varies_within(codes, table, i)]
    columns = [*sorted(columns, key=table.keys.__getitem__), main]
    for frame in (i for i, key in enumerate(table.keys) if key in FRAME and i != main):
        if varies_within(codes, table, frame) or (not is_frame and any(map(_VIDEO_FILE.search, ids[:1]))):
            columns.append(frame)
    if len(columns) > 1:
        parts = [table.factorize(column) for column in columns]
        distinct, codes = np.unique(np.column_stack([c for _, c in parts]), axis=0, return_inverse=True)
        texts = [[_plain_number(text) for text in names] for names, _ in parts]
        ids = ["/".join(names[i] for names, i in zip(texts, row, strict=True)) for row in distinct.tolist()]
    return ImageColumn(ids, codes.ravel().astype(np.int32), columns)


def _plain_number(text: str) -> str:
    return text if whole_number(text) is None else str(whole_number(text))


def file_names(table: Table, images: ImageColumn) -> tuple[dict[str, str], list[int]]:
    """Each image's file name, and the column that holds it, if the table has one."""
    column = table.find(FILE)
    if column is None or (column in images.columns and len(images.columns) > 1):
        return {}, []
    names, codes = table.factorize(column, required=False)
    found: dict[str, str] = {}
    for pair in np.unique(images.codes.astype(np.int64) * len(names) + codes).tolist():
        image, name = images.ids[pair // len(names)], names[pair % len(names)]
        if name and image_key(found.setdefault(image, name)) != image_key(name):
            raise InputError(
                f"{table.location}: image '{image}' has the file names '{found[image]}' and '{name}'. Give "
                f"each image its own id, or pass --columns skip={table.headings[images.columns[-1]]}"
            )
    return found, [column]


class BoxColumns(NamedTuple):
    """Where a box is: in four columns, eight for a rotated box's corners, or one with a list in each cell."""

    layout: BoxFormat
    keys: list[str]


_CHOICES = [
    *(
        BoxColumns(layout, [prefix + name for name in names.split()])
        for prefix in ("bbox", "box", "bb", "")
        for layout, names in _LAYOUTS
    ),
    *(BoxColumns(layout, [key]) for key, layout in _PACKED.items()),
]


def box_columns(keys: list[str], roles: Iterable[str] = ()) -> BoxColumns | None:
    """The first layout that the keys have, and that uses every part of a box among the user's ``roles``."""
    present, named = set(keys), set(roles) & set(BOX_PARTS)
    return next((columns for columns in _CHOICES if present >= set(columns.keys) >= named), None)
