"""Writing detections as COCO results, a table or a Kaggle submission, at once or image by image."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...data.errors import InputError, some, unknown
from ...data.options import BOXES
from ...files.delimited import find_header, write_rows
from ...files.headings import IMAGE, PREDICTIONS
from ...files.json import write_json_rows
from ...files.metadata import read_ids
from ...files.paths import PathLike
from ...files.table import Input, is_text, load_table, open_input, write_columns
from ...files.text import normalize_heading
from ...files.writing import submission_name
from ..data import Detections, ImageBoxes
from ..shapes.kinds import no_outlines, plural
from ..shapes.outlines import Outlines

#: The fields of one detection in a ``PredictionString``. Competitions differ.
KAGGLE_FIELDS = ("label", "name", "score", "x1", "y1", "x2", "y2", "x", "y", "w", "h")
KAGGLE_DEFAULT = "label score x1 y1 x2 y2"

_FEWEST_FIELDS = 4
_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")
_TABLE_START = {"image_id": "string", "label": "string", "class_id": "int64", "score": "double"}
#: The shapes that each format can hold.
_SHAPES = {"table": (BOXES, "rotated"), "kaggle": (BOXES,), "dota": ("rotated",)}


def check_format(name: str, shape: str) -> None:
    if shape not in _SHAPES.get(name, [shape]):
        raise InputError(
            f"The format '{name}' cannot hold {plural(shape)}. Write COCO results, to a .json file."
        )


def _box_columns(boxes: np.ndarray, outlines: Outlines | None) -> dict[str, np.ndarray]:
    return outlines.table_columns() if outlines else dict(zip(("x1", "y1", "x2", "y2"), boxes.T, strict=True))


def table_schema(shape: str) -> pa.Schema:
    return pa.schema(
        _TABLE_START | dict.fromkeys(_box_columns(np.empty((0, 4)), no_outlines(shape)), "double")
    )


def _with_outlines(rows: list[dict[str, Any]], outlines: Outlines | None) -> list[dict[str, Any]]:
    for row, segmentation in zip(rows, outlines.segmentations() if outlines else (), strict=bool(outlines)):
        row["segmentation"] = segmentation
    return rows


def _ids(detections: Detections, class_ids: Mapping[str, int]) -> list[int]:
    """Each row's class id."""
    names = detections.class_names
    if lacking := [names[i] for i in np.unique(detections.label) if names[i] not in class_ids]:
        raise InputError(f"These classes have no id to be written under: {some(lacking)}.")
    return np.array([class_ids.get(name, 0) for name in names], np.int64)[detections.label].tolist()


def coco_image_id(image_id: str) -> int | str:
    return int(image_id) if _INTEGER.fullmatch(image_id) else image_id


def write_coco_results(path: PathLike, detections: Detections, class_ids: Mapping[str, int]) -> None:
    """A JSON list, or JSON Lines for ``.jsonl``. An image id that is a plain integer becomes a number."""
    images = list(map(coco_image_id, detections.image_ids))
    boxes = np.hstack([detections.boxes[:, :2], detections.sizes]).tolist()
    columns = (detections.image.tolist(), _ids(detections, class_ids), boxes, detections.scores.tolist())
    rows = [
        {"image_id": images[image], "category_id": label, "bbox": box, "score": score}
        for image, label, box, score in zip(*columns, strict=True)
    ]
    write_json_rows(path, _with_outlines(rows, detections.outlines))


def write_box_table(
    path: PathLike, detections: Detections, class_ids: Mapping[str, int], images: Sequence[str]
) -> None:
    """CSV, TSV or Parquet. Each of ``images`` that has no detections gets a row with its id alone."""
    ids = [detections.image_ids[i] for i in detections.image.tolist()]
    found = set(ids)
    silent = [image for image in images if image not in found]
    names = [detections.class_names[i] for i in detections.label.tolist()]
    numbers = [detections.scores, *_box_columns(detections.boxes, detections.outlines).values()]
    rest = (names, _ids(detections, class_ids), *(column.tolist() for column in numbers))
    columns = [ids + silent, *([*column, *[None] * len(silent)] for column in rest)]
    schema = table_schema(detections.outlines.shape if detections.outlines else BOXES)
    write_columns(path, dict(zip(schema.names, columns, strict=True)), schema)


def kaggle_fields(text: str) -> list[str]:
    fields = text.replace(",", " ").split()
    for field in fields or [""]:
        if field not in KAGGLE_FIELDS:
            raise unknown("--fields entry", field, KAGGLE_FIELDS)
    return fields


