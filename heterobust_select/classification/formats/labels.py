"""From a truth's labels as its file has them to ``ClassTruth``: naming and numbering the classes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...data.errors import InputError, some
from ...data.names import class_key, distinct_names, match_names
from ...files.notes import Notes
from ...files.table import Table
from ...files.text import whole_number
from ...files.totals import says_total
from ..data import ACCURACY, ClassTruth
from .columns import is_fraction, is_missing

#: If more than this share of the labels are numbers, the others are damaged cells.
_MOSTLY = 0.95


@dataclass
class RawLabels:
    """``labels`` are distinct, and ``codes`` has each row's position among them. ``table`` is their
    source."""

    location: str
    ids: list[str] | None
    labels: list[str]
    codes: np.ndarray
    notes: Notes
    names: dict[int, str] | None = None
    file_names: list[str] | None = None
    table: Table | None = None


def numbers_of(labels: list[str]) -> list[int] | None:
    """None unless every label is a whole number."""
    numbers = [number for number in map(whole_number, labels) if number is not None]
    return numbers if len(numbers) == len(labels) else None


def shifted_to(names: Mapping[int, str], numbers: list[int], location: str) -> dict[int, str]:
    """A list of names, which starts at 0, under the numbers of labels, which may start at 1."""
    for shift in (0, 1) if min(numbers) > 0 else (0,):
        if all(number - shift in names for number in numbers):
            return {number + shift: name for number, name in names.items()}
    raise InputError(
        f"{location}: its labels run from {min(numbers)} to {max(numbers)}, but the class names are numbered "
        f"{min(names)} to {max(names)}. Give one name for each class."
    )


def _refuse_strays(raw: RawLabels) -> None:
    """A damaged cell must not become a class of its own."""
    is_number = np.array([whole_number(label) is not None for label in raw.labels])
    among_numbers = is_number[raw.codes].mean() > _MOSTLY
    for code, label in enumerate(raw.labels):
        if is_fraction(label) or is_missing(label) or (among_numbers and not is_number[code]):
            raise InputError(
                f"{raw.location}, row {int((raw.codes == code).argmax()) + 1}: '{label[:40]}' is no class. "
                "Give every image a whole number, or every image a name."
            )


def _refuse_total(raw: RawLabels) -> None:
    """In the column of classes, "Total" may as well be a rare class."""
    last = raw.labels[raw.codes[-1]]
    if raw.table is not None and says_total(last) and (raw.codes == raw.codes[-1]).sum() == 1:
        raise InputError(
            f"{raw.location}, {raw.table.row_name(len(raw.codes) - 1)}: '{last[:40]}' looks like a row of "
            "totals. Remove it. If it is a class, import the truth by itself, with --class-names."
        )


def _one_spelling(raw: RawLabels) -> list[str]:
    """In a table, a rarer spelling is the class of a commoner one. ``a`` and ``A`` stay two classes."""
    times = dict(zip(raw.labels, np.bincount(raw.codes).tolist(), strict=True))
    commonest = {class_key(label): label for label in sorted(raw.labels, key=times.__getitem__)}
    usual = [commonest[class_key(label)] for label in raw.labels]
    if raw.table is None:
        return raw.labels
    return [
        other if len(label) > 1 and times[label] < times[other] else label
        for label, other in zip(raw.labels, usual, strict=True)
    ]


def build_class_truth(raw: RawLabels, class_names: Mapping[int, str] | None = None) -> ClassTruth:
    """Without numbers or ``class_names``, classes are numbered alphabetically, as most libraries do."""
    names, numbers = class_names or raw.names, numbers_of(raw.labels)
    if numbers is not None:
        classes = (
            distinct_names(shifted_to(names, numbers, raw.location))
            if names
            else {n: str(n) for n in numbers}
        )
    else:
        if not names:
            _refuse_total(raw)
        _refuse_strays(raw)
        spelled = _one_spelling(raw)
        own = dict(enumerate(sorted(set(spelled))))
        classes = distinct_names(names) if names else own
        matched = match_names(own, classes)
        if lacking := [name for number, name in own.items() if number not in matched]:
            raise InputError(
                f"{raw.location}: the class names lack {some(lacking, 5)}, or have it twice. Mend them."
            )
        by_name = {name: matched[number] for number, name in own.items()}
        numbers = [by_name[name] for name in spelled]
    rows, ids = np.arange(len(raw.codes)), np.array(sorted(classes))
    if len(ids) < 2:
        raise InputError(
            f"{raw.location} has one class only. Give labels of two or more, or all in --class-names."
        )
    return ClassTruth(
        metric=ACCURACY,
        image_ids=raw.ids or [str(row) for row in rows.tolist()],
        file_names=raw.file_names or [""] * len(rows),
        class_ids=ids,
        class_names=[classes[number] for number in ids.tolist()],
        object_ids=rows,
        image=rows,
        label=np.searchsorted(ids, numbers)[raw.codes],
    )
