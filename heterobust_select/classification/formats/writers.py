"""One class for each image, as a table, JSON or arrays."""

import io
import os
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from ...data.errors import InputError
from ...files.json import write_json_rows
from ...files.paths import ARRAY_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, PathLike, suffix
from ...files.table import write_columns
from ...files.writing import check_compression, compressing
from ..data import ClassOutputs

_WRITTEN_AS = {
    **dict.fromkeys(TABLE_SUFFIXES, "table"),
    **dict.fromkeys(JSON_SUFFIXES, "json"),
    **dict.fromkeys(ARRAY_SUFFIXES, "arrays"),
}


def class_format(out: PathLike, has_probabilities: bool) -> str:
    """What is written to this file: ``table``, ``json`` or ``arrays``."""
    check_compression(out)
    ending = suffix(out)
    if ending not in _WRITTEN_AS:
        raise InputError(
            f"Cannot tell what to write to {os.fspath(out)}. End it in one of {', '.join(_WRITTEN_AS)}."
        )
    if ending == ".npy" and not has_probabilities:
        raise InputError("This team's one member gives no probabilities to write to .npy. Write a table.")
    return _WRITTEN_AS[ending]


def write_arrays(out: PathLike, arrays: Mapping[str, Any], probs: IO[bytes], kind: np.dtype) -> None:
    """``probs`` holds the numbers of an (ids, classes) table, or nothing. A ``.npy`` file gets only that."""

    def write_probs(file: IO[bytes]) -> None:
        shape = len(arrays["ids"]), len(arrays["classes"])
        np.lib.format.write_array_header_1_0(
            file, {"descr": kind.str, "fortran_order": False, "shape": shape}
        )
        probs.seek(0)
        shutil.copyfileobj(probs, file)

    with compressing(out) as stream:
        if suffix(out) == ".npy":
            return write_probs(stream)
        # Python's compressed files claim that they can go back, and then cannot.
        with zipfile.ZipFile(SimpleNamespace(write=stream.write, flush=stream.flush), "w") as archive:
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, values)
            if probs.seek(0, os.SEEK_END):
                with archive.open("probs.npy", "w", force_zip64=True) as file:
                    write_probs(file)


def write_classes(out: PathLike, ids: Sequence[str], fused: ClassOutputs, classes: Mapping[int, str]) -> None:
    """``classes`` are the names by id, in the order of ``fused``."""
    names = list(classes.values())
    class_id = np.array(list(classes), np.int64)[fused.label]
    confidence: dict[str, Any] = {} if fused.confidence is None else {"confidence": fused.confidence}
    if suffix(out) in ARRAY_SUFFIXES:
        probs = np.empty(0) if fused.probabilities is None else fused.probabilities
        arrays = {"ids": ids, "classes": names, "pred": class_id, **confidence}
        return write_arrays(out, arrays, io.BytesIO(probs.tobytes()), probs.dtype)
    columns: dict[str, Sequence[Any]] = {
        "image_id": ids,
        "label": [names[i] for i in fused.label.tolist()],
        "class_id": class_id.tolist(),
        **{heading: values.tolist() for heading, values in confidence.items()},
    }
    if suffix(out) in JSON_SUFFIXES:
        rows = zip(*columns.values(), strict=True)
        write_json_rows(out, [dict(zip(columns, row, strict=True)) for row in rows])
    else:
        write_columns(out, columns)
