"""A table of classes: what its columns are for, and opening one, which may be JSON or lack a header."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...data.errors import InputError, some
from ...data.names import image_suffix
from ...files.archives import File
from ...files.delimited import Header, find_header, first_rows
from ...files.headings import FILE, PREDICTIONS, SCORES, box_columns
from ...files.json import JsonFile, is_json
from ...files.notes import Notes
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Frame, Table, drop_totals, is_text, load_table, text_table
from ...files.text import as_id, normalize_heading, whole_number

#: Headings under which pandas writes its index.
_INDEX = ("", "unnamed0", "indexlevel0")
ID = (
    *("imageid", "imgid", "id", "sampleid", "image", "img", *FILE, "fname", "idcode", "sample", "index"),
    *("idx", "rowid", "row", *_INDEX),
)
TRUE = (
    "truelabel",
    "trueclass",
    "ytrue",
    "groundtruth",
    "gtlabel",
    "gt",
    "truth",
    "true",
    "actual",
    "target",
    "targets",
    "y",
)
PREDICTED = (
    *("predlabel", "predictedlabel", "predclass", "predictedclass", "prediction", "predictions", "predicted"),
    *("pred", "preds", "ypred", "yhat", "top1", "top1label", "predidx", "predname"),
)
#: In the truth these are the true class, and in a model's own file its prediction.
CLASS_NUMBER = (
    "label",
    "labels",
    "classid",
    "labelid",
    "categoryid",
    "classindex",
    "classidx",
    "class",
    "category",
    "cls",
)
CLASS_NAME = ("classname", "labelname", "categoryname", "name")
CONFIDENCE = (*SCORES, "maxprob", "top1prob", "top1conf", "top1score", "predprob", "probs", "proba")
#: Columns of numbers that are neither a model nor a class.
ASIDE = re.compile(
    r"k?fold|split|(is)?(train|valid|val|test|correct)|loss|entropy|margin|width|height|group|epoch"
)
_OF_BOXES = re.compile(
    r"(bbox|box|bb)?([xy](min|max|[012])|[xy]?cent(er|re)[xy]?|c[xy])|bbox.*|box(es)?|predictionstring|encodedpixels"
)
_NUMERIC_CELL = re.compile(
    r"[-+\u2212]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(nan|inf)", re.IGNORECASE
)
_ENTRY = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,\[\]]+)""")
KNOWN = {*ID, *TRUE, *PREDICTED, *CLASS_NUMBER, *CLASS_NAME, *CONFIDENCE} - {"", "true"}


def has_boxes(keys: list[str]) -> bool:
    """One such heading may be a class, such as a box."""
    if {"bbox", "predictionstring", "encodedpixels"} & set(keys):
        return True
    found = box_columns(keys)
    return bool(found and len(found.keys) > 1) or sum(bool(_OF_BOXES.fullmatch(key)) for key in keys) > 1


def boxes_refused(location: str) -> InputError:
    return InputError(
        f"{location} holds boxes, but classifiers give one class to an image. Import detectors into a "
        "pool of their own, with truth that has boxes. If no column is a box's, pass those over with "
        "--columns skip=NAME"
    )


def is_missing(text: str) -> bool:
    """Whether this is what pandas, R or a spreadsheet writes in place of a value."""
    return text.lower() in ("nan", "n/a", "<na>", "null") or bool(re.fullmatch(r"#[A-Z/0]+[!?]?", text))


def is_fraction(text: str) -> bool:
    """Whether this is a number, but not a whole one."""
    is_number = _NUMERIC_CELL.fullmatch(text.removesuffix("%").strip()) and text.lower() != "nan"
    return bool(is_number) and whole_number(text) is None and not text.isdigit()


