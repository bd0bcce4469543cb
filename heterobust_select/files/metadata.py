"""The small lists beside the predictions: class names, image ids, costs, groups and oracle tables.

Each table is read from a path, a DataFrame or an Arrow table.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..data.errors import InputError
from ..data.names import as_shown, merge_spellings
from .archives import File, read_file
from .delimited import Header, find_header, first_rows
from .headings import FRAME, IMAGE, image_column
from .json import CocoLists, Id, JsonFile, is_json
from .paths import PathLike, suffix
from .roles import NO_ROLES, ColumnRoles
from .table import Frame, Input, Table, is_text, load_table, open_input, text_table
from .text import as_id, normalize_heading, stripped_lines, whole_number

_MOST_CLASSES = 1_000_000
#: A file of class names, the names in label order, or the names by number.
ClassNames = PathLike | Sequence[str] | Mapping[int, str]
T = TypeVar("T")

_MODEL_KEYS = ("model", "modelname", "name", "detector", "member")
_COST = ("cost", "costms", "latency", "latencyms", "ms", "time", "timems")
#: Headings under which a higher number is better, where a cost has to be lower.
_NOT_A_COST = re.compile(
    r"fps|qps|\bips\b|hz\b|throughput|(frame.?|^)rate|/\s*s(ec(ond)?)?\b|per.?s(ec(ond)?)?\b|^speed$|speed.?up"
    r"|^(m?ap|acc(uracy)?|f1|score|recall|precision)(?![a-z])"
)
_GROUP = ("group", "groupid", "video", "videoid", "patient", "patientid", "sequence", "scene", "clip")
_ROW_ID = (*IMAGE, "", "index", "row", "object", "objectid", "sample", "sampleid", "unnamed0")


def read_yaml(file: File) -> dict[Any, Any]:
    import yaml  # slow to import

    try:
        # Every scalar stays text, so that a class called "no" or "on" keeps its name.
        document = yaml.load(file.text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{file.location} is not valid YAML ({cause}). Mend it.") from error
    if not isinstance(document, dict):
        raise InputError(f"{file.location} has no 'names'. Give a YOLO data.yaml.")
    return document


def class_names_in(file: File) -> dict[int, str]:
    """Names by number: one to a line from 0, a JSON list or map, COCO categories, or a ``data.yaml``."""
    names: Any
    if suffix(file.name) in (".yaml", ".yml"):
        settings = read_yaml(file)
        classes = min(whole_number(str(settings.get("nc"))) or 0, _MOST_CLASSES)
        names = settings.get("names") or [f"class_{i}" for i in range(classes)]  # as Ultralytics calls them
    elif is_json(file):
        document = JsonFile(file)
        names = document.plain()
        if isinstance(names, dict) and "categories" in names:
            names = document.as_type(CocoLists).class_names(file.location)
        elif isinstance(names, dict):
            names = names.get("id2label", names.get("names", names))
    else:
        names = {i: name for i, name in enumerate(stripped_lines(file.text.lstrip())) if name}
    return _numbered_names(names, file.location)


def _numbered_names(names: Any, location: str) -> dict[int, str]:
    listed = enumerate(names) if isinstance(names, Iterable) and not isinstance(names, str) else ()
    pairs = names.items() if isinstance(names, Mapping) else listed
    table = {whole_number(str(number)): name for number, name in pairs}
    if not table or None in table or not all(isinstance(name, str | int) for name in table.values()):
        raise InputError(f"{location} holds no list of class names. Give one name to a line, in label order.")
    return {number: as_id(name) for number, name in table.items() if number is not None}


def read_class_names(names: ClassNames) -> dict[int, str]:
    if isinstance(names, str | os.PathLike):
        return class_names_in(read_file(names))
    return _numbered_names(names, "class_names")


def _is_delimited(header: Header | None) -> bool:
    """A row that is a header only when split at spaces may as well be a name with a space in it."""
    return header is not None and header.delimiter != " "


def read_ids(ids: Input, roles: ColumnRoles = NO_ROLES) -> list[str]:
    """Image ids: one to a line, a table's image column, a JSON list, or the images of a COCO file."""
    source = open_input(ids, "image ids")

    def is_header(keys: list[str]) -> bool:
        return any(key in IMAGE for key in roles.keys(keys))

    if is_text(source) and is_json(source):
        document = JsonFile(source)
        found = (
            document.as_type(Id) if document.is_list else [i.id for i in document.as_type(CocoLists).images]
        )
    elif not is_text(source) or _is_delimited(find_header(source, is_header)):
        table = load_table(source, is_header, "an image_id column", roles=roles)
        found = image_column(table, table.find(IMAGE) or 0).ids
    else:
        found = [line for line in stripped_lines(source.text) if line and not line.startswith("#")]
    if not found:
        raise InputError(f"{source.location} lists no images. Give one image id or file name to a line.")
    return list(dict.fromkeys(map(as_id, found)))


