"""The truth for classifiers: a table, an array or a folder for each class, and numbering its classes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ...data.arrays import plain_array
from ...data.errors import InputError, some
from ...data.names import class_key, distinct_names, image_suffix, match_names
from ...files.archives import Source, open_source
from ...files.arrays import holds_arrays, read_arrays
from ...files.headings import FILE
from ...files.notes import Notes
from ...files.paths import ARRAY_SUFFIXES, TABLE_SUFFIXES, suffix
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Frame, Table, drop_totals, says_total
from ...files.text import whole_number
from ..data import ACCURACY, ClassTruth
from . import columns as roles
from .columns import boxes_refused, column_notes, find_id_columns, image_ids, open_table, other_columns
from .outputs import CLASSES, IDS, Arrays, ClassInput, class_inputs, factorize_labels, find_array, texts_of

#: If more than this share of the labels are numbers, the others are damaged cells.
_MOSTLY = 0.95
_TRUE_KEYS = (*roles.TRUE, *roles.CLASS_NUMBER, *roles.CLASS_NAME)
#: Folders of these names divide a data set, and are no classes.
_SPLITS = {"train", "val", "valid", "validation", "test", "images", "train2017", "val2017"}


@dataclass
class RawLabels:
    """A truth as its file has it. ``codes`` has each row's position among the distinct ``labels``."""

    location: str
    ids: list[str] | None
    labels: list[str]
    codes: np.ndarray
    notes: Notes
    names: dict[int, str] | None = None
    file_names: list[str] | None = None
    table: Table | None = None


def numbers_of(labels: Sequence[str]) -> list[int] | None:
    """None unless every label is a whole number. Beside ``1``, ``01`` is a name."""
    numbers = [number for number in map(whole_number, labels) if number is not None]
    digits = set(filter(str.isdigit, labels))
    are_distinct = len(set(map(whole_number, digits))) == len(digits)
    return numbers if len(numbers) == len(labels) and are_distinct else None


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
    """A damaged cell, or a last row of totals, must not become a class of its own."""
    is_number = np.array([whole_number(label) is not None for label in raw.labels])
    among_numbers = is_number[raw.codes].mean() > _MOSTLY
    for code, label in enumerate(raw.labels):
        row = int((raw.codes == code).argmax())
        cause = None
        if raw.table is not None and says_total(label) and row == len(raw.codes) - 1:
            cause = "looks like a row of totals. Remove it"
        elif roles.is_fraction(label) or roles.is_missing(label) or (among_numbers and not is_number[code]):
            cause = "is no class. Give every image a whole number, or every image a name"
        if cause:
            where = f"{raw.location}, {raw.table.row_name(row) if raw.table else f'row {row + 1}'}"
            raise InputError(f"{where}: '{label[:40]}' {cause}. If it is a class, list all in --class-names.")


def build_class_truth(raw: RawLabels, class_names: Mapping[int, str] | None = None) -> ClassTruth:
    """Without numbers or ``class_names``, classes are numbered alphabetically, as most libraries do."""
    names, numbers = class_names or raw.names, numbers_of(raw.labels)
    if numbers is not None and names:
        classes = distinct_names(shifted_to(names, numbers, raw.location))
    elif numbers is not None:
        spelled = zip(numbers, raw.labels, strict=True)
        classes = {number: label if label.isdigit() else str(number) for number, label in spelled}
    else:
        if not names:
            _refuse_strays(raw)
        own = dict(enumerate(sorted(raw.labels)))
        classes = distinct_names(names) if names else own
        matched = match_names(own, classes)
        if lacking := [name for number, name in own.items() if number not in matched]:
            raise InputError(
                f"{raw.location}: the class names lack {some(lacking, 5)}, or have it twice. Mend them."
            )
        by_name = {name: matched[number] for number, name in own.items()}
        numbers = [by_name[name] for name in raw.labels]
    rows = np.arange(len(raw.codes))
    ids = np.array(sorted(classes))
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


