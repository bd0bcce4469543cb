"""One class for each image, as a table, JSON or arrays."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...data.errors import InputError
from ...files.json import write_json_rows
from ...files.paths import ARRAY_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, PathLike, suffix
from ...files.table import write_columns
from ...files.writing import check_compression, write_bytes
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


def write_classes(out: PathLike, ids: Sequence[str], fused: ClassOutputs, classes: Mapping[int, str]) -> None:
    """``classes`` are the names by id, in the order of ``fused``."""
    names = list(classes.values())
    class_id = np.array(list(classes), np.int64)[fused.label]
    confidence: dict[str, Any] = {} if fused.confidence is None else {"confidence": fused.confidence}
    if suffix(out) in ARRAY_SUFFIXES:
        stream = io.BytesIO()
        if suffix(out) == ".npy":
            np.save(stream, np.ascontiguousarray(fused.probabilities))
        else:
            probs: dict[str, Any] = {} if fused.probabilities is None else {"probs": fused.probabilities}
            np.savez(stream, ids=ids, classes=names, pred=class_id, **confidence, **probs)
        write_bytes(out, stream.getvalue())
        return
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
