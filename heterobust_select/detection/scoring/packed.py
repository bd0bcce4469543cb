"""The boxes of many models, packed so that any team fuses and matches quickly.

A *cell* is one class in one image. Boxes are fused and matched within a cell, so it is the unit of work.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...kernels.compiling import cached_workspace, forget_scratch, kernel, scratch
from ...scoring.candidate import Candidate
from ...teams.team import Fusion
from ..fusion.gather import Batch, Stack, TeamCells
from ..fusion.methods import CellBoxes, class_weights, fuse_cells
from ..fusion.pair_cache import MOST_MEMBERS, SECTION, PairCache, PairEdges, SectionWorkspace, fuse_section
from ..metrics.evaluator import NO_SIZES, Evaluator
from ..metrics.matches import Matches
from ..metrics.matching import Matcher, Outcome, match_cells
from ..shapes.outlines import Outlines

#: Cells are fused and matched in blocks of about this many boxes per member, which stay in the CPU's cache.
BLOCK_BOXES = 12_000
# Such a team, usually the whole pool, needs the room that other teams' scratch memory takes.
_BOXES_OF_A_HUGE_TEAM = 10_000_000
# In place of the two columns of an Outcome that say which detection found each object.
_NO_FINDERS = np.empty(0, np.int64), np.empty(0)
_NO_IMAGES = np.empty(0, np.int32)


class CellSubset(NamedTuple):
    """The cells of some images and classes."""

    cells: np.ndarray
    spans: np.ndarray  # each cell's objects
    blocks: np.ndarray  # where blocks begin and end among ``cells``
    classes: np.ndarray  # where each class begins among ``cells``
    object_image: np.ndarray
    object_label: np.ndarray


@dataclass(eq=False)
class PackedDetections:
    """Every model's boxes under one condition.

    Attributes:
        stack: With calibrated scores.
        image: (cells,) each cell's image.
        spans: (cells, 2) its objects.
        knows: (classes, models) False where a model abstains.
        floors: (models,) raw scores below which boxes are not fused.
        cache_share: Its share of the memory for cached pairs, which the conditions divide among them.
    """

    evaluator: Evaluator
    stack: Stack
    image: np.ndarray
    spans: np.ndarray
    knows: np.ndarray
    floors: np.ndarray
    cache_share: float = 1.0

    def __post_init__(self) -> None:
        counts = np.diff(self.stack.starts).reshape(len(self.floors), len(self.image))
        self._mean_boxes = counts.mean(axis=0)
        self._boxes = counts.sum(axis=1)
        self._most_boxes = np.cumsum(np.sort(self._boxes)[::-1]).tolist()  # of a team of 1, 2, ...
        self._known_classes = [column.tobytes() for column in self.knows.T]
        self._equal_weights: dict[tuple[str | bytes, ...], np.ndarray] = {}
        self._pairs = PairCache(self.stack, self.floors, self.cache_share)
        self._raw_stack = self.stack._replace(scores=self.stack.raw)
        self._token = object()  # stands for this object, without keeping it alive
        self._subsets: dict[tuple[bytes, int, bool], list[CellSubset]] = {}

    def subsets(self, images: np.ndarray, parts: int = 1, every_class: bool = False) -> list[CellSubset]:
        """The cells on ``images``, in ``parts`` subsets of about equal work that share no class.

        A class without objects there has no AP, and is left out unless ``every_class``.
        """
        key = images.tobytes(), parts, every_class
        if key not in self._subsets:
            evaluator, labels = self.evaluator, self.stack.labels
            objects = images[evaluator.object_image]
            scored = np.bincount(evaluator.object_label[objects], minlength=len(self.knows)) > 0
            wanted = images[self.image] & (scored[labels] | every_class)
            work = np.bincount(labels[wanted], self._mean_boxes[wanted], len(self.knows)) + 1
            # Each class goes to the part in which the middle of its work lies.
            part = ((np.cumsum(work) - work / 2) / work.sum() * parts).astype(int)
            self._subsets[key] = [
                self._subset(wanted & (part[labels] == p), objects & (part[evaluator.object_label] == p))
                for p in range(parts)
            ]
        return self._subsets[key]

    def _subset(self, wanted: np.ndarray, objects: np.ndarray) -> CellSubset:
        cells = np.flatnonzero(wanted)
        block = np.cumsum(self._mean_boxes[cells]) // BLOCK_BOXES
        return CellSubset(
            cells,
            self.spans[cells],
            np.append(np.flatnonzero(np.diff(block, prepend=-1)), len(cells)),
            np.searchsorted(self.stack.labels[cells], np.arange(len(self.knows) + 1)),
            self.evaluator.object_image[objects],
            self.evaluator.object_label[objects],
        )

    def boxes_of(self, members: Sequence[int]) -> int:
        return int(self._boxes[list(members)].sum())

    def weights_and_floors(self, candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
        """The (classes, members) weights and (members,) floors that its fusion takes."""
        models, fusion = list(candidate.members), candidate.fusion
        floors = self.floors.take(models)
        if candidate.weights:
            weights = np.array(candidate.weights, np.float64)
            return class_weights(fusion, weights, self.knows[:, models]), floors
        # Most models know the same classes, so most teams of a search share a table.
        key = fusion.name, *(self._known_classes[model] for model in models)
        if key not in self._equal_weights:
            self._equal_weights[key] = class_weights(fusion, np.ones(len(models)), self.knows[:, models])
        return self._equal_weights[key], floors

    def columns(self, candidate: Candidate, images: np.ndarray) -> list[CellBoxes]:
        """Each member's boxes on some images, as a deployed team would hold them."""
        stack = self._stack_of(candidate)
        cells = len(self.image)
        result = []
        for model in candidate.members:
            starts = stack.starts[model * cells : (model + 1) * cells + 1]
            cell = np.repeat(np.arange(cells), np.diff(starts))
            wanted = np.flatnonzero(images[self.image[cell]])
            cell, rows = cell[wanted], starts[0] + wanted
            numbered = self.image[cell].astype(np.int64) * len(self.knows) + stack.labels[cell]
            boxes, outlines = stack.boxes.take(rows, axis=0), self._outlines_at(rows)
            result.append(CellBoxes(numbered, boxes, stack.raw[rows], stack.scores[rows], outlines))
        return result

    def _outlines_at(self, rows: np.ndarray) -> Outlines | None:
        return None

    def _stack_of(self, candidate: Candidate) -> Stack:
        return self.stack if candidate.calibrated else self._raw_stack

    def borrow_matches(self, candidate: Candidate, images: np.ndarray, part: int, parts: int) -> Matches:
        """The team's matches on some classes, without images. They last until this thread's next call."""
        # An F score also counts the false alarms of a class that has no objects.
        every_class = self.evaluator.metric.beta is not None
        return self._match(candidate, self.subsets(images, parts, every_class)[part])[0]

    def match(self, candidate: Candidate, images: np.ndarray) -> Matches:
        """The team's matches, copied out of scratch memory so that they outlive the next call."""
        (subset,) = self.subsets(images, every_class=True)
        borrowed, offsets = self._match(candidate, subset)
        return replace(
            borrowed,
            image=np.repeat(self.image[subset.cells], np.diff(offsets)),
            scores=borrowed.scores.copy(),
            hit=borrowed.hit.copy(),
            ignored=borrowed.ignored.copy(),
        )

    def _match(self, candidate: Candidate, subset: CellSubset) -> tuple[Matches, np.ndarray]:
        """Matches in scratch memory and without images, and each cell's offset in them."""
        models, stack = np.array(candidate.members, np.int64), self._stack_of(candidate)
        choice = TeamCells(models, *self.weights_and_floors(candidate), subset.cells)
        if edges := self._pairs.edges_of(candidate.members, candidate.fusion):
            workspace, matcher, scores, offsets, out = cached_workspace(
                "team", self._token, self._new_workspace
            )
            fuse_and_match(
                stack, choice, edges, subset.spans, workspace, matcher, NO_SIZES, scores, offsets, out
            )
        else:
            if self._most_boxes[len(models) - 1] > _BOXES_OF_A_HUGE_TEAM:
                forget_scratch()
            scores, offsets, out = self._output_workspace(len(models))
            self._match_blocks(candidate.fusion, stack, choice, subset, scores, offsets, out)
        classes = offsets.take(subset.classes)
        rows = slice(int(classes[-1]))
        columns = (_NO_IMAGES, scores[rows], out.hit[rows], out.ignored[rows])
        matches = Matches(self.evaluator.metric, classes, *columns, subset.object_image, subset.object_label)
        return matches, offsets[: len(subset.cells) + 1]

    def _output_workspace(self, members: int) -> tuple[np.ndarray, np.ndarray, Outcome]:
        """Scratch memory for the scores, cell offsets and outcome of any team of up to this size."""
        boxes = self._most_boxes[:members][-1]
        hit, ignored = scratch("team.outcome", np.uint16, 2, boxes)
        offsets = scratch("team.offsets", np.int64, len(self.image) + 1)
        return scratch("team.scores", np.float64, boxes), offsets, Outcome(hit, ignored, *_NO_FINDERS)

    def _new_workspace(self) -> tuple[SectionWorkspace, Matcher, np.ndarray, np.ndarray, Outcome]:
        matcher = self.evaluator.matcher(self._pairs.most_boxes)
        return self._pairs.workspace(), matcher, *self._output_workspace(MOST_MEMBERS)

    def _match_blocks(
        self, fusion: Fusion, stack: Stack, choice: TeamCells, subset: CellSubset, scores: np.ndarray,
        offsets: np.ndarray, out: Outcome,
    ) -> None:  # fmt: skip
        """What ``fuse_and_match`` does, for any fusion and without cached edges."""
        # No block holds more boxes than lie between its first cell and its last.
        origin = choice.models[:, None] * len(self.image)
        first, last = subset.cells[subset.blocks[:-1]], subset.cells[subset.blocks[1:] - 1]
        most_boxes = (stack.starts[origin + last + 1] - stack.starts[origin + first]).sum(axis=0).tolist()
        offsets[0] = n = 0
        for (start, end), most in zip(pairwise(subset.blocks.tolist()), most_boxes, strict=True):
            block = choice._replace(cells=subset.cells[start:end])
            batch, largest = fuse_cells(fusion, stack, block, scores[n : n + most])
            match_cells(
                batch.boxes, NO_SIZES, batch.scores, batch.offsets, subset.spans[start:end],
                self.evaluator.matcher(largest), Outcome(out.hit[n:], out.ignored[n:], *_NO_FINDERS),
            )  # fmt: skip
            np.add(batch.offsets, n, out=offsets[start : end + 1])
            n = int(offsets[end])


