"""Matches detections to one truth under one metric, and gives pycocotools' own summary if asked."""

import contextlib
import io
from typing import Any, NamedTuple

import numpy as np

from ...data.errors import InputError
from ...data.names import lookup
from ...data.truth import Correctness
from ...kernels.compiling import scratch
from ...kernels.sorting import by_group_then_falling, sorting_workspace
from ..data import BoxTruth, Detections
from ..shapes.outlines import Outlines
from .known import Known, overlaps_with
from .matches import Matches
from .matching import LARGEST_AREA, Matcher, MatchScratch, Objects, Outcome, match_cells, match_known
from .metric import BoxMetric
from .overlap import new_box_index

NO_SIZES = np.empty((0, 2))
OFFICIAL = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


class Ranked(NamedTuple):
    """Detections on the truth's images and classes, sorted by cell, falling score and file order."""

    rows: np.ndarray  # positions in the Detections
    cells: np.ndarray  # each row's cell: class * images + image


def distinct_with_offsets(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of sorted ``keys``, and the offsets at which their runs begin and end."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], np.append(starts, len(keys))


class Evaluator:
    """A truth's objects, sorted by cell and ready to be matched under a metric.

    Args:
        classes: A mask of the classes that count. All of them by default.
    """

    def __init__(self, truth: BoxTruth, metric: BoxMetric, classes: np.ndarray | None = None) -> None:
        self.truth, self.metric = truth, metric
        self.classes = np.ones(len(truth.class_names), bool) if classes is None else classes
        self.images = len(truth.image_ids)
        cells = truth.label.astype(np.int64) * self.images + truth.image
        order = np.argsort(cells, kind="stable")
        self._order = order = order[self.classes[truth.label[order]]]
        self._cells = cells[order]
        self._most_objects = int(np.diff(distinct_with_offsets(self._cells)[1]).max(initial=0))

        boxes, sizes, ignored = truth.boxes[order], truth.sizes[order], ~truth.counted[order]
        if metric.voc:
            area, crowd = (boxes[:, 2:] - boxes[:, :2] + 1).prod(axis=1), np.zeros(len(order), bool)
        else:
            boxes[:, 2:] = boxes[:, :2] + sizes
            area, crowd = sizes.prod(axis=1), truth.crowd[order]
            ignored |= (truth.area[order] < 0) | (truth.area[order] > LARGEST_AREA)
        self._outlines = truth.outlines and truth.outlines.take(order)
        self._objects = Objects(boxes, self._outlines.areas if self._outlines else area, ignored, crowd)
        self.object_image, self.object_label = truth.image[order][~ignored], truth.label[order][~ignored]

    def rank(self, detections: Detections) -> Ranked:
        image, label = self.truth.locate(detections)
        rows = np.flatnonzero((image >= 0) & lookup(self.classes, label, False))
        cells = label[rows].astype(np.int64) * self.images + image[rows]
        order = by_group_then_falling(cells, detections.scores[rows])
        return Ranked(rows[order], cells[order])

    def spans(self, cells: np.ndarray) -> np.ndarray:
        """(cells, 2) where each cell's objects begin and end."""
        return np.stack([np.searchsorted(self._cells, cells, side) for side in ("left", "right")], axis=1)

    def matcher(self, largest: int) -> Matcher:
        """For ``match_cells`` on this thread, in cells of at most ``largest`` detections."""
        workspace = MatchScratch(
            *sorting_workspace(largest),
            scratch("match.overlaps", np.float64, self._most_objects),
            scratch("match.taken", np.int64, self._most_objects),
        )
        metric, index = self.metric, new_box_index(self._most_objects)
        return Matcher(self._objects, metric.thresholds, metric.voc, metric.max_dets, index, workspace)

    def overlaps(self, outlines: Outlines, spans: np.ndarray) -> Known:
        """Of each outline with the objects of its cell. ``spans`` has a row for each."""
        assert self._outlines
        return overlaps_with(outlines, self._outlines, self._objects.crowd, spans, self.metric.thresholds[0])

    def match_known(
        self, known: Known, rows: np.ndarray, scores: np.ndarray, offsets: np.ndarray, spans: np.ndarray
    ) -> Outcome:
        """Detections that are these rows of some ``overlaps``. The other arguments are ``match_cells``'s."""
        out = self._new_outcome(len(rows))
        matcher = self.matcher(int(np.diff(offsets).max(initial=0)))
        match_known(known, rows, scores, offsets, spans, matcher, out)
        return out

    def _new_outcome(self, detections: int) -> Outcome:
        hit, ignored = np.zeros((2, detections), np.uint16)
        return Outcome(hit, ignored, np.full(len(self._order), -1), np.full(len(self._order), np.nan))

    def match(self, detections: Detections, ranked: Ranked | None = None) -> tuple[Matches, Correctness]:
        """Match one model on all images. ``Matches.on`` narrows the result to those it covers."""
        rows, row_cells = ranked or self.rank(detections)
        cells, offsets = distinct_with_offsets(row_cells)
        scores, spans = detections.scores[rows], self.spans(cells)
        if detections.outlines:
            known = self.overlaps(detections.outlines.take(rows), spans.repeat(np.diff(offsets), axis=0))
            out = self.match_known(known, np.arange(len(rows)), scores, offsets, spans)
        else:
            out = self._new_outcome(len(rows))
            boxes, sizes = detections.boxes.take(rows, axis=0), detections.sizes.take(rows, axis=0)
            matcher = self.matcher(int(np.diff(offsets).max(initial=0)))
            match_cells(boxes, sizes, scores, offsets, spans, matcher, out)
        correctness = Correctness(np.full(len(self.truth), np.nan), np.full(len(self.truth), np.nan))
        correctness.score[self._order] = lookup(scores, out.found_by, np.nan)
        correctness.iou[self._order] = out.found_iou
        classes = np.searchsorted(row_cells, np.arange(len(self.classes) + 1) * self.images)
        image = (row_cells % max(self.images, 1)).astype(np.int32)
        matches = Matches(
            self.metric, classes, image, scores, out.hit, out.ignored, self.object_image, self.object_label
        )
        return matches, correctness


def official_figures(evaluator: Evaluator, output: Detections, images: np.ndarray) -> dict[str, float | None]:
    """In points, on the images of a mask. None where no object has the size in question."""
    from pycocotools.cocoeval import COCOeval

    truth = evaluator.truth
    image, label = truth.locate(output)
    rows = label >= 0
    # A difficult object is ignored, and matches only once. To pycocotools, that is a negative area.
    objects: dict[str, Any] = {
        "area": np.where(truth.difficult, -1.0, truth.area),
        "iscrowd": truth.crowd.astype(int),
    }
    results: dict[str, Any] = {"area": output.sizes[rows].prod(axis=1), "score": output.scores[rows]}
    iou_type = truth.outlines.coco_iou_type if truth.outlines else "bbox"
    if truth.outlines:
        if iou_type is None:
            raise InputError(f"pycocotools does not score {truth.outlines.plural}. Leave out --official.")
        objects["segmentation"] = np.array(truth.outlines.segmentations())
        results["segmentation"] = np.array(output.outlines.segmentations() if output.outlines else [])[rows]
    with contextlib.redirect_stdout(io.StringIO()):
        run = COCOeval(
            _coco_index(truth, truth.image, truth.label, truth.boxes, truth.sizes, objects),
            _coco_index(truth, image[rows], label[rows], output.boxes[rows], output.sizes[rows], results),
            iou_type,
        )
        run.params.imgIds = np.flatnonzero(images).tolist()
        run.params.catIds = np.flatnonzero(evaluator.classes).tolist()
        run.evaluate()
        run.accumulate()
        run.summarize()
    return {name: None if v < 0 else 100 * float(v) for name, v in zip(OFFICIAL, run.stats, strict=True)}


def _coco_index(
    truth: BoxTruth,
    image: np.ndarray,
    label: np.ndarray,
    boxes: np.ndarray,
    sizes: np.ndarray,
    extra: dict[str, Any],
) -> Any:
    """A pycocotools index, built directly: ``loadRes`` fails on an empty list, and id 0 reads as no match."""
    from pycocotools.coco import COCO

    columns = {"id": np.arange(len(image)) + 1, "image_id": image, "category_id": label, **extra}
    columns["bbox"] = np.hstack([boxes[:, :2], sizes])
    index = COCO()
    index.dataset = {
        "images": [{"id": i, "width": w, "height": h} for i, (w, h) in enumerate(truth.image_sizes.tolist())],
        "categories": [{"id": c} for c in range(len(truth.class_names))],
        "annotations": [
            dict(zip(columns, row, strict=True))
            for row in zip(*(c.tolist() for c in columns.values()), strict=True)
        ],
    }
    index.createIndex()
    return index