def write_kaggle(
    path: PathLike,
    detections: Detections,
    class_ids: Mapping[str, int],
    images: Sequence[str],
    fields: str,
    filler: str,
    header: Sequence[str],
) -> None:
    """One row for each of ``images`` and each image with detections. ``filler`` stands for no detections.

    A competition's scorer reads it, so ids stay exactly as they are, even those that start like a formula.
    """
    names = ["_".join(detections.class_names[i].split()) for i in detections.label.tolist()]
    boxes = detections.boxes
    numbers = np.column_stack([detections.scores, boxes, boxes[:, :2], detections.sizes])
    columns = dict(zip(KAGGLE_FIELDS, (_ids(detections, class_ids), names, *numbers.T.tolist()), strict=True))
    strings: dict[str, list[str]] = {image: [] for image in images}
    chosen = (columns[field] for field in kaggle_fields(fields))
    for image, row in zip(detections.image.tolist(), zip(*chosen, strict=True), strict=True):
        strings.setdefault(detections.image_ids[image], []).extend(map(str, row))
    if kaggle_fields(fields)[0] == "name":
        strings = {image: [*map(submission_name, parts[:1]), *parts[1:]] for image, parts in strings.items()}
    write_rows(path, header, ((image, " ".join(parts) or filler) for image, parts in strings.items()))


class Submission(NamedTuple):
    """A sample submission's images, and the headings of its id column and its predictions column.

    Attributes:
        example: Its first ``PredictionString`` that is not empty.
        unfilled: Its other headings.
    """

    ids: list[str]
    header: tuple[str, str] = ("image_id", "PredictionString")
    example: str = ""
    unfilled: Sequence[str] = ()

    def misfits(self, fields: str | None) -> Iterator[str]:
        """Where the submission will not have the sample's form. ``fields`` are those that the user gave."""
        if self.unfilled:
            yield (
                f"The submission has the columns {some(self.header)}, and not the sample's "
                f"{some(self.unfilled)}. Check which the competition needs."
            )
        parts = len(self.example.split())
        if fields is None and parts >= _FEWEST_FIELDS and parts % len(KAGGLE_DEFAULT.split()):
            yield (
                f"The sample has '{self.example:.60}', which does not fit the fields that are written: "
                f"{KAGGLE_DEFAULT}. Give the competition's own in --fields, such as 'score x y w h'."
            )


def _is_submission_header(keys: list[str]) -> bool:
    return len(keys) > 1 and PREDICTIONS in keys


def read_submission(ids: Input) -> Submission:
    """Competitions name their id column as they like, so it is the one beside ``PredictionString``."""
    source = open_input(ids, "ids")
    if not is_text(source) or not find_header(source, _is_submission_header):
        listing = (
            find_header(source, lambda keys: not set(IMAGE).isdisjoint(keys)) if is_text(source) else None
        )
        headings = listing.headings if listing else []
        return Submission(
            read_ids(ids), unfilled=[h for h in headings if h and normalize_heading(h) not in IMAGE]
        )
    table = load_table(source, _is_submission_header, "an id column and a PredictionString column")
    predictions = table.keys.index(PREDICTIONS)
    if (images := table.find(IMAGE)) is None:  # A column without a name is the row number that pandas writes.
        images = next((i for i, key in enumerate(table.keys) if key and i != predictions), 0)
    header = table.headings[images], table.headings[predictions]
    example = next(filter(None, table.texts(predictions, required=False)), "")
    unfilled = [heading for heading in table.headings if heading and heading not in header]
    return Submission(list(dict.fromkeys(table.texts(images))), header, example, unfilled)


def coco_rows(image_id: str, found: ImageBoxes) -> list[dict[str, Any]]:
    """One image's part of COCO results."""
    boxes, scores, labels, outlines = found
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    rows = [
        {"image_id": coco_image_id(image_id), "category_id": label, "bbox": box, "score": score}
        for box, score, label in zip(sized.tolist(), scores.tolist(), labels.tolist(), strict=True)
    ]
    return _with_outlines(rows, outlines)


def table_rows(image_id: str, found: ImageBoxes, class_names: Mapping[int, str]) -> list[dict[str, Any]]:
    """One image's part of a table. Without detections, that is a row with its id alone."""
    box = _box_columns(found.boxes, found.outlines)
    columns = (column.tolist() for column in (found.labels, found.scores, *box.values()))
    rows = [[image_id, class_names[row[0]], *row] for row in zip(*columns, strict=True)]
    return [dict(zip_longest([*_TABLE_START, *box], row)) for row in rows or [[image_id]]]
