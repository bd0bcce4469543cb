"""Tables with one box to a row, under the usual column names."""

from typing import NamedTuple

import numpy as np

from ..data.errors import InputError
from ..data.reading import BoxFormat
from ..data.truth import Truth
from ..files.archives import File
from ..files.delimited import find_header
from ..files.frames import Frame
from ..files.table import Table, read_table
from ..files.text import whole_number
from .objects import build_truth
from .raw import NO_LABEL, ImageSizes, RawBoxes, Size

FILE = ("filename", "imagename", "imagepath", "imgname", "imgpath", "filepath", "imagefile", "file", "path")
IMAGE = ("imageid", "imgid", "image", "img", *FILE, "frame", "frameid", "id")
SCORE = ("score", "confidence", "conf", "scores", "probability", "prob", "confidencescore")
_NAME = ("classname", "categoryname", "labelname", "label", "name", "class", "category", "labels", "cls")
_NUMBER = ("categoryid", "classid", "labelid", "catid", "classindex", "classidx", "class", "cls", "label")
_BOX = ("bbox", "box", "boxes", "bboxes")
WIDTH, HEIGHT = ("imagewidth", "imgwidth", "imgw", "width"), ("imageheight", "imgheight", "imgh", "height")

_CORNERS = (
    "x0 y0 x1 y1",
    "x1 y1 x2 y2",
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "left top right bottom",
)
_ORIGINS = ("x y", "x1 y1", "xmin ymin", "left top", "x0 y0")
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre")
_LAYOUTS: list[tuple[BoxFormat, str]] = [
    *(("xyxy", names) for names in (*_CORNERS, "xtl ytl xbr ybr")),
    *(("cxcywh", f"{centre} {size}") for size in ("w h", "width height") for centre in _CENTRES),
    *(("xywh", f"{origin} {size}") for size in ("w h", "width height") for origin in _ORIGINS),
]  # fmt: skip
_NEEDED = "columns for the image (image_id), the class (label) and the box (x1,y1,x2,y2 or x,y,w,h or bbox)"


def _layout(keys: list[str]) -> tuple[BoxFormat, list[str]] | None:
    for prefix in ("bbox", "box", "bb", ""):
        for layout, names in _LAYOUTS:
            wanted = [prefix + name for name in names.split()]
            if all(key in keys for key in wanted):
                return layout, wanted
    return next((("xywh", [key]) for key in _BOX if key in keys), None)


def _is_header(keys: list[str]) -> bool:
    return any(key in keys for key in IMAGE) and _layout(keys) is not None


def has_header(file: File) -> bool:
    return find_header(file, _is_header) is not None


class _Table(NamedTuple):
    table: Table
    rows: RawBoxes
    numbers: dict[str, int] | None  # each class name's own number, where the table has both


def _sizes_in(table: Table, images: list[str], image: np.ndarray, taken: list[str]) -> dict[str, Size]:
    """The image sizes in columns that are not ``taken`` by the box."""
    width, height = (table.find([key for key in keys if key not in taken]) for keys in (WIDTH, HEIGHT))
    if width is None or height is None or table.blank(width).any() or table.blank(height).any():
        return {}
    values, sizes = table.numbers([width, height]), np.zeros((len(images), 2))
    sizes[image] = values
    if (sizes[image] != values).any():  # they vary within an image, so they are the boxes' sizes
        return {}
    return {name: (w, h) for name, (w, h) in zip(images, sizes.tolist(), strict=True) if w > 0 and h > 0}


def _read(file: File | Frame, scored: bool) -> _Table:
    table = read_table(file, _is_header, _NEEDED)
    layout, keys = _layout(table.keys) or ("xywh", [])
    box = [column for key in keys if (column := table.find([key])) is not None]
    id_column, file_column, score = table.find(IMAGE) or 0, table.find(FILE), table.find(SCORE)
    if scored and score is None:
        raise InputError(
            f"{file.location} has no score column. Add one, or if this is truth, pass it as --truth."
        )
    score_columns = [score] if scored and score is not None else []
    images, image = table.factorize(id_column)
    names = [] if file_column is None else table.texts(file_column, required=False)
    file_names = {images[i]: name for i, name in zip(image.tolist(), names, strict=False)}
    sizes = _sizes_in(table, images, image, keys)

    # A row with an image and nothing else says that the image has no boxes.
    name_column, number_column = table.find(_NAME), table.find(_NUMBER)
    label_column = number_column if name_column is None else name_column
    boxed = ~np.all([table.blank(column) for column in box + score_columns], axis=0)
    if not boxed.all():
        table.keep(boxed)
    if len(box) == 1:
        values = np.hstack([table.boxes(box[0]), *(table.numbers([column]) for column in score_columns)])
    else:
        values = table.numbers(box + score_columns)
    labels, label = [NO_LABEL], np.zeros(len(table), np.int32)
    numbers = None
    if label_column is not None:
        labels, label = table.factorize(label_column)
    if number_column not in (None, label_column):
        texts = table.texts(number_column or 0, required=False)
        pairs = {(labels[i], whole_number(text)) for i, text in set(zip(label.tolist(), texts, strict=True))}
        numbers = {name: number for name, number in pairs if number is not None}
        if not len(pairs) == len(set(numbers.values())) == len(labels):
            numbers = None
    rows = RawBoxes(
        format="table",
        location=file.location,
        images=images,
        labels=labels,
        image=image[boxed],
        label=label,
        values=values[:, :4],
        scores=values[:, 4] if scored else np.ones(len(values)),
        box_format=layout,
        file_names=file_names,
        sizes=sizes,
    )
    return _Table(table, rows, numbers)


def read_box_table(file: File | Frame) -> RawBoxes:
    return _read(file, scored=True).rows


def _flags(table: Table, keys: tuple[str, ...]) -> np.ndarray | None:
    column = table.find(keys)
    return None if column is None else table.flags(column, required=False)


def read_table_truth(file: File | Frame, class_names: dict[int, str] | None, sizes: ImageSizes) -> Truth:
    table, rows, numbers = _read(file, scored=False)
    if numbers:
        rows.class_names = {number: name for name, number in numbers.items()}
        rows.labels = [str(numbers[name]) for name in rows.labels]
    area = table.find(["area"])
    return build_truth(
        rows,
        class_names,
        sizes,
        area=None if area is None or table.blank(area).any() else table.numbers([area])[:, 0],
        crowd=_flags(table, ("iscrowd", "crowd", "isgroupof")),
        difficult=_flags(table, ("difficult", "isdifficult")),
    )
