"""The five fixed fusions behind one call. The search and a deployed team both fuse through it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, some, unknown
from ...data.limits import OVERLAPS
from ...data.options import BOXES, DEFAULT_FUSION, LEARNED, STRONGEST, FusionOptions
from ...kernels.compiling import scratch
from ...kernels.sorting import by_group_then_falling, sorting_workspace
from ...teams.team import Fusion
from ..data import Detections, ImageBoxes, from_xyxy, is_solid
from ..metrics.overlap import new_box_index
from ..shapes.kinds import plural
from ..shapes.outlines import Outlines, join_outlines
from . import _nms, _wbf
from ._consensus import Edges, drop_small_groups, find_edges, fuse_groups, new_groups
from .gather import Batch, Stack, TeamCells, Trace, gather_by_member, gather_by_score, new_batch, row_numbers
from .outlined import RULES, OutlinedStack

# To begin with there is room for this many edges, or for this many per box of the largest cell.
_USUAL_EDGES, _USUAL_EDGES_PER_BOX = 2**16, 8
#: For numbers below this, such as one image's classes, counting is several times faster than np.unique.
_MOST_COUNTED = 4096

#: Stands for a row that does not exist.
NO_ROW = -1


def box_fusion(name: str, iou: float | None = None, quorum: int = 1, shape: str = BOXES) -> Fusion:
    """Check the settings, and fill in the method's own threshold."""
    names = [*(METHODS if shape == BOXES else RULES), LEARNED]
    if name not in _SETTINGS:
        raise unknown("fusion", name, names)
    if name not in names:
        raise InputError(f"The fusion '{name}' does not apply to {plural(shape)}. Use {some(names)}.")
    if iou is not None and not 0 < iou <= 1:
        raise InputError(f"The IoU threshold is {iou}. It must be above 0 and at most 1.")
    if quorum < 1 or (quorum > 1 and name not in ("consensus", STRONGEST)):
        raise InputError(f"A quorum of {quorum} is not possible: it is at least 1, and for consensus only.")
    default = _SETTINGS[name].iou
    return Fusion(name, default if iou is None or default is None else float(iou), quorum)


def fixed_rule(options: FusionOptions, shape: str = BOXES) -> Fusion:
    """The fixed rule. Under a learned fusion, that is the one which teams are searched by."""
    if options.fusion == LEARNED and options.quorum != 1:
        raise InputError("--quorum is for consensus only. Leave it out, or pass --fusion consensus.")
    name = DEFAULT_FUSION if options.fusion in (None, LEARNED) else str(options.fusion)
    return box_fusion(name, options.iou, options.quorum, shape)


def screening_rule(options: FusionOptions, shape: str) -> Fusion:
    """Unless a fixed rule is named, one that makes no new outlines, so that every overlap is known."""
    rule = fixed_rule(options, shape)
    is_open = shape != BOXES and options.fusion in (None, LEARNED)
    return box_fusion(STRONGEST, rule.iou, rule.quorum, shape) if is_open else rule


def class_weights(fusion: Fusion, weights: np.ndarray, knows: np.ndarray) -> np.ndarray:
    """(classes, members) weights, scaled among the members that know each class."""
    table = knows * (weights / weights.max())
    scale = table.sum(axis=1) if _SETTINGS[fusion.name].averages else table.max(axis=1)
    return np.ascontiguousarray(table / np.where(scale > 0, scale, 1.0)[:, None])


def gather(fusion: Fusion, stack: Stack, choice: TeamCells, scores: np.ndarray) -> tuple[Batch, int]:
    """The batch that ``fuse_cells`` starts from, and the most boxes in a cell."""
    members = len(choice.models)
    batch = new_batch(scores, len(choice.cells), members)
    if not METHODS[fusion.name].ranked:
        return batch, gather_by_member(stack, choice, batch)
    return batch, gather_by_score(stack, choice, np.empty((2, members), np.int64), np.empty(members), batch)


def fuse_cells(
    fusion: Fusion, stack: Stack, choice: TeamCells, scores: np.ndarray, trace: Trace | None = None
) -> tuple[Batch, int]:
    """Fuse the chosen boxes of the stack. The choice's weights are ``class_weights``.

    ``scores`` receives the fused scores, and has room for all boxes going in. Returns the batch,
    which lives in this thread's scratch memory, and a bound on the boxes in any cell.
    """
    batch, largest = gather(fusion, stack, choice, scores)
    METHODS[fusion.name].run(fusion, batch, largest, trace)
    return batch, largest


