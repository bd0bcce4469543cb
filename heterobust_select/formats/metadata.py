"""The small files beside the boxes: image ids, costs, groups, oracle tables and class names."""

import re
from typing import Any

import numpy as np
import yaml

from ..data.errors import InputError
from ..files.archives import File, PathLike, read_file, suffix
from ..files.json import Document, is_json
from ..files.table import Sheet, find_header, is_parquet, read_sheet, split_rows
from ..files.text import decode, key_of, parse_numbers, spelling, whole_number
from .box_table import IMAGE, flags
from .coco import Lists

_MODEL = ("model", "modelname", "name", "detector", "member")
_COST = ("cost", "costms", "latency", "latencyms", "ms", "time", "timems")
_GROUP = ("group", "groupid", "video", "videoid", "patient", "patientid", "sequence", "scene")
_ROW_ID = (*IMAGE, "", "index", "row", "object", "objectid", "sample", "sampleid", "unnamed0")


def _lines(file: File) -> list[str]:
    return [line.strip() for line in re.split(r"\r\n?|\n", decode(file.content, file.place))]


def read_ids(path: PathLike) -> list[str]:
    """Image ids: one to a line, a table's image column, a JSON list, or the images of a COCO file."""
    file = read_file(path)

    def is_header(keys: list[str]) -> bool:
        return any(key in IMAGE for key in keys)

    ids: list[Any]
    if is_json(file):
        document = Document(file)
        ids = (
            document.as_type(int | str | float)
            if document.is_list
            else [i.id for i in document.as_type(Lists).images]
        )
    elif (
        is_parquet(file)
        or (find_header(decode(file.content, file.place), is_header, "") or (0, " "))[1] != " "
    ):
        sheet = read_sheet(file, is_header, "an image_id column")
        ids = sheet.texts(sheet.find(IMAGE) or 0)
    else:
        ids = [line for line in _lines(file) if line and not line.startswith("#")]
    if not ids:
        raise InputError(f"{file.place} lists no images. Give one image id or file name to a line.")
    return list(dict.fromkeys(map(spelling, ids)))


def _pairs(file: File, first: tuple[str, ...], second: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """Key, value and place of each row of a table with these two columns, or with two and no header."""

    def is_header(keys: list[str]) -> bool:
        return any(key in first for key in keys) and (any(key in second for key in keys) or len(keys) == 2)

    text = "" if is_parquet(file) else decode(file.content, file.place)
    if text.strip() and (find_header(text, is_header, file.place) or (0, " "))[1] == " ":
        for delimiter in "\t;, ":
            rows = list(split_rows(text, delimiter, file.place))
            if rows and all(len(cells) == 2 and all(cells) for _, cells in rows):
                rows = rows[is_header([key_of(cell) for cell in rows[0][1]]) :]
                return [(key, value, f"{file.place}, line {line}") for line, (key, value) in rows]
    sheet = read_sheet(file, is_header, f"the columns {first[0]} and {second[0]}")
    key, value = sheet.find(first) or 0, sheet.find(second)
    value = 1 - key if value is None else value
    texts = zip(sheet.texts(key), sheet.texts(value), strict=True)
    return [(a, b, sheet.where(row, value)) for row, (a, b) in enumerate(texts)]


def _once(entries: list[tuple[str, Any, str]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value, where in entries:
        if table.setdefault(key, value) != value:
            raise InputError(f"{where}: '{key}' is listed twice, with {table[key]} and {value}. Keep one.")
    return table


def read_costs(path: PathLike) -> dict[str, float]:
    """Each model's cost, from a table with the columns ``model`` and ``cost``."""
    rows = _pairs(read_file(path), _MODEL, _COST)
    costs = parse_numbers([row[1] for row in rows], lambda i: rows[i][2]).tolist()
    for (name, _, where), cost in zip(rows, costs, strict=True):
        if cost < 0:
            raise InputError(f"{where}: the cost of '{name}' is {cost:g}. A cost is a number of at least 0.")
    return _once([(name, cost, where) for (name, _, where), cost in zip(rows, costs, strict=True)])


def read_groups(path: PathLike) -> dict[str, str]:
    """Each image's group, from a table with the columns ``image_id`` and ``group``."""
    return _once(_pairs(read_file(path), IMAGE, _GROUP))


def _is_oracle_header(keys: list[str]) -> bool:
    return len(keys) > 1 and sum(map(bool, keys)) > max(1, len(keys) // 2)


def _is_row_id(sheet: Sheet, column: int) -> bool:
    if sheet.keys[column] in _ROW_ID or sheet.headings[column].startswith("__index_level"):
        return True
    return column == 0 and len(sheet) > 4 and len(sheet.coded(0, required=False)[0]) == len(sheet)


def read_oracle(path: PathLike) -> tuple[list[str], np.ndarray]:
    """The classifiers' names, and (classifiers, objects) whether each is right."""
    sheet = read_sheet(
        read_file(path), _is_oracle_header, "one column of 0 and 1 for each of two or more classifiers"
    )
    columns = [column for column in range(len(sheet.keys)) if not _is_row_id(sheet, column)]
    names = [sheet.headings[column] for column in columns]
    if len(names) < 2 or not len(sheet):
        raise InputError(f"{sheet.place} needs two or more classifiers as columns, and objects as rows.")
    if len(set(names)) < len(names) or set(sheet.keys) <= {"0", "1", "true", "false"}:
        raise InputError(
            f"{sheet.place}: the first row must give each classifier its own name. Add or mend it."
        )
    return names, np.array([flags(sheet, column) for column in columns])


def read_yaml(file: File) -> dict[Any, Any]:
    try:
        # Every scalar stays text, so that a class called "no" or "on" keeps its name.
        document = yaml.load(decode(file.content, file.place), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{file.place} is not valid YAML ({' '.join(str(error).split())}). Mend it."
        ) from error
    if not isinstance(document, dict):
        raise InputError(f"{file.place} has no 'names'. Give a YOLO data.yaml.")
    return document


def class_names_in(file: File) -> dict[int, str]:
    """Names by number: one to a line from 0, a JSON list or map, COCO categories, or a ``data.yaml``."""
    names: Any
    if suffix(file.name) in (".yaml", ".yml"):
        names = read_yaml(file).get("names")
    elif is_json(file):
        document = Document(file)
        names = document.plain()
        if isinstance(names, dict) and "categories" in names:
            names = document.as_type(Lists).class_names(file.place)
        elif isinstance(names, dict):
            names = names.get("id2label", names.get("names", names))
    else:
        names = _lines(file)
        names = {
            i: name for i, name in enumerate(names[next((i for i, n in enumerate(names) if n), 0) :]) if name
        }
    pairs = enumerate(names) if isinstance(names, list) else names.items() if isinstance(names, dict) else ()
    table = {whole_number(str(number)): name for number, name in pairs}
    if not table or None in table or not all(isinstance(name, str | int) for name in table.values()):
        raise InputError(
            f"{file.place} holds no list of class names. Give one name to a line, in label order."
        )
    return {number: spelling(name) for number, name in table.items() if number is not None}


def read_class_names(path: PathLike) -> dict[int, str]:
    return class_names_in(read_file(path))
