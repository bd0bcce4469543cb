"""Truth as one text file to an image: YOLO labels of every task, or a class name and a box on each line."""

from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, count
from ...data.options import BoxFormat
from ...files.notes import UPRIGHT_HULL, Notes, unknown_format
from ...files.text import whole_number
from ..data import is_solid
from .layouts import LARGEST_SHARE, LAYOUT_WORDS, looks_normalized
from .lines import Lines
from .ultralytics import as_pose, polygon_boxes, widths_without_track_ids

#: Boxes are corners if this share of them has the second corner below and right of the first.
_ORDERED_SHARE = 0.9


class TextLabels(NamedTuple):
    """``rows`` are the lines that count, and ``values`` their boxes."""

    rows: np.ndarray
    values: np.ndarray
    layout: BoxFormat


def read_labels(lines: Lines, pose_width: int | None, notes: Notes) -> TextLabels:
    """``pose_width`` is how many numbers a line has by the ``kpt_shape`` of its ``data.yaml``."""
    rows = np.arange(len(lines.words))
    if not len(rows):
        return TextLabels(rows, np.empty((0, 4)), "cxcywh")
    named = any(whole_number(word) is None for word in set(lines.words))
    values = _first_four(lines) if named else _yolo_boxes(lines, pose_width, notes)
    in_pixels = not looks_normalized(values) and values.max() > LARGEST_SHARE
    layout: BoxFormat = "cxcywh"
    if (named or in_pixels) and (lines.widths == 4).all():
        ordered = is_solid(values).mean() >= _ORDERED_SHARE
        layout = "xyxy" if ordered else "xywh" if named and in_pixels else "cxcywh"
        if not ordered:
            notes.notices.append(
                f"boxes are read as {LAYOUT_WORDS[layout]}, since they cannot be corners. To say otherwise, "
                "import the truth alone with --box-format."
            )
    notes.used["box"] = LAYOUT_WORDS[layout]
    if not named:
        # Ultralytics counts a repeated line once.
        keys = np.column_stack([lines.file, np.unique(lines.words, return_inverse=True)[1], values])
        rows = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        if repeated := np.setdiff1d(np.arange(len(values)), rows).tolist():
            notes.skip("repeated lines", map(lines.where, repeated))
            notes.notices.append(f"{count(len(repeated), 'repeated line')} dropped, as Ultralytics does.")
    return TextLabels(rows, values[rows], layout)


def _refuse_lines(lines: Lines, wrong: np.ndarray, expected: str) -> None:
    """Name the first wrong line. If most are wrong, it is the format."""
    if not wrong.any():
        return
    where, width = lines.where(int(wrong.argmax())), int(lines.widths[wrong.argmax()])
    if width == 5 and wrong.mean() > 0.5:
        raise InputError(f"{where}: 6 fields. Files with scores are detections, not truth.")
    if wrong.mean() > 0.5:
        raise unknown_format(where, f"lines of {width + 1} fields, where {expected} was expected")
    raise InputError(f"{where}: {width + 1} fields, but a label is {expected}. Mend or remove the line.")


def _first_four(lines: Lines) -> np.ndarray:
    _refuse_lines(lines, lines.widths != 4, "a class and 4 numbers")
    return lines.first(4)


def _yolo_boxes(lines: Lines, pose_width: int | None, notes: Notes) -> np.ndarray:
    if (lines.widths == 4).all():
        return lines.first(4)
    if pose_width:
        _refuse_lines(lines, ~np.isin(lines.widths, (4, pose_width)), f"a class and {pose_width} numbers")
        notes.skip("fields that are not used", ["key points"])
        return lines.first(4)
    widths = widths_without_track_ids(lines)
    if (np.abs(lines.numbers) > LARGEST_SHARE).sum() > (lines.widths - widths).sum():
        widths = lines.widths
        # Polygons in pixels differ in length. MOT and VisDrone have lines of one length, with flags in them.
        if (widths == widths[0]).all() and (
            widths[0] % 2 or (np.abs(lines.first(widths[0])) <= 1).mean() > 0.2
        ):
            _first_four(lines)
    elif (pose := as_pose(lines, lines.widths)) and not pose.scored and (pose.sure or widths[0] % 2):
        notes.notices.append(
            "each line is read as a box and key points. If these are polygons, they are misread: give the "
            "boxes around them."
        )
        notes.skip("fields that are not used", ["key points"])
        return lines.first(4)
    _refuse_lines(lines, (widths < 4) | (widths % 2 == 1), "a class and 4 numbers, or a polygon")
    if (widths < lines.widths).any():
        notes.skip("fields that are not used", ["track ids"])
    if (widths > 4).any():
        doubt = " If they are poses, give a data.yaml with kpt_shape." if (widths == widths[0]).all() else ""
        notes.notices.append(UPRIGHT_HULL + doubt)
    return np.where((widths > 4)[:, None], polygon_boxes(lines, widths), lines.first(4))
