"""Finding a classifier's outputs in a table: by headings that are plain, and otherwise by the values."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data.errors import InputError
from ...files.headings import varies_within
from ...files.notes import Notes
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Table
from ...files.text import as_id, normalize_heading, whole_number
from ..data import ROUNDED
from . import columns as roles
from .columns import boxes_refused, column_notes, find_id_columns, image_ids, is_fractional, other_columns

#: Says whether a label or a heading can stand for a class.
IsClass = Callable[[str], bool]

_PLAIN = (*roles.CLASS_NUMBER, *roles.CLASS_NAME)
_LABELLING = {*roles.TRUE, *roles.PREDICTED, *_PLAIN, *roles.CONFIDENCE}
_EXAMPLE = "prediction=NAME,confidence=NAME or --columns probability=NAME,NAME"
_PREFIX = re.compile(r"(probability|proba|probs?|p|logits?|scores?|pred|class)[\W_]+", re.IGNORECASE)
_ROLE = re.compile(
    r"^(pred|label|confidence|conf|score|prob)|(pred(iction)?|label|class|confidence|conf|score|prob)$"
)
#: Agreement with the truth (Cohen's kappa) of a copy that lacks a few corrections, and of a useful model.
AS_THE_TRUTH, _USEFUL = 0.98, 0.2
#: Fewer rows than this may look like ranks by chance. More than the second number are not looked at.
_FEWEST_ROWS, _MOST_ROWS = 10, 200


@dataclass
class RawOutputs:
    """One model's N rows: either ``matrix``, or ``labels`` with ``codes`` and perhaps ``confidence``.

    Attributes:
        name: The column or array that it came from, if its file holds several models.
        ids: Each row's image. None if the rows go by position.
        matrix, headings: (N, C) numbers, and what the file calls the columns, if anything.
        labels, codes: The distinct labels, and each row's position among them.
        unused: Beside labels, the columns of fractions that have no known use, by heading.
        roles: Each heading's role, as the user gave it or as the truth showed.
    """

    location: str
    name: str | None = None
    ids: list[str] | None = None
    matrix: np.ndarray | None = None
    headings: list[str] | None = None
    labels: list[str] = field(default_factory=list)
    codes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    confidence: np.ndarray | None = None
    unused: dict[str, np.ndarray] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    def __len__(self) -> int:
        return len(self.codes if self.matrix is None else self.matrix)


class Evidence(NamedTuple):
    """What is known besides a table. The last two need the truth, which a deployed team does without."""

    is_class: IsClass
    roles: ColumnRoles = NO_ROLES
    has_images: Callable[[list[str]], bool] = lambda ids: False
    agreement: Callable[[RawOutputs], float] = lambda outputs: np.nan


def _as_matrix(table: Table, columns: list[int]) -> np.ndarray:
    """From columns of numbers or one of lists, in single precision if the table has it so."""
    if table.holds_lists(columns[0]):
        try:
            return np.stack(list(table.columns[columns[0]].to_numpy(zero_copy_only=False))) * np.float32(1)
        except (TypeError, ValueError) as error:
            cause = "every row needs a list with one number for each class"
            raise InputError(f"{table.where(0, columns[0])}: {cause}. Mend it.") from error
    if all(table.columns[i].type == pa.float32() for i in columns):
        return np.column_stack([table.columns[i].to_numpy(zero_copy_only=False) for i in columns])
    return table.numbers(columns)


def _manner(heading: str, is_class: IsClass) -> str | None:
    """A pattern for headings like this one but for its longest class or number: ``p3``, ``cat_prob``."""
    words = list(re.finditer(r"[0-9]+|[^\W0-9_]+", heading))[:8]
    spans = [(0, len(heading)), *((a.start(), b.end()) for a, b in combinations_with_replacement(words, 2))]
    for start, end in sorted(spans, key=lambda span: (span[0] - span[1], -span[0])):
        if heading[start:end].isdigit() or is_class(heading[start:end]):
            varying = "([0-9]+)" if heading[start:end].isdigit() else "(.+)"
            return re.escape(heading[:start]) + varying + re.escape(heading[end:])
    return re.escape(found[0]) + "(.+)" if (found := _PREFIX.match(heading)) else None


def _alike(table: Table, columns: list[int], is_class: IsClass) -> list[dict[int, str]]:
    """Each set of columns whose headings are spelled in one manner, with what differs. The largest first."""
    headings = table.headings
    manners = Counter(filter(None, (_manner(headings[i], is_class) for i in columns))).most_common()
    patterns = (manner for manner, times in manners if times > 1)
    return [{i: found[1] for i in columns if (found := re.fullmatch(one, headings[i]))} for one in patterns]


def _class_columns(table: Table, columns: list[int], fractions: list[int], is_class: IsClass) -> list[int]:
    """Those of ``columns`` that hold one class's probability or logit each. Empty if there are not two."""
    numeric = [i for i in columns if i in fractions or None not in map(whole_number, table.distinct(i))]
    named = [i for i in numeric if is_class(table.headings[i])]
    # Beside columns that are plainly classes, any others are measurements of some other kind.
    numeric = list(next((own for own in _alike(table, numeric, is_class) if own.keys() & fractions), numeric))
    # A class that is never predicted may be rounded to 0 throughout. Other whole numbers may be labels.
    likely = [i for i in numeric if i in fractions or (i in named and len(table.distinct(i)) == 1)]

    def off_total(group: list[int]) -> float:
        sums = _as_matrix(table, group).sum(axis=1)
        return min(round(float(np.abs(sums / total - 1).mean()), 6) for total in (1, 100))

    groups = [group for group in (named, numeric, likely) if len(group) > 1]
    if groups and not named == numeric == likely and off_total(best := min(groups, key=off_total)) < ROUNDED:
        return best
    return likely if len(set(fractions) & set(likely)) > 1 else []


