"""The forms in which the public functions take lists and tables, and turning each into one plain form.

The readers of tables are imported on use: they load pyarrow, which a deployed team does without.
"""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from ..data.errors import InputError
from ..data.keywords import keywords_for
from ..data.names import merge_spellings
from ..data.options import OPTIONS, Settings
from .paths import PathLike
from .roles import ColumnRoles, Columns

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

TableLike = Union["pd.DataFrame", "pa.Table", PathLike]
Names = str | Iterable[str | int] | None
Floors = Mapping[str, float] | float | None
CostsLike = Mapping[str, float] | TableLike | None
GroupsLike = Mapping[Any, Any] | TableLike | None
ImageIds = Iterable[str | int] | TableLike | None
#: An array, a tensor or a list; ``(labels, confidence)``; or a dict of arrays with the names of an ``.npz``.
ArrayInput: TypeAlias = Any


def is_table(value: object) -> bool:
    """Whether it is a file's path, a DataFrame or an Arrow table."""
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")


def as_path(keyword: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise _wrong_type(keyword, value, "a path")
    return Path(value)


def require_at_least(lowest: int, **values: int | None) -> None:
    for keyword, value in values.items():
        if value is not None and value < lowest:
            raise InputError(f"{keyword} is {value}. It must be at least {lowest}.")


def as_names(keyword: str, value: Any) -> list[str]:
    """One name, or several."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if value is None or isinstance(value, str):
        return [value] if value else []
    if not isinstance(value, Iterable):
        raise _wrong_type(keyword, value, "a list of names")
    return [str(name) for name in value]


def as_numbers(keyword: str, value: Any) -> list[float]:
    numbers = list(value) if isinstance(value, Iterable) else None
    if numbers is None or not all(isinstance(number, Real) for number in numbers):
        raise _wrong_type(keyword, value, "a list of numbers")
    return [float(number) for number in numbers]


def as_floors(value: Any) -> dict[str, float] | float | None:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if value is None or isinstance(value, int | float):
        return value
    return _numbers_by_name("floors", value, "a number, or a dict of numbers by model")


def as_costs(value: Any) -> dict[str, float] | None:
    if value is None:
        return None
    if is_table(value):
        from .metadata import read_costs

        return read_costs(value)
    return _numbers_by_name("costs", value, "a dict of numbers by model, or a table")


def as_groups(value: Any, columns: Columns = None) -> dict[str, str] | None:
    roles = ColumnRoles(columns)
    if is_table(value):
        from .metadata import read_groups

        found = read_groups(value, roles)
        roles.refuse_unused()
        return found
    if roles:
        raise InputError("--columns names the columns of the table in --groups. Give that too, or neither.")
    if value is None:
        return None
    if not hasattr(value, "items"):
        raise _wrong_type("groups", value, "a dict of groups by image id, or a table")
    groups = {str(image): str(group) for image, group in value.items()}
    return dict(zip(groups, merge_spellings(groups.values()), strict=True))


def as_image_ids(keyword: str, value: Any) -> list[str] | None:
    if value is None:
        return None
    from .metadata import read_ids  # slow to import

    return read_ids(value) if is_table(value) else as_names(keyword, value)


def _numbers_by_name(keyword: str, value: Any, wanted: str) -> dict[str, float]:
    """From a dict or a pandas Series."""
    if not hasattr(value, "items"):
        raise _wrong_type(keyword, value, wanted)
    if odd := [(name, number) for name, number in value.items() if not isinstance(number, Real)]:
        raise InputError(f"{keyword} has {odd[0][1]!r:.80} for '{odd[0][0]}'. It must be {wanted}.")
    return {str(name): float(number) for name, number in value.items()}


def _wrong_type(keyword: str, value: object, wanted: str) -> InputError:
    return InputError(f"{keyword} is {value!r:.80}. It must be {wanted}.")


def settings_of(arguments: Mapping[str, Any]) -> Settings:
    """The options among a public function's arguments, each in its plain form, and the others' defaults."""
    plain = {name: value for name, value in arguments.items() if name in OPTIONS}
    for name in plain.keys() & {"require", "exclude", "classes"}:
        plain[name] = as_names(name, plain[name])
    for name in plain.keys() & {"cascade", "paper", "refit"}:
        plain[name] = bool(plain[name])
    plain["costs"] = as_costs(plain.get("costs"))
    plain["floors"] = as_floors(plain.get("floors"))
    plain["groups"] = as_groups(plain.get("groups"), plain.pop("columns", None))
    plain["holdout_ids"] = as_image_ids("holdout_ids", plain.get("holdout_ids"))
    return Settings._make(type(group)(**keywords_for(type(group), plain)) for group in Settings())
