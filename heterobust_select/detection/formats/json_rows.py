"""JSON that is not COCO's, read as a table: a list of rows, or one file to an image."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...data.errors import InputError, some
from ...data.options import BOXES
from ...files.archives import File
from ...files.headings import (
    IMAGE,
    SCORES,
)
from ...files.json import JsonFile
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Frame
from ...files.text import normalize_heading
from .raw import (
    NAME_COLUMNS,
    RawBoxes,
    factorize,
    unknown_format,
)
from .table import is_box_header, read_box_table
from .text import image_names


def as_frame(rows: Any, location: str, roles: ColumnRoles) -> Frame:
    import pandas as pd

    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise unknown_json(rows, location)
    nested = any(isinstance(value, dict) for row in rows[:1] for value in row.values())
    frame = pd.json_normalize(rows) if nested else pd.DataFrame(rows)
    if not is_box_header(roles.keys(frame.columns)):
        raise unknown_json(rows, location)
    return Frame(frame, location)


def unknown_json(document: Any, location: str) -> InputError:
    first = document[0] if isinstance(document, list) and document else document
    found = f"JSON with the keys {some(first)}" if isinstance(first, dict) else "JSON"
    return InputError(f"{unknown_format(location, found)} {NAME_COLUMNS}")


def is_for_one_image(document: JsonFile, roles: ColumnRoles = NO_ROLES) -> bool:
    """Whether it has scores, and leaves it to its file name to say which image they are of."""
    if document.is_list:
        keys = set(roles.keys(document.first_row()))
        return bool(keys & set(SCORES)) and not keys & set(IMAGE[:-1])
    return '"annotations"' not in document.text and bool(_parallel_lists(document.plain()))


def _parallel_lists(fields: Any) -> dict[str, list[Any]]:
    """The fields that have one entry for each score, as in ``{"labels": [], "scores": [], "bboxes": []}``."""
    lists = {k: v for k, v in fields.items() if isinstance(v, list)} if isinstance(fields, dict) else {}
    return lists if any(normalize_heading(key) in SCORES for key in lists) else {}


def read_image_json(files: Iterable[File], location: str, roles: ColumnRoles, shape: str = BOXES) -> RawBoxes:
    """One file to an image: a list of detections, or lists side by side as mmdetection writes them."""
    counts, rows = {}, []
    for file in files:
        found = JsonFile(file).plain()
        if lists := _parallel_lists(found):
            lists.pop("masks", None)
            if len(set(map(len, lists.values()))) > 1:
                raise InputError(f"{file.location}: {some(lists)} differ in length. Export it again.")
            found = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        if not isinstance(found, list) or not all(isinstance(row, dict) for row in found):
            raise unknown_json(found, file.location)
        rows += found
        counts[file.name] = len(found)
    images = image_names(list(counts))
    frame = as_frame(rows or [dict.fromkeys(("bbox", "score"))], location, roles).data[: len(rows)]
    if set(IMAGE[:-1]) & set(roles.keys(frame.columns)):
        return read_box_table(Frame(frame, location), roles, shape)
    owners = [image for image, count in zip(images, counts.values(), strict=True) for _ in range(count)]
    read = read_box_table(Frame(frame.assign(image_id=owners), location), roles, shape)
    read.notes.used["image"] = "the file's name"
    # mmdetection and torchvision write corners.
    layout = (
        "xyxy" if read.notes.used["box"] in ("bboxes", "boxes") and not read.outlines else read.box_format
    )
    images, position = factorize(read.images, images)
    return replace(read, format="image-json", images=images, image=position[read.image], box_format=layout)
