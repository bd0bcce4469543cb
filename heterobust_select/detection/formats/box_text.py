"""Detections as text, one to a line: YOLO, per-image text, and the VOC devkit's per-class files."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...data.errors import InputError
from ...data.names import ClassIndex
from ...files.archives import File, stem
from ...files.notes import UPRIGHT_HULL, Notes, unknown_format
from ...files.text import as_id, whole_number
from ..data import is_solid
from .layouts import LARGEST_SHARE
from .lines import Lines, image_names, read_lines
from .raw import RawBoxes, factorize
from .ultralytics import as_pose, polygon_boxes, widths_without_track_ids

_DEVKIT_NAME = re.compile(r"(?:.*_)?det_[a-z]+[0-9]*_(.+)", re.IGNORECASE)
#: Corners are taken as such if this share of at least this many boxes has them in order.
_ORDERED_SHARE, _BOXES_TO_JUDGE = 0.98, 20
SAVE_CONF = "Ultralytics writes scores only with save_conf=True: export it again with that."


def _class_of(name: str, classes: ClassIndex) -> str | None:
    """The class that a devkit file is for, or None if the name is not that of a devkit file."""
    found = _DEVKIT_NAME.fullmatch(stem(name))
    if found:
        return found[1]
    parts = stem(name).split("_")
    endings = ("_".join(parts[i:]) for i in range(len(parts)))
    return next((text for text in endings if whole_number(text) is None and classes.find(text) >= 0), None)


def read_text(files: Iterable[File], location: str, forced: str | None, classes: ClassIndex) -> RawBoxes:
    """``classes`` tells files that are named after classes from files that are named after images."""
    notes = Notes()
    lines = read_lines(files, notes)
    if not lines.names:
        raise unknown_format(location, "no line of its text holds a box")
    words, word = factorize(lines.words)
    per_class = [_class_of(name, classes) for name in lines.names]
    by_class = 2 * per_class.count(None) < len(per_class) and not any(
        whole_number(text) is None and classes.find(text) >= 0 for text in words[:100]
    )
    devkit = forced == "devkit" or (forced is None and by_class and (lines.widths <= 5).all())
    owners = image_names(lines.names)
    if devkit:
        owners = [as_id(name or stem(file)) for name, file in zip(per_class, lines.names, strict=True)]
    if len(set(owners)) < len(owners):
        twice = next(owner for owner in owners if owners.count(owner) > 1)
        raise InputError(
            f"{location} has several files for '{twice}'. Name the folder of one model and split, or its "
            "files by a pattern in quotes: 'NAME=folder/prefix_*.txt'."
        )
    notes.used["files"] = f"{len(owners):,}, one to {'a class' if devkit else 'an image'}"
    blank = RawBoxes(
        format="yolo",
        location=location,
        images=owners,
        labels=words,
        image=lines.file,
        label=word,
        values=np.empty((0, 4)),
        scores=np.empty(0),
        box_format="cxcywh",
        notes=notes,
    )
    if (lines.widths != 5).any():
        return _longer_lines(lines, blank)
    numbers = lines.first(5)
    yolo = replace(blank, values=numbers[:, :4], scores=numbers[:, 4])
    text = replace(blank, format="text", values=numbers[:, 1:], scores=numbers[:, 0], box_format="xyxy")
    if devkit:
        return replace(text, format="devkit", images=words, labels=owners, image=word, label=lines.file)
    if forced:
        return text if forced == "text" else yolo
    first, second = (text, yolo) if _score_comes_first(text, yolo) else (yolo, text)
    return replace(first, alternative=second)


def _score_comes_first(text: RawBoxes, yolo: RawBoxes) -> bool:
    """Whether lines look more like ``class score x1 y1 x2 y2`` than ``class cx cy w h score``."""
    first, last = (bool(((rows.scores >= 0) & (rows.scores <= 1)).all()) for rows in (text, yolo))
    if first and last and len(text):
        # Both could be scores. YOLO has no class names, and its width is not always above its centre.
        ordered = float(is_solid(text.values).mean()) > _ORDERED_SHARE and len(text) >= _BOXES_TO_JUDGE
        return ordered or any(whole_number(label) is None for label in text.labels)
    if last:
        return False
    return bool(np.abs(yolo.values).max() > LARGEST_SHARE)  # otherwise YOLO, with scores in 0-100


def _longer_lines(lines: Lines, blank: RawBoxes) -> RawBoxes:
    """``blank`` with the boxes and scores of Ultralytics' tracks, polygons or poses."""
    widths = widths_without_track_ids(lines)
    usual = int(np.median(widths))
    in_shares = (np.abs(lines.numbers) > LARGEST_SHARE).sum() <= (lines.widths - widths).sum()
    is_yolo = in_shares and None not in map(whole_number, blank.labels)
    if np.median(lines.widths) > 5 and not (is_yolo and usual != 6):
        if is_yolo:
            raise InputError(f"{lines.where(0)}: a line with three points and no score. {SAVE_CONF}")
        raise unknown_format(blank.location, f"lines of {int(np.median(lines.widths)) + 1} fields")
    if (widths < lines.widths).any():
        blank.notes.skip("fields that are not used", ["track ids"])
    if usual <= 5:
        widths = widths if is_yolo else lines.widths
        for row in np.flatnonzero(widths != 5)[:1].tolist():
            raise InputError(
                f"{lines.where(row)}: {widths[row] + 1} fields, but a detection has 6: its class or image, "
                f"a score and a box. {SAVE_CONF if usual == 4 else 'Mend or remove the line.'}"
            )
        return replace(blank, values=lines.first(4), scores=lines.first(5)[:, 4])

    scores, pose = lines.numbers[lines.starts + widths - 1], as_pose(lines, widths)
    unscored = np.flatnonzero(widths % 2 == 0)
    can_be_polygons = not len(unscored) and not (pose and pose.sure and not pose.scored)
    if not can_be_polygons and not (pose and pose.scored):
        remedy = SAVE_CONF if pose or 2 * len(unscored) > len(widths) else "Mend or remove the line."
        raise InputError(f"{lines.where(unscored[0] if len(unscored) else 0)}: it has no score. {remedy}")
    readings = []
    if can_be_polygons:
        notes = replace(blank.notes, notices=[*blank.notes.notices, UPRIGHT_HULL])
        kept = widths > 1  # the line of an empty mask has only a score
        notes.skip("empty masks", map(lines.where, np.flatnonzero(~kept).tolist()))
        rows = replace(blank, image=blank.image[kept], label=blank.label[kept], notes=notes)
        boxes = polygon_boxes(lines, widths - 1)[kept]
        readings.append(replace(rows, format="yolo-polygons", values=boxes, scores=scores[kept]))
    if pose and pose.scored:
        notes = replace(blank.notes, skipped={key: list(names) for key, names in blank.notes.skipped.items()})
        notes.skip("fields that are not used", ["key points"])
        posed = replace(blank, format="yolo-pose", values=lines.first(4), scores=scores, notes=notes)
        readings.insert(0 if pose.sure else 1, posed)
    return replace(readings[0], alternative=readings[1] if len(readings) > 1 else None)