def _read_pairs(
    source: File | Frame,
    keys: Sequence[str],
    values: Sequence[str],
    names: tuple[str, str],
    advice: str = "",
    roles: ColumnRoles = NO_ROLES,
) -> tuple[Table, int, int]:
    """A table with a column of keys and one of values, and those columns. Two columns need no header."""

    def is_header(row: list[str]) -> bool:
        return bool(set(keys) & set(row)) and (bool(set(values) & set(row)) or len(row) == 2)

    if is_text(source) and not roles and not _is_delimited(find_header(source, is_header)):
        for delimiter in "\t;, ":
            rows = [row.headings for row in first_rows(source, delimiter)]
            pairs = rows and all(len(row) == 2 and all(row) for row in rows)
            if pairs and not is_header([normalize_heading(cell) for cell in rows[0]]):
                return text_table(source, Header(0, delimiter, list(names))), 0, 1

    def missing(row: list[str]) -> str:
        wanted = zip(names, (keys, values), strict=True)
        return " and ".join(f"the column {name}" for name, usual in wanted if not set(usual) & set(row))

    table = load_table(source, is_header, missing, names[0], advice, roles)
    key, value = table.find(keys) or 0, table.find(values)
    return table, key, 1 - key if value is None else value


def _typable(names: list[str]) -> list[str]:
    """Without the no-break spaces and invisible marks that come with pasted text."""
    return [name if name.isprintable() else as_shown(name) for name in names]


def _one_value_each(table: Table, keys: list[str], value: int, values: list[T]) -> dict[str, T]:
    found: dict[str, T] = {}
    for row, (name, entry) in enumerate(zip(keys, values, strict=True)):
        if found.setdefault(name, entry) != entry:
            where = table.where(row, value)
            raise InputError(f"{where}: '{name}' is listed twice, with {found[name]} and {entry}. Keep one.")
    return found


def read_costs(costs: Input) -> dict[str, float]:
    """Each model's cost, from a table with the columns ``model`` and ``cost``."""
    table, model, cost = _read_pairs(open_input(costs, "costs"), _MODEL_KEYS, _COST, ("model", "cost"))
    if _NOT_A_COST.search(heading := table.headings[cost].strip().lower()):
        raise InputError(
            f"{table.location}: '{heading}' is not a cost, since more of it is better. Give a column named "
            "cost, in which the cheaper model has the lower number: for a rate, 1000 / fps gives ms."
        )
    values = table.numbers([cost])[:, 0]
    if (values < 0).any():
        row = int((values < 0).argmax())
        where = table.where(row, cost)
        raise InputError(f"{where}: it is {values[row]:g}. A cost is a number of at least 0.")
    return _one_value_each(table, _typable(table.texts(model)), cost, values.tolist())


def read_groups(groups: Input, roles: ColumnRoles = NO_ROLES) -> dict[str, str]:
    """Each image's group, from a table with the columns ``image_id`` and ``group``."""
    source = open_input(groups, "groups")
    advice = " Say which is which, as in --columns image=NAME,group=NAME"
    table, image, group = _read_pairs(source, IMAGE, _GROUP, ("image_id", "group"), advice, roles)
    images = image_column(table, image)
    # The group's own column tells images apart only where they go by frame number.
    by_frame = normalize_heading(table.headings[image]) in FRAME
    ids = table.texts(image) if group in images.columns and not by_frame else images.texts()
    return _one_value_each(table, ids, group, merge_spellings(_typable(table.texts(group))))


def _is_oracle_header(keys: list[str]) -> bool:
    """Most of its cells are filled, which tells it from a title."""
    return sum(key != "" for key in keys) > max(1, len(keys) // 2)


def _is_row_id(table: Table, column: int) -> bool:
    if table.keys[column] in _ROW_ID or table.headings[column].startswith("__index_level"):
        return True
    # More than four distinct values cannot all be spellings of 0 and 1.
    return column == 0 and len(table.distinct(0)) == len(table) and len(table) > 4


def read_oracle(oracle: Input) -> tuple[list[str], np.ndarray]:
    """The classifiers' names, and (classifiers, objects) whether each is right."""
    source = open_input(oracle, "correctness")
    needed = "one column of 0 and 1 for each of two or more classifiers"
    table = load_table(source, _is_oracle_header, needed, index=None)
    columns = [column for column in range(len(table.keys)) if not _is_row_id(table, column)]
    names = [table.headings[column] for column in columns]
    if len(names) < 2 or not len(table):
        raise InputError(f"{table.location} needs two or more classifiers as columns, and objects as rows.")
    if len(set(names)) < len(names) or (is_text(source) and set(table.keys) <= {"0", "1", "true", "false"}):
        raise InputError(
            f"{table.location}: the first row must give each classifier its own name. Add or mend it."
        )
    return names, np.array([table.flags(column) for column in columns])
