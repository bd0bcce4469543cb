"""Text files with one box to a line: YOLO, per-image text, and the VOC devkit's per-class files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..data.boxes import is_solid
from ..data.errors import InputError
from ..data.names import ClassIndex
from ..files.archives import File, stem
from ..files.text import as_id, parse_numbers, whole_number
from .layouts import LARGEST_SHARE
from .raw import RawBoxes, factorize

_DEVKIT_NAME = re.compile(r"(?:.*_)?det_[a-z]+[0-9]*_(.+)", re.IGNORECASE)
#: Corners are taken as such if this share of at least this many boxes has them in order.
_ORDERED_SHARE, _BOXES_TO_JUDGE = 0.98, 20
_NUMBER = re.compile(r"[-+0-9.,eE]+")


@dataclass
class Lines:
    """Rows of a word and some numbers. ``file`` holds each row's position in ``names``."""

    names: list[str]
    file: np.ndarray
    words: list[str]
    numbers: np.ndarray


def split_lines(file: File) -> Iterable[tuple[int, list[str]]]:
    """The fields of each line that is neither empty nor a comment, with the line's number."""
    for number, line in enumerate(file.text.replace(";", " ").splitlines(), 1):
        fields = line.split()
        if len(fields) == 1 or (fields and fields[0].endswith(",")):
            fields = line.replace(",", " ").split()
        if fields and not fields[0].startswith("#"):
            yield number, fields


def _read_lines(files: Iterable[File]) -> Lines:
    names, locations, counts, lines = [], [], [], []
    words: list[str] = []
    cells: list[str] = []
    for file in files:
        before = len(words)
        for number, fields in split_lines(file):
            # A class name may have spaces in it, but a second number is one field too many.
            if len(fields) < 6 or (len(fields) > 6 and _NUMBER.fullmatch(fields[-6])):
                hint = " YOLO writes the score with save_conf=True." if len(fields) == 5 else ""
                raise InputError(
                    f"{file.location}, line {number}: {len(fields)} fields, but a detection has 6: "
                    f"its class or image, a score and a box. Mend or remove the line.{hint}"
                )
            words.append(" ".join(fields[:-5]))
            cells += fields[-5:]
            lines.append(number)
        names.append(file.name)
        locations.append(file.location)
        counts.append(len(words) - before)
    owner = np.repeat(np.arange(len(names)), counts)
    numbers = parse_numbers(cells, lambda i: f"{locations[owner[i // 5]]}, line {lines[i // 5]}")
    return Lines(names, owner, words, numbers.reshape(-1, 5))


def image_names(names: list[str]) -> list[str]:
    """The image that each file is for: its stem, with its folders only if stems repeat."""
    stems = [as_id(stem(name)) for name in names]
    if len(set(stems)) == len(stems):
        return stems
    return [as_id(f"{name.rpartition('/')[0]}/{stem(name)}".lstrip("/")) for name in names]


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
    lines = _read_lines(files)
    words, word = factorize(lines.words)
    numbers = lines.numbers
    per_class = [_class_of(name, classes) for name in lines.names]
    by_class = 2 * per_class.count(None) < len(per_class) and not any(
        whole_number(text) is None and classes.find(text) >= 0 for text in words[:100]
    )
    devkit = forced == "devkit" or (forced is None and by_class)
    owners = (
        [as_id(c or stem(n)) for c, n in zip(per_class, lines.names, strict=True)]
        if devkit
        else image_names(lines.names)
    )
    if len(set(owners)) < len(owners):
        twice = next(owner for owner in owners if owners.count(owner) > 1)
        raise InputError(
            f"{location} has several files for '{twice}'. Name the folder of one model and split."
        )
    text = RawBoxes(
        format="text",
        location=location,
        images=owners,
        labels=words,
        image=lines.file,
        label=word,
        values=numbers[:, 1:],
        scores=numbers[:, 0],
        box_format="xyxy",
    )
    if devkit:
        return replace(text, format="devkit", images=words, labels=owners, image=word, label=lines.file)
    yolo = replace(text, format="yolo", values=numbers[:, :4], scores=numbers[:, 4], box_format="cxcywh")
    if forced:
        return yolo if forced == "yolo" else text
    return (
        replace(text, alternative=yolo) if _score_comes_first(text, yolo) else replace(yolo, alternative=text)
    )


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