@dataclass(frozen=True, eq=False)
class PackedConditions:
    """The ``Scorable`` of detection: one ``PackedDetections`` for each condition that is ranked."""

    conditions: list[PackedDetections]

    teams_per_job = 1

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray, part: int, parts: int) -> np.ndarray:
        return np.array([self._terms(candidate, images, part, parts) for candidate in candidates])

    def _terms(self, candidate: Candidate, images: np.ndarray, part: int, parts: int) -> np.ndarray:
        if self.conditions[0].evaluator.metric.beta is None:
            return terms_of(
                packed.borrow_matches(candidate, images, part, parts) for packed in self.conditions
            )
        if part > 0:  # an F score is taken over all classes at once, so the first part does it all
            return np.full((2, len(self.conditions), 1), np.nan)
        return terms_of(packed.borrow_matches(candidate, images, 0, 1) for packed in self.conditions)


def terms_of(conditions: Iterable[Matches]) -> np.ndarray:
    """One row of ``Scorable.terms``. Detectors are searched by the metric itself.

    A team is deployed with one cut, so an F score takes the first condition's.
    """
    rows, cut = [], None
    for matches in conditions:
        if cut is None and matches.metric.beta is not None:
            cut = matches.best_threshold()
        rows.append(matches.terms(cut))
    return np.array([rows, rows])