def is_fractional(table: Table, column: int) -> bool:
    """Whether a column holds numbers, not all of them whole."""
    values = table.columns[column].flatten() if table.holds_lists(column) else table.columns[column]
    if not table.holds_text(column) and not pa.types.is_floating(values.type):
        return False
    # A thousand rows from all over the table nearly always show it.
    step = max(1, len(values) // 1000)
    texts = [as_id(cell) for cell in values[::step].to_pylist() if cell not in (None, "") and cell == cell]
    numeric = sum(bool(re.match(r"\W?\d", text)) for text in texts)
    return any(map(is_fraction, texts)) and 2 * numeric > len(texts)


def find_id_columns(table: Table) -> list[int]:
    """The columns that may name the images, the likeliest first."""
    named = table.find_all(ID)
    first = (column[0].as_py() for column in table.columns)
    files = [i for i, cell in enumerate(first) if isinstance(cell, str) and image_suffix(cell)]
    likely = dict.fromkeys([*(i for i in named if table.keys[i] not in _INDEX), *files, *named])
    possible = (i for i in likely if i not in table.roles and not table.holds_lists(i))
    return table.named("image") + [
        i for i in possible if not is_fractional(table, i) and not table.blank(i).all()
    ]


def is_unique(table: Table, column: int) -> bool:
    """Whether it has another name or whole number in every row, as ids do."""
    return not (table.holds_lists(column) or is_fractional(table, column)) and len(
        table.distinct(column)
    ) == len(table)


def other_columns(table: Table, taken: Collection[int]) -> list[int]:
    """Those that are neither ``taken`` nor empty throughout."""
    return [i for i in range(len(table.keys)) if i not in taken and not table.blank(i).all()]


def column_notes(table: Table, used: Mapping[str, list[int]]) -> Notes:
    """``used`` has the columns that gave the image, the class and so on."""
    notes = Notes({role: some((table.headings[i] for i in at), 3) for role, at in used.items() if at})
    notes.skip("columns", table.headings_except({i for columns in used.values() for i in columns}))
    notes.skipped |= table.notes.skipped
    return notes


def is_row_count(ids: Sequence[str]) -> bool:
    """Whether ids only count the rows, from 0 or from 1."""
    return any(all(text == str(i) for i, text in enumerate(ids, first)) for first in (0, 1))


def image_ids(table: Table, columns: list[int]) -> list[str] | None:
    """None if nothing but its place tells which image a row is about."""
    if not columns:
        return None
    ids, codes = table.factorize(columns[0])
    if len(ids) < len(table):
        row = int(np.flatnonzero(codes != np.arange(len(codes)))[0])
        repeated = [ids[code] for code in np.flatnonzero(np.bincount(codes) > 1).tolist()]
        raise InputError(
            f"{table.where(row, columns[0])}: an image has more than one row ({some(repeated, 3)}). For "
            "classifiers, give each image one row with one class; for detectors, add the boxes' columns. If "
            "the images are in another column, pass --columns image=NAME"
        )
    return None if table.keys[columns[0]] in _INDEX and is_row_count(ids) else ids


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a first row holds headings. Class numbers may be headings too, above fractions."""
    last = max(i for i, cell in enumerate(cells) if cell)
    numbers = [i for i, cell in enumerate(cells) if _NUMERIC_CELL.fullmatch(cell)]
    if any(map(image_suffix, cells)):
        return False
    if last not in numbers:
        return all(row[last] != cells[last] for row in below)
    if normalize_heading(cells[0]) in ID or (last > 0 and is_row_count(cells[: last + 1])):
        return True
    if len({cells[i] for i in numbers if cells[i].isdigit()}) < len(numbers) or not below:
        return False
    words = (i for i, cell in enumerate(cells) if cell and i not in numbers and not is_missing(cell))
    if any(all(_NUMERIC_CELL.fullmatch(row[i]) for row in below) for i in words):
        return True
    whole = np.array([[row[i].isdigit() for i in numbers] for row in below])
    return len(numbers) > 1 and not whole.all(axis=0).any() and not whole.all(axis=1).any()


def _split_rows(file: File) -> list[Header]:
    """The first rows, under the delimiter that splits most of them alike."""
    splits = (list(first_rows(file, mark)) for mark in "\t;,|")
    rows = max(splits, key=lambda rows: (_width(rows) > 1, _evenness(rows)))
    spaced = list(first_rows(file, " "))
    # A space may as well be part of a name, unless a number follows it in every row.
    ends_in_number = all(_NUMERIC_CELL.fullmatch(row.headings[-1]) for row in spaced[1:])
    return spaced if _width(rows) == 1 and _width(spaced) > 1 and ends_in_number else rows


def _header(file: File) -> Header:
    """The first full row. If that holds values already, headings are made up for the line above it."""
    rows = _split_rows(file)
    if not rows:
        raise InputError(f"{file.location} is empty. Export it again.")
    width = _width(rows)
    full = [row for row in rows if len(row.headings) == width and 2 * sum(map(bool, row.headings)) >= width]
    first = next((row for row in full if not row.headings[0].lower().startswith(("sep=", "#"))), rows[0])
    cells = first.headings
    if _is_header(cells, [row.headings for row in full if row.line > first.line]):
        return first
    starts_with_id = not _NUMERIC_CELL.fullmatch(cells[0])
    if width == 1 or (width == 2 and (starts_with_id or cells[0].isdigit())):
        headings = ["image_id", "label"][-width:]
    elif starts_with_id:
        headings = ["image_id", *map(str, range(width - 1))]
    else:
        headings = list(map(str, range(width)))
    return Header(first.line - 1, first.delimiter, headings)


def _width(rows: list[Header]) -> int:
    return mode(len(row.headings) for row in rows[::-1]) if rows else 0


def _evenness(rows: list[Header]) -> int:
    return sum(len(row.headings) == _width(rows) for row in rows)


def _json_table(file: File, roles: ColumnRoles) -> Any:
    """A DataFrame from a list of rows, a list of labels or of probabilities, or either by image id."""
    import pandas as pd

    document = JsonFile(file).plain()
    if isinstance(document, dict) and "annotations" in document:
        raise boxes_refused(file.location)
    if isinstance(document, dict) and document.keys() >= {"columns", "data"}:  # pandas' "split"
        return pd.DataFrame(document["data"], document.get("index"), document["columns"])
    if isinstance(document, dict) and KNOWN.intersection(roles.keys(document)):
        return pd.DataFrame({key: pd.Series(values) for key, values in document.items()})
    rows = list(document.values()) if isinstance(document, dict) else document
    frame = pd.DataFrame([row if isinstance(row, dict) else {"label": row} for row in rows])
    return frame.assign(image_id=list(document)) if isinstance(document, dict) else frame


def parse_lists(table: Table, column: int) -> None:
    """Make lists of text such as ``[0.9 0.1]`` or ``['cat', 'dog']``. A list of one becomes its entry."""
    cells = table.columns[column]
    if table.holds_text(column) and re.match(r"\[.*\]$", cells[0].as_py() or "", re.DOTALL):
        entries = (list(map("".join, _ENTRY.findall(text or ""))) for text in cells.to_pylist())
        cells = pa.array(entries, pa.list_(pa.string()))
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.list_(pa.float64()))
        table.columns[column] = cells
    if table.holds_lists(column) and pc.list_value_length(cells).unique().to_pylist() == [1]:
        table.columns[column] = cells.flatten()


def open_table(source: File | Frame, roles: ColumnRoles = NO_ROLES, may_be_empty: bool = False) -> Table:
    if is_text(source) and is_json(source):
        source = Frame(_json_table(source, roles), source.location)
    if not is_text(source):
        table = load_table(source, bool, "a column of classes", roles=roles)
    else:
        header = find_header(source, lambda keys: sum(key in KNOWN for key in roles.keys(keys)) > 1)
        header = header if header and header.delimiter != " " else _header(source)
        table = text_table(source, header).with_roles(roles)
    if not len(table) and not may_be_empty:
        raise InputError(f"{table.location} has no rows. Export it again.")
    for column in table.find_all([PREDICTIONS]):
        if {len(text.split()) for text in table.distinct(column)} - {0} == {1}:
            table.keys[column] = "label"
    if len(table) and (images := find_id_columns(table)):
        drop_totals(table, images[0], KNOWN)
    return table
