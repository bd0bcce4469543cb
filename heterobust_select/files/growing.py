"""Files that are written over a long time, so that a failure, a full disk or a kill keeps what is done."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from .delimited import delimited_bytes
from .json import write_json_rows
from .paths import COMPRESSED, JSON_SUFFIXES, PARQUET_SUFFIXES, suffix
from .table import write_columns
from .writing import cannot_write, prepare_folder, replacing, spreadsheet_row

#: The cells of one row, by heading.
Row = dict[str, Any]

#: The kinds of file that can be read after every row.
_TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv")
_END_OF_LIST = b"]\n"
_ROWS_PER_PARQUET_GROUP = 10_000


class GrowingFile:
    """An earlier file of its name stays until the new one is whole.

    Attributes:
        growing: Where it is written: ``path`` itself, or beside the earlier file as ``boxes.partial.json``.
        targets: Every file that it may write.
        kept_in: Where what was written can be read once ``writing`` has ended. None if it cannot.
    """

    def __init__(self, path: Path) -> None:
        prepare_folder(path.parent)
        self.path = path
        self.growing = _marked_as_partial(path) if os.path.isfile(path) else path
        self.targets = [self.path, self.growing]
        self.kept_in: Path | None = None

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """An ``OSError`` of the block is taken to have left the file unreadable."""
        self.kept_in = self.growing
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            yield self.growing
            if self.growing != self.path:
                os.replace(self.growing, self.path)
        except OSError as error:
            self.kept_in = None
            raise cannot_write(self.growing, error) from error
        self.kept_in = self.path


def _marked_as_partial(path: Path) -> Path:
    ending = "".join(path.suffixes[-2:] if COMPRESSED.search(path.name) else path.suffixes[-1:])
    return path.with_name(f"{path.name.removesuffix(ending)}.partial{ending}")


class GrowingRows(GrowingFile):
    """A table or a JSON list. ``schema`` is for Parquet, where the first rows may not show the types.

    A kind of file that is readable only when it is whole grows as JSON Lines, such as
    ``boxes.partial.parquet.jsonl``, and is made from those at the end.
    """

    def __init__(self, path: Path, schema: pa.Schema | None = None) -> None:
        super().__init__(path)
        self._schema = schema
        is_text = path.suffix.lower() in _TEXT_SUFFIXES
        self._text = self.growing if is_text else Path(f"{_marked_as_partial(path)}.jsonl")
        self.targets.append(self._text)

    @contextmanager
    def adding(self) -> Iterator[Callable[[list[Row]], None]]:
        """A function that adds rows: all of them, or none."""
        with self.writing() as path, FileIO(self._text, "w") as file:
            rows = _TextRows(file, self._text)
            self.kept_in = self._text
            try:
                yield rows.add
            finally:
                rows.finish()
                if self._text != path:
                    self._convert(path, rows.is_empty)

    def write_whole(self, path: Path, rows: Iterator[Row]) -> None:
        """At least one row, as Parquet or compressed text. If this fails, ``path`` stays as it was."""
        if path.suffix.lower() in PARQUET_SUFFIXES:
            self._write_parquet(path, rows)
        elif suffix(path) in JSON_SUFFIXES:
            write_json_rows(path, list(rows))
        else:
            write_columns(path, columns_of(rows), self._schema)

    def _convert(self, path: Path, is_empty: bool) -> None:
        if not is_empty:
            with self._text.open("rb") as lines:
                self.write_whole(path, map(msgspec.json.decode, lines))
            self.kept_in = path
        self._text.unlink()

    def _write_parquet(self, path: Path, rows: Iterator[Row]) -> None:
        groups = iter(lambda: list(islice(rows, _ROWS_PER_PARQUET_GROUP)), [])
        first = pa.Table.from_pylist(next(groups), self._schema)
        with replacing(path) as file, pq.ParquetWriter(file, first.schema) as writer:
            writer.write_table(first)
            for group in groups:
                writer.write_table(pa.Table.from_pylist(group, first.schema))


def columns_of(rows: Iterable[Row]) -> dict[str, list[Any]]:
    listed = list(rows)
    return {heading: [row[heading] for row in listed] for heading in listed[0]}


class _TextRows:
    """Appends to CSV, TSV, JSON Lines or a JSON list. A list is closed each time, except in a pipe."""

    def __init__(self, file: FileIO, path: Path) -> None:
        self._file, self._path, self._suffix = file, path, path.suffix.lower()
        self._is_list = self._suffix == ".json"
        self._end = _END_OF_LIST if self._is_list and file.seekable() else b""
        self._size = 0
        self.is_empty = True
        self._append(b"[" if self._is_list else b"")

    def add(self, rows: list[Row]) -> None:
        if rows:
            self._append(self._encoded(rows))
            self.is_empty = False

    def finish(self) -> None:
        if self._is_list and not self._end:
            self._append(_END_OF_LIST)
        self._file.close()

    def _encoded(self, rows: list[Row]) -> bytes:
        if self._is_list:
            return (b"" if self.is_empty else b",\n") + b",\n".join(map(msgspec.json.encode, rows))
        if self._suffix in JSON_SUFFIXES:
            return msgspec.json.Encoder().encode_lines(rows)
        header = [list(rows[0])] if self.is_empty else []
        return delimited_bytes([*header, *(spreadsheet_row(row.values()) for row in rows)], self._suffix)

    def _append(self, content: bytes) -> None:
        try:
            self._write(content + self._end)
        except OSError as error:
            # Back to the last whole row. That needs no more room than the file had.
            with suppress(OSError):
                self._file.truncate(self._size + len(self._end))
                self._file.seek(self._size)
                self._file.write(self._end)
            raise cannot_write(self._path, error) from error
        self._size += len(content)

    def _write(self, content: bytes) -> None:
        if self._end:
            self._file.seek(self._size)
        while content:
            content = content[self._file.write(content) :]
