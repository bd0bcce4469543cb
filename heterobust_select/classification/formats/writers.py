"""One class for each image, as a table, JSON, arrays or a competition's submission."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...data.errors import InputError
from ...files.paths import PathLike, suffix
from ...files.table import Input, open_input
from ...files.text import whole_number
from ...files.writing import check_compression, spreadsheet_text, write_bytes, write_rows
from ..data import ClassOutputs
from .columns import open_table

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".parquet", ".pq"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".npy", ".npz"), "arrays"),
}


class SampleSubmission(NamedTuple):
    """``by_name`` says that its classes are names, not numbers."""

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
    ending = suffix(os.fspath(out))
    if ending not in _FORMATS:
        raise InputError(
            f"Cannot tell what to write to {os.fspath(out)}. End it in one of {', '.join(_FORMATS)}."
        )
    if ending == ".npy" and not has_probabilities:
        raise InputError("This team's one member gives no probabilities to write to .npy. Write a table.")
    return _FORMATS[ending]


def write_submission(
    out: PathLike, ids: Sequence[str], label: np.ndarray, classes: Mapping[int, str], sample: SampleSubmission
) -> None:
    """A competition's scorer reads it, so ids stay as they are, even those that start like a formula."""
    cells = [spreadsheet_text(name) if sample.by_name else number for number, name in classes.items()]
    write_rows(out, sample.header, zip(ids, (cells[i] for i in label.tolist()), strict=True))


def write_classes(
    out: PathLike,
    ids: Sequence[str],
    fused: ClassOutputs,
    classes: Mapping[int, str],
    more: Mapping[str, Sequence[Any]] | None = None,
) -> None:
    """``classes`` are the names by id, in the order of ``fused``. ``more`` holds further columns of a
    table."""
    names, ending = list(classes.values()), suffix(os.fspath(out))
    class_id = np.array(list(classes), np.int64)[fused.label]
    if _FORMATS[ending] == "arrays":
        stream = io.BytesIO()
        if ending == ".npy":
            np.save(stream, np.ascontiguousarray(fused.probabilities))
        else:
            arrays = {
                "ids": ids,
                "classes": names,
                "pred": class_id,
                "confidence": fused.confidence,
                "probs": fused.probabilities,
            }
            given: dict[str, Any] = {key: values for key, values in arrays.items() if values is not None}
            np.savez(stream, **given)
        write_bytes(out, stream.getvalue())
        return
    columns: dict[str, Sequence[Any]] = {
        "image_id": ids,
        "label": [names[i] for i in fused.label.tolist()],
        "class_id": class_id.tolist(),
        **({} if fused.confidence is None else {"confidence": fused.confidence.tolist()}),
        **(more or {}),
    }
    if _FORMATS[ending] == "json":
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        encoder = msgspec.json.Encoder()
        write_bytes(out, encoder.encode(rows) + b"\n" if ending == ".json" else encoder.encode_lines(rows))
    elif ending in (".parquet", ".pq"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        stream = io.BytesIO()
        pq.write_table(pa.table(columns), stream)
        write_bytes(out, stream.getvalue())
    else:
        cells = (
            [spreadsheet_text(c) if isinstance(c, str) else c for c in row]
            for row in zip(*columns.values(), strict=True)
        )
        write_rows(out, list(columns), cells)