def _run_consensus(fusion: Fusion, batch: Batch, largest: int, trace: Trace | None) -> None:
    groups = new_groups(len(batch.scores))
    threshold = fusion.iou or 0.0
    is_paper = fusion.name == "consensus-paper"
    paper_iou = threshold if is_paper else None
    for first, last, edges in edge_lists(batch, largest, threshold):
        fuse_groups(batch, batch.offsets[first], batch.offsets[last], edges.ends, paper_iou, groups)
    if is_paper:  # a group needs half of the members
        drop_small_groups(batch, groups, (batch.voters + 1) // 2, trace)
    elif fusion.quorum != 1 or trace is not None:
        drop_small_groups(batch, groups, np.minimum(batch.voters, fusion.quorum), trace)


def _run_wbf(fusion: Fusion, batch: Batch, largest: int, trace: Trace | None) -> None:
    sums = scratch("sums", np.float64, largest, _wbf.SUMS)
    _wbf.wbf(batch, fusion.iou or 0.0, new_box_index(largest), sums, trace)


def _run_nms(fusion: Fusion, batch: Batch, largest: int, trace: Trace | None) -> None:
    index = new_box_index(largest)
    if fusion.iou is None:
        _nms.soft_nms(batch, index, scratch("sums", np.float64, largest), *sorting_workspace(largest), trace)
    else:
        _nms.nms(batch, fusion.iou, index, trace)


class Method(NamedTuple):
    #: Takes the most boxes in a cell too, and overwrites the batch with the output.
    run: Callable[[Fusion, Batch, int, Trace | None], None]
    iou: float | None  # the default threshold
    ranked: bool  # takes a cell's boxes by falling score, not member by member
    averages: bool  # weights add up to 1; otherwise the largest is 1


METHODS = {
    "consensus": Method(_run_consensus, 0.5, ranked=False, averages=True),
    "consensus-paper": Method(_run_consensus, 0.5, ranked=False, averages=False),
    "wbf": Method(_run_wbf, 0.55, ranked=True, averages=True),
    "nms": Method(_run_nms, 0.5, ranked=True, averages=False),
    "soft-nms": Method(_run_nms, None, ranked=True, averages=False),
}
_SETTINGS = METHODS | {STRONGEST: METHODS["consensus"]}


class TooManyOverlaps(InputError):
    """One cell has more edges than ``OVERLAPS`` allows."""


def edge_lists(batch: Batch, largest: int, threshold: float) -> Iterator[tuple[int, int, Edges]]:
    """The batch's edges, some cells at a time: the first cell, the one after the last, and their edges, which
    lie in scratch memory. No cell has more than ``largest`` boxes."""
    cell, limit, index = 0, OVERLAPS.value, new_box_index(largest)
    capacity = max(_USUAL_EDGES_PER_BOX * largest, min(_USUAL_EDGES, limit))
    while cell < len(batch.voters):
        out, first = Edges(*sorting_workspace(capacity)), cell
        cell, n, needed = find_edges(batch, first, threshold, index, out)
        if cell > first:
            yield first, cell, Edges(out.iou[:n], out.ends[:n])
        elif needed > limit:
            raise TooManyOverlaps(
                f"{needed:,} pairs of boxes overlap in one image and class, and consensus joins at most "
                f"{limit:,}. Run NMS on the members' output, leave out weak boxes with --floors, "
                f"use --fusion wbf, or raise {OVERLAPS.variable}."
            )
        else:
            # A later cell may need more still. Doubling keeps the number of restarts low.
            capacity = max(needed + largest, min(2 * capacity, limit))


class CellBoxes(NamedTuple):
    """Boxes with their cell, ``image * classes + class``, and their scores before and after calibration."""

    cell: np.ndarray
    boxes: np.ndarray
    raw: np.ndarray
    scores: np.ndarray
    outlines: Outlines | None = None

    @classmethod
    def of_image(cls, found: ImageBoxes) -> "CellBoxes":
        """Uncalibrated. On one image, a class's position is its cell."""
        return cls(found.labels, found.boxes, found.scores, found.scores, found.outlines)

    @classmethod
    def of_detections(cls, found: Detections) -> "CellBoxes":
        """Uncalibrated."""
        cell = found.image.astype(np.int64) * len(found.class_names) + found.label
        return cls(cell, found.boxes, found.scores, found.scores, found.outlines)

    @classmethod
    def join(cls, parts: Sequence["CellBoxes"]) -> "CellBoxes":
        cell, boxes, raw, scores, outlines = zip(*parts, strict=True)
        join = np.concatenate
        return cls(join(cell), join(boxes), join(raw), join(scores), join_outlines(outlines))

    def take(self, rows: np.ndarray) -> "CellBoxes":
        """The rows at these positions."""
        cell, boxes, raw, scores = (column.take(rows, axis=0) for column in self[:4])
        return CellBoxes(cell, boxes, raw, scores, self.outlines and self.outlines.take(rows))

    def as_image(self) -> ImageBoxes:
        return ImageBoxes(self.boxes, self.scores, self.cell, self.outlines)

    def as_detections(self, image_ids: Sequence[str], class_names: Sequence[str]) -> Detections:
        """Image by image, strongest first."""
        image, label = np.divmod(self.cell, max(len(class_names), 1))
        order = by_group_then_falling(image, self.scores)
        boxes, sizes = from_xyxy(self.boxes[order])
        scores, outlines = self.scores[order], self.outlines and self.outlines.take(order)
        return Detections(image_ids, class_names, image[order], label[order], boxes, sizes, scores, outlines)


def fuse_columns(
    fusion: Fusion, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray
) -> CellBoxes:
    """The fused boxes, sorted by their cell. ``weights`` are the fusion's ``class_weights``."""
    stack, cells, order, _, outlined = _stacked(members, len(weights))
    choice = TeamCells(np.arange(len(members)), weights, floors, np.arange(len(cells)))
    if outlined:
        fused = outlined.fuse(fusion, stack.scores, choice)
        outlines = outlined.outlines_of(fused)
        return CellBoxes(
            cells.repeat(np.diff(fused.offsets)), outlines.boxes, fused.scores, fused.scores, outlines
        )
    batch, _ = fuse_cells(fusion, stack, choice, np.empty(len(order)))
    cell = cells.repeat(batch.offsets[1:] - batch.offsets[:-1])
    scores = batch.scores[: len(cell)]
    return CellBoxes(cell, batch.boxes[: len(cell)].copy(), scores, scores)


def trace_columns(
    fusion: Fusion, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """(boxes, members) for each box of ``fuse_columns``, the strongest row of each member in it, or -1."""
    stack, cells, order, member, outlined = _stacked(members, len(weights))
    choice = TeamCells(np.arange(len(members)), weights, floors, np.arange(len(cells)))
    rows, trace, fused = outlined.trace(fusion, choice) if outlined else _trace(fusion, stack, choice)
    rows = order[rows]
    member = member[rows]
    rows -= np.cumsum([0, *(len(columns.raw) for columns in members)])[member]
    sources = np.full((fused, len(members)), NO_ROW)
    for outputs in trace:
        used = outputs != NO_ROW
        places, first = np.unique((outputs * len(members) + member)[used], return_index=True)
        sources.put(places, rows[used][first])
    return sources


def _trace(fusion: Fusion, stack: Stack, choice: TeamCells) -> tuple[np.ndarray, Trace, int]:
    """The stack's rows that are fused, where each went, and the number of fused boxes."""
    batch, _ = gather(fusion, stack._replace(boxes=row_numbers(stack)), choice, np.empty(len(stack.raw)))
    rows = batch.boxes[: batch.offsets[-1], 0].astype(np.int64)
    trace = Trace(np.full(len(rows), NO_ROW), np.full(len(rows), NO_ROW))
    batch, _ = fuse_cells(fusion, stack, choice, np.empty(len(stack.raw)), trace)
    return rows, trace, batch.offsets[-1]


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct whole numbers, sorted, and each value's position among them."""
    if not (len(values) and values[values.argmin()] >= 0 and values[values.argmax()] < _MOST_COUNTED):
        return np.unique(values, return_inverse=True)
    counts = np.bincount(values)
    (found,) = counts.nonzero()
    counts[found] = np.arange(len(found))
    return found, counts[values]


class _Stacked(NamedTuple):
    stack: Stack
    cells: np.ndarray
    order: np.ndarray  # those of the members' joined rows that the stack holds
    member: np.ndarray  # of each joined row
    outlined: OutlinedStack | None


def _stacked(members: Sequence[CellBoxes], classes: int) -> _Stacked:
    cell, boxes, raw, scores, outlines = CellBoxes.join(members)
    member = np.arange(len(members)).repeat([len(columns.raw) for columns in members])
    cells, place = distinct(cell)
    place += member * len(cells)
    order = np.lexsort((-raw, place))
    order = order[is_solid(boxes)[order]]
    starts = place[order].searchsorted(np.arange(len(members) * len(cells) + 1))
    stack = Stack(boxes.take(order, axis=0), raw[order], scores[order], starts, cells % classes)
    if outlines is None:
        return _Stacked(stack, cells, order, member, None)
    outlines.check_images(cell // classes)
    return _Stacked(stack, cells, order, member, OutlinedStack(stack, outlines.take(order)))
