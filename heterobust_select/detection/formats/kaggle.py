"""Kaggle submissions: one row to an image, with all its detections in a ``PredictionString``."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError
from ...files.image_columns import image_column, main_image_column
from ...files.notes import Notes, unknown_format
from ...files.table import Table
from ...files.text import parse_numbers, whole_number
from .lines import NUMBER
from .raw import NO_LABEL, RawBoxes, factorize

PREDICTIONS = "predictionstring"
#: The orders that competitions use, the likeliest first. The layout of the box is judged by the truth.
_ORDERS = (
    *("label score box", "score label box", "label box score", "box score label", "box label score"),
    *("score box", "box score"),
)


class _Split(NamedTuple):
    order: str
    row: np.ndarray
    labels: list[str]
    scores: np.ndarray
    values: np.ndarray


def _split(table: Table, column: int, strings: list[list[str]], order: str) -> _Split | None:
    """The strings' detections under one order of fields, or None if it does not fit."""
    fields = order.replace("box", "box box box box").split()
    if any(len(words) % len(fields) for words in strings):
        return None
    row = np.repeat(np.arange(len(strings)), [len(words) // len(fields) for words in strings])
    cells = np.array([word for words in strings for word in words], object).reshape(-1, len(fields))
    labels = cells[:, fields.index("label")].tolist() if "label" in fields else [NO_LABEL] * len(row)
    if any(NUMBER.fullmatch(label) and whole_number(label) is None for label in set(labels)):
        return None
    numeric = cells[:, [fields.index("score"), *(i for i, name in enumerate(fields) if name == "box")]]
    numbers = parse_numbers(numeric.ravel().tolist(), lambda i: table.where(row[i // 5], column)).reshape(
        -1, 5
    )
    return _Split(order, row, labels, numbers[:, 0], numbers[:, 1:])


def read_prediction_strings(table: Table) -> RawBoxes:
    column, main = table.keys.index(PREDICTIONS), main_image_column(table)
    if main is None:  # Competitions name the id as they like. A column without a name counts the rows.
        main = next((i for i, key in enumerate(table.keys) if key and i != column), None)
    if main is None:
        raise InputError(f"{table.location} lacks a column for the image. Name it image_id.")
    strings = [text.split() for text in table.texts(column, required=False)]
    splits: list[_Split] = []
    for order in _ORDERS:
        with suppress(InputError):
            splits += filter(None, [_split(table, column, strings, order)])
        if splits and ((splits[-1].scores >= 0) & (splits[-1].scores <= 1)).all():
            splits = splits[-1:]
            break
    if not splits:
        _refuse(table, column, strings)
    found, images, notes = splits[0], image_column(table, main), Notes()
    notes.used = {"image": table.headings[main], table.headings[column]: found.order}
    unused = (h for i, h in enumerate(table.headings) if h and i not in (column, *images.columns))
    notes.skip("columns that are not used", unused)
    labels, label = factorize(found.labels)
    return RawBoxes(
        format="kaggle",
        location=table.location,
        images=images.ids,
        labels=labels,
        image=images.codes[found.row],
        label=label,
        values=found.values,
        scores=found.scores,
        box_format="xyxy" if "label" in found.order else "xywh",
        notes=notes,
    )


def _refuse(table: Table, column: int, strings: list[list[str]]) -> None:
    """Name the odd row if most rows fit an order, and otherwise the format."""
    for order, width in (("label score box", 6), ("score box", 5)):
        odd = [row for row, words in enumerate(strings) if len(words) % width]
        if not odd:
            _split(table, column, strings, order)  # raises for a word that is not a number
        elif 2 * len(odd) < sum(map(bool, strings)):
            where, words = table.where(odd[0], column), len(strings[odd[0]])
            raise InputError(
                f"{where}: {words} words, but each detection has {width}. Mend or remove the row."
            )
    raise unknown_format(table.location, "each detection in its strings is not a label, a score and a box")
