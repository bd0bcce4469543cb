"""DOTA's text files: the truth's ``labelTxt``, and detections as one ``Task1_CLASS.txt`` to a class."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from ...data.errors import InputError, some
from ...files.archives import File
from ...files.paths import PathLike
from ...files.writing import write_bytes
from ..data import Detections
from .text import NUMERIC_FIELD, split_lines

_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
_LINES_TO_JUDGE = 5
_NOT_IN_A_FILE_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]')


def _is_label(fields: list[str]) -> bool:
    numeric = [bool(NUMERIC_FIELD.fullmatch(field)) for field in fields[:9]]
    return numeric == [True] * 8 + [False] and fields[8] != "difficult"


def are_dota_labels(files: Sequence[File]) -> bool:
    """Judged by the first file with a line other than a header."""
    for file in files:
        lines = (fields for _, fields in split_lines(file) if not _HEADER.match(" ".join(fields)))
        if first := list(islice(lines, _LINES_TO_JUDGE)):
            return any(map(_is_label, first))
    return False


def split_labels(file: File) -> Iterator[tuple[int, list[str]]]:
    """As ``split_lines``, with the class first and ``difficult`` last, as other label files have them."""
    for number, fields in split_lines(file):
        if _HEADER.match(" ".join(fields)):
            continue
        if not _is_label(fields):
            raise InputError(
                f"{file.location}, line {number}: a label of DOTA's is eight numbers, a class name, and 1 "
                "if it is difficult. Mend or remove the line."
            )
        *name, flag = fields[8:] if len(fields) > 9 and fields[-1].isdigit() else [*fields[8:], "0"]
        yield number, [" ".join(name), *fields[:8], *(["difficult"] if int(flag) else [])]


def task1_paths(folder: PathLike, class_names: Sequence[str]) -> list[Path]:
    if odd := [name for name in class_names if _NOT_IN_A_FILE_NAME.search(name)]:
        raise InputError(f"No file can be named after the class {some(map(repr, odd))}. Use --format coco.")
    return [Path(folder, f"Task1_{name}.txt") for name in class_names]


def write_task1(folder: PathLike, detections: Detections, class_names: Sequence[str]) -> None:
    """Every class gets a file, since DOTA's evaluator opens them all."""
    if spaced := [image for image in detections.image_ids if len(image.split()) != 1]:
        raise InputError(
            f"DOTA's files cannot hold an image id with a space: {some(spaced)}. Use --format coco."
        )
    corners = detections.outlines.as_array() if detections.outlines else np.empty((0, 4, 2))
    numbers = np.column_stack([detections.scores, corners.reshape(-1, 8)]).tolist()
    lines: dict[str, list[str]] = {name: [] for name in class_names}
    for image, label, row in zip(detections.image.tolist(), detections.label.tolist(), numbers, strict=True):
        lines[detections.class_names[label]].append(" ".join([detections.image_ids[image], *map(str, row)]))
    for path, own in zip(task1_paths(folder, class_names), lines.values(), strict=True):
        write_bytes(path, "".join(f"{line}\n" for line in own).encode())