def _class_folders(source: Source) -> dict[str, str]:
    """Each image's class: its folder, below those that all images share."""
    paths = [name.split("/") for name in source.names if image_suffix(name)]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071
    return {"/".join(parts[shared:]): parts[shared] if parts[shared + 1 :] else "" for parts in paths}


def _from_folders(source: Source) -> RawLabels:
    folders = _class_folders(source)
    if not any(folders.values()):
        raise InputError(
            f"{source.location} has no folder of images for each class. Give that, a table or an array."
        )
    if loose := [name for name, folder in folders.items() if not folder]:
        raise InputError(f"{source.location}: {some(loose, 3)} are in no class's folder. Move them into one.")
    # torchvision's ImageFolder goes through the images in this order.
    paths = sorted(folders, key=lambda path: (folders[path], path.rpartition("/")))
    notes = Notes({"class": "each image's folder"})
    notes.skip("files that are not images", (name for name in source.names if not image_suffix(name)))
    labels, codes = np.unique([folders[path] for path in paths], return_inverse=True)
    return RawLabels(source.location, paths, labels.tolist(), codes, notes, file_names=paths)


def _from_one_hot(values: np.ndarray, location: str) -> np.ndarray:
    is_one_hot = ((values == 1).sum(axis=1) == 1) & ((values == 0).sum(axis=1) == values.shape[1] - 1)
    if not is_one_hot.all():
        raise InputError(
            f"{location}, row {int(is_one_hot.argmin()) + 1}: it does not mark exactly one class. Give each "
            "image one label."
        )
    return values.argmax(axis=1)


def _from_arrays(given: Mapping[str, Any], location: str) -> RawLabels:
    arrays = {name: plain_array(values, location) for name, values in given.items()}
    ids, classes = find_array(arrays, IDS, 1), find_array(arrays, CLASSES, 1)
    free = [name for name in arrays if name not in (ids, classes)]
    main = find_array(arrays, _TRUE_KEYS, 1) or (free[0] if len(free) == 1 else None)
    if main is None:
        raise InputError(f"{location} needs an array named labels. It has: {some(arrays)}.")
    values = arrays[main][:, 0] if arrays[main].shape[1:] == (1,) else arrays[main]
    names = dict(enumerate(texts_of(arrays[classes], len(arrays[classes]), location))) if classes else None
    if values.ndim == 2 and values.size:
        names = names or {i: str(i) for i in range(values.shape[1])}
        values = _from_one_hot(values, location)
    if values.ndim != 1 or not values.size:
        raise InputError(f"{location} has the shape {values.shape}. Give one label for each image.")
    images = texts_of(arrays[ids], len(values), f"{location}, '{ids}'") if ids else None
    return RawLabels(location, images, *factorize_labels(values, location), Notes(), names)


def _names_beside(table: Table, column: int, labels: list[str], codes: np.ndarray) -> dict[int, str] | None:
    """The name of each class number, if ``column`` has one name for each."""
    names, name_codes = table.factorize(column, required=False)
    keys = [class_key(name) for name in names]
    pairs = list(zip(codes.tolist(), name_codes.tolist(), strict=True))
    if "" in names or len({(code, keys[name]) for code, name in pairs}) >= 2 * len(labels):
        return None
    first: dict[int, int] = {}
    for row, (code, name) in enumerate(pairs):
        if keys[first.setdefault(code, name)] != keys[name]:
            raise InputError(
                f"{table.where(row, column)}: class {labels[code]} is called both '{names[first[code]]}' and "
                f"'{names[name]}'. Give each class one name, or remove the column."
            )
    return {number: names[first[code]] for code, number in enumerate(numbers_of(labels) or ())}


