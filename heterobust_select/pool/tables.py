"""The pool's Parquet files: their columns, and reading and writing them."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.errors import InputError
from ..data.limits import INPUT_BYTES
from ..data.names import image_order
from ..data.truth import Correctness, Truth
from ..files.arrow import coded, decoded, table_of, texts, to_arrow, to_numpy
from ..files.writing import write_file


class DamagedFileError(InputError):
    """A data file is missing, or is not what was written."""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def write_table(
    folder: Path, kind: str, table: pa.Table, compact: bool = False, rows_per_group: int | None = None
) -> str:
    """Store a table, and return its file name. ``compact`` trades much time for a little space."""
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        compression_level=19 if compact else 1,
        use_dictionary=["image_id", "label"],
        write_statistics=False,
        row_group_size=rows_per_group,
    )
    content = sink.getvalue().to_pybytes()
    name = f"{kind}-{_digest(content)}.parquet"
    write_file(folder / name, content)
    return name


def read_checked(path: Path, remedy: str) -> bytes:
    """A data file's bytes, checked against the digest in its name."""
    try:
        INPUT_BYTES.check(path.stat().st_size, str(path))
        content = path.read_bytes()
    except OSError as error:
        raise DamagedFileError(f"{path} cannot be read ({error.strerror}). {remedy}") from error
    if not path.stem.endswith(_digest(content)):
        raise DamagedFileError(f"{path} is damaged: its content is not what was written. {remedy}")
    return content


def open_file(path: Path, remedy: str) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(read_checked(path, remedy)))


def read_table(path: Path, remedy: str) -> pa.Table:
    try:
        return open_file(path, remedy).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise DamagedFileError(f"{path} is not a Parquet file ({error}). {remedy}") from error


def write_coverage(folder: Path, image_ids: Iterable[str]) -> str:
    in_order = sorted(set(image_ids), key=image_order)
    return write_table(folder, "coverage", table_of({"image_id": texts(in_order)}))


def coverage_of(table: pa.Table) -> list[str]:
    return table["image_id"].to_pylist()


def write_correctness(folder: Path, truth: Truth, correctness: Correctness) -> str:
    missed = np.isnan(correctness.score)
    columns = {
        "object_id": truth.object_ids,
        "score": to_arrow(correctness.score, missed),
        "iou": to_arrow(correctness.iou, missed),
    }
    return write_table(folder, "correctness", table_of(columns))


def correctness_of(table: pa.Table) -> Correctness:
    return Correctness(to_numpy(table["score"]), to_numpy(table["iou"]))


def _positions_in(table: pa.Table, column: str, among: Sequence[str]) -> np.ndarray:
    position = {text: i for i, text in enumerate(among)}
    names, codes = decoded(table, column)
    return np.array([position[text] for text in names], np.int32)[codes]


def truth_columns(truth: Truth) -> dict[str, dict[str, object]]:
    """The columns that every task's truth has, by table."""
    return {
        "images": {"image_id": texts(truth.image_ids), "file_name": texts(truth.file_names)},
        "classes": {"class_id": truth.class_ids, "name": texts(truth.class_names)},
        "objects": {
            "object_id": truth.object_ids,
            "image_id": coded(truth.image, truth.image_ids),
            "label": coded(truth.label, truth.class_names),
        },
    }


def truth_fields(images: pa.Table, classes: pa.Table, objects: pa.Table) -> dict[str, Any]:
    """The fields of ``Truth`` that ``truth_columns`` stored."""
    image_ids = images["image_id"].to_pylist()
    class_names = classes["name"].to_pylist()
    return {
        "image_ids": image_ids,
        "file_names": images["file_name"].to_pylist(),
        "class_ids": to_numpy(classes["class_id"], np.int64),
        "class_names": class_names,
        "object_ids": to_numpy(objects["object_id"], np.int64),
        "image": _positions_in(objects, "image_id", image_ids),
        "label": _positions_in(objects, "label", class_names),
    }
