"""Some models of a pool, loaded and ready to be teamed up."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from ..data.boxes import is_solid
from ..data.errors import InputError, some, unknown
from ..data.progress import SILENT, Progress
from ..data.truth import Truth
from ..fusion.calibration import Calibration
from ..fusion.methods import Stack
from ..fusion.team import Team
from ..metrics.evaluator import Evaluator, distinct_with_offsets
from ..metrics.matches import Matches
from ..metrics.metric import get_metric
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .deploying import fit_calibration, floors_of, member_of, team_of
from .field import Field, Members, Recipe
from .settings import Settings

T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """``map``, with few results waiting at a time."""
    with ThreadPoolExecutor(threads) as executor:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(executor.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def class_mask(truth: Truth, names: Sequence[str]) -> np.ndarray:
    """A mask of the classes named, by name or id. No names mean all."""
    mask = np.full(len(truth.class_names), not names)
    ids = [str(class_id) for class_id in truth.class_ids]
    for name in map(str, names):
        position = truth.classes.find(name)
        if position < 0 and name not in ids:
            raise unknown("class", name, truth.class_names)
        mask[position if position >= 0 else ids.index(name)] = True
    return mask


def found_by(matched: np.ndarray, calibration: Calibration | None, min_score: float) -> np.ndarray:
    """Which objects a model finds, from the raw score that matched each (NaN for none)."""
    return ~np.isnan(matched) & ((calibration(matched) if calibration else matched) >= min_score)


class _Loaded(NamedTuple):
    matches: Matches
    calibration: Calibration | None
    cells: np.ndarray
    counts: np.ndarray
    boxes: np.ndarray
    raw: np.ndarray
    scores: np.ndarray


class Arena:
    """
    Args:
        names: The models, sorted. ``Members`` are positions among them.
        images: A mask of the images to load.
        fit_on: A mask of the clean images that calibration is fitted on, or None to fit none.
    """

    def __init__(
        self,
        pool: StoredPool,
        names: Sequence[str],
        conditions: Sequence[str],
        images: np.ndarray,
        fit_on: np.ndarray | None,
        settings: Settings,
        progress: Progress = SILENT,
    ) -> None:
        self.pool, self.names, self.images, self.conditions = pool, list(names), images, list(conditions)
        self._threads, self._progress = settings.threads, progress
        metric = get_metric(settings.metric or pool.truth.metric, settings.max_dets)
        self.evaluator = Evaluator(pool.truth, metric, class_mask(pool.truth, settings.classes))
        self.knows = np.column_stack([pool.known_classes(name) for name in names])
        self.floors = floors_of(pool, names, settings.floors)
        self.calibrations: list[Calibration | None] = [None] * len(names)
        #: Per condition, each model's matches when it is alone.
        self.alone: dict[str, list[Matches]] = {}
        #: Models with scores outside 0-1, which can be fused only when calibrated.
        self.off_scale: list[str] = []
        self.fields: dict[str, Field] = {}

        progress.start("Loading models", len(names) * len(conditions))
        if fit_on is not None and CLEAN not in conditions:
            self.calibrations = [fit_calibration(pool, name, self.evaluator, fit_on) for name in names]
        for condition in sorted(conditions, key=lambda name: name != CLEAN):
            self.fields[condition] = self._load_field(condition, fit_on if condition == CLEAN else None)

    def _load_model(self, model: int, condition: str, fit_on: np.ndarray | None) -> _Loaded:
        detections = self.pool.detections(self.names[model], condition)
        ranked = self.evaluator.rank(detections)
        matches = self.evaluator.match(detections, ranked)[0]
        calibration = self.calibrations[model] if fit_on is None else Calibration.fit(matches.on(fit_on))
        used = is_solid(detections.boxes)[ranked.rows] & self.images[matches.image]
        cells, offsets = distinct_with_offsets(ranked.cells[used])
        boxes, raw = detections.boxes.take(ranked.rows[used], axis=0), matches.scores[used]
        scores = calibration(raw) if calibration else raw
        return _Loaded(matches, calibration, cells, np.diff(offsets), boxes, raw, scores)

    def _load_field(self, condition: str, fit_on: np.ndarray | None) -> Field:
        room = sum(self.pool.predictions_record(name, condition).rows for name in self.names)
        boxes, raw, scores = np.empty((room, 4)), np.empty(room), np.empty(room)
        alone, runs, n = [], [], 0
        models = range(len(self.names))
        for model, part in enumerate(
            in_threads(lambda m: self._load_model(m, condition, fit_on), models, min(self._threads, 8))
        ):
            rows = slice(n, n := n + len(part.raw))
            boxes[rows], raw[rows], scores[rows] = part.boxes, part.raw, part.scores
            self.calibrations[model] = part.calibration
            alone.append(part.matches)
            runs.append((part.cells, part.counts))
            if len(part.raw) and not 0 <= part.raw.min() <= part.raw.max() <= 1:
                self.off_scale.append(self.names[model])
            self._progress.advance()
        self.alone[condition] = alone

        cells = distinct_with_offsets(np.sort(np.concatenate([own for own, _ in runs])))[0]
        starts = np.zeros(len(runs) * len(cells) + 1, np.int64)
        for model, (own, counts) in enumerate(runs):
            starts[1 + model * len(cells) + np.searchsorted(cells, own)] = counts
        labels, image = np.divmod(cells, self.evaluator.images)
        stack = Stack(boxes[:n], raw[:n], scores[:n], np.cumsum(starts, out=starts), labels)
        spans = self.evaluator.spans(cells)
        return Field(self.evaluator, stack, image.astype(np.int32), spans, self.knows, self.floors)

    def refuse_off_scale(self) -> None:
        if self.off_scale:
            raise InputError(
                f"Scores outside 0-1 can be fused only when calibrated: {some(sorted(set(self.off_scale)))}. "
                "Pass --calibrate, or leave those models out."
            )

    def members(self, names: Iterable[str]) -> Members:
        return tuple(sorted({self.names.index(name) for name in names}))

    def named(self, members: Members) -> list[str]:
        return [self.names[model] for model in members]

    def has_objects(self, images: np.ndarray) -> bool:
        return bool(images[self.evaluator.object_image].any())

    def match(self, recipe: Recipe, images: np.ndarray, condition: str) -> Matches:
        """A team of one is never fused or calibrated."""
        if len(recipe.members) == 1:
            return self.alone[condition][recipe.members[0]].on(images)
        return self.fields[condition].match(recipe, images)

    def correct(self, images: np.ndarray, min_score: float) -> np.ndarray:
        """(models, objects) which objects on these images each model finds, from the pool's stored
        correctness. Each condition adds its own columns."""
        truth = self.pool.truth
        objects = truth.counted & images[truth.image] & self.evaluator.classes[truth.label]
        rows = []
        for name, calibration in zip(self.names, self.calibrations, strict=True):
            raw = np.concatenate([self.pool.matched(name, c).score[objects] for c in self.conditions])
            rows.append(found_by(raw, calibration, min_score))
        return np.array(rows)

    def team(self, recipe: Recipe, threshold: float | None = None) -> Team:
        """The recipe in deployable form."""
        members = [member_of(self.pool, self.names[recipe.members[0]])]
        if len(recipe.members) > 1:
            weights = recipe.weights or [1.0] * len(recipe.members)
            calibrations = self.calibrations if recipe.calibrated else [None] * len(self.names)
            members = [
                member_of(self.pool, self.names[m], weight, self.floors[m], calibrations[m])
                for m, weight in zip(recipe.members, weights, strict=True)
            ]
        return team_of(self.pool, members, recipe.fusion, self.evaluator.classes, threshold)
