"""The truth for classifiers: a table of ids and labels, an array, or a folder for each class."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ...data.arrays import plain_array
from ...data.errors import InputError, some
from ...data.names import class_key, image_suffix
from ...files.archives import Source, open_source
from ...files.arrays import holds_arrays, read_arrays
from ...files.frames import Frame
from ...files.image_columns import FILE
from ...files.notes import Notes
from ...files.paths import suffix
from ...files.table import Table
from ...files.text import whole_number
from ...files.totals import drop_totals
from . import columns as roles
from .arrays import CLASSES, IDS, factorize_labels, find_array, texts_of
from .files import Arrays, ClassInput, class_inputs
from .header import open_table
from .labels import RawLabels, numbers_of

_TABLES = (".csv", ".tsv", ".parquet", ".pq")
_LABEL = (*roles.TRUE, *roles.CLASS_NUMBER, *roles.CLASS_NAME)
#: Folders of these names divide a data set, and are no classes.
_SPLITS = {"train", "val", "valid", "validation", "test", "images", "train2017", "val2017"}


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
    is_one_hot = (values == 1).sum(axis=1) * ((values == 0).sum(axis=1) == values.shape[1] - 1) == 1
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
    main = find_array(arrays, _LABEL, 1) or (free[0] if len(free) == 1 else None)
    if main is None:
        raise InputError(f"{location} needs an array named labels. It has: {some(arrays)}.")
    values = arrays[main][:, 0] if arrays[main].shape[1:] == (1,) else arrays[main]
    names = dict(enumerate(texts_of(arrays[classes], len(arrays[classes]), location))) if classes else None
    if values.ndim == 2 and values.size:
        names, values = names or {i: str(i) for i in range(values.shape[1])}, _from_one_hot(values, location)
    if values.ndim != 1 or not values.size:
        raise InputError(f"{location} has the shape {values.shape}. Give one label for each image.")
    images = texts_of(arrays[ids], len(values), f"{location}, '{ids}'") if ids else None
    return RawLabels(location, images, *factorize_labels(values, location), Notes(), names)


def _names_beside(table: Table, column: int, labels: list[str], codes: np.ndarray) -> dict[int, str] | None:
    """The name of each class number, if ``column`` has one name for each."""
    names, name_codes = table.factorize(column, required=False)
    keys = [class_key(name) for name in names]
    if "" in names or len(
        {(code, keys[name]) for code, name in zip(codes.tolist(), name_codes.tolist(), strict=True)}
    ) >= 2 * len(labels):
        return None
    first: dict[int, int] = {}
    for row, (code, name) in enumerate(zip(codes.tolist(), name_codes.tolist(), strict=True)):
        if keys[first.setdefault(code, name)] != keys[name]:
            raise InputError(
                f"{table.where(row, column)}: class {labels[code]} is called both '{names[first[code]]}' and "
                f"'{names[name]}'. Give each class one name, or remove the column."
            )
    return {number: names[first[code]] for code, number in enumerate(numbers_of(labels) or ())}


def _from_table(table: Table) -> RawLabels:
    if roles.has_boxes(table.keys):
        raise roles.boxes_refused(table.location)
    id_columns = roles.id_columns(table)
    free = [i for i in range(len(table.keys)) if i not in id_columns and not table.blank(i).all()]
    fitting = [i for key in _LABEL for i in free if table.keys[i] == key] or (free if len(free) == 1 else [])
    if (
        len(free) == 2
        and not id_columns
        and len(fitting) == 1
        and fitting != free[:1]
        and len(table.factorize(free[0])[0]) == len(table)
    ):
        id_columns = free[:1]
        drop_totals(table, id_columns[0], _LABEL)
    ids = roles.image_ids(table, id_columns)
    used, names = {"image": id_columns[:1] if ids else []}, None
    if fitting:
        # Beside a column of names, one of numbers gives the classes' ids.
        numeric = [
            i for i in fitting if all(whole_number(t) is not None for t in table.factorize(i, False)[0])
        ]
        main = fitting[0]
        for number, other in (
            (a, b) for a in numeric for b in fitting if main in (a, b) and b not in numeric
        ):
            if names := _names_beside(table, other, *table.factorize(number)):
                main, used["class name"] = number, [other]
                break
        (labels, codes), used["class"] = table.factorize(main), [main]
    elif len(free) > 1 and all(set(table.factorize(i, False)[0]) <= {"0", "1", "0.0", "1.0"} for i in free):
        names, used["class"] = {n: table.headings[i] for n, i in enumerate(free)}, free
        labels, codes = factorize_labels(_from_one_hot(table.numbers(free), table.location), table.location)
    else:
        raise InputError(
            f"{table.location} needs a column named label. Its columns are: {some(table.headings, 20)}."
        )
    files = next(
        (i for i in id_columns if table.keys[i] in FILE or image_suffix(table.texts(i, False)[0])), None
    )
    used["file name"] = [] if files is None or [files] == used["image"] else [files]
    notes = Notes({role: some((table.headings[i] for i in at), 3) for role, at in used.items() if at})
    taken = {i for columns in used.values() for i in columns}
    notes.skip("columns", (heading for i, heading in enumerate(table.headings) if heading and i not in taken))
    notes.skip_all(table.skipped)
    file_names = None if files is None else table.texts(files, required=False)
    return RawLabels(table.location, ids, labels, codes, notes, names, file_names, table)


def read_raw_labels(given: ClassInput) -> RawLabels:
    if isinstance(given, Arrays):
        return _from_arrays(*given)
    if isinstance(given, Frame):
        return _from_table(open_table(given))
    with open_source(given) as source:
        if len(source.names) != 1:
            return _from_folders(source)
        file = source.one(source.names[0])
    return (
        _from_arrays(read_arrays(file), file.location)
        if holds_arrays(file)
        else _from_table(open_table(file))
    )


def is_class_truth(truth: object) -> bool:
    """Whether a truth is plainly one for classifiers. Formats that only boxes come in are not opened."""
    (given,) = class_inputs(truth, "truth", is_truth=True)
    if isinstance(given, Arrays) or (isinstance(given, str) and suffix(given) in (".npy", ".npz")):
        return True
    with suppress(InputError):  # The reader for boxes reports it.
        if isinstance(given, Frame):
            table = open_table(given)
            return hasattr(truth, "to_frame") or _has_labels_alone(table)  # A Series has no room for boxes.
        if suffix(given) in (*_TABLES, ".zip") or os.path.isdir(given):
            with open_source(given) as source:
                if len(source.names) == 1 and source.ending(*_TABLES):
                    return _has_labels_alone(open_table(source.one(source.names[0])))
                folders = set(_class_folders(source).values())
                annotated = source.ending(*_TABLES, ".json", ".xml", ".txt", ".yaml", ".yml")
                return not annotated and len(folders) > 1 and not folders & _SPLITS
    return False


def _has_labels_alone(table: Table) -> bool:
    """Any column of fractions might be a box's, under a heading that is not known."""
    if (
        roles.has_boxes(table.keys)
        or not set(table.keys) & set(_LABEL) - {"y"}
        or {"x", "left", "w"} & set(table.keys)
    ):
        return False
    return (
        not any(
            roles.is_fractional(table, i)
            for i in range(len(table.keys))
            if table.keys[i] not in roles.CONFIDENCE
        )
        or len(table.keys) == 1
    )
