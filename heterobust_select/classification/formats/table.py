"""A classifier's outputs in a table, with the numbers and labels as the file has them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...data.errors import InputError, some
from ...files.notes import Notes
from ...files.table import Table
from ...files.text import whole_number
from . import columns as roles
from .columns import boxes_refused, column_notes, find_id_columns, image_ids, other_columns

#: Says whether a label or a heading can stand for a class.
IsClass = Callable[[str], bool]

_LABELLING = {*roles.TRUE, *roles.PREDICTED, *roles.CLASS_NUMBER, *roles.CLASS_NAME, *roles.CONFIDENCE}
#: Columns of numbers that are neither a model nor a class.
_ASIDE = re.compile(
    r"k?fold|split|(is)?(train|valid|val|test|correct)|loss|entropy|margin|width|height|group|epoch"
)
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})\W?")
_PREFIX = re.compile(r"(probability|proba|probs?|p|logits?|scores?|pred|class)[\W_]+", re.IGNORECASE)
_ROLE = re.compile(
    r"^(pred|label|confidence|conf|score|prob)|(pred(iction)?|label|class|confidence|conf|score|prob)$"
)


@dataclass
class RawOutputs:
    """One model's N rows: either ``matrix``, or ``labels`` with ``codes`` and perhaps ``confidence``.

    Attributes:
        name: The column or array that it came from, if its file holds several models.
        ids: Each row's image. None if the rows go by position.
        matrix, headings: (N, C) numbers, and what the file calls the columns, if anything.
        labels, codes: The distinct labels, and each row's position among them.
    """

    location: str
    name: str | None = None
    ids: list[str] | None = None
    matrix: np.ndarray | None = None
    headings: list[str] | None = None
    labels: list[str] = field(default_factory=list)
    codes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    confidence: np.ndarray | None = None
    notes: Notes = field(default_factory=Notes)

    def __len__(self) -> int:
        return len(self.codes if self.matrix is None else self.matrix)


def _as_matrix(table: Table, columns: list[int]) -> np.ndarray:
    """In single precision if the table has it so."""
    if all(table.columns[i].type == pa.float32() for i in columns):
        return np.column_stack([table.columns[i].to_numpy(zero_copy_only=False) for i in columns])
    return table.numbers(columns)


def _from_lists(table: Table, column: int) -> np.ndarray:
    cells = table.columns[column]
    try:
        return np.stack(list(cells.to_numpy(zero_copy_only=False))) * np.float32(1)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{table.where(0, column)}: every row needs a list with one number for each class. Mend it."
        ) from error


def _bare_headings(headings: list[str], is_class: IsClass) -> list[str]:
    """``cat`` for ``prob_cat``, and ``3`` for ``p3``, if all columns are spelled in that manner."""
    if all(map(is_class, headings)):
        return headings
    numbered = [_NUMBERED.fullmatch(heading) for heading in headings]
    if all(numbered) and len({found[1] for found in numbered if found}) == 1:
        return [str(int(found[2])) for found in numbered if found]
    if all(_PREFIX.match(heading) for heading in headings):
        return [_PREFIX.sub("", heading, count=1) for heading in headings]
    return headings


def _manner(heading: str) -> str | None:
    """What ``p3`` shares with ``p4``, and ``prob_cat`` with ``prob_dog``."""
    found = _NUMBERED.fullmatch(heading) or _PREFIX.match(heading)
    return found[1] if found else None


def _class_columns(table: Table, columns: list[int], is_class: IsClass) -> list[int]:
    """Those of ``columns`` that hold one class's probability or logit each. Empty if there are not two."""
    fractional = {i for i in columns if roles.is_fractional(table, i)}
    numeric = [i for i in columns if i in fractional or set(map(whole_number, table.distinct(i))) <= {0, 1}]
    if len(numeric) < 2:
        return []
    if not fractional:
        return numeric if (_as_matrix(table, numeric).sum(axis=1) == 1).all() else []
    # Beside columns that are plainly classes, any others are measurements of some other kind.
    manners = {i: _manner(table.headings[i]) for i in numeric}
    manner, times = Counter(manners.values()).most_common(1)[0]
    if manner is not None and times > 1:
        return [i for i in numeric if manners[i] == manner]
    named = [i for i in numeric if is_class(table.headings[i])]
    if 1 < len(named) < len(numeric) and np.allclose(_as_matrix(table, named).sum(axis=1), 1, 0, 1e-3):
        return named
    return numeric


