"""Lists of class names."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import yaml

from ..data.errors import InputError
from .archives import File, read_file
from .coco_lists import Lists
from .json import JsonFile, is_json
from .paths import PathLike, suffix
from .text import as_id, stripped_lines, whole_number

_MOST_CLASSES = 1_000_000
#: A file of class names, the names in label order, or the names by number.
ClassNames = PathLike | Sequence[str] | Mapping[int, str]


def read_yaml(file: File) -> dict[Any, Any]:
    try:
        # Every scalar stays text, so that a class called "no" or "on" keeps its name.
        document = yaml.load(file.text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{file.location} is not valid YAML ({' '.join(str(error).split())}). Mend it."
        ) from error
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
            names = document.as_type(Lists).class_names(file.location)
        elif isinstance(names, dict):
            names = names.get("id2label", names.get("names", names))
    else:
        names = {i: name for i, name in enumerate(stripped_lines(file.text.lstrip())) if name}
    return _numbered(names, file.location)


def _numbered(names: Any, location: str) -> dict[int, str]:
    listed = enumerate(names) if isinstance(names, Iterable) and not isinstance(names, str) else ()
    table = {
        whole_number(str(n)): name for n, name in (names.items() if isinstance(names, Mapping) else listed)
    }
    if not table or None in table or not all(isinstance(name, str | int) for name in table.values()):
        raise InputError(f"{location} holds no list of class names. Give one name to a line, in label order.")
    return {number: as_id(name) for number, name in table.items() if number is not None}


def read_class_names(names: ClassNames) -> dict[int, str]:
    if isinstance(names, str | os.PathLike):
        return class_names_in(read_file(names))
    return _numbered(names, "class_names")
