"""JSON rows that are not COCO results. They are read as a table, nested fields included."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...data.errors import InputError, some
from ...files.archives import File
from ...files.box_headings import SCORE
from ...files.frames import Frame
from ...files.image_columns import IMAGE
from ...files.json import JsonFile
from ...files.notes import unknown_format
from ...files.text import normalize_heading
from .box_table import is_box_header, read_box_table
from .lines import image_names
from .raw import RawBoxes, factorize


def as_frame(rows: Any, location: str) -> Frame:
    import pandas as pd

    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise unknown_json(rows, location)
    nested = any(isinstance(value, dict) for row in rows[:1] for value in row.values())
    frame = pd.json_normalize(rows) if nested else pd.DataFrame(rows)
    if not is_box_header([normalize_heading(key) for key in frame.columns]):
        raise unknown_json(rows, location)
    return Frame(frame, location)


def unknown_json(document: Any, location: str) -> InputError:
    first = document[0] if isinstance(document, list) and document else document
    return unknown_format(
        location, f"JSON with the keys {some(first)}" if isinstance(first, dict) else "JSON"
    )


def is_for_one_image(document: JsonFile) -> bool:
    """Whether it has scores, and leaves it to its file name to say which image they are of."""
    if document.is_list:
        keys = set(map(normalize_heading, document.first_row()))
        return bool(keys & set(SCORE)) and not keys & set(IMAGE[:-1])
    return '"annotations"' not in document.text and bool(_parallel_lists(document.plain()))


def _parallel_lists(fields: Any) -> dict[str, list[Any]]:
    """The fields that have one entry for each score, as in ``{"labels": [], "scores": [], "bboxes": []}``."""
    lists = {k: v for k, v in fields.items() if isinstance(v, list)} if isinstance(fields, dict) else {}
    return lists if any(normalize_heading(key) in SCORE for key in lists) else {}


def read_image_json(files: Iterable[File], location: str) -> RawBoxes:
    """One file to an image: a list of detections, or lists side by side as mmdetection writes them."""
    names: list[str] = []
    owners, rows = [], []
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
        owners += [len(names)] * len(found)
        names.append(file.name)
    images = image_names(names)
    frame = as_frame(rows or [dict.fromkeys(("bbox", "score"))], location).data[: len(rows)]
    if set(IMAGE[:-1]) & set(map(normalize_heading, frame.columns)):
        return read_box_table(Frame(frame, location))
    read = read_box_table(Frame(frame.assign(image_id=[images[i] for i in owners]), location))
    read.notes.used["image"] = "the file's name"
    # mmdetection and torchvision write corners.
    layout = "xyxy" if read.notes.used["box"] in ("bboxes", "boxes") else read.box_format
    images, position = factorize(read.images, images)
    return replace(read, format="image-json", images=images, image=position[read.image], box_format=layout)
