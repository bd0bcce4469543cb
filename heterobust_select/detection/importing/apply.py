"""From rows to detections under a given Reading: one just inferred, or one recorded for a team's member."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from ...data.errors import InputError, some
from ...data.limits import BOXES_PER_IMAGE
from ...data.names import ClassIndex, nameless
from ...data.options import BOXES, MIN_PIXELS, BoxFormat
from ...files.paths import PathLike
from ...files.roles import ColumnRoles
from ...files.text import merge_equal, whole_number
from ..data import Detections, Reading, from_xyxy
from ..formats.detections import read_detections
from ..formats.layouts import LAYOUT_WORDS, Resizing, looks_normalized, to_boxes
from ..formats.raw import RawBoxes, ReadOptions, in_unit_range


def recorded_layout(rows: RawBoxes, reading: Reading) -> BoxFormat:
    """The recorded box layout if the file has the format and header it had then, else the one it declares."""
    same_kind = rows.format == reading.format and reading.declared in (None, rows.box_format)
    return reading.box_format if same_kind else rows.box_format


def scale_of(rows: RawBoxes, normalized: bool, sizes: np.ndarray) -> np.ndarray | None:
    """(images, 2) the factors that give pixels, 0 where the size is unknown. None if these are pixels."""
    if rows.map_sizes is not None:
        return sizes / rows.map_sizes
    return sizes if normalized else None


def detections_from(
    rows: RawBoxes,
    reading: Reading,
    images: Sequence[str],
    classes: Sequence[str],
    scale: np.ndarray | None,
    image_sizes: np.ndarray,
    notice: Callable[[str], None],
) -> Detections:
    """``images`` and ``classes`` hold the final name of each of the rows' spellings.

    ``scale`` is as ``scale_of`` gives it. For a resized reading, it holds the images' sizes.
    """
    image_ids, image = merge_equal(images, rows.image)
    class_names, label = merge_equal(classes, rows.label)
    if len(rows):
        counts = np.bincount(image)
        BOXES_PER_IMAGE.check(int(counts.max()), f"{rows.location}, image {image_ids[counts.argmax()]}")
    factors = None if scale is None else scale[rows.image]

    def in_pixels(values: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray]:
        if reading.resized and factors is not None and not rows.from_masks:
            return Resizing.parse(reading.resized).undo(values, layout, reading.normalized, factors)
        return to_boxes(values, layout, factors)

    (boxes, sizes), outlines = in_pixels(rows.values, reading.box_format), None
    if rows.outlines:
        outlines = rows.outlines.in_pixels(
            boxes, lambda *given: in_pixels(*given)[0], image_sizes[rows.image], reading.angle or None, notice
        )
        boxes, sizes = from_xyxy(outlines.boxes)
    scores = rows.scores / reading.score_scale
    try:
        found = Detections(image_ids, class_names, image, label, boxes, sizes, scores, outlines)
    except InputError as error:
        raise InputError(f"{rows.location}: {error}") from error
    return found.shift_origin(1) if reading.one_based else found


def unsized_images(rows: RawBoxes, scale: np.ndarray) -> np.ndarray:
    """A mask of the images that have boxes, but no size to scale them by."""
    return ~scale.all(axis=1) & (np.bincount(rows.image, minlength=len(rows.images)) > 0)


def refuse_unsized(rows: RawBoxes, lacking: np.ndarray, remedy: str) -> None:
    if lacking.any():
        what = "maps are stretched over their images" if rows.from_masks else "boxes are in 0-1 or resized"
        raise InputError(
            f"{rows.location}: {what}, and the size of these images is unknown: "
            f"{some((rows.images[i] for i in np.flatnonzero(lacking)), 4)}. {remedy}"
        )


def describe(reading: Reading) -> str:
    """A reading in words."""
    parts = [reading.format, f"labels are {reading.numbering}"]
    if not reading.from_masks:
        units = "0-1" if reading.normalized else "pixels"
        parts.append(f"boxes are {LAYOUT_WORDS[reading.box_format]} in {units}")
    else:
        channels, background = reading.channels or [], reading.background or ""
        background = str(channels.index(background)) if background in channels else background
        parts.append(f"components of {reading.min_pixels} pixels or more")
        parts.append(f"background is class {background}" if reading.background else "no background")
    if reading.angle:
        parts.append(f"angles are {reading.angle}")
    if reading.resized:
        parts.append(f"the input was resized by {reading.resized}")
    if reading.one_based:
        parts.append("pixels are renumbered from 1, as VOC counts them")
    if reading.score_scale != 1:
        parts.append(f"scores are divided by {reading.score_scale:g}")
    return "; ".join(parts)


def read_recorded(path: PathLike, reading: Reading, classes: Sequence[str], shape: str = BOXES) -> RawBoxes:
    options = ReadOptions(
        shape=shape,
        roles=ColumnRoles.recorded(reading.columns),
        class_names=dict(enumerate(reading.channels)) if reading.channels else None,
        min_pixels=reading.min_pixels or MIN_PIXELS,
        background=(reading.background or "none") if reading.from_masks else None,
    )
    rows = read_detections(path, options, classes)
    if rows.from_masks and not reading.from_masks:
        raise InputError(f"{rows.location} holds masks, but this member was imported from boxes. Give boxes.")
    variant = rows.alternative
    if not variant or variant.format != reading.format:
        return rows
    fits = in_unit_range(variant.scores / reading.score_scale) or not in_unit_range(rows.scores)
    return variant if fits else rows


def _class_names(rows: RawBoxes, reading: Reading, classes: Sequence[str]) -> list[str]:
    """The name of each of the rows' labels. A label that the member cannot have is refused."""
    table: dict[str, str | None] = {str(i): name for i, name in enumerate(reading.channels or ())}
    table |= reading.labels
    named = {name for name in table.values() if name}
    index = ClassIndex(list(dict.fromkeys([*classes, *sorted(named)])))
    names = []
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
        units = "0-1" if normalized else "pixels"
        notice(f"its coordinates are read as {units}, unlike when it was imported.")
    # Its maps had the size of their images when it was imported.
    if rows.map_sizes is not None and not reading.normalized and same_format:
        sizes = np.where(sizes > 0, sizes, rows.map_sizes)
    scale = scale_of(rows, normalized or bool(reading.resized), sizes)
    if scale is not None:
        remedy = "Pass --sizes with the folder of images, a COCO file or a table."
        refuse_unsized(rows, unsized_images(rows, scale), remedy)
    # A file of another format may hold probabilities where the imported one held percentages.
    divisor = reading.score_scale if same_format or rows.scores.max(initial=0) > 1 else 1.0
    layout = recorded_layout(rows, reading)
    now = replace(reading, box_format=layout, normalized=normalized, score_scale=divisor)
    return detections_from(rows, now, images, _class_names(rows, reading, classes), scale, sizes, notice)
