"""A pool of classifiers: the tables of its outputs, and carrying them over to a new truth."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from ..data.names import match_names
from ..data.truth import Correctness
from ..files.arrow import table_of, texts, to_numpy
from ..files.text import whole_number
from ..pool import tables
from ..pool.manifest import CLEAN, Derived, ModelRecord, PredictionsRecord
from ..pool.stored import NewPredictions, StoredPool
from ..pool.tables import DamagedFileError
from ..tasks import TASKS
from .data import ACCURACY, NO_CLASS, ClassOutputs, ClassReading, ClassTruth

#: Probabilities are read this many rows at a time, so that a large model is never in memory twice.
ROWS_PER_GROUP = 4096


# The stored format has a detector's blank reading beside every classifier's own, and a pool's fingerprint
# covers it.
_BLANK_READING = msgspec.Raw(
    b'{"format":"run","matching":"id","box_format":"xyxy","declared":null,"normalized":false,'
    b'"score_scale":1.0,"numbering":"names","labels":{},"min_score":null,"min_pixels":null,'
    b'"background":null,"channels":null}'
)


class DerivedAccuracy(Derived, frozen=True, kw_only=True):
    accuracy: float | msgspec.UnsetType = msgspec.UNSET

    @property
    def value(self) -> float | None:
        return None if self.accuracy is msgspec.UNSET else self.accuracy


class OutputsRecord(PredictionsRecord, frozen=True, kw_only=True):
    """One classifier under one condition. ``classifier`` says how its outputs were read."""

    reading: msgspec.Raw = _BLANK_READING
    derived: DerivedAccuracy | None = None
    classifier: ClassReading

    @property
    def own_reading(self) -> ClassReading:
        return self.classifier

    @property
    def form(self) -> str:
        return self.classifier.form


@dataclass(frozen=True, kw_only=True)
class NewOutputs(NewPredictions):
    """Outputs to store: a row for each of ``image_ids``, with positions among ``reading``'s classes."""

    task = "classification"
    kind: str = "classification"
    image_ids: Sequence[str]
    outputs: ClassOutputs
    reading: ClassReading


class ClassifierPool(StoredPool[OutputsRecord]):
    task = TASKS["classification"]
    format_version = 2
    record_type = OutputsRecord
    matching_rules: ClassVar = {ACCURACY: "top-1"}
    imported_truth: ClassTruth

    @cached_property
    def truth(self) -> ClassTruth:
        """Classes that only a classifier has are among its classes, without images."""
        runs = (run for name in self.models for _, run in sorted(self.record(name).runs.items()))
        return _with_more_classes(self.imported_truth, (run.classifier for run in runs))

    @property
    def other_classes(self) -> list[str]:
        """The classes that only classifiers have, and the imported truth lacks."""
        return sorted(set(self.truth.class_names) - set(self.imported_truth.class_names))

    def class_reading(self, model: str, condition: str = CLEAN) -> ClassReading:
        return self.predictions_record(model, condition).classifier

    def outputs(self, model: str, condition: str = CLEAN, probabilities: bool = True) -> ClassOutputs:
        """A classifier's output on each image of the truth, with ``NO_CLASS`` where it has none.

        Args:
            probabilities: False leaves them out, which is much quicker.
        """
        run, truth = self.predictions_record(model, condition), self.truth
        wanted = probabilities and run.classifier.has_probabilities
        convert = partial(_outputs_of, classes=run.classifier.classes, truth=truth, with_probabilities=wanted)
        return self._load([run.detections], convert, self._remedy(model, condition), tables.open_file)

    @staticmethod
    def truth_tables(truth: ClassTruth) -> dict[str, pa.Table]:
        return {name: table_of(columns) for name, columns in tables.truth_columns(truth).items()}

    def truth_of(self, images: pa.Table, classes: pa.Table, objects: pa.Table) -> ClassTruth:
        return ClassTruth(metric=ACCURACY, **tables.truth_fields(images, classes, objects))

    def store(self, new: NewOutputs, compact: bool) -> OutputsRecord:
        truth = _with_more_classes(self.imported_truth, [new.reading])
        table = _outputs_table(new.image_ids, new.outputs)
        image = truth.images.find_all(new.image_ids)
        return OutputsRecord(
            source=new.source,
            classifier=new.reading,
            detections=tables.write_table(self.path, "outputs", table, rows_per_group=ROWS_PER_GROUP),
            coverage=tables.write_coverage(self.path, new.image_ids),
            exact=True,
            rows=len(new.image_ids),
            derived=self._derive(_aligned(new.outputs, image, new.reading.classes, truth), truth),
        )

    def match(self, model: str, condition: str) -> Correctness:
        return _correctness(self.outputs(model, condition, probabilities=False), self.truth)

    def models_for(self, truth: ClassTruth) -> dict[str, ModelRecord[OutputsRecord]]:
        """With their classes as the new truth calls them."""
        names: dict[str, str] = {}
        with suppress(DamagedFileError):  # Then the truth is being mended, under the same names.
            names = self._new_names(truth)

        def renamed(run: OutputsRecord) -> OutputsRecord:
            classes = [names.get(name, name) for name in run.classifier.classes]
            return replace(run, classifier=replace(run.classifier, classes=classes))

        return {
            name: replace(model, runs={condition: renamed(run) for condition, run in model.runs.items()})
            for name, model in self.manifest.models.items()
        }

    def rescored(self, model: str, condition: str, before: StoredPool) -> OutputsRecord:
        derived = self._derive(self.outputs(model, condition, probabilities=False), self.truth)
        return replace(self.predictions_record(model, condition), derived=derived)

    def correctness_frame(self, condition: str) -> Any:
        frame = super().correctness_frame(condition)
        names = np.array(self.truth.class_names, object)
        predicted = np.empty(len(frame), object)
        for model, rows in frame.groupby("model").indices.items():
            images = self.truth.images.find_all(frame["image_id"].iloc[rows])
            predicted[rows] = names[self.outputs(model, condition, probabilities=False).label[images]]
        return frame.drop(columns="iou").assign(predicted=predicted, correct=frame["score"].notna())

    def _new_names(self, new: ClassTruth) -> dict[str, str]:
        """What a new truth calls the classes: by name, and by id unless the names show that ids changed."""
        before, after = self.truth.names_by_id, new.names_by_id
        matched = match_names(before, after)
        if all(own == other for own, other in matched.items()):
            # The id of a named class that only a model has may be made up, and means nothing to a new truth.
            own = self.imported_truth if self.imported_truth.has_class_names else self.truth
            matched |= {number: number for number in own.names_by_id if number in after}
        return {before[own]: after[other] for own, other in matched.items()}

    def _derive(self, outputs: ClassOutputs, truth: ClassTruth) -> DerivedAccuracy:
        """``outputs`` are aligned to ``truth``."""
        correctness = _correctness(outputs, truth)
        covered = np.count_nonzero(outputs.label != NO_CLASS)
        right = np.count_nonzero(~np.isnan(correctness.score))
        return DerivedAccuracy(
            correctness=tables.write_correctness(self.path, truth, correctness),
            rule=self.matching_rules[ACCURACY],
            map=None,
            accuracy=float(100 * right / covered) if covered else msgspec.UNSET,
        )


