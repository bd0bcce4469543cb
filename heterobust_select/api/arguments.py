"""Checks on the arguments of public functions that a type annotation cannot express to ``checked``."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..data.errors import InputError


def as_path(keyword: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{keyword} is {value!r}. It must be a path.")
    return Path(value)


def as_names(keyword: str, value: object) -> list[str]:
    """One name, or several."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{keyword} is {value!r}. It must be a list of names.")
    return list(map(str, names))


def require_at_least(lowest: int, **values: int | None) -> None:
    for keyword, value in values.items():
        if value is not None and value < lowest:
            raise InputError(f"{keyword} is {value}. It must be at least {lowest}.")
