"""CSV, TSV and Parquet files, as named columns."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from ..data.errors import InputError, count, some
from ..data.limits import INPUT_BYTES
from .archives import File
from .text import as_id, decode, normalize_heading, parse_numbers, require_finite

#: Says whether a row of ``normalize_heading`` cells is the header that a reader is looking for.
IsHeader = Callable[[list[str]], bool]

_TITLE_ROWS = 50
_BATCH = 20_000
_ESCAPED = re.compile(r"^'(?=\s*[=+@-])")


def is_parquet(file: File) -> bool:
    return file.content.startswith(b"PAR1")


class Table:
    """Columns go by position. ``lines`` holds each row's line in a text file."""

    def __init__(
        self, location: str, headings: list[str], columns: list[pa.Array], lines: np.ndarray | None
    ) -> None:
        self.location, self.headings, self.columns, self._lines = location, headings, columns, lines
        self.keys = [normalize_heading(heading) for heading in headings]
        self._unit = "row" if lines is None else "line"

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def find(self, keys: Sequence[str]) -> int | None:
        """The column of the first of these keys that the table has."""
        key = next((key for key in keys if key in self.keys), None)
        if key is not None and self.keys.count(key) > 1:
            raise InputError(f"{self.location} has two columns named '{key}'. Rename or remove one.")
        return None if key is None else self.keys.index(key)

    def where(self, row: int, column: int) -> str:
        number = row + 1 if self._lines is None else self._lines[row]
        return f"{self.location}, {self._unit} {number}, column '{self.headings[column]}'"

    def keep(self, mask: np.ndarray) -> None:
        self._lines = (np.arange(1, len(self) + 1) if self._lines is None else self._lines)[mask]
        self.columns = [column.filter(mask) for column in self.columns]

    def blank(self, column: int) -> np.ndarray:
        values = self.columns[column]
        if pa.types.is_large_string(values.type):
            return np.diff(np.frombuffer(values.buffers()[1], np.int64, len(values) + 1)) == 0
        return (
            np.array(values.is_null().to_pylist(), bool) if values.null_count else np.zeros(len(self), bool)
        )

    def factorize(self, column: int, required: bool = True) -> tuple[list[str], np.ndarray]:
        """A column's distinct texts, and each row's position among them."""
        try:
            encoded = self.columns[column].dictionary_encode(null_encoding="encode")
            values = encoded.dictionary.to_pylist()
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise InputError(f"{self.where(0, column)}: neither text nor a number. Convert it.") from error
        texts = [
            "" if value is None or value != value else _ESCAPED.sub("", as_id(value)) for value in values
        ]
        distinct = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        codes = np.array([distinct[text] for text in texts], np.int32)[_array(encoded.indices, np.int32)]
        if required and "" in distinct:
            row = int((codes == distinct[""]).argmax())
            raise InputError(f"{self.where(row, column)}: the value is missing. Mend or remove the row.")
        return list(distinct), codes

    def texts(self, column: int, required: bool = True) -> list[str]:
        names, codes = self.factorize(column, required)
        return [names[code] for code in codes.tolist()]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """(rows, columns) finite numbers."""

        def where(i: int) -> str:
            return self.where(i // len(columns), columns[i % len(columns)])

        with suppress(pa.ArrowException):
            cast = [self.columns[column].cast(pa.float64()) for column in columns]
            if not any(values.null_count for values in cast):
                return require_finite(np.column_stack([_array(values, np.float64) for values in cast]), where)
        rows = zip(*(self.texts(column, required=False) for column in columns), strict=True)
        return parse_numbers([cell for row in rows for cell in row], where).reshape(-1, len(columns))

    def boxes(self, column: int) -> np.ndarray:
        """(rows, 4) from a column of lists, or of text such as ``[1, 2, 3, 4]``."""
        cells: list[str] = []
        for row, box in enumerate(self.columns[column].to_pylist()):
            parts = box if isinstance(box, list) else re.findall(r"[^\s,;\[\]()]+", str(box))
            if len(parts) != 4:
                raise InputError(f"{self.where(row, column)}: a box needs four numbers. Mend or remove it.")
            cells += map(str, parts)
        return parse_numbers(cells, lambda i: self.where(i // 4, column)).reshape(-1, 4)


def _array(values: pa.Array, dtype: type) -> np.ndarray:
    """Arrow's own ``to_numpy`` would import pandas."""
    if not len(values):
        return np.empty(0, dtype)
    return np.frombuffer(values.buffers()[1], dtype, values.offset + len(values))[values.offset :]


def read_table(file: File, is_header: IsHeader, needed: str) -> Table:
    """A table whose header ``is_header`` accepts. ``needed`` says in words which columns that takes."""
    table = _parquet(file) if is_parquet(file) else _delimited(file, is_header)
    if not is_header(table.keys):
        found = (
            f"Its columns are: {some(h[:30] for h in table.headings)}" if table.headings else "It is empty"
        )
        raise InputError(f"{file.location} needs a header with {needed}. {found}.")
    return table


def _parquet(file: File) -> Table:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.content))
        about = parquet.metadata
        groups = [about.row_group(i) for i in range(about.num_row_groups)]
        values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
        INPUT_BYTES.check(max(8 * values, sum(group.total_byte_size for group in groups)), file.location)
        # As dictionaries, repeated texts stay small until their full size has been checked.
        texts = [field.name for field in parquet.schema_arrow if "string" in str(field.type)]
        table = pq.ParquetFile(pa.BufferReader(file.content), read_dictionary=texts).read(use_threads=False)
        table.validate(full=True)
        columns, size = [column.combine_chunks() for column in table.columns], 0
        for i, column in enumerate(columns):
            if pa.types.is_dictionary(column.type):
                lengths = np.array([len(str(text)) for text in column.dictionary.to_pylist()], np.int64)
                size += int(lengths[_array(column.indices.drop_null().cast(pa.int32()), np.int32)].sum())
                INPUT_BYTES.check(size, file.location)
                columns[i] = column.dictionary_decode()
        return Table(file.location, table.column_names, columns, None)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"{file.location} is a damaged Parquet file ({error}). Export it again.") from error


