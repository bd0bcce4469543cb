"""Which columns of a table hold the box, and what the others say about it."""

import re
from typing import NamedTuple

import numpy as np

from ...data.options import BoxFormat
from ...files.box_headings import BoxColumns
from ...files.notes import UPRIGHT_HULL, Notes, rotated_boxes
from ...files.table import Table
from .layouts import in_stated_layout

LAYOUT_KEYS = ("bboxmode", "boxmode", "bboxformat", "boxformat")
ANGLE = re.compile(
    r"(bbox|box|bb|obb|attributes)?(angle|theta|rotation|rot)(angle)?(in)?(deg|degrees|rad|radians)?"
    r"|deg|degrees|rad|radians"
)
#: These may as well be the camera's or an object's direction in space.
_MAYBE_ANGLE = re.compile(r".*(angle|theta|rotat|orient|yaw).*|[ar]|phi")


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
