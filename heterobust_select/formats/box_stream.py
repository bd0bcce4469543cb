"""Writing detections image by image, so that memory does not grow and a failure loses nothing."""

import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import msgspec
import numpy as np

from ..data.files import spreadsheet_text
from .writers import coco_image_id

_TABLE_HEADER = ("image_id", "label", "class_id", "score", "x1", "y1", "x2", "y2")
_ROWS_PER_PARQUET_GROUP = 10_000

#: One image's (N, 4) corners, (N,) scores and (N,) class ids.
Boxes = tuple[np.ndarray, np.ndarray, np.ndarray]


class BoxStream(ABC):
    """The formats of ``writers``, with one field more for each image: its ``file_name`` or its ``time``."""

    def __init__(self, file: BinaryIO, suffix: str, class_names: Mapping[int, str], extra_field: str) -> None:
        self._file, self._suffix, self._class_names, self._extra_field = (
            file,
            suffix,
            class_names,
            extra_field,
        )
        self._is_empty = True

    @abstractmethod
    def add(self, image_id: str, extra: str | float, found: Boxes) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Make a whole file of what was added."""

    def _table_rows(self, image_id: str, extra: str | float, found: Boxes) -> list[list[Any]]:
        """An image without detections gets a row with its id alone."""
        rows = [
            [image_id, self._class_names[label], label, score, *box, extra]
            for box, score, label in zip(*(column.tolist() for column in found), strict=True)
        ]
        return rows or [[image_id, *[None] * (len(_TABLE_HEADER) - 1), extra]]


class _Json(BoxStream):
    """COCO results, one to a line."""

    def add(self, image_id: str, extra: str | float, found: Boxes) -> None:
        boxes, scores, labels = found
        sized, image = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]), coco_image_id(image_id)
        for box, score, label in zip(sized.tolist(), scores.tolist(), labels.tolist(), strict=True):
            row = {"image_id": image, "category_id": label, "bbox": box, "score": score}
            text = msgspec.json.encode(row | {self._extra_field: extra})
            if self._suffix == ".json":
                self._file.write((b"[" if self._is_empty else b",\n") + text)
            else:
                self._file.write(text + b"\n")
            self._is_empty = False

    def finish(self) -> None:
        if self._suffix == ".json":
            self._file.write(b"[]\n" if self._is_empty else b"]\n")


class _Delimited(BoxStream):
    def add(self, image_id: str, extra: str | float, found: Boxes) -> None:
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t" if self._suffix == ".tsv" else ",", lineterminator="\n")
        if self._is_empty:
            writer.writerow([*_TABLE_HEADER, self._extra_field])
        for row in self._table_rows(image_id, extra, found):
            writer.writerow([spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row])
        self._file.write(text.getvalue().encode())
        self._is_empty = False

    def finish(self) -> None:
        """The file is whole after every image."""


class _Parquet(BoxStream):
    def __init__(self, file: BinaryIO, suffix: str, class_names: Mapping[int, str], extra_field: str) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        super().__init__(file, suffix, class_names, extra_field)
        types = (
            "string",
            "string",
            "int64",
            *["double"] * 5,
            "double" if extra_field == "time" else "string",
        )
        schema = pa.schema(zip((*_TABLE_HEADER, extra_field), types, strict=True))
        self._writer = pq.ParquetWriter(file, schema)
        self._rows: list[Sequence[Any]] = []

    def add(self, image_id: str, extra: str | float, found: Boxes) -> None:
        if len(self._rows) >= _ROWS_PER_PARQUET_GROUP:
            self._write_group()
        self._rows += self._table_rows(image_id, extra, found)

    def finish(self) -> None:
        if self._rows:
            self._write_group()
        self._writer.close()

    def _write_group(self) -> None:
        import pyarrow as pa

        self._writer.write_table(pa.table(list(zip(*self._rows, strict=True)), schema=self._writer.schema))
        self._rows = []


STREAMS: dict[str, type[BoxStream]] = {
    ".json": _Json,
    ".jsonl": _Json,
    ".csv": _Delimited,
    ".tsv": _Delimited,
    ".parquet": _Parquet,
}
