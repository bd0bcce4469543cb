"""Running a detector or a segmenter over images, into detections for the pool."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from ...data.errors import InputError, count, some
from ...data.options import MIN_PIXELS
from ...data.views import View
from ...inference.images import size_of
from ...inference.model import label_names
from ...inference.predictor import ImageResult, LoadedModelInfo
from ...inference.runner import ModelRunner, RunResult, median_cost
from ...inference.spec import Spec
from ..data import BoxTruth, Detections, Reading, from_xyxy
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_ap_metric
from ..shapes.outlines import join_outlines
from ..storage import DetectorPool, NewDetections
from ..team.units import to_shares
from .models import SegmenterModel, background_label, from_bytes

#: ``auto`` treats images as photos up to so many times the model's input, and as far larger from so many.
_PHOTO, _FAR_LARGER = 2, 4


@dataclass(frozen=True)
class DetectorRunner(ModelRunner):
    """Runs detectors and segmenters."""

    truth: BoxTruth

    def run(self, name: str, spec: Spec, condition: str) -> NewDetections:
        info, read = self.results(name, spec)
        labels, known = _labels(spec, info)
        detections = _detections(read, labels, known, spec.shape)
        if self.truth.is_normalized:
            sizes = {file.id: size_of(file) or (0, 0) for file in self.files}
            detections = to_shares(detections, sizes, "Check that they can be read.")
        if foreign := int((self.truth.locate(detections)[1] < 0).sum()):
            self.progress.notice(
                f"'{name}': {count(foreign, 'detection')} of classes that the truth lacks will not count."
            )
        return NewDetections(
            model=name,
            detections=detections,
            coverage=list(read),
            exact=True,
            source=spec.text,
            reading=_reading(spec, info, labels),
            condition=condition,
            kind=info.kind,
            cost=median_cost(read, condition),
            classes=known,
            runner=spec.stored(),
        )

    @staticmethod
    def check_metric(name: str) -> None:
        get_ap_metric(name)

    @staticmethod
    def check_view(view: View) -> None:
        if view.zoom > 1:
            raise InputError(
                f"{view.text} would hide the objects near the edges. To look closer, use tiles:2."
            )

    @staticmethod
    def auto_views(image_side: int, input_side: int) -> list[str]:
        """Scales a few steps apart. A large image is seen too small already, so all its steps are closer."""
        if image_side < _PHOTO * input_side:
            return ["flip+zoom:0.75", "tiles:2", "flip+tiles:3"]
        if image_side < _FAR_LARGER * input_side:
            return ["flip", "tiles:2", f"tiles:{input_side}"]
        between = input_side * round(math.sqrt(image_side / input_side))
        return ["flip", f"tiles:{between}", f"tiles:{input_side}"]

    def result(self, pool: DetectorPool, name: str, condition: str, metric: str | None) -> RunResult:
        found = pool.detections(name, condition)
        chosen = get_ap_metric(metric or pool.truth.metric)
        matches, _ = Evaluator(pool.truth, chosen).match(found)
        if not chosen.voc and (most := _most_objects(pool.truth)) > chosen.max_dets:
            self.progress.notice(
                f"Every box is stored, but mAP counts only {chosen.max_dets} for an image and class, and the "
                f"truth has up to {most:,}. Give the search and score --max-dets {2 * most}."
            )
        mean_ap = matches.on(pool.covered([name], [condition])).map()
        stored = super().result(pool, name, condition, metric)
        return replace(stored, detections=len(found), map=mean_ap, value=mean_ap, value_heading="mAP")

    def check_model(self, name: str, spec: Spec, info: LoadedModelInfo) -> None:
        if self.truth.outlines and (spec.kind == "hf" or info.kind == SegmenterModel.kind):
            raise InputError(
                f"'{name}' gives only upright boxes here, and the pool has {self.truth.outlines.plural}. "
                "Run it into a pool without --shape, or through a factory whose detect() gives those."
            )
        known = _labels(spec, info)[1]
        shared = set(self.truth.classes.find_all(known).tolist())
        lacking = [text for i, text in enumerate(self.truth.class_names) if i not in shared]
        if len(lacking) == len(self.truth.class_names):
            raise InputError(
                f"No class of '{name}' ({some(known, 4)}) is one of the truth's ({some(lacking, 4)}). "
                "Give run --class-names a file with the truth's name for each label number, one per line."
            )
        if lacking:
            self.progress.notice(
                f"'{name}' does not know {len(lacking):,} of the truth's classes ({some(lacking, 4)}). "
                "If it only spells them otherwise, give run --class-names."
            )


def _most_objects(truth: BoxTruth) -> int:
    """Of one class on one image."""
    cells = truth.image.astype(np.int64) * len(truth.class_names) + truth.label
    return int(np.unique(cells[truth.counted], return_counts=True)[1].max(initial=0))


def _background(spec: Spec, info: LoadedModelInfo) -> int | None:
    return background_label(info.classes, spec.background) if info.kind == SegmenterModel.kind else None


def _labels(spec: Spec, info: LoadedModelInfo) -> tuple[dict[int, str | None], list[str]]:
    """Each label's class, or None for one that gives no detections; and the distinct classes."""
    background = _background(spec, info)
    labels = {k: None if k == background else text for k, text in info.classes.items()}
    return labels, list(dict.fromkeys(filter(None, labels.values())))


def _detections(
    read: dict[str, ImageResult], labels: dict[int, str | None], known: list[str], shape: str
) -> Detections:
    tables, parts = zip(*(from_bytes(found.rows, shape) for found in read.values()), strict=True)
    image = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    rows = np.concatenate(tables)
    position = {text: i for i, text in enumerate(known)}
    positions = np.array([position[text] if text else -1 for text in labels.values()])
    label = positions[np.searchsorted(list(labels), rows[:, 5])]
    kept = label >= 0
    rows, outlines = rows[kept], join_outlines(parts)
    columns = (image[kept], label[kept], *from_xyxy(rows[:, :4]), rows[:, 4])
    return Detections(list(read), known, *columns, outlines and outlines.take(kept))


def _reading(spec: Spec, info: LoadedModelInfo, labels: dict[int, str | None]) -> Reading:
    reading = Reading(
        numbering="the model's own numbers", labels={str(k): text for k, text in labels.items()}
    )
    if info.kind != SegmenterModel.kind:
        return reading
    channels = list(label_names(info.classes).values())
    background = _background(spec, info)
    return structs.replace(
        reading,
        min_pixels=spec.min_pixels or MIN_PIXELS,
        background=None if background is None else channels[background],
        channels=channels,
    )