def _from_table(table: Table) -> RawLabels:
    if roles.has_boxes(table.keys):
        raise boxes_refused(table.location)
    id_columns = find_id_columns(table)
    free = other_columns(table, id_columns)
    whole = [i for i in free if not (roles.is_fractional(table, i) or roles.ASIDE.fullmatch(table.keys[i]))]
    headed = table.find_all(_TRUE_KEYS)
    fitting = table.named("label")[:1] or [i for i in headed if i in free]
    fitting = fitting or (free if len(free) == 1 else headed)  # One that is empty is found, and then refused.
    if not fitting and len(whole) == 1 and not roles.is_unique(table, whole[0]):
        fitting = whole
    if fitting and free and not id_columns and free[0] not in fitting and roles.is_unique(table, free[0]):
        id_columns = free[:1]
        drop_totals(table, id_columns[0], _TRUE_KEYS)
    ids = image_ids(table, id_columns)
    used, names = {"image": id_columns[:1] if ids else []}, None
    if fitting:
        # Beside a column of names, one of numbers gives the classes' ids.
        numeric = [i for i in fitting if numbers_of(table.distinct(i)) is not None]
        main = fitting[0]
        pairs = [(a, b) for a in numeric for b in fitting if main in (a, b) and b not in numeric]
        for number, other in pairs:
            if names := _names_beside(table, other, *table.factorize(number)):
                main, used["class name"] = number, [other]
                break
        labels, codes = table.factorize(main)
        used["class"] = [main]
    elif len(free) > 1 and all(set(table.distinct(i)) <= {"0", "1", "0.0", "1.0"} for i in free):
        names = {n: table.headings[i] for n, i in enumerate(free)}
        used["class"] = free
        labels, codes = factorize_labels(_from_one_hot(table.numbers(free), table.location), table.location)
    else:
        raise table.lacks("needs a column named label", "label=NAME")
    named = (i for i in id_columns if table.keys[i] in FILE or image_suffix(table.texts(i, False)[0]))
    files = list(islice(named, 1))
    used["file name"] = [] if files == used["image"] else files
    file_names = table.texts(files[0], required=False) if files else None
    return RawLabels(table.location, ids, labels, codes, column_notes(table, used), names, file_names, table)


def read_raw_labels(given: ClassInput, named: ColumnRoles) -> RawLabels:
    if isinstance(given, Arrays):
        return _from_arrays(*given)
    if isinstance(given, Frame):
        return _from_table(open_table(given, named))
    with open_source(given) as source:
        if len(source.names) != 1:
            return _from_folders(source)
        file = source.one(source.names[0])
    if holds_arrays(file):
        return _from_arrays(read_arrays(file), file.location)
    return _from_table(open_table(file, named))


def is_class_truth(truth: object, named: ColumnRoles = NO_ROLES) -> bool:
    """Whether a truth is plainly one for classifiers. Formats that only boxes come in are not opened."""
    (given,) = class_inputs(truth, "truth", is_truth=True)
    if isinstance(given, Arrays) or (isinstance(given, str) and suffix(given) in ARRAY_SUFFIXES):
        return True
    with suppress(InputError):  # The reader for boxes reports it.
        if isinstance(given, Frame):
            table = open_table(given, named, may_be_empty=True)
            return hasattr(truth, "to_frame") or _has_labels_alone(table)  # A Series has no room for boxes.
        if suffix(given) in (*TABLE_SUFFIXES, ".zip") or os.path.isdir(given):
            with open_source(given) as source:
                if len(source.names) == 1 and source.ending(*TABLE_SUFFIXES):
                    file = source.one(source.names[0])
                    return _has_labels_alone(open_table(file, named, may_be_empty=True))
                folders = set(_class_folders(source).values())
                annotated = source.ending(*TABLE_SUFFIXES, ".json", ".xml", ".txt", ".yaml", ".yml")
                return not annotated and len(folders) > 1 and not folders & _SPLITS
    return False


def _has_labels_alone(table: Table) -> bool:
    """Any column of fractions might be a box's, under a heading that is not known."""
    keys = set(table.keys)
    if roles.has_boxes(table.keys) or keys & {"x", "left", "w"} or not keys & (set(_TRUE_KEYS) - {"y"}):
        return False
    others = [i for i, key in enumerate(table.keys) if key not in roles.CONFIDENCE]
    return not any(roles.is_fractional(table, i) for i in others) or len(table.keys) == 1