@kernel
def fuse_and_match(
    stack: Stack, choice: TeamCells, edges: PairEdges, spans: np.ndarray, workspace: SectionWorkspace,
    matcher: Matcher, no_sizes: np.ndarray, scores: np.ndarray, offsets: np.ndarray, out: Outcome,
) -> None:  # fmt: skip
    """Cell c's fused boxes become rows ``offsets[c]:offsets[c + 1]`` of ``scores`` and ``out``.

    In one call, the boxes stay in the processor's cache between the two steps, and threads need not take
    turns at the interpreter.
    """
    cells, (boxes, _, member, firsts, own_offsets, voters) = choice.cells, workspace.batch
    offsets[0] = end = 0
    while end < len(cells):
        start, row = end, offsets[end]
        while end < len(cells) and cells[end] // SECTION == cells[start] // SECTION:
            end += 1
        section = TeamCells(choice.models, choice.weights, choice.floors, cells[start:end])
        batch = Batch(boxes, scores[row:], member, firsts, own_offsets, voters)
        fuse_section(stack, section, edges, workspace.lists, workspace.groups, batch)
        outcome = Outcome(out.hit[row:], out.ignored[row:], out.found_by, out.found_iou)
        match_cells(batch.boxes, no_sizes, batch.scores, batch.offsets, spans[start:end], matcher, outcome)
        for c in range(start, end):
            offsets[c + 1] = row + batch.offsets[c + 1 - start]
