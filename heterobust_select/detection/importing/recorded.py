"""Reading a member's file where there is no truth: as its Reading records."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from ...data.errors import InputError
from ...data.names import ClassIndex, nameless
from ...data.options import MIN_PIXELS
from ...files.paths import PathLike
from ...files.text import whole_number
from ..data import Detections, Reading
from ..formats.detections import read_detections
from ..formats.layouts import looks_normalized
from ..formats.raw import RawBoxes, ReadOptions
from .apply import detections_from, no_sizes, recorded_layout, scale_of


def read_recorded(path: PathLike, reading: Reading, classes: Sequence[str]) -> RawBoxes:
    segmenter = reading.from_masks
    options = ReadOptions(
        class_names=dict(enumerate(reading.channels)) if reading.channels else None,
        min_pixels=reading.min_pixels or MIN_PIXELS,
        background=(reading.background or "none") if segmenter else None,
    )
    rows = read_detections(path, options, classes)
    if rows.from_masks and not segmenter:
        raise InputError(f"{rows.location} holds masks, but this member was imported from boxes. Give boxes.")
    variant = rows.alternative
    if variant and variant.format == reading.format:
        shares = variant.scores / reading.score_scale
        if ((shares >= 0) & (shares <= 1)).all() or not ((rows.scores >= 0) & (rows.scores <= 1)).all():
            return variant
    return rows


def _class_names(rows: RawBoxes, reading: Reading, classes: Sequence[str]) -> list[str]:
    """The name of each of the rows' labels. A label that the member cannot have is refused."""
    table: dict[str, str | None] = {str(i): name for i, name in enumerate(reading.channels or ())}
    table |= reading.labels
    named = {name for name in table.values() if name}
    index, names = ClassIndex(list(dict.fromkeys([*classes, *sorted(named)]))), []
    for position, text in enumerate(rows.labels):
        number = whole_number(text)
        key = text if number is None else str(number)
        own = (rows.class_names or {}).get(-1 if number is None else number, key)
        if own != key and index.find(own) >= 0:
            names.append(own)
        elif key in table:
            names.append(table[key] or nameless(number or 0))
        elif index.find(text) >= 0:
            names.append(text)
        elif not (rows.label == position).any():
            names.append(nameless(position))
        else:
            raise InputError(
                f"{rows.location}, row {int((rows.label == position).argmax()) + 1}: this member cannot have "
                f"the label '{text}'. {reading.label_advice(text, classes)}"
            )
    return names


def apply_recorded(
    rows: RawBoxes,
    reading: Reading,
    classes: Sequence[str],
    images: Sequence[str],
    sizes: np.ndarray,
    notice: Callable[[str], None],
) -> Detections:
    """``images`` and ``sizes`` hold the id to use and the size, or 0, for each of the rows' images."""
    same_format = rows.format == reading.format
    as_before = same_format and reading.normalized and np.abs(rows.values).max(initial=0) <= 1
    normalized = not rows.from_masks and (as_before or looks_normalized(rows.values))
    if same_format and len(rows) and not rows.from_masks and normalized != reading.normalized:
        notice(
            f"its coordinates are read as {'0-1' if normalized else 'pixels'}, unlike when it was imported."
        )
    # Its maps had the size of their images when it was imported.
    if rows.map_sizes is not None and not reading.normalized and same_format:
        sizes = np.where(sizes > 0, sizes, rows.map_sizes)
    scale = scale_of(rows, normalized or bool(reading.resized), sizes)
    if scale is not None:
        lacking = ~scale.all(axis=1) & (np.bincount(rows.image, minlength=len(images)) > 0)
        if lacking.any():
            raise no_sizes(rows, lacking, "Pass --sizes with the folder of images, a COCO file or a table.")
    # A file of another format may hold probabilities where the imported one held percentages.
    divisor = reading.score_scale if same_format or rows.scores.max(initial=0) > 1 else 1.0
    now = replace(
        reading, box_format=recorded_layout(rows, reading), normalized=normalized, score_scale=divisor
    )
    return detections_from(rows, now, images, _class_names(rows, reading, classes), scale)
