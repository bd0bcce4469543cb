"""Reading the models of a comparison from the pool, calibrating them, and packing their boxes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ...data.progress import Progress
from ...kernels.threads import return_free_memory
from ...scoring.comparison import Comparison
from ..data import is_solid
from ..fusion.calibration import Calibration
from ..fusion.gather import Stack
from ..metrics.evaluator import Evaluator, distinct_with_offsets
from ..metrics.matches import Matches
from ..shapes.outlines import Outlines, join_outlines
from ..storage import DetectorPool
from .packed import PackedDetections
from .packed_outlines import PackedOutlines

T = TypeVar("T")
R = TypeVar("R")

# A model that is being loaded takes several times the memory of its packed boxes.
_MOST_MODELS_AT_ONCE = 8

#: Gives a model's calibration, from its position and its matches under the condition being loaded.
Calibrator = Callable[[int, Matches], Calibration | None]


class LoadedModels(NamedTuple):
    """Every model under one condition."""

    packed: PackedDetections
    single_matches: list[Matches]  # each model's matches when it is on its own
    calibrations: list[Calibration | None]
    off_scale: list[str]  # the models with scores outside 0-1

    def recalibrated(self, calibrator: Calibrator) -> "LoadedModels":
        calibrations = [calibrator(*model) for model in enumerate(self.single_matches)]
        stack, cells = self.packed.stack, len(self.packed.image)
        by_model = np.split(stack.raw, stack.starts[cells * np.arange(1, len(calibrations))])
        scores = [fit(raw) if fit else raw for fit, raw in zip(calibrations, by_model, strict=True)]
        packed = replace(self.packed, stack=stack._replace(scores=np.concatenate(scores)))
        return self._replace(packed=packed, calibrations=calibrations)


class _Model(NamedTuple):
    matches: Matches
    calibration: Calibration | None
    cells: np.ndarray
    boxes_per_cell: np.ndarray
    boxes: np.ndarray
    raw: np.ndarray
    scores: np.ndarray
    outlines: Outlines | None


def _in_threads(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Like ``Executor.map``, but only a few results wait in memory at a time."""
    with ThreadPoolExecutor(threads) as executor:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(executor.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def load_detections(
    comparison: Comparison,
    evaluator: Evaluator,
    floors: np.ndarray,
    threads: int,
    progress: Progress,
    condition: str,
    calibrator: Calibrator,
) -> LoadedModels:
    pool, names = DetectorPool.require(comparison.pool), comparison.models

    def load(model: int) -> _Model:
        detections = pool.detections(names[model], condition)
        ranked = evaluator.rank(detections)
        matches = evaluator.match(detections, ranked)[0]
        calibration = calibrator(model, matches)
        used = is_solid(detections.boxes)[ranked.rows] & comparison.images[matches.image]
        cells, offsets = distinct_with_offsets(ranked.cells[used])
        boxes, raw = detections.boxes.take(ranked.rows[used], axis=0), matches.scores[used]
        scores = calibration(raw) if calibration else raw
        outlines = detections.outlines and detections.outlines.take(ranked.rows[used])
        return _Model(matches, calibration, cells, np.diff(offsets), boxes, raw, scores, outlines)

    capacity = sum(pool.predictions_record(name, condition).rows for name in names)
    boxes, raw, scores = np.empty((capacity, 4)), np.empty(capacity), np.empty(capacity)
    single_matches, calibrations, off_scale, occupied, end = [], [], [], [], 0
    own_outlines = []
    models = _in_threads(load, range(len(names)), min(threads, _MOST_MODELS_AT_ONCE))
    for name, model in zip(names, models, strict=True):
        start, end = end, end + len(model.raw)
        boxes[start:end], raw[start:end], scores[start:end] = model.boxes, model.raw, model.scores
        single_matches.append(model.matches)
        calibrations.append(model.calibration)
        own_outlines.append(model.outlines)
        occupied.append((model.cells, model.boxes_per_cell))
        if len(model.raw) and not 0 <= model.raw.min() <= model.raw.max() <= 1:
            off_scale.append(name)
        progress.advance()

    return_free_memory()
    cells, starts = _cell_starts(occupied)
    labels, image = np.divmod(cells, evaluator.images)
    stack = Stack(boxes[:end], raw[:end], scores[:end], starts, labels)
    knows = np.column_stack([pool.known_classes(name) for name in names])
    spans, share = evaluator.spans(cells), 1 / len(comparison.conditions)
    parts = (evaluator, stack, image.astype(np.int32), spans, knows, floors, share)
    outlines = join_outlines(own_outlines)
    packed = PackedOutlines(*parts, outlines=outlines) if outlines else PackedDetections(*parts)
    return LoadedModels(packed, single_matches, calibrations, off_scale)


def _cell_starts(occupied: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """From each model's cells and its number of boxes in them: all cells with a box, and ``Stack.starts``."""
    cells = distinct_with_offsets(np.sort(np.concatenate([own for own, _ in occupied])))[0]
    starts = np.zeros(len(occupied) * len(cells) + 1, np.int64)
    counts = starts[1:].reshape(len(occupied), len(cells))
    for model, (own, boxes_per_cell) in enumerate(occupied):
        counts[model, np.searchsorted(cells, own)] = boxes_per_cell
    return cells, np.cumsum(starts, out=starts)
