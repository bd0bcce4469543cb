"""Opening a table of classes, which may lack a header, and telling what its columns are for."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from ..data.errors import InputError, some
from ..data.names import image_suffix
from ..files.archives import File
from ..files.delimited import Header, find_header, first_rows
from ..files.frames import Frame
from ..files.json import JsonFile, is_json
from ..files.table import Table, is_text, read_table, text_table
from ..files.text import as_id, normalize_heading, whole_number
from .box_columns import box_columns
from .box_table import SCORE
from .image_columns import FILE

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
CONFIDENCE = (*SCORE, "maxprob", "top1prob", "top1conf", "top1score", "predprob", "probs", "proba")
#: Columns of numbers that are neither a model nor a class.
_ASIDE = re.compile(
    r"k?fold|split|(is)?(train|valid|val|test|correct)|loss|entropy|margin|width|height|group|epoch"
)
_OF_BOXES = re.compile(
    r"(bbox|box|bb)?([xy](min|max|[012])|[xy]?cent(er|re)[xy]?|c[xy])|bbox.*|box(es)?|predictionstring|encodedpixels"
)
_NUMBER = re.compile(
    r"[-+\u2212]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(nan|inf)", re.IGNORECASE
)
_KNOWN = {*ID, *TRUE, *PREDICTED, *CLASS_NUMBER, *CLASS_NAME, *CONFIDENCE} - {"", "true"}


def has_boxes(keys: list[str]) -> bool:
    """One such heading may be a class, such as a box."""
    alone = {"bbox", "predictionstring", "encodedpixels"} & set(keys)
    found = box_columns(keys)
    return bool(
        alone or (found and len(found.keys) > 1) or sum(bool(_OF_BOXES.fullmatch(key)) for key in keys) > 1
    )


def boxes_refused(location: str) -> InputError:
    return InputError(
        f"{location} holds boxes, but classifiers give one class to an image. Import detectors into a "
        "pool of their own, with truth that has boxes."
    )


def _counts_up(cells: list[str]) -> bool:
    """Whether these are the headings that pandas gives to the columns of an array."""
    numbers = cells[1:] if cells[0] == "" else cells
    return len(cells) > 1 and any(
        numbers == [str(i + first) for i in range(len(numbers))] for first in (0, 1)
    )


def _header(file: File) -> Header:
    """The first full row, under the delimiter that splits the rows. A row of values gets line 0."""
    rows = max(
        (list(first_rows(file, mark)) for mark in "\t;,|"),
        key=lambda rows: (_width(rows) > 1, _evenness(rows)),
    )
    if not rows:
        raise InputError(f"{file.location} is empty. Export it again.")
    spaced = list(first_rows(file, " "))
    if _width(rows) == 1 < _width(spaced) and all(_NUMBER.fullmatch(row.headings[-1]) for row in spaced[1:]):
        rows = spaced
    width = _width(rows)
    full = [
        row
        for row in rows
        if len(row.headings) == width and 2 * sum(map(bool, row.headings)) > width - (not row.headings[0])
    ]
    first = next((row for row in full if not row.headings[0].lower().startswith(("sep=", "#"))), rows[0])
    cells, below = first.headings, [row.headings for row in full if row.line > first.line]
    if _counts_up(cells) or not (
        _NUMBER.fullmatch(cells[-1])
        or any(map(image_suffix, cells))
        or any(cells[-1] == row[-1] for row in below)
    ):
        return first
    if (
        width == 1
        or (width == 2 and not _NUMBER.fullmatch(cells[0]))
        or (width == 2 and whole_number(cells[0]) is not None)
    ):
        return Header(first.line - 1, first.delimiter, ["image_id", "label"][-width:])
    named = [] if _NUMBER.fullmatch(cells[0]) else ["image_id"]
    return Header(first.line - 1, first.delimiter, named + [str(i) for i in range(width - len(named))])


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
    if isinstance(document, dict) and document.keys() & _KNOWN:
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
        header = find_header(source, lambda keys: sum(key in _KNOWN for key in keys) > 1)
        table = text_table(source, header if header and header.delimiter != " " else _header(source))
    if not len(table):
        raise InputError(f"{table.location} has no rows. Export it again.")
    return table


def is_fraction(text: str) -> bool:
    """Whether this is a number, but not a whole one."""
    is_number = _NUMBER.fullmatch(text.removesuffix("%").strip()) and text.lower() != "nan"
    return bool(is_number) and whole_number(text) is None and not text.isdigit()


def is_fractional(table: Table, column: int) -> bool:
    """Whether a column holds numbers, not all of them whole."""
    values = table.columns[column]
    if not table.holds_text(column) and not pa.types.is_floating(values.type):
        return False
    # A thousand rows from all over the table nearly always show it.
    step = max(1, len(values) // 1000)
    texts = [as_id(cell) for cell in values[::step].to_pylist() if cell not in (None, "") and cell == cell]
    return any(map(is_fraction, texts)) and 2 * sum(bool(re.match(r"\W?\d", text)) for text in texts) > len(
        texts
    )


def id_columns(table: Table) -> list[int]:
    """The columns that may name the images, the likeliest first."""
    named = [i for key in ID for i, own in enumerate(table.keys) if own == key]
    first = (column[0].as_py() for column in table.columns)
    files = [i for i, cell in enumerate(first) if isinstance(cell, str) and image_suffix(cell)]
    return [
        i
        for i in dict.fromkeys([*(i for i in named if table.keys[i] not in _INDEX), *files, *named])
        if not is_fractional(table, i) and not table.blank(i).all()
    ]


def is_row_count(ids: list[str]) -> bool:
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
            "classifiers, give each image one row with one class; for detectors, add the boxes' columns."
        )
    return None if table.keys[columns[0]] in _INDEX and is_row_count(ids) else ids


def is_aside(heading: str) -> bool:
    return bool(_ASIDE.fullmatch(normalize_heading(heading)))
