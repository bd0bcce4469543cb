"""Opening a table of classes, which may be JSON, or text without a header."""

from collections import Counter

from ...data.errors import InputError
from ...data.names import image_suffix
from ...files.archives import File
from ...files.delimited import Header, find_header, first_rows
from ...files.frames import Frame
from ...files.json import JsonFile, is_json
from ...files.table import Table, is_text, read_table, text_table
from ...files.totals import drop_totals
from .columns import KNOWN, NUMBER, boxes_refused, id_columns


def _counts_up(cells: list[str]) -> bool:
    """Whether these are the headings that pandas gives to the columns of an array."""
    numbers = cells[1:] if cells[0] == "" else cells
    return len(cells) > 1 and any(
        numbers == [str(i + first) for i in range(len(numbers))] for first in (0, 1)
    )


def _split_rows(file: File) -> list[Header]:
    """The first rows, under the delimiter that splits most of them alike."""
    rows = max(
        (list(first_rows(file, mark)) for mark in "\t;,|"),
        key=lambda rows: (_width(rows) > 1, _evenness(rows)),
    )
    spaced = list(first_rows(file, " "))
    # A space may as well be part of a name, unless a number follows it in every row.
    ends_in_number = all(NUMBER.fullmatch(row.headings[-1]) for row in spaced[1:])
    return spaced if _width(rows) == 1 < _width(spaced) and ends_in_number else rows


def _header(file: File) -> Header:
    """The first full row. If that holds values already, headings are made up for the line above it."""
    rows = _split_rows(file)
    if not rows:
        raise InputError(f"{file.location} is empty. Export it again.")
    width = _width(rows)
    full = [row for row in rows if len(row.headings) == width <= 2 * sum(map(bool, row.headings))]
    first = next((row for row in full if not row.headings[0].lower().startswith(("sep=", "#"))), rows[0])
    cells = first.headings
    last = max(i for i, cell in enumerate(cells) if cell)
    recurs = any(row.headings[last] == cells[last] for row in full if row.line > first.line)
    if _counts_up(cells[: last + 1]) or not (
        NUMBER.fullmatch(cells[last]) or recurs or any(map(image_suffix, cells))
    ):
        return first
    starts_with_id = not NUMBER.fullmatch(cells[0])
    if width == 1 or (width == 2 and (starts_with_id or cells[0].isdigit())):
        headings = ["image_id", "label"][-width:]
    else:
        headings = (
            ["image_id", *map(str, range(width - 1))] if starts_with_id else list(map(str, range(width)))
        )
    return Header(first.line - 1, first.delimiter, headings)


def _width(rows: list[Header]) -> int:
    return Counter(len(row.headings) for row in rows[::-1]).most_common(1)[0][0] if rows else 0


def _evenness(rows: list[Header]) -> int:
    return sum(len(row.headings) == _width(rows) for row in rows)


def _json_frame(file: File) -> Frame:
    """A list of rows, a list of labels or of probabilities, or either by image id."""
    import pandas as pd

    document = JsonFile(file).plain()
    if isinstance(document, dict) and "annotations" in document:
        raise boxes_refused(file.location)
    if isinstance(document, dict) and document.keys() & KNOWN:
        return Frame(
            pd.DataFrame({key: pd.Series(values) for key, values in document.items()}), file.location
        )
    rows = list(document.values()) if isinstance(document, dict) else document
    frame = pd.DataFrame([row if isinstance(row, dict) else {"label": row} for row in rows])
    return Frame(
        frame.assign(image_id=list(document)) if isinstance(document, dict) else frame, file.location
    )


def open_table(source: File | Frame) -> Table:
    if isinstance(source, File) and is_text(source) and is_json(source):
        source = _json_frame(source)
    if isinstance(source, Frame) or not is_text(source):
        table = read_table(source, bool, "a column of classes")
    else:
        header = find_header(source, lambda keys: sum(key in KNOWN for key in keys) > 1)
        table = text_table(source, header if header and header.delimiter != " " else _header(source))
    if not len(table):
        raise InputError(f"{table.location} has no rows. Export it again.")
    if images := id_columns(table):
        drop_totals(table, images[0], KNOWN)
    return table
