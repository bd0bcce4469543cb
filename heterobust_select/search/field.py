"""The boxes of many models under one condition, laid out so that any team fuses and matches quickly."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..fusion.methods import Fusion, Stack
from ..kernels.compiling import scratch
from ..metrics.evaluator import NO_SIZES, Evaluator, Outcome
from ..metrics.matches import Matches

#: Positions among the models, rising.
Members = tuple[int, ...]

# Cells are fused and matched in blocks of about this many boxes per member, which stay in the CPU's cache.
_BLOCK = 6000
_NOT_WANTED = np.empty(0, np.int64), np.empty(0)


@dataclass(frozen=True)
class Recipe:
    """A team and how it is fused. Without ``weights`` they are equal."""

    members: Members
    fusion: Fusion
    calibrated: bool
    weights: tuple[float, ...] | None = None


class View(NamedTuple):
    """The cells of some images and classes."""

    cells: np.ndarray
    spans: np.ndarray  # each cell's objects
    blocks: np.ndarray  # where blocks begin and end among ``cells``
    classes: np.ndarray  # where classes do
    object_image: np.ndarray
    object_label: np.ndarray


@dataclass(eq=False)
class Field:
    """All that scoring a team needs. Cluster workers get a copy.

    Attributes:
        stack: With calibrated scores.
        image: (cells,) each cell's image.
        spans: (cells, 2) its objects.
        knows: (classes, models) False where a model abstains.
        floors: (models,) raw scores below which boxes are not fused.
    """

    evaluator: Evaluator
    stack: Stack
    image: np.ndarray
    spans: np.ndarray
    knows: np.ndarray
    floors: np.ndarray

    def __post_init__(self) -> None:
        counts = np.diff(self.stack.starts).reshape(len(self.floors), len(self.image))
        self._load = counts.mean(axis=0)
        self._views: dict[tuple[bytes, int, bool], list[View]] = {}

    def views(self, images: np.ndarray, parts: int = 1, every_class: bool = False) -> list[View]:
        """The cells on ``images``, in up to ``parts`` views that share no class.

        A class without objects there has no AP, and is left out unless ``every_class``.
        """
        key = images.tobytes(), parts, every_class
        if key not in self._views:
            evaluator, labels = self.evaluator, self.stack.labels
            objects = images[evaluator.object_image]
            scored = np.bincount(evaluator.object_label[objects], minlength=len(self.knows)) > 0
            wanted = images[self.image] & (scored[labels] | every_class)
            load = np.bincount(labels[wanted], self._load[wanted], len(self.knows)) + 1
            part = ((np.cumsum(load) - load / 2) / load.sum() * parts).astype(int)
            self._views[key] = [
                self._view(wanted & (part[labels] == p), objects & (part[evaluator.object_label] == p))
                for p in np.unique(part)
            ]
        return self._views[key]

    def _view(self, wanted: np.ndarray, objects: np.ndarray) -> View:
        cells = np.flatnonzero(wanted)
        block = np.cumsum(self._load[cells]) // _BLOCK
        return View(
            cells,
            self.spans[cells],
            np.append(np.flatnonzero(np.diff(block, prepend=-1)), len(cells)),
            np.searchsorted(self.stack.labels[cells], np.arange(len(self.knows) + 1)),
            self.evaluator.object_image[objects],
            self.evaluator.object_label[objects],
        )

    def class_ap(self, recipe: Recipe, view: View) -> np.ndarray:
        return self._match(recipe, view)[0].class_ap()

    def match(self, recipe: Recipe, images: np.ndarray) -> Matches:
        """The team's matches, to keep."""
        (view,) = self.views(images, every_class=True)
        lent, offsets = self._match(recipe, view)
        return Matches(
            lent.metric,
            lent.offsets,
            np.repeat(self.image[view.cells], np.diff(offsets)),
            lent.scores.copy(),
            lent.hit.copy(),
            lent.ignored.copy(),
            lent.object_image,
            lent.object_label,
        )

    def _match(self, recipe: Recipe, view: View) -> tuple[Matches, np.ndarray]:
        """Matches in scratch memory and without images, and each cell's offset in them."""
        models, stack = np.array(recipe.members, np.int64), self.stack
        stack = stack if recipe.calibrated else stack._replace(scores=stack.raw)
        weights = np.ones(len(models)) if recipe.weights is None else np.array(recipe.weights, np.float64)
        weights, floors = recipe.fusion.class_weights(weights, self.knows[:, models]), self.floors[models]

        # No block holds more boxes than lie between its first cell and its last.
        origin = models[:, None] * len(self.image)
        first, last = view.cells[view.blocks[:-1]], view.cells[view.blocks[1:] - 1]
        room = (stack.starts[origin + last + 1] - stack.starts[origin + first]).sum(axis=0).tolist()
        scores = scratch("team.scores", np.float64, sum(room))
        hit, ignored = scratch("team.outcome", np.uint16, 2, sum(room))
        offsets = scratch("team.offsets", np.int64, len(view.cells) + 1)
        offsets[0] = n = 0
        for (start, end), most in zip(pairwise(view.blocks.tolist()), room, strict=True):
            cells, spans = view.cells[start:end], view.spans[start:end]
            batch, largest = recipe.fusion.fuse(stack, models, weights, floors, cells, scores[n : n + most])
            out = Outcome(hit[n:], ignored[n:], *_NOT_WANTED)
            self.evaluator.match_into(batch.boxes, NO_SIZES, batch.scores, batch.offsets, spans, largest, out)
            np.add(batch.offsets, n, out=offsets[start : end + 1])
            n = int(offsets[end])
        columns = (np.empty(0, np.int32), scores[:n], hit[:n], ignored[:n])
        matches = Matches(
            self.evaluator.metric, offsets[view.classes], *columns, view.object_image, view.object_label
        )
        return matches, offsets
