"""Tables in memory: a pandas DataFrame or an Arrow table, given in place of a file."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pyarrow as pa

from ..data.errors import InputError
from .archives import File, read_file
from .paths import PathLike

if TYPE_CHECKING:
    import pandas as pd


class Frame(NamedTuple):
    """``location`` names the table in messages."""

    data: Any
    location: str


#: What a user may give for a table.
Input: TypeAlias = "PathLike | pd.DataFrame | pa.Table | Frame"


def as_input(value: Input, what: str) -> str | Frame:
    """A path as text, or a table in memory. ``what`` says what it holds, such as ``costs``."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Frame):
        return value
    if hasattr(value, "to_frame"):  # a Series
        value = value.to_frame()
    if not hasattr(value, "__arrow_c_stream__"):
        raise InputError(f"{what} is a {type(value).__name__}. Give a path, a DataFrame or an Arrow table.")
    return Frame(value, f"The table of {what}")


def location_of(source: str | Frame) -> str:
    return source if isinstance(source, str) else source.location


def open_input(value: Input, what: str) -> File | Frame:
    source = as_input(value, what)
    return read_file(source) if isinstance(source, str) else source


def frame_columns(data: Any, with_index: bool) -> tuple[list[str], list[pa.Array]]:
    """The headings and columns. ``with_index``, a DataFrame's index levels follow as columns.

    A level without a name gets an empty heading if it holds text. If it holds numbers, it only counts rows.
    """
    if not hasattr(data, "iloc"):
        table = data if isinstance(data, pa.Table) else pa.table(data)  # which imports pandas
        return table.column_names, [column.combine_chunks() for column in table.columns]
    columns = [(str(heading), values) for heading, values in data.items()]
    for level, name in enumerate(data.index.names if with_index else ()):
        values = data.index.get_level_values(level)
        heading = "" if name is None and values.inferred_type in ("string", "categorical") else name
        if heading is not None and heading not in data.columns:
            columns.append((str(heading), values))
    return [heading for heading, _ in columns], [_to_arrow(values) for _, values in columns]


def _to_arrow(values: Any) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    except (pa.ArrowException, OverflowError, TypeError):
        # Mixed types, paths or tensors: each cell becomes the text that a CSV file would hold.
        cells = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in values)
        texts = ["" if missing else str(cell) for cell, missing in zip(cells, values.isna(), strict=True)]
        return pa.array(texts, pa.string())
