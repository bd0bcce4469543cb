"""Which columns of a table hold the box, and what the others say about it."""

import re
from typing import NamedTuple

import numpy as np

from ..data.reading import BoxFormat
from ..files.table import Table
from .layouts import in_stated_layout
from .notes import UPRIGHT_HULL, Notes, rotated_boxes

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
LAYOUT_KEYS = ("bboxmode", "boxmode", "bboxformat", "boxformat")
ANGLE = re.compile(
    r"(bbox|box|bb|obb|attributes)?(angle|theta|rotation|rot)(angle)?(in)?(deg|degrees|rad|radians)?"
    r"|deg|degrees|rad|radians"
)
#: These may as well be the camera's or an object's direction in space.
_MAYBE_ANGLE = re.compile(r".*(angle|theta|rotat|orient|yaw).*|[ar]|phi")


class BoxColumns(NamedTuple):
    """``keys`` are four columns, eight for the corners of a rotated box, or one with a list in each cell."""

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


def box_columns(keys: list[str]) -> BoxColumns | None:
    present = set(keys)
    return next((columns for columns in _CHOICES if present.issuperset(columns.keys)), None)


class TableBoxes(NamedTuple):
    """``columns`` are those that were used for the boxes."""

    layout: BoxFormat
    values: np.ndarray
    scores: np.ndarray
    columns: list[int]


def read_boxes(table: Table, found: BoxColumns, score: int | None, notes: Notes) -> TableBoxes:
    """The boxes and scores, which share a decimal mark. Without a ``score`` column, each score is 1."""
    columns, scored = [table.keys.index(key) for key in found.keys], [] if score is None else [score]
    if len(columns) == 1:
        values, scores = table.lists(columns[0]), table.numbers(scored) if scored else np.empty((0, 0))
    else:
        values, scores = np.hsplit(table.numbers(columns + scored), [len(columns)])
    layout = found.layout
    if values.shape[1] == 5:
        raise rotated_boxes(table.location, f"'{table.headings[columns[0]]}' has five numbers")
    if values.shape[1] > 4:
        points = values.reshape(len(values), values.shape[1] // 2, 2)
        layout, values = "xyxy", np.hstack([points.min(axis=1), points.max(axis=1)])
        notes.notices.append(UPRIGHT_HULL)
    else:
        _check_upright(table, notes)
        if (stated := table.find(LAYOUT_KEYS)) is not None:
            layout, values = in_stated_layout(values, table.texts(stated, False), layout, table.location)
            columns.append(stated)
    return TableBoxes(layout, values, scores[:, 0] if scored else np.ones(len(values)), columns)


def _check_upright(table: Table, notes: Notes) -> None:
    for column, key in enumerate(table.keys):
        if not (ANGLE.fullmatch(key) or _MAYBE_ANGLE.fullmatch(key)) or table.holds_lists(column):
            continue
        texts = table.factorize(column, required=False)[0]
        if any(re.fullmatch(r"[-+\u2212]?[0.,]*[1-9][-+0-9.,eE]*\s*(°|deg|rad)?", text) for text in texts):
            if ANGLE.fullmatch(key):
                raise rotated_boxes(table.location, f"column '{table.headings[column]}' is not 0")
            notes.notices.append(
                f"column '{table.headings[column]}' is not used. If it rotates the boxes, they are misread: "
                "give the upright boxes around them."
            )
