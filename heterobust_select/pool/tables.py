"""The pool's Parquet files: their columns, and reading and writing them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.boxes import from_xywh
from ..data.detections import Detections
from ..data.errors import InputError
from ..data.files import write_file
from ..data.labels import Labels
from ..data.limits import INPUT_BYTES
from ..data.truth import Truth
from ..files.arrow import coded, decoded, table_of, texts, to_arrow, to_numpy
from ..metrics.evaluator import Correctness
from .class_tables import labels_tables, positions_in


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


def _box_columns(boxes: np.ndarray, sizes: np.ndarray) -> dict[str, object]:
    # x2 and y2 are null unless x + w misses the corner by a last bit, which could change a VOC match.
    implied = boxes[:, :2] + sizes == boxes[:, 2:]
    return {
        **dict(zip("xywh", (*boxes[:, :2].T, *sizes.T), strict=True)),
        "x2": to_arrow(boxes[:, 2], implied[:, 0]),
        "y2": to_arrow(boxes[:, 3], implied[:, 1]),
    }


def _boxes_of(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    boxes, sizes = from_xywh(np.column_stack([to_numpy(table[name]) for name in "xywh"]))
    for side, name in ((2, "x2"), (3, "y2")):
        corner = to_numpy(table[name])
        np.copyto(boxes[:, side], corner, where=~np.isnan(corner))
    return boxes, sizes


def detections_table(detections: Detections) -> pa.Table:
    return table_of(
        {
            "image_id": coded(detections.image, detections.image_ids),
            "label": coded(detections.label, detections.class_names),
            "score": detections.scores,
            **_box_columns(detections.boxes, detections.sizes),
        }
    )


def detections_of(table: pa.Table) -> Detections:
    if not len(table):
        return Detections.join([])
    (image_ids, image), (class_names, label) = decoded(table, "image_id"), decoded(table, "label")
    return Detections(image_ids, class_names, image, label, *_boxes_of(table), to_numpy(table["score"]))


def coverage_table(image_ids: Sequence[str]) -> pa.Table:
    return table_of({"image_id": texts(image_ids)})


def coverage_of(table: pa.Table) -> list[str]:
    return table["image_id"].to_pylist()


def correctness_table(truth: Labels, correctness: Correctness) -> pa.Table:
    missed = np.isnan(correctness.score)
    return table_of(
        {
            "object_id": truth.object_ids,
            "score": to_arrow(correctness.score, missed),
            "iou": to_arrow(correctness.iou, missed),
        }
    )


def correctness_of(table: pa.Table) -> Correctness:
    return Correctness(to_numpy(table["score"]), to_numpy(table["iou"]))


def truth_tables(truth: Labels) -> dict[str, pa.Table]:
    if not isinstance(truth, Truth):
        return labels_tables(truth)
    images = {
        "image_id": texts(truth.image_ids),
        "file_name": texts(truth.file_names),
        "width": truth.image_sizes[:, 0],
        "height": truth.image_sizes[:, 1],
    }
    objects = {
        "object_id": truth.object_ids,
        "image_id": coded(truth.image, truth.image_ids),
        "label": coded(truth.label, truth.class_names),
        **_box_columns(truth.boxes, truth.sizes),
        "area": truth.area,
        "crowd": truth.crowd,
        "difficult": truth.difficult,
    }
    classes = {"class_id": truth.class_ids, "name": texts(truth.class_names)}
    return {"images": table_of(images), "classes": table_of(classes), "objects": table_of(objects)}


def truth_of(metric: str, images: pa.Table, classes: pa.Table, objects: pa.Table) -> Truth:
    image_ids, class_names = images["image_id"].to_pylist(), classes["name"].to_pylist()
    boxes, sizes = _boxes_of(objects)
    return Truth(
        metric=metric,
        image_ids=image_ids,
        file_names=images["file_name"].to_pylist(),
        image_sizes=np.column_stack([to_numpy(images["width"]), to_numpy(images["height"])]),
        class_ids=to_numpy(classes["class_id"], np.int64),
        class_names=class_names,
        object_ids=to_numpy(objects["object_id"], np.int64),
        image=positions_in(objects, "image_id", image_ids),
        label=positions_in(objects, "label", class_names),
        boxes=boxes,
        sizes=sizes,
        area=to_numpy(objects["area"]),
        crowd=np.array(objects["crowd"].to_pylist(), bool),
        difficult=np.array(objects["difficult"].to_pylist(), bool),
    )
