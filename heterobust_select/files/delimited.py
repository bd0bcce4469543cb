"""CSV and its relatives: finding the header and the columns of text below it, and writing rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ..data.errors import InputError, count
from .archives import File
from .arrow import texts, to_arrow, to_mask
from .paths import PathLike, suffix
from .text import normalize_heading
from .writing import write_bytes

#: Says whether a row of normalized headings is the header that a reader is looking for.
IsHeader = Callable[[list[str]], bool]

_MOST_TITLE_ROWS = 50


class Header(NamedTuple):
    """A row of headings. ``line`` counts from 1, and is 0 for headings that the file itself lacks."""

    line: int
    delimiter: str
    headings: list[str]


def first_rows(file: File, delimiter: str) -> Iterator[Header]:
    """The first rows that are not empty, each of which might be the header."""
    head = io.StringIO(file.text[: 2**20], newline=None)
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows = (Header(reader.line_num, delimiter, [cell.strip() for cell in row]) for row in reader)
    with suppress(csv.Error):
        yield from islice((row for row in rows if any(row.headings)), _MOST_TITLE_ROWS)


def find_header(file: File, is_header: IsHeader) -> Header | None:
    """The first row that is a header, under the delimiter that splits it most. Spaces are tried last."""
    found = [
        row
        for delimiter in ",;\t| "
        for row in first_rows(file, delimiter)
        if not row.headings[0].lower().startswith("sep=")  # Excel's hint
        and not (delimiter == " " and any(normalize_heading(cell).isdigit() for cell in row.headings))
        and is_header([normalize_heading(cell) for cell in row.headings])
    ]
    return min(found, key=lambda row: (row.delimiter == " ", row.line, -len(row.headings)), default=None)


def read_columns(file: File, header: Header) -> tuple[list[pa.Array], np.ndarray, list[int]]:
    """The columns below the header, each row's line, and the lines of titles and comments.

    Empty rows and repeated headers are left out.
    """
    body = file.text.replace("\r\n", "\n").replace("\r", "\n").split("\n", header.line)[header.line :]
    text = _without_padding("".join(body), header.delimiter).encode() + b"\n"
    names = [str(i) for i in range(len(header.headings))]
    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[header.line + row.number] = row.text
        return "skip"

    table = arrow_csv.read_csv(
        pa.BufferReader(text),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(text) + 1, 2**30)),
        arrow_csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    columns = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    lines = np.delete(np.arange(header.line + 1 + len(table) + len(ragged)), list(ragged))[header.line + 1 :]
    if b'"' in text:
        _refuse_open_quotes(columns, lines, header, file.location)
    if fitted := dict(_fit_to_header(ragged, header, file.location)):
        more = map(texts, zip(*fitted.values(), strict=True))
        columns = [pa.concat_arrays(parts) for parts in zip(columns, more, strict=True)]
        lines = np.append(lines, list(fitted))
    kept = np.flatnonzero(~(_rows_equal(columns, [""] * len(names)) | _rows_equal(columns, header.headings)))
    kept = kept[np.argsort(lines[kept], kind="stable")]
    titles = [row.line for row in first_rows(file, header.delimiter) if row.line < header.line]
    comments = [line for line, row in ragged.items() if line not in fitted and row.lstrip().startswith("#")]
    return [column.take(to_arrow(kept)) for column in columns], lines[kept], titles + comments


def _refuse_open_quotes(columns: list[pa.Array], lines: np.ndarray, header: Header, location: str) -> None:
    """A quote that is never closed swallows the rows below it, which then lie inside one cell."""
    whole_row = rf"\n([^\n{header.delimiter}]*[{header.delimiter}]){{{min(len(columns) - 1, 100)}}}"
    for column in columns:
        swallowed = to_mask(pc.match_substring_regex(column, whole_row))
        if swallowed.any():
            raise _open_quote(location, lines[swallowed.argmax()])


def _open_quote(location: str, line: int) -> InputError:
    return InputError(f"{location}, line {line}: a quote is opened and not closed. Close or remove it.")


def _without_padding(text: str, delimiter: str) -> str:
    """Arrow takes a quote after a space as text, and each of several spaces as a delimiter."""
    if delimiter == " ":
        return re.sub(r'(?m)("[^"]*")|^ +| +$|(?<= ) +', r"\1", text)
    return re.sub(rf'(?m)(^|[{delimiter}]) +"', r'\1"', text) if ' "' in text else text


def _rows_equal(columns: list[pa.Array], cells: list[str]) -> np.ndarray:
    equal = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, texts(cells), strict=True):
        if equal.any():
            equal &= to_mask(pc.equal(column, cell))
    return equal


def _fit_to_header(rows: dict[int, str], header: Header, location: str) -> Iterator[tuple[int, list[str]]]:
    """Rows of another width than the header's. Only empty cells and unnamed columns may make up the gap."""
    width = len(header.headings)
    named = max(i for i, heading in enumerate(header.headings) if heading) + 1
    reader = csv.reader(rows.values(), delimiter=header.delimiter)
    for line, text in rows.items():
        if text.count('"') % 2 and "\n" in text.rstrip():
            raise _open_quote(location, line)
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise InputError(f"{location}, line {line}: {error}. Check its quotes.") from error
        if any(cells) and not cells[0].startswith("#"):
            if len(cells) < named or any(cells[width:]):
                raise InputError(
                    f"{location}, line {line}: {count(len(cells), 'cell')}, but the header has {named}. "
                    "The row is cut short or has a stray delimiter: mend or remove it."
                )
            yield line, (cells + [""] * width)[:width]


def delimited_bytes(rows: Iterable[Sequence[object]], ending: str) -> bytes:
    """csv quotes only the line breaks that its own rows end in, so those have both, and are then replaced."""
    lines: list[str] = []
    sink = SimpleNamespace(write=lambda line: lines.append(line[:-2] + "\n"))
    csv.writer(sink, delimiter="\t" if ending == ".tsv" else ",", lineterminator="\r\n").writerows(rows)
    return "".join(lines).encode()


def write_rows(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_bytes(path, delimited_bytes(chain([header], rows), suffix(path)))
