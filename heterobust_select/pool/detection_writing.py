"""Storing a detector's boxes, and carrying them over to a new truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ..data.detections import Detections
from ..data.names import image_order
from ..data.reading import Reading
from ..data.truth import Truth
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_metric
from . import tables
from .manifest import CLEAN, Derived, PredictionsRecord, Task
from .stored import MATCHING_RULES, StoredPool
from .voc_pixels import fit_to_truth


@dataclass(frozen=True, kw_only=True)
class NewPredictions:
    """One model's detections under one condition, ready to be stored.

    ``coverage`` lists the images it was run on, and ``exact`` says that this is known, not assumed.
    The other fields are those of ``PredictionsRecord`` and ``ModelRecord``.
    """

    model: str
    detections: Detections
    coverage: Sequence[str]
    exact: bool
    source: str
    reading: Reading
    condition: str = CLEAN
    task: Task = "detection"
    cost: float | None = None
    classes: list[str] | None = None
    runner: dict[str, str | int | float | bool | None] | None = None


def store_detections(folder: Path, new: NewPredictions, truth: Truth, compact: bool) -> PredictionsRecord:
    coverage = sorted(set(new.coverage), key=image_order)
    lowest = float(new.detections.scores.min()) if len(new.detections) else None
    detections, reading = fit_to_truth(new.detections, new.reading, new.runner is not None, truth)
    return PredictionsRecord(
        source=new.source,
        reading=replace(reading, min_score=lowest),
        detections=tables.write_table(folder, "detections", tables.detections_table(detections), compact),
        coverage=tables.write_table(folder, "coverage", tables.coverage_table(coverage)),
        exact=new.exact,
        rows=len(new.detections),
        derived=_derive(folder, detections, coverage, truth),
    )


def rescored_detections(pool: StoredPool, name: str, condition: str, was_voc: bool) -> PredictionsRecord:
    """A model's record under the pool's new truth. ``was_voc`` says that the old truth was VOC's."""
    run, found = pool.predictions_record(name, condition), pool.detections(name, condition)
    reading = run.reading
    if reading.one_based or not was_voc:
        found, reading = fit_to_truth(found, reading, pool.record(name).runner is not None, pool.truth)
    if reading != run.reading:
        file = tables.write_table(pool.path, "detections", tables.detections_table(found))
        run = replace(run, reading=reading, detections=file)
    return replace(run, derived=_derive(pool.path, found, pool.coverage(name, condition), pool.truth))


def _derive(folder: Path, detections: Detections, coverage: Sequence[str], truth: Truth) -> Derived:
    matches, correctness = Evaluator(truth, get_metric(truth.metric)).match(detections)
    return Derived(
        correctness=tables.write_table(folder, "correctness", tables.correctness_table(truth, correctness)),
        rule=MATCHING_RULES[truth.metric],
        map=matches.on(truth.image_mask(coverage)).map(),
    )
