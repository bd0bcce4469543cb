"""Telling what the columns of a table of classes are for."""

import re

import numpy as np
import pyarrow as pa

from ...data.errors import InputError, some
from ...data.names import image_suffix
from ...files.box_headings import SCORE, box_columns
from ...files.image_columns import FILE
from ...files.table import Table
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
CONFIDENCE = (*SCORE, "maxprob", "top1prob", "top1conf", "top1score", "predprob", "probs", "proba")
#: Columns of numbers that are neither a model nor a class.
_ASIDE = re.compile(
    r"k?fold|split|(is)?(train|valid|val|test|correct)|loss|entropy|margin|width|height|group|epoch"
)
_OF_BOXES = re.compile(
    r"(bbox|box|bb)?([xy](min|max|[012])|[xy]?cent(er|re)[xy]?|c[xy])|bbox.*|box(es)?|predictionstring|encodedpixels"
)
NUMBER = re.compile(
    r"[-+\u2212]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(nan|inf)", re.IGNORECASE
)
KNOWN = {*ID, *TRUE, *PREDICTED, *CLASS_NUMBER, *CLASS_NAME, *CONFIDENCE} - {"", "true"}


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


def is_missing(text: str) -> bool:
    """Whether this is what pandas, R or a spreadsheet writes in place of a value."""
    return text.lower() in ("nan", "n/a", "<na>", "null") or bool(re.fullmatch(r"#[A-Z/0]+[!?]?", text))


def is_fraction(text: str) -> bool:
    """Whether this is a number, but not a whole one."""
    is_number = NUMBER.fullmatch(text.removesuffix("%").strip()) and text.lower() != "nan"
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