def _top_rank(table: Table, free: list[int], fractions: list[int], is_class: IsClass) -> list[int]:
    """If columns or lists hold each image's classes by rank: the column of the first, and any of its score.

    Two of three signs tell ranks from models: no row has a class twice, there are many rows, and scores fall.
    """

    def groups(columns: list[int]) -> list[list[int]]:
        numbered = (own for own in _alike(table, columns, str.isdigit) if min(own.values()).isdigit())
        in_order = (sorted(own, key=lambda i: own[i].zfill(9)) for own in numbered)
        return [*([i] for i in columns if table.holds_lists(i)), *in_order]

    for group in groups([i for i in free if i not in fractions]):
        cells = [table.columns[i][:_MOST_ROWS].to_pylist() for i in group]
        rows = [
            list(map(as_id, row or [""])) for row in (zip(*cells, strict=True) if group[1:] else cells[0])
        ]
        scores = {own[0]: _as_matrix(table, own) for own in groups(fractions)}
        falling = [i for i in scores if (np.diff(scores[i]) <= 0).all()][:1]
        differ = all(len(set(row)) == len(row) for row in rows)
        recurring = {row[0] for row in rows} & {label for row in rows for label in row[1:]}
        are_many = len(rows) >= _FEWEST_ROWS and len(recurring) > 2
        if differ + are_many + len(falling) > 1 and np.mean([is_class(row[0]) for row in rows]) > 0.5:
            # A logit says nothing of the confidence without the other classes' logits.
            sure = [i for i in falling if _ROLE.search(table.keys[i]) or (abs(scores[i] - 0.5) <= 0.5).all()]
            for i in filter(table.holds_lists, [group[0], *sure]):
                table.columns[i] = pa.array([row[0] if row else None for row in table.columns[i].to_pylist()])
            return [group[0], *sure]
    return []


