"""Storing a classifier's outputs, and carrying them over to a new truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ..data.class_matching import match_names
from ..data.class_outputs import NO_CLASS, ClassOutputs
from ..data.class_reading import ClassReading
from ..data.labels import ACCURACY, Labels
from ..data.names import image_order
from . import class_tables, tables
from .class_tables import ModelOutputs
from .manifest import CLEAN, Derived, PredictionsRecord, Task
from .stored import MATCHING_RULES, StoredPool


@dataclass(frozen=True, kw_only=True)
class NewOutputs:
    """One classifier's outputs under one condition, ready to be stored. See ``NewPredictions``.

    ``outputs`` has a row for each of ``image_ids``, and positions among the classes of ``reading``.
    """

    model: str
    image_ids: Sequence[str]
    outputs: ClassOutputs
    source: str
    reading: ClassReading
    condition: str = CLEAN
    task: Task = "classification"
    cost: float | None = None
    classes: None = None
    runner: dict[str, str | int | float | bool | None] | None = None


def store_outputs(folder: Path, new: NewOutputs, truth: Labels) -> PredictionsRecord:
    rows, labels = (
        ModelOutputs(new.image_ids, new.outputs),
        class_tables.with_more_classes(truth, [new.reading]),
    )
    coverage = tables.coverage_table(sorted(new.image_ids, key=image_order))
    return PredictionsRecord(
        source=new.source,
        classifier=new.reading,
        detections=tables.write_table(
            folder, "outputs", class_tables.outputs_table(rows), rows_per_group=class_tables.ROWS_PER_GROUP
        ),
        coverage=tables.write_table(folder, "coverage", coverage),
        exact=True,
        rows=len(new.image_ids),
        derived=derive_accuracy(folder, class_tables.aligned(rows, new.reading.classes, labels)[0], labels),
    )


def derive_accuracy(folder: Path, outputs: ClassOutputs, labels: Labels) -> Derived:
    """``outputs`` are aligned to ``labels``."""
    correctness = class_tables.correctness(outputs, labels)
    file = tables.write_table(folder, "correctness", tables.correctness_table(labels, correctness))
    derived = Derived(correctness=file, rule=MATCHING_RULES[ACCURACY], map=None)
    covered = np.count_nonzero(outputs.label != NO_CLASS)
    right = np.count_nonzero(~np.isnan(correctness.score))
    return replace(derived, accuracy=float(100 * right / covered)) if covered else derived


def renamed_classes(pool: StoredPool, new: Labels) -> dict[str, str]:
    """What a new truth calls a pool's classes: by name, and by id unless the names show that ids changed."""
    before, after = pool.labels.names_by_id, new.names_by_id
    matched = match_names(before, after)
    if all(own == other for own, other in matched.items()):
        # The ids of named classes that only a model has may be made up, and mean nothing to the new truth.
        own = pool.imported_labels if pool.imported_labels.has_class_names else pool.labels
        matched |= {number: number for number in own.names_by_id if number in after}
    return {before[own]: after[other] for own, other in matched.items()}


def with_class_names(run: PredictionsRecord, names: dict[str, str]) -> PredictionsRecord:
    reading = run.classifier
    if not reading:
        return run
    return replace(run, classifier=replace(reading, classes=[names.get(c, c) for c in reading.classes]))
