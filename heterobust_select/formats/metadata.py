"""The small files beside the boxes: image ids, costs, groups and oracle tables."""

from typing import Any

import numpy as np

from ..data.errors import InputError
from ..files.archives import File, PathLike, read_file
from ..files.json import JsonFile, is_json
from ..files.table import Table, find_header, is_parquet, read_table, split_rows
from ..files.text import as_id, decode, normalize_heading, parse_numbers, text_lines
from .box_table import IMAGE, flags
from .coco import Lists

_MODEL = ("model", "modelname", "name", "detector", "member")
_COST = ("cost", "costms", "latency", "latencyms", "ms", "time", "timems")
_GROUP = ("group", "groupid", "video", "videoid", "patient", "patientid", "sequence", "scene")
_ROW_ID = (*IMAGE, "", "index", "row", "object", "objectid", "sample", "sampleid", "unnamed0")


def read_ids(path: PathLike) -> list[str]:
    """Image ids: one to a line, a table's image column, a JSON list, or the images of a COCO file."""
    file = read_file(path)

    def is_header(keys: list[str]) -> bool:
        return any(key in IMAGE for key in keys)

    ids: list[Any]
    if is_json(file):
        document = JsonFile(file)
        ids = (
            document.as_type(int | str | float)
            if document.is_list
            else [i.id for i in document.as_type(Lists).images]
        )
    elif (
        is_parquet(file)
        or (find_header(decode(file.content, file.location), is_header, "") or (0, " "))[1] != " "
    ):
        table = read_table(file, is_header, "an image_id column")
        ids = table.texts(table.find(IMAGE) or 0)
    else:
        ids = [line for line in text_lines(file.content, file.location) if line and not line.startswith("#")]
    if not ids:
        raise InputError(f"{file.location} lists no images. Give one image id or file name to a line.")
    return list(dict.fromkeys(map(as_id, ids)))


def _pairs(file: File, first: tuple[str, ...], second: tuple[str, ...]) -> list[tuple[str, str, str]]:
    """Key, value and place of each row of a table with these two columns, or with two and no header."""

    def is_header(keys: list[str]) -> bool:
        return any(key in first for key in keys) and (any(key in second for key in keys) or len(keys) == 2)

    text = "" if is_parquet(file) else decode(file.content, file.location)
    if text.strip() and (find_header(text, is_header, file.location) or (0, " "))[1] == " ":
        for delimiter in "\t;, ":
            rows = list(split_rows(text, delimiter, file.location))
            if rows and all(len(cells) == 2 and all(cells) for _, cells in rows):
                rows = rows[is_header([normalize_heading(cell) for cell in rows[0][1]]) :]
                return [(key, value, f"{file.location}, line {line}") for line, (key, value) in rows]
    table = read_table(file, is_header, f"the columns {first[0]} and {second[0]}")
    key, value = table.find(first) or 0, table.find(second)
    value = 1 - key if value is None else value
    texts = zip(table.texts(key), table.texts(value), strict=True)
    return [(a, b, table.where(row, value)) for row, (a, b) in enumerate(texts)]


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


def _is_row_id(table: Table, column: int) -> bool:
    if table.keys[column] in _ROW_ID or table.headings[column].startswith("__index_level"):
        return True
    return column == 0 and len(table) > 4 and len(table.factorize(0, required=False)[0]) == len(table)


def read_oracle(path: PathLike) -> tuple[list[str], np.ndarray]:
    """The classifiers' names, and (classifiers, objects) whether each is right."""
    table = read_table(
        read_file(path), _is_oracle_header, "one column of 0 and 1 for each of two or more classifiers"
    )
    columns = [column for column in range(len(table.keys)) if not _is_row_id(table, column)]
    names = [table.headings[column] for column in columns]
    if len(names) < 2 or not len(table):
        raise InputError(f"{table.location} needs two or more classifiers as columns, and objects as rows.")
    if len(set(names)) < len(names) or set(table.keys) <= {"0", "1", "true", "false"}:
        raise InputError(
            f"{table.location}: the first row must give each classifier its own name. Add or mend it."
        )
    return names, np.array([flags(table, column) for column in columns])