def split_rows(text: str, delimiter: str, location: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line and without padding."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{location}, line {reader.line_num}: {error}. Check its quotes.") from error


def find_header(text: str, is_header: IsHeader, location: str) -> tuple[int, str] | None:
    """The header's line and the delimiter."""
    found = []
    for delimiter in ",;\t| ":
        with suppress(InputError):
            rows = islice(split_rows(text[: 2**20], delimiter, location), _TITLE_ROWS)
            for line, cells in rows:
                if not cells[0].lower().startswith("sep=") and is_header(
                    [normalize_heading(cell) for cell in cells]
                ):
                    found.append((delimiter == " ", line, -len(cells), delimiter))
                    break
    return (min(found)[1], min(found)[3]) if found else None


def _regular(text: str, start: int, delimiter: str, headings: list[str]) -> list[pa.Array] | None:
    """The columns through Arrow's far faster parser, if each line after ``start`` is one plain row."""
    if delimiter == " " or text.count("\r") != text.count("\r\n"):
        return None
    names = [str(i) for i in range(len(headings))]
    body = "".join(text.split("\n", start)[start:]).rstrip("\r\n")
    if '"' in body:
        return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowException:
        return None
    columns = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    return None if {"", headings[0]} & set(columns[0].unique().to_pylist()) else columns


def _delimited(file: File, is_header: IsHeader) -> Table:
    text = decode(file.content, file.location)
    header = find_header(text, is_header, file.location)
    start, delimiter = header or (0, max(",;\t", key=text[:1000].count))
    rows = (row for row in split_rows(text, delimiter, file.location) if row[0] >= start)
    headings = next(rows, (0, []))[1]
    if header is None:
        return Table(file.location, headings, [], None)
    if columns := _regular(text, start, delimiter, headings):
        return Table(file.location, headings, columns, start + 1 + np.arange(len(columns[0])))
    width = len(headings)
    named = max(i for i, heading in enumerate(headings) if heading) + 1
    lines: list[int] = []
    chunks = [[pa.array([], pa.large_string())] for _ in headings]
    while batch := list(islice(rows, _BATCH)):
        kept = []
        for line, cells in batch:
            if len(cells) != width:
                if cells[0].startswith("#"):
                    continue
                if len(cells) < named or any(cells[width:]):
                    raise InputError(
                        f"{file.location}, line {line}: {count(len(cells), 'cell')}, but the header has "
                        f"{named}. The row is cut short or has a stray delimiter: mend or remove it."
                    )
                cells = (cells + [""] * width)[:width]
            if cells != headings:  # files that were joined repeat their header
                kept.append(cells)
                lines.append(line)
        for chunk, column in zip(chunks, zip(*kept, strict=True), strict=False):
            chunk.append(pa.array(column, pa.large_string()))
    return Table(
        file.location, headings, [pa.concat_arrays(chunk) for chunk in chunks], np.array(lines, np.int64)
    )