def _holds_classes(table: Table, column: int, is_class: IsClass) -> bool:
    if roles.is_fractional(table, column):
        return False
    labels, codes = table.factorize(column, required=False)
    return bool(np.array([is_class(label) for label in labels])[codes].mean() >= 0.5)


def _model_columns(table: Table, columns: list[int], is_class: IsClass) -> dict[int, int | None]:
    """Each column of one model's labels, with that of its confidence: ``vit`` and ``vit_conf``."""
    stems = {i: _ROLE.sub("", table.keys[i]) for i in columns}
    confidences = {
        stems[i]: i for i in columns if stems[i] != table.keys[i] and roles.is_fractional(table, i)
    }
    return {i: confidences.get(stems[i]) for i in columns if _holds_classes(table, i, is_class)}


def _may_be_output(table: Table, column: int, is_class: IsClass) -> bool:
    """Whether a column may be a class's or a model's: its heading has no other use, or is a class too."""
    has_use = table.keys[column] in _LABELLING or _ASIDE.fullmatch(table.keys[column])
    return not has_use or (is_class(table.headings[column]) and roles.is_fractional(table, column))


def table_outputs(table: Table, is_class: IsClass, beside_truth: bool = False) -> list[RawOutputs]:
    """The one model of a table, or one for each column of labels.

    Args:
        beside_truth: The table is the truth's own: its label column is no model, and it may hold none.
    """
    keys, headings = table.keys, table.headings
    if roles.has_boxes([key for key, heading in zip(keys, headings, strict=True) if not is_class(heading)]):
        raise boxes_refused(table.location)
    id_columns = find_id_columns(table)
    ids = image_ids(table, id_columns)
    lists = [i for i in range(len(keys)) if table.holds_lists(i)]
    free = other_columns(table, id_columns + lists)
    others = [i for i in free if _may_be_output(table, i, is_class)]
    predicted = next((i for i in table.find_all(roles.PREDICTED) if i in free), None)
    plain = next((i for i in table.find_all(roles.CLASS_NUMBER + roles.CLASS_NAME) if i in free), None)
    # One that is empty throughout is still found, and then refused.
    confidence = next(iter(table.find_all(roles.CONFIDENCE)), None)

    def noted(used: dict[str, list[int]]) -> Notes:
        return column_notes(table, {"image": id_columns[:1] if ids else []} | used)

    def of_matrix(matrix: np.ndarray, notes: Notes, classes: list[str] | None = None) -> RawOutputs:
        return RawOutputs(table.location, None, ids, matrix, classes, notes=notes)

    def top_class(column: int, sure: int | None, notes: Notes, name: str | None = None) -> RawOutputs:
        labels, codes = table.factorize(column)
        location = table.location if name is None else f"{table.location}, column '{name}'"
        numbers = None if sure is None else table.numbers([sure])[:, 0]
        return RawOutputs(location, name, ids, labels=labels, codes=codes, confidence=numbers, notes=notes)

    if lists:
        return [of_matrix(_from_lists(table, lists[0]), noted({"classes": lists[:1]}))]
    classes = _class_columns(table, others, is_class)
    models = _model_columns(table, others, is_class)
    has_pairs = any(sure is not None for sure in models.values())
    names = _bare_headings([headings[i] for i in classes], is_class)
    if classes and predicted is not None and "top2" in keys:  # The columns are ranks, not classes.
        classes, confidence = [], classes[0]
    if classes and not has_pairs and (predicted is None or any(map(is_class, names))):
        return [of_matrix(_as_matrix(table, classes), noted({"classes": classes}), names)]
    if predicted is None and len(models) == 1 and confidence is not None:
        predicted = next(iter(models))
    if predicted is None and models:
        notes = noted({"models": [i for pair in models.items() for i in pair if i is not None]})
        several = len(models) > 1 or beside_truth
        return [top_class(i, sure, notes, headings[i] if several else None) for i, sure in models.items()]
    if beside_truth:
        return []
    single = [i for i in free if i in others or table.keys[i] not in roles.TRUE] or free
    column = next((i for i in (predicted, plain) if i is not None), single[0] if len(single) == 1 else None)
    if column is None:
        raise InputError(
            f"{table.location} needs a column for each class, a column named prediction, or a column of the "
            f"truth's labels for each model. Its columns are: {some((h[:30] for h in table.headings), 20)}."
        )
    if roles.is_fractional(table, column):  # The probability of the second of two classes.
        return [of_matrix(_as_matrix(table, [column]), noted({"score": [column]}))]
    used = {"class": [column], "confidence": [] if confidence is None else [confidence]}
    return [top_class(column, confidence, noted(used))]
