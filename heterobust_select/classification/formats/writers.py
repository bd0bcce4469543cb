"""One class for each image, as a table, JSON, arrays or a competition's submission."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.errors import InputError
from ...files.delimited import write_rows
from ...files.json import write_json_rows
from ...files.paths import ARRAY_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, PathLike, suffix
from ...files.table import Input, open_input, write_columns
from ...files.text import whole_number
from ...files.writing import check_compression, spreadsheet_text, write_bytes
from ..data import ClassOutputs
from .columns import open_table

_WRITTEN_AS = {
    **dict.fromkeys(TABLE_SUFFIXES, "table"),
    **dict.fromkeys(JSON_SUFFIXES, "json"),
    **dict.fromkeys(ARRAY_SUFFIXES, "arrays"),
}


class SampleSubmission(NamedTuple):
    """The images and headings that a competition expects. ``by_name`` says that classes go by name."""

    ids: list[str] | None = None
    header: Sequence[str] = ("image_id", "label")
    by_name: bool = False


def read_sample_submission(sample: Input) -> SampleSubmission:
    table = open_table(open_input(sample, "ids"))
    if len(table.headings) != 2:
        return SampleSubmission(table.texts(0))
    example = table.texts(1, required=False)[0]
    return SampleSubmission(table.texts(0), table.headings, bool(example) and whole_number(example) is None)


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


def write_submission(
    out: PathLike, ids: Sequence[str], label: np.ndarray, classes: Mapping[int, str], sample: SampleSubmission
) -> None:
    """A competition's scorer reads it, so ids stay as they are, even those that start like a formula."""
    cells = [spreadsheet_text(name) if sample.by_name else number for number, name in classes.items()]
    write_rows(out, sample.header, zip(ids, (cells[i] for i in label.tolist()), strict=True))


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
