"""From rows to detections under a given Reading. Import and deployment both come through here."""

from collections.abc import Sequence

import numpy as np

from ...data.errors import InputError, some
from ...data.limits import BOXES_PER_IMAGE
from ...data.options import BoxFormat
from ..data import Detections, Reading
from ..formats.layouts import LAYOUT_WORDS, to_boxes
from ..formats.raw import RawBoxes
from ..formats.resizing import Resizing


def recorded_layout(rows: RawBoxes, reading: Reading) -> BoxFormat:
    """The recorded box layout if the file has the format and header it had then, else the one it declares."""
    same_kind = rows.format == reading.format and reading.declared in (None, rows.box_format)
    return reading.box_format if same_kind else rows.box_format


def scale_of(rows: RawBoxes, normalized: bool, sizes: np.ndarray) -> np.ndarray | None:
    """(images, 2) the factors that give pixels, 0 where the size is unknown. None if these are pixels."""
    if rows.map_sizes is not None:
        return sizes / rows.map_sizes
    return sizes if normalized else None


def _merged(names: Sequence[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    distinct = {name: i for i, name in enumerate(dict.fromkeys(names))}
    return list(distinct), np.array([distinct[name] for name in names], np.int32)[codes]


def detections_from(
    rows: RawBoxes, reading: Reading, images: Sequence[str], classes: Sequence[str], scale: np.ndarray | None
) -> Detections:
    """``images`` and ``classes`` hold the final name of each of the rows' spellings.

    ``scale`` is as ``scale_of`` gives it. For a resized reading, it holds the images' sizes.
    """
    image_ids, image = _merged(images, rows.image)
    class_names, label = _merged(classes, rows.label)
    if len(rows):
        counts = np.bincount(image)
        BOXES_PER_IMAGE.check(int(counts.max()), f"{rows.location}, image {image_ids[counts.argmax()]}")
    factors = None if scale is None else scale[rows.image]
    if reading.resized and factors is not None and not rows.from_masks:
        resizing = Resizing.parse(reading.resized)
        boxes, sizes = resizing.undo(rows.values, reading.box_format, reading.normalized, factors)
    else:
        boxes, sizes = to_boxes(rows.values, reading.box_format, factors)
    try:
        found = Detections(
            image_ids, class_names, image, label, boxes, sizes, rows.scores / reading.score_scale
        )
    except InputError as error:
        raise InputError(f"{rows.location}: {error}") from error
    return found.shift_origin(1) if reading.one_based else found


def no_sizes(rows: RawBoxes, lacking: np.ndarray, remedy: str) -> InputError:
    what = "maps are stretched over their images" if rows.from_masks else "boxes are in 0-1 or resized"
    return InputError(
        f"{rows.location}: {what}, and the size of these images is unknown: "
        f"{some((rows.images[i] for i in np.flatnonzero(lacking)), 4)}. {remedy}"
    )


def describe(reading: Reading) -> str:
    """A reading in words."""
    parts = [reading.format, f"labels are {reading.numbering}"]
    if not reading.from_masks:
        parts.append(
            f"boxes are {LAYOUT_WORDS[reading.box_format]} in {'0-1' if reading.normalized else 'pixels'}"
        )
    else:
        channels, background = reading.channels or [], reading.background or ""
        background = str(channels.index(background)) if background in channels else background
        parts.append(f"components of {reading.min_pixels} pixels or more")
        parts.append(f"background is class {background}" if reading.background else "no background")
    if reading.resized:
        parts.append(f"the input was resized by {reading.resized}")
    if reading.one_based:
        parts.append("pixels are renumbered from 1, as VOC counts them")
    if reading.score_scale != 1:
        parts.append(f"scores are divided by {reading.score_scale:g}")
    return "; ".join(parts)
