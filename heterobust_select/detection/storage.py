"""A pool of detectors: the tables of its boxes, and carrying them over to a new truth."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
from msgspec import UNSET
from msgspec.structs import replace

from ..data.names import lookup
from ..data.options import BOXES, Shape
from ..data.truth import Correctness
from ..files.arrow import coded, decoded, table_of, to_arrow, to_numpy
from ..pool import tables
from ..pool.manifest import CLEAN, Derived, PredictionsRecord
from ..pool.stored import NewPredictions, StoredPool
from ..tasks import TASKS
from .data import BoxTruth, Detections, Reading, from_xywh
from .metrics.evaluator import Evaluator
from .metrics.metric import get_metric
from .shapes.kinds import OUTLINES
from .shapes.outlines import Outlines


class DetectionsRecord(PredictionsRecord, frozen=True, kw_only=True):
    reading: Reading = Reading()

    @property
    def lowest_score(self) -> float | None:
        return self.reading.min_score


@dataclass(frozen=True, kw_only=True)
class NewDetections(NewPredictions):
    """``coverage`` lists the images that the model was run on, and ``exact`` says that this is known."""

    task = "detection"
    kind: str = "detection"
    detections: Detections
    coverage: Sequence[str]
    exact: bool
    reading: Reading


class DetectorPool(StoredPool[DetectionsRecord]):
    task = TASKS["detection"]
    format_version = 1
    record_type = DetectionsRecord
    matching_rules: ClassVar = {
        "coco": "pycocotools, IoU 0.5, 100 per image and class",
        "voc07": "VOC devkit, IoU 0.5",
    }
    truth: BoxTruth

    def detections(self, model: str, condition: str = CLEAN) -> Detections:
        run = self.predictions_record(model, condition)
        return self._load(
            [run.detections],
            lambda table: _detections_of(table, self._outlines_of(table)),
            self._remedy(model, condition),
        )

    @property
    def shape(self) -> Shape:
        return self.manifest.truth.shape or BOXES

    def _outlines_of(self, table: pa.Table) -> Outlines | None:
        return None if self.shape == BOXES else OUTLINES[self.shape].from_table(table)

    @staticmethod
    def truth_tables(truth: BoxTruth) -> dict[str, pa.Table]:
        columns = tables.truth_columns(truth)
        columns["images"] |= {"width": truth.image_sizes[:, 0], "height": truth.image_sizes[:, 1]}
        columns["objects"] |= _box_columns(truth.boxes, truth.sizes, truth.outlines)
        columns["objects"] |= {"area": truth.area, "crowd": truth.crowd, "difficult": truth.difficult}
        return {name: table_of(own) for name, own in columns.items()}

    def truth_of(self, images: pa.Table, classes: pa.Table, objects: pa.Table) -> BoxTruth:
        boxes, sizes = _boxes_of(objects)
        return BoxTruth(
            metric=self.manifest.truth.metric,
            **tables.truth_fields(images, classes, objects),
            image_sizes=np.column_stack([to_numpy(images["width"]), to_numpy(images["height"])]),
            boxes=boxes,
            sizes=sizes,
            area=to_numpy(objects["area"]),
            crowd=np.array(objects["crowd"].to_pylist(), bool),
            difficult=np.array(objects["difficult"].to_pylist(), bool),
            outlines=self._outlines_of(objects),
        )

    def store(self, new: NewDetections, compact: bool) -> DetectionsRecord:
        lowest = float(new.detections.scores.min()) if len(new.detections) else None
        detections, reading = _fit_to_truth(new.detections, new.reading, new.runner is not None, self.truth)
        return DetectionsRecord(
            source=new.source,
            reading=replace(reading, min_score=lowest),
            detections=tables.write_table(self.path, "detections", _detections_table(detections), compact),
            coverage=tables.write_coverage(self.path, new.coverage),
            exact=new.exact,
            rows=len(new.detections),
            derived=self._derive(detections, new.coverage),
        )

    def match(self, model: str, condition: str) -> Correctness:
        return self._evaluator().match(self.detections(model, condition))[1]

    def rescored(self, model: str, condition: str, before: StoredPool) -> DetectionsRecord:
        run = self.predictions_record(model, condition)
        found, reading = self.detections(model, condition), run.reading
        if found.outlines:
            sizes = lookup(self.truth.image_sizes, self.truth.locate(found)[0], 0)
            found.outlines.check_sizes(
                sizes, lambda row: f"'{model}', image {found.image_ids[found.image[row]]}"
            )
        if reading.one_based or before.manifest.truth.metric != "voc07":
            found, reading = _fit_to_truth(found, reading, self.record(model).runner is not None, self.truth)
        if reading != run.reading:
            file = tables.write_table(self.path, "detections", _detections_table(found))
            run = replace(run, reading=reading, detections=file)
        return replace(run, derived=self._derive(found, self.coverage(model, condition)))

    def _evaluator(self) -> Evaluator:
        return Evaluator(self.truth, get_metric(self.truth.metric))

    def _derive(self, detections: Detections, coverage: Sequence[str]) -> Derived:
        matches, correctness = self._evaluator().match(detections)
        rule, outlines = self.matching_rules[self.truth.metric], self.truth.outlines
        return Derived(
            correctness=tables.write_correctness(self.path, self.truth, correctness),
            rule=f"{rule}, on {outlines.plural}" if outlines else rule,
            map=matches.on(self.truth.image_mask(coverage)).map(),
        )


def _box_columns(boxes: np.ndarray, sizes: np.ndarray, outlines: Outlines | None) -> dict[str, object]:
    # x2 and y2 are null unless x + w misses the corner by a last bit, which could change a VOC match.
    implied = boxes[:, :2] + sizes == boxes[:, 2:]
    return {
        **dict(zip("xywh", (*boxes[:, :2].T, *sizes.T), strict=True)),
        "x2": to_arrow(boxes[:, 2], implied[:, 0]),
        "y2": to_arrow(boxes[:, 3], implied[:, 1]),
        **(outlines.columns() if outlines else {}),
    }


def _boxes_of(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    boxes, sizes = from_xywh(np.column_stack([to_numpy(table[name]) for name in "xywh"]))
    for side, name in ((2, "x2"), (3, "y2")):
        corner = to_numpy(table[name])
        np.copyto(boxes[:, side], corner, where=~np.isnan(corner))
    return boxes, sizes


def _detections_table(detections: Detections) -> pa.Table:
    return table_of(
        {
            "image_id": coded(detections.image, detections.image_ids),
            "label": coded(detections.label, detections.class_names),
            "score": detections.scores,
            **_box_columns(detections.boxes, detections.sizes, detections.outlines),
        }
    )


def _detections_of(table: pa.Table, outlines: Outlines | None) -> Detections:
    if not len(table):
        return dataclasses.replace(Detections.join([]), outlines=outlines)
    (image_ids, image), (class_names, label) = decoded(table, "image_id"), decoded(table, "label")
    scores = to_numpy(table["score"])
    return Detections(image_ids, class_names, image, label, *_boxes_of(table), scores, outlines)


def counts_from_one(truth: BoxTruth) -> bool:
    """Many tools write VOC XML from 0. A corner at 0, or corners between pixels, give them away."""
    return truth.metric == "voc07" and truth.boxes.min() >= 1 and float(np.mean(truth.boxes % 1 == 0)) >= 0.99


def _fit_to_truth(
    detections: Detections, reading: Reading, was_run: bool, truth: BoxTruth
) -> tuple[Detections, Reading]:
    """The boxes in the truth's convention, and the reading that says so. ``was_run`` is by this package.

    VOC counts pixels from 1, and a box includes its last one: what others call 10 to 30 is 11 to 30 there.
    A model's boxes are moved to match only where its own convention is known.
    """
    from_zero = was_run or reading.normalized or reading.from_masks or bool(reading.resized)
    wanted = from_zero and counts_from_one(truth)
    if wanted == bool(reading.one_based):
        return detections, reading
    return detections.shift_origin(1 if wanted else -1), replace(reading, one_based=wanted or UNSET)