class _Outputs:
    """Finds the models in one table.

    Attributes:
        free: The columns that do not say which image a row is about.
        fractions: Those of them that hold fractions, but for such as a loss.
    """

    def __init__(self, table: Table, known: Evidence) -> None:
        self.table, self.known, self.roles = table, known, dict(known.roles.by_heading)
        self.images = find_id_columns(table)
        self.ids = image_ids(table, self.images)
        for i in other_columns(table, self.images) if self.ids is None else ():
            if roles.is_unique(table, i) and known.has_images(table.distinct(i)):
                self.images, self.ids = [i, *self.images], table.texts(i)
                self.roles[table.headings[i]] = "image"
                break
        self.free = other_columns(table, self.images)
        is_aside = [roles.ASIDE.fullmatch(key) and not known.is_class(key) for key in table.keys]
        self.fractions = [i for i in self.free if not is_aside[i] and is_fractional(table, i)]

    def _raw(self, used: dict[str, list[int]]) -> RawOutputs:
        notes = column_notes(self.table, {"image": self.images[:1] if self.ids else []} | used)
        return RawOutputs(self.table.location, ids=self.ids, roles=self.roles, notes=notes)

    def matrix(self, columns: list[int]) -> RawOutputs:
        raw = self._raw({"classes": columns})
        raw.matrix = _as_matrix(self.table, columns)
        raw.headings = self.class_names(columns) if len(columns) == raw.matrix.shape[1] else None
        return raw

    def class_names(self, columns: list[int]) -> list[str]:
        whole = (own for own in _alike(self.table, columns, self.known.is_class) if len(own) == len(columns))
        return list(next(whole, {i: self.table.headings[i] for i in columns}).values())

    def top_class(self, column: int, confidence: int | None = None) -> RawOutputs:
        table = self.table
        raw = self._raw({"class": [column], "confidence": [] if confidence is None else [confidence]})
        raw.labels, raw.codes = table.factorize(column)
        raw.confidence = None if confidence is None else table.numbers([confidence])[:, 0]
        return raw

    def several(self, models: dict[int, int | None]) -> list[RawOutputs]:
        notes = self._raw({"models": [i for pair in models.items() for i in pair if i is not None]}).notes
        raws = [self.top_class(*pair) for pair in models.items()]
        for raw, name in zip(raws, (self.table.headings[i] for i in models), strict=True):
            raw.name, raw.location = name, f"{raw.location}, column '{name}'"
            raw.notes = notes if raw.confidence is None else replace(notes, used=raw.notes.used)
        return raws

    def labels(self, columns: list[int]) -> list[int]:
        """Those in which most cells are classes."""
        whole = (i for i in columns if i in self.free and not self.table.holds_lists(i))
        found = ((i, *self.table.factorize(i, False)) for i in whole if not is_fractional(self.table, i))
        is_class = self.known.is_class
        return [i for i, texts, codes in found if np.array(list(map(is_class, texts)))[codes].mean() >= 0.5]

    def agreement(self, column: int) -> float:
        """With the truth, of a column of labels or of one class's probability. NaN without a truth."""
        with suppress(InputError):
            raw = self.matrix([column]) if column in self.fractions else self.top_class(column)
            return self.known.agreement(raw)
        return 0

    def read(self, beside_truth: bool) -> list[RawOutputs]:
        table, is_class, free, fractions = self.table, self.known.is_class, self.free, self.fractions
        if table.named("probability"):
            return [self.matrix(table.named("probability"))]
        # One that is empty throughout is still found, and then refused.
        confidence = next((i for i in table.find_all(roles.CONFIDENCE) if not table.holds_lists(i)), None)
        has_use = [key in _LABELLING or roles.ASIDE.fullmatch(key) for key in table.keys]
        others = [i for i in free if not has_use[i] or (is_class(table.headings[i]) and i in fractions)]
        # The column of one model's confidence is named after that of its labels: vit and vit_conf.
        stems = [_ROLE.sub("", normalize_heading(heading)) for heading in table.headings]
        paired = {stems[i]: i for i in others if stems[i] != table.keys[i] and i in fractions}
        models = {i: paired.get(stems[i]) for i in table.named("prediction") or self.labels(others)}
        if top := _top_rank(table, table.named("prediction")[:1] or free, fractions, is_class):
            return [self.top_class(*top)]
        predicted = [i for i in table.find_all(roles.PREDICTED) if i in free]
        if not table.named("prediction"):
            if lists := sorted(filter(table.holds_lists, free), key=lambda i: i not in fractions):
                return [self.matrix(lists[:1])]
            classes = _class_columns(table, others, fractions, is_class)
            names = self.class_names(classes)
            if classes and set(models.values()) <= {None} and (not predicted or any(map(is_class, names))):
                return [self.matrix(classes)]
            models = {i: models[i] for i in ([] if predicted else self._without_strays(list(models)))}
        if len(models) > 1 or (beside_truth and confidence is None):
            return self.several(models)
        if beside_truth:
            return []
        column = predicted[0] if predicted else self._unlabelled_prediction(list(models))
        if column in fractions:  # The probability of one of two classes.
            return [self.matrix([column])]
        raw = self.top_class(column, models.get(column) if confidence is None else confidence)
        for i in fractions if raw.confidence is None else ():
            try:
                raw.unused[table.headings[i]] = table.numbers([i])[:, 0]
            except InputError:
                if self.agreement(column) >= AS_THE_TRUTH:  # Then the damaged column may be the prediction.
                    raise
        return [raw]

    def _without_strays(self, models: list[int]) -> list[int]:
        """Beside another column that predicts, a copy of the truth or a fold's number is no model."""
        rivals = self.labels(self.table.find_all(_PLAIN)) + self.fractions if models else []
        best = max((own for own in map(self.agreement, rivals) if own < AS_THE_TRUTH), default=0)
        strays = [i for i in models if best > _USEFUL and not best / 2 < self.agreement(i) < AS_THE_TRUTH]
        self.roles |= {self.table.headings[i]: "skip" for i in strays}
        self.free = [i for i in self.free if i not in strays]
        return [i for i in models if i not in strays]

    def _unlabelled_prediction(self, models: list[int]) -> int:
        """A column headed ``label`` or ``target`` may be the truth or the prediction: its values tell."""
        table = self.table
        plain = [i for i in table.find_all(_PLAIN) if i in self.free]
        labels = self.labels(plain)
        unlike_truth = [i for i in labels if self.agreement(i) < AS_THE_TRUTH]
        if labels and not models:
            if unlike_truth and unlike_truth[0] != labels[0]:
                self.roles[table.headings[unlike_truth[0]]] = "prediction"
            return (unlike_truth or labels)[0]
        numbers = [i for i in self.images[1:] if table.keys[i] == "index"]  # as timm calls a class's number
        numbers = [i for i in numbers if all(map(self.known.is_class, table.distinct(i)))]
        shares = [i for i in self.fractions if i not in table.named("confidence")]
        rest = [i for i in self.free if i not in self.fractions and not roles.ASIDE.fullmatch(table.keys[i])]
        unheaded = [i for i in rest if table.keys[i] not in roles.TRUE]
        found = models or numbers or plain[:1] or shares or unheaded or rest
        if len(found) != 1:
            raise table.lacks("has no column that is plainly a prediction, nor one for each class", _EXAMPLE)
        # A label may only be another spelling of the prediction. A fraction may be the confidence in a label.
        rivals = unlike_truth if unlike_truth == labels else []
        rivals = [i for i in rivals if varies_within(table.factorize(i, False)[1], table, found[0])]
        if found == shares and table.numbers(found).min() >= 0.5:
            rivals = [i for i in rest if self.agreement(i) < AS_THE_TRUTH and table.distinct(i)[1:]]
        if rivals:
            both = " or ".join(f"'{table.headings[i]}'" for i in (rivals[0], found[0]))
            raise table.lacks(f"may have its prediction in {both}", _EXAMPLE)
        return found[0]


def table_outputs(table: Table, known: Evidence, beside_truth: bool = False) -> list[RawOutputs]:
    """The one model of a table, or one for each column of labels.

    Args:
        beside_truth: The table is the truth's own: its label column is no model, and it may hold none.
    """
    if roles.has_boxes([key for i, key in enumerate(table.keys) if not known.is_class(table.headings[i])]):
        raise boxes_refused(table.location)
    for column, cells in enumerate(table.columns):
        if not (table.holds_text(column) and known.is_class(cells[0].as_py() or "")):
            roles.parse_lists(table, column)
    return _Outputs(table, known).read(beside_truth)
