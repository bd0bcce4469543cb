"""A classifier's outputs in any form, told apart by content."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...data.errors import InputError
from ...files.archives import File, open_source, stem
from ...files.arrays import UNNAMED, holds_arrays, pickled, read_arrays
from ...files.frames import Frame, as_input
from ...files.paths import suffix
from .arrays import PAIR, array_outputs
from .columns import boxes_refused
from .header import open_table
from .table import IsClass, RawOutputs, table_outputs

_OUTPUT_FILES = (".npy", ".npz", ".csv", ".tsv", ".parquet", ".pq", ".json", ".jsonl")


class Arrays(NamedTuple):
    """Arrays in memory, by name, as an ``.npz`` has them."""

    arrays: Mapping[str, Any]
    location: str


ClassInput = str | Frame | Arrays


def _is_file_or_table(value: object) -> bool:
    return (
        isinstance(value, str | os.PathLike | Frame)
        or hasattr(value, "__arrow_c_stream__")
        or hasattr(value, "iloc")
    )


def _are_folds(value: object) -> bool:
    """Whether a list holds files or tables, and not labels or the two columns of a top-1 output."""
    if not isinstance(value, list | tuple) or not value or not all(map(_is_file_or_table, value)):
        return False
    if all(isinstance(part, str) for part in value):
        return len(value) == 1 or any(
            suffix(part) in _OUTPUT_FILES or os.path.isfile(part) for part in value[:2]
        )
    return not all(hasattr(part, "to_frame") for part in value)


def _named_arrays(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Mapping):
        if all(np.isscalar(entry) for entry in value.values()):
            return {"ids": list(value), "labels": list(value.values())}
        return None if "annotations" in value else {str(name): entry for name, entry in value.items()}
    if isinstance(value, tuple) and len(value) == 2 and not np.isscalar(value[0]):
        return dict(zip(PAIR, value, strict=True))
    return {UNNAMED: value} if isinstance(value, list | tuple) or hasattr(value, "__array__") else None


def class_inputs(value: Any, what: str, is_truth: bool = False) -> list[ClassInput]:
    """One input, or a model's folds. ``what`` says what it holds, such as ``truth``."""
    if isinstance(value, Arrays):
        return [value]
    if not is_truth and _are_folds(value):
        return [one for part in value for one in class_inputs(part, what)]
    if not _is_file_or_table(value) and (arrays := _named_arrays(value)) is not None:
        return [Arrays(arrays, f"The array of {what}")]
    if hasattr(value, "to_frame") and value.name is None:  # a Series
        value = value.rename("label")
    return [as_input(value, what)]


def _of_file(file: File, is_class: IsClass) -> list[RawOutputs]:
    if holds_arrays(file):
        return array_outputs(read_arrays(file), file.location)
    return table_outputs(open_table(file), is_class)


def read_outputs(given: ClassInput, is_class: IsClass) -> Iterator[RawOutputs]:
    """The models of one input, one at a time. Each file of a folder, pattern or archive is a model."""
    if isinstance(given, Arrays):
        yield from array_outputs(*given)
    elif isinstance(given, Frame):
        yield from table_outputs(open_table(given), is_class)
    else:
        with open_source(given) as source:
            if source.ending(".pkl"):
                raise pickled(source.location)
            names = source.names if len(source.names) == 1 else source.ending(*_OUTPUT_FILES)
            if not names and {suffix(name) for name in source.names} & {".txt", ".xml"}:
                raise boxes_refused(source.location)
            if not names:
                raise InputError(
                    f"{source.location} holds no arrays or tables. Give .npy, .npz, CSV or Parquet."
                )
            for name in names:
                for raw in _of_file(source.one(name), is_class):
                    raw.name = raw.name or (stem(name) if len(names) > 1 else None)
                    yield raw
