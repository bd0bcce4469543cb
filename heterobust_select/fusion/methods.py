"""The five fixed fusions behind one call. The search and a deployed team both fuse through it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.errors import InputError, unknown
from ..data.limits import OVERLAPS
from ..data.options import DEFAULT_FUSION, LEARNED, FusionOptions
from ..kernels.compiling import scratch
from ..kernels.overlap import new_box_index
from ..kernels.sorting import sorting_room
from . import _consensus, _nms, _wbf
from ._gather import Batch, Stack, Trace, gather

# An edge is a pair of overlapping boxes of different members.
_USUAL_EDGES_PER_BOX = 8


@dataclass(frozen=True)
class Fusion:
    """A method and its settings. ``iou`` is None for a method that has no threshold."""

    name: str
    iou: float | None
    quorum: int = 1

    @classmethod
    def of(cls, name: str, iou: float | None = None, quorum: int = 1) -> "Fusion":
        """Check the settings, and fill in the method's own threshold."""
        if name not in METHODS:
            raise unknown("fusion", name, [*METHODS, LEARNED])
        if iou is not None and not 0 < iou <= 1:
            raise InputError(f"The IoU threshold is {iou}. It must be above 0 and at most 1.")
        if quorum < 1 or (quorum > 1 and name != "consensus"):
            raise InputError(
                f"A quorum of {quorum} is not possible: it is at least 1, and for consensus only."
            )
        default = METHODS[name].iou
        return cls(name, default if iou is None or default is None else float(iou), quorum)

    @classmethod
    def from_options(cls, options: FusionOptions) -> "Fusion":
        """The fixed rule. Under a learned fusion, that is the one which teams are searched by."""
        if options.fusion == LEARNED and options.quorum != 1:
            raise InputError("--quorum is for consensus only. Leave it out, or pass --fusion consensus.")
        name = DEFAULT_FUSION if options.fusion in (None, LEARNED) else str(options.fusion)
        return cls.of(name, options.iou, options.quorum)

    def class_weights(self, weights: np.ndarray, knows: np.ndarray) -> np.ndarray:
        """(classes, members) weights, scaled among the members that know each class."""
        table = knows * (weights / weights.max())
        scale = table.sum(axis=1) if METHODS[self.name].averages else table.max(axis=1)
        return np.ascontiguousarray(table / np.where(scale > 0, scale, 1.0)[:, None])

    def gather(
        self,
        stack: Stack,
        models: np.ndarray,
        weights: np.ndarray,
        floors: np.ndarray,
        cells: np.ndarray,
        scores: np.ndarray,
    ) -> tuple[Batch, int]:
        """The batch that ``fuse`` starts from, and the most boxes in a cell."""
        batch = Batch(
            scratch("batch.boxes", np.float64, len(scores), 4),
            scores,
            scratch("batch.member", np.int64, len(scores)),
            scratch("batch.offsets", np.int64, len(cells) + 1),
            scratch("batch.voters", np.int64, len(cells)),
        )
        cursors, heads = np.empty((2, len(models)), np.int64), np.empty(len(models))
        ranked = METHODS[self.name].ranked
        return batch, gather(stack, models, weights, floors, cells, ranked, cursors, heads, batch)

    def fuse(
        self,
        stack: Stack,
        models: np.ndarray,
        weights: np.ndarray,
        floors: np.ndarray,
        cells: np.ndarray,
        scores: np.ndarray,
        trace: Trace | None = None,
    ) -> tuple[Batch, int]:
        """Fuse ``models`` of the stack in ``cells``, with ``class_weights`` and raw score ``floors``.

        ``scores`` receives the fused scores, and has room for all boxes going in. Returns the batch,
        which lives in this thread's scratch memory, and a bound on the boxes in any cell.
        """
        method, edges = METHODS[self.name], 0
        while True:
            batch, largest = self.gather(stack, models, weights, floors, cells, scores)
            needed = method.run(self, batch, largest, max(edges, _USUAL_EDGES_PER_BOX * largest), trace)
            if not needed:
                return batch, largest
            if needed > OVERLAPS.value:
                raise _too_many_overlaps(self, needed)
            # A later cell may need more still. Doubling keeps the number of restarts low.
            edges = max(needed + largest, min(2 * edges, OVERLAPS.value))


def _too_many_overlaps(fusion: Fusion, pairs: int) -> InputError:
    return InputError(
        f"{pairs:,} pairs of boxes overlap in one image and class, and {fusion.name} joins at most "
        f"{OVERLAPS.value:,}. Run NMS on the members' output, leave out weak boxes with --floors, "
        f"use --fusion wbf, or raise {OVERLAPS.variable}."
    )


def _run_consensus(fusion: Fusion, batch: Batch, largest: int, edges: int, trace: Trace | None) -> int:
    group, ring, members = scratch("graph.boxes", np.int64, 3, largest)
    sums = scratch("sums", np.float64, largest, _wbf.SUMS)
    graph = _consensus.Graph(*sorting_room(edges), group, ring, members, sums)
    paper_form = fusion.name == "consensus-paper"
    return _consensus.consensus(
        batch, fusion.iou or 0.0, fusion.quorum, paper_form, new_box_index(largest), graph, trace
    )


def _run_wbf(fusion: Fusion, batch: Batch, largest: int, _edges: int, trace: Trace | None) -> int:
    _wbf.wbf(
        batch,
        fusion.iou or 0.0,
        new_box_index(largest),
        scratch("sums", np.float64, largest, _wbf.SUMS),
        trace,
    )
    return 0


def _run_nms(fusion: Fusion, batch: Batch, largest: int, _edges: int, trace: Trace | None) -> int:
    if fusion.iou is None:
        _nms.soft_nms(
            batch, new_box_index(largest), scratch("sums", np.float64, largest), *sorting_room(largest), trace
        )
    else:
        _nms.nms(batch, fusion.iou, new_box_index(largest), trace)
    return 0


class Method(NamedTuple):
    #: Takes the most boxes in a cell, and how many edges to make room for. Returns 0, or how many it needs.
    run: Callable[[Fusion, Batch, int, int, Trace | None], int]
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
