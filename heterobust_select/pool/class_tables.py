"""The Parquet files of a pool of classifiers: their columns, and reading and writing them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.class_outputs import NO_CLASS, ClassOutputs
from ..data.class_reading import ClassReading
from ..data.labels import ACCURACY, Labels
from ..files.arrow import coded, decoded, table_of, texts, to_numpy
from ..files.text import whole_number
from ..metrics.evaluator import Correctness

#: Probabilities are read this many rows at a time, so that a large model is never in memory twice.
ROWS_PER_GROUP = 4096


class ModelOutputs(NamedTuple):
    """Outputs as a model gave them: row by row, with positions among its own classes."""

    image_ids: Sequence[str]
    outputs: ClassOutputs


def labels_tables(labels: Labels) -> dict[str, pa.Table]:
    objects = {
        "object_id": labels.object_ids,
        "image_id": coded(labels.image, labels.image_ids),
        "label": coded(labels.label, labels.class_names),
    }
    return {
        "images": table_of({"image_id": texts(labels.image_ids), "file_name": texts(labels.file_names)}),
        "classes": table_of({"class_id": labels.class_ids, "name": texts(labels.class_names)}),
        "objects": table_of(objects),
    }


def positions_in(table: pa.Table, column: str, among: Sequence[str]) -> np.ndarray:
    position = {text: i for i, text in enumerate(among)}
    names, codes = decoded(table, column)
    return np.array([position[text] for text in names], np.int32)[codes]


def labels_of(images: pa.Table, classes: pa.Table, objects: pa.Table) -> Labels:
    image_ids, class_names = images["image_id"].to_pylist(), classes["name"].to_pylist()
    return Labels(
        metric=ACCURACY,
        image_ids=image_ids,
        file_names=images["file_name"].to_pylist(),
        class_ids=to_numpy(classes["class_id"], np.int64),
        class_names=class_names,
        object_ids=to_numpy(objects["object_id"], np.int64),
        image=positions_in(objects, "image_id", image_ids),
        label=positions_in(objects, "label", class_names),
    )


def with_more_classes(truth: Labels, readings: Iterable[ClassReading]) -> Labels:
    """The truth among its own classes and those of some models.

    A further class has the number that names it, or the model's number if that numbers the truth's classes as
    the truth does. Otherwise it gets the next free one.
    """
    classes = truth.names_by_id
    ids = {name: number for number, name in classes.items()}
    for reading in readings:
        own = dict(zip(reading.classes, map(whole_number, reading.labels), strict=True))
        agrees = all(ids[name] == number for name, number in own.items() if name in ids)
        for name in [name for name in own if name not in ids]:
            number = own[name] if agrees and whole_number(name) is None else whole_number(name)
            ids[name] = max(classes) + 1 if number is None or number in classes else number
            classes[ids[name]] = name
    return truth.with_classes(classes) if len(classes) > len(truth.class_names) else truth


def outputs_table(model: ModelOutputs) -> pa.Table:
    label, confidence, probabilities = model.outputs
    columns = {"image_id": texts(model.image_ids), "class": label.astype(np.int32)}
    if confidence is not None:
        columns["confidence"] = confidence.astype(np.float64)
    if probabilities is not None:
        by_class = np.empty(probabilities.shape[::-1], probabilities.dtype)
        for start in range(0, len(label), ROWS_PER_GROUP):
            by_class[:, start : start + ROWS_PER_GROUP] = probabilities[start : start + ROWS_PER_GROUP].T
        columns |= {f"p{i}": values for i, values in enumerate(by_class)}
    return table_of(columns)


def aligned(model: ModelOutputs, classes: Sequence[str], labels: Labels) -> tuple[ClassOutputs, np.ndarray]:
    """The top-1 output on each of the truth's images, and the image of each of the model's rows."""
    image, (own, confidence, _) = labels.images.find_all(model.image_ids), model.outputs
    rows = np.flatnonzero(image >= 0)
    if len(own) and not 0 <= own.min() <= own.max() < len(classes):
        raise ValueError("a label is none of the model's classes")
    label = np.full(len(labels.image_ids), NO_CLASS, np.int32)
    label[image[rows]] = labels.classes.find_all(classes)[own[rows]]
    if confidence is None:
        return ClassOutputs(label), image
    sure = np.full(len(label), 1 / len(labels.class_names))
    sure[image[rows]] = confidence[rows]
    return ClassOutputs(label, sure), image


def outputs_of(
    file: pq.ParquetFile, classes: Sequence[str], labels: Labels, with_probabilities: bool
) -> ClassOutputs:
    """Aligned to the truth's images and classes. Every class is as likely on an image without output."""
    names = [name for name in ("image_id", "class", "confidence") if name in file.schema_arrow.names]
    top = file.read(names, use_threads=False)
    confidence = to_numpy(top["confidence"]) if "confidence" in names else None
    own = ClassOutputs(to_numpy(top["class"], np.int32), confidence)
    outputs, image = aligned(ModelOutputs(top["image_id"].to_pylist(), own), classes, labels)
    if not with_probabilities:
        return outputs
    dtype = np.float64 if file.schema_arrow.field("p0").type == pa.float64() else np.float32
    columns, width = labels.classes.find_all(classes).tolist(), len(labels.class_names)
    probabilities, start = np.full((len(labels.image_ids), width), 1 / width, dtype), 0
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, [f"p{i}" for i in range(len(classes))], use_threads=False)
        block = np.zeros((width, len(table)), dtype)
        for column, values in zip(columns, table.columns, strict=True):
            block[column] = to_numpy(values, dtype)
        images = image[start : start + len(table)]
        probabilities[images[images >= 0]] = block.T[images >= 0]
        start += len(table)
    return outputs._replace(probabilities=probabilities)


def correctness(outputs: ClassOutputs, labels: Labels) -> Correctness:
    """Per object, the top-1 confidence and an IoU of 1 where the model is right, and NaN elsewhere."""
    label, confidence, _ = outputs._replace(probabilities=None).take(labels.image)
    right = np.where(label == labels.label, 1.0, np.nan)
    return Correctness(right if confidence is None else right * confidence, right)
