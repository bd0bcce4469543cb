"""Detections as COCO results, a table or a Kaggle submission. Rows keep their order and every digit."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from ..data.detections import Detections
from ..data.errors import InputError, some, unknown
from ..data.files import spreadsheet_text, write_file
from ..files.archives import PathLike, suffix

#: The fields of one detection in a ``PredictionString``. Competitions differ.
KAGGLE_FIELDS = ("label", "name", "score", "x1", "y1", "x2", "y2", "x", "y", "w", "h")
KAGGLE_DEFAULT = "label score x1 y1 x2 y2"
KAGGLE_HEADER = ("image_id", "PredictionString")

_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}
_ARCHIVES = (".7z", ".br", ".gzip", ".lz4", ".lzma", ".rar", ".tar", ".tgz", ".zip", ".zst", ".zstd")


def check_compression(path: PathLike) -> None:
    """Refuse a name that promises a compression or an archive which is not written."""
    name = Path(path).name.lower()
    if suffix(name) in _ARCHIVES or Path(name).stem.endswith(tuple(_COMPRESSORS)):
        raise InputError(
            f"Cannot write {os.fspath(path)}: that kind of archive or compression is not offered. "
            f"For a compressed file, add one of {', '.join(_COMPRESSORS)} to its name."
        )


def write_bytes(path: PathLike, content: bytes) -> None:
    check_compression(path)
    compress = _COMPRESSORS.get(Path(path).suffix.lower())
    write_file(Path(path), compress(content) if compress else content)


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
    encoder = msgspec.json.Encoder()
    lines = suffix(str(path)) in (".jsonl", ".ndjson")
    write_bytes(path, encoder.encode_lines(rows) if lines else encoder.encode(rows) + b"\n")


def write_rows(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if suffix(str(path)) == ".tsv" else ",", lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    write_bytes(path, text.getvalue().encode())


def write_table(
    path: PathLike, detections: Detections, class_ids: Mapping[str, int], images: Sequence[str] = ()
) -> None:
    """CSV, TSV or Parquet. Each of ``images`` that has no detections gets a row with its id alone."""
    ids = [detections.image_ids[i] for i in detections.image.tolist()]
    found = set(ids)
    silent = [image for image in images if image not in found]
    names = [detections.class_names[i] for i in detections.label.tolist()]
    header = ("image_id", "label", "class_id", "score", "x1", "y1", "x2", "y2")
    rest = (names, _ids(detections, class_ids), detections.scores.tolist(), *detections.boxes.T.tolist())
    columns = [ids + silent, *([*column, *[None] * len(silent)] for column in rest)]
    if suffix(str(path)) in (".parquet", ".pq"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        types = (pa.string(), pa.string(), pa.int64(), *[pa.float64()] * 5)
        stream = io.BytesIO()
        pq.write_table(pa.table(columns, pa.schema(zip(header, types, strict=True))), stream)
        write_bytes(path, stream.getvalue())
        return
    for column in columns[:2]:
        column[:] = [text and spreadsheet_text(text) for text in column]
    write_rows(path, header, zip(*columns, strict=True))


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
    images: Sequence[str] = (),
    fields: str = KAGGLE_DEFAULT,
    filler: str = "",
    header: Sequence[str] = KAGGLE_HEADER,
) -> None:
    """One row for each of ``images`` and each image with detections. ``filler`` stands for no detections."""
    names = ["_".join(detections.class_names[i].split()) for i in detections.label.tolist()]
    numbers = np.column_stack(
        [detections.scores, detections.boxes, detections.boxes[:, :2], detections.sizes]
    )
    columns = dict(zip(KAGGLE_FIELDS, (_ids(detections, class_ids), names, *numbers.T.tolist()), strict=True))
    strings: dict[str, list[str]] = {image: [] for image in images}
    chosen = (columns[field] for field in kaggle_fields(fields))
    for image, row in zip(detections.image.tolist(), zip(*chosen, strict=True), strict=True):
        strings.setdefault(detections.image_ids[image], []).extend(map(str, row))
    escape = spreadsheet_text if kaggle_fields(fields)[0] == "name" else str
    rows = ((spreadsheet_text(image), escape(" ".join(parts)) or filler) for image, parts in strings.items())
    write_rows(path, header, rows)