def _with_more_classes(truth: ClassTruth, readings: Iterable[ClassReading]) -> ClassTruth:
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


def _outputs_table(image_ids: Sequence[str], outputs: ClassOutputs) -> pa.Table:
    label, confidence, probabilities = outputs
    columns = {"image_id": texts(image_ids), "class": label.astype(np.int32)}
    if confidence is not None:
        columns["confidence"] = confidence.astype(np.float64)
    if probabilities is not None:
        by_class = np.empty(probabilities.shape[::-1], probabilities.dtype)
        for start in range(0, len(label), ROWS_PER_GROUP):
            by_class[:, start : start + ROWS_PER_GROUP] = probabilities[start : start + ROWS_PER_GROUP].T
        columns |= {f"p{i}": values for i, values in enumerate(by_class)}
    return table_of(columns)


def _aligned(own: ClassOutputs, image: np.ndarray, classes: Sequence[str], truth: ClassTruth) -> ClassOutputs:
    """The top-1 output on each of the truth's images. ``image`` has that of each of a model's own rows."""
    if len(own.label) and not 0 <= own.label.min() <= own.label.max() < len(classes):
        raise ValueError("a label is none of the model's classes")
    rows = np.flatnonzero(image >= 0)
    label = np.full(len(truth.image_ids), NO_CLASS, np.int32)
    label[image[rows]] = truth.classes.find_all(classes)[own.label[rows]]
    if own.confidence is None:
        return ClassOutputs(label)
    confidence = np.full(len(label), 1 / len(truth.class_names))
    confidence[image[rows]] = own.confidence[rows]
    return ClassOutputs(label, confidence)


def _outputs_of(
    file: pq.ParquetFile, classes: Sequence[str], truth: ClassTruth, with_probabilities: bool
) -> ClassOutputs:
    """Aligned to the truth's images and classes. Every class is as likely on an image without output."""
    names = [name for name in ("image_id", "class", "confidence") if name in file.schema_arrow.names]
    top = file.read(names, use_threads=False)
    confidence = to_numpy(top["confidence"]) if "confidence" in names else None
    image = truth.images.find_all(top["image_id"].to_pylist())
    outputs = _aligned(ClassOutputs(to_numpy(top["class"], np.int32), confidence), image, classes, truth)
    if not with_probabilities:
        return outputs
    dtype = np.float64 if file.schema_arrow.field("p0").type == pa.float64() else np.float32
    columns = truth.classes.find_all(classes).tolist()
    width = len(truth.class_names)
    probabilities = np.full((len(truth.image_ids), width), 1 / width, dtype)
    start = 0
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, [f"p{i}" for i in range(len(classes))], use_threads=False)
        block = np.zeros((width, len(table)), dtype)
        for column, values in zip(columns, table.columns, strict=True):
            block[column] = to_numpy(values, dtype)
        images = image[start : start + len(table)]
        probabilities[images[images >= 0]] = block.T[images >= 0]
        start += len(table)
    return outputs._replace(probabilities=probabilities)


def _correctness(outputs: ClassOutputs, truth: ClassTruth) -> Correctness:
    """Per object, the top-1 confidence and an IoU of 1 where the model is right, and NaN elsewhere."""
    label, confidence, _ = outputs._replace(probabilities=None).take(truth.image)
    right = np.where(label == truth.label, 1.0, np.nan)
    return Correctness(right if confidence is None else right * confidence, right)
