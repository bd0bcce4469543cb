"""Lines of a polygon each, as masks or rotated boxes: Ultralytics' segment and OBB, and DOTA's."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...data.errors import InputError
from ...files.archives import File, stem
from ...files.notes import Notes
from ...files.text import as_id
from .layouts import LARGEST_SHARE
from .outlined import RawOutlines, lacks_outlines
from .raw import RawBoxes, factorize, unknown_format
from .text import SAVE_CONF, TASK1, Lines, image_names, widths_without_track_ids


def _widths(lines: Lines) -> np.ndarray:
    """Only lines in 0-1 are Ultralytics', and may end in a track id."""
    if not len(lines.words):
        return lines.widths
    widths = widths_without_track_ids(lines)
    in_shares = (np.abs(lines.numbers) > LARGEST_SHARE).sum() <= (lines.widths - widths).sum()
    return widths if in_shares else lines.widths


def _polygons(
    lines: Lines, rows: np.ndarray, starts: np.ndarray, widths: np.ndarray, shape: str
) -> RawOutlines:
    if len(short := rows[widths[rows] < 6]):
        raise lacks_outlines(lines.where(short[0]), shape)
    spans = zip(starts[rows].tolist(), widths[rows].tolist(), strict=True)
    items = [[lines.numbers[start : start + width].reshape(-1, 2)] for start, width in spans]
    return RawOutlines(shape, lambda row: lines.where(rows[row]), items)


def read_polygon_labels(lines: Lines, shape: str, notes: Notes) -> tuple[np.ndarray, RawOutlines]:
    """Truth: the lines that count, and their outlines. Ultralytics counts a repeated line once."""
    widths = _widths(lines)
    if len(odd := np.flatnonzero(widths % 2)):
        raise InputError(
            f"{lines.where(odd[0])}: a label is a class and pairs of numbers. If the last is a score, these "
            "are detections, and not truth."
        )
    first: dict[object, int] = {}
    for row, word in enumerate(lines.words):
        numbers = lines.numbers[lines.starts[row] :][: widths[row]]
        first.setdefault((lines.file[row], word, numbers.tobytes()) if word.isdigit() else row, row)
    rows = np.array(list(first.values()), np.int64)
    notes.skip("repeated lines", map(lines.where, np.setdiff1d(np.arange(len(widths)), rows).tolist()))
    notes.used["box"] = "polygons"
    return rows, _polygons(lines, rows, lines.starts, widths, shape)


def read_polygon_text(files: Iterable[File], location: str, shape: str, forced: str | None) -> RawBoxes:
    """Detections: a file to an image with the score last, or DOTA's, one to a class with the score first."""
    notes = Notes()
    lines = Lines(files, notes)
    if not lines.names:
        raise unknown_format(location, "no line of its text holds a polygon")
    of_class = [TASK1.fullmatch(stem(name)) for name in lines.names]
    is_dota = forced == "dota" or (forced is None and all(of_class))
    owners = image_names(lines.names)
    if is_dota:
        owners = [
            as_id(found[1] if found else stem(name))
            for found, name in zip(of_class, lines.names, strict=True)
        ]
    if len(set(owners)) < len(owners):
        twice = next(owner for owner in owners if owners.count(owner) > 1)
        raise InputError(
            f"{location} has several files for '{twice}'. Name the folder of one model and split."
        )
    notes.used["files"] = f"{len(owners):,}, one to {'a class' if is_dota else 'an image'}"

    widths = lines.widths if is_dota else _widths(lines)
    if len(even := np.flatnonzero(widths % 2 == 0)):
        remedy = "Give the image, the score and eight numbers." if is_dota else SAVE_CONF
        raise InputError(f"{lines.where(even[0])}: it has no score. {remedy}")
    rows = np.flatnonzero(widths > 1)  # the line of an empty mask has only a score
    notes.skip("empty masks", map(lines.where, np.flatnonzero(widths == 1).tolist()))
    outlines = _polygons(lines, rows, lines.starts + is_dota, widths - 1, shape)
    words, word = factorize([lines.words[row] for row in rows.tolist()])
    read = RawBoxes(
        format="yolo-polygons",
        location=location,
        images=owners,
        labels=words,
        image=lines.file[rows],
        label=word,
        values=outlines.boxes()[0],
        scores=lines.numbers[(lines.starts if is_dota else lines.starts + widths - 1)[rows]],
        box_format="xyxy",
        outlines=outlines,
        notes=notes,
    )
    if is_dota:
        return replace(read, format="dota", images=words, labels=owners, image=word, label=read.image)
    if len(rows) and not all(word.isdigit() for word in words) and read.scores.max() > 1:
        raise InputError(
            f"{lines.where(0)}: its last number is no score. If each file holds one class, with the image "
            "and the score first, pass --format dota."
        )
    return read
