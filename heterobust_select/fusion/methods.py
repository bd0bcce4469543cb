"""The five fusions behind one call. The search and a deployed team both fuse through it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.errors import InputError, unknown
from ..data.options import DEFAULT_FUSION, FusionOptions
from ..kernels.compiling import scratch
from ..kernels.overlap import new_box_index
from ..kernels.sorting import sorting_room
from . import _consensus, _nms, _wbf
from ._gather import Batch, Stack, gather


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
            raise unknown("fusion", name, METHODS)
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
        return cls.of(options.fusion or DEFAULT_FUSION, options.iou, options.quorum)

    def class_weights(self, weights: np.ndarray, knows: np.ndarray) -> np.ndarray:
        """(classes, members) weights, scaled among the members that know each class."""
        table = knows * (weights / weights.max())
        scale = table.sum(axis=1) if METHODS[self.name].averages else table.max(axis=1)
        return np.ascontiguousarray(table / np.where(scale > 0, scale, 1.0)[:, None])

    def fuse(
        self,
        stack: Stack,
        models: np.ndarray,
        weights: np.ndarray,
        floors: np.ndarray,
        cells: np.ndarray,
        scores: np.ndarray,
    ) -> tuple[Batch, int]:
        """Fuse ``models`` of the stack in ``cells``, with ``class_weights`` and raw score ``floors``.

        ``scores`` receives the fused scores, and has room for all boxes going in. Returns the batch,
        which lives in this thread's scratch memory, and a bound on the boxes in any cell.
        """
        method, n = METHODS[self.name], len(scores)
        batch = Batch(
            scratch("batch.boxes", np.float64, n, 4),
            scores,
            scratch("batch.member", np.int64, n),
            scratch("batch.offsets", np.int64, len(cells) + 1),
            scratch("batch.voters", np.int64, len(cells)),
        )
        cursors, heads = np.empty((2, len(models)), np.int64), np.empty(len(models))
        edges_per_box = 8
        while True:
            largest = gather(stack, models, weights, floors, cells, method.ranked, cursors, heads, batch)
            if method.run(self, batch, largest, edges_per_box):
                return batch, largest
            edges_per_box *= 8


def _run_consensus(fusion: Fusion, batch: Batch, largest: int, edges_per_box: int) -> bool:
    group, ring, members = scratch("graph.boxes", np.int64, 3, largest)
    graph = _consensus.Graph(
        *sorting_room(largest * edges_per_box),
        group,
        ring,
        members,
        scratch("sums", np.float64, largest, _wbf.SUMS),
    )
    as_printed = fusion.name == "consensus-paper"
    return _consensus.consensus(
        batch, fusion.iou or 0.0, fusion.quorum, as_printed, new_box_index(largest), graph
    )


def _run_wbf(fusion: Fusion, batch: Batch, largest: int, _: int) -> bool:
    _wbf.wbf(
        batch, fusion.iou or 0.0, new_box_index(largest), scratch("sums", np.float64, largest, _wbf.SUMS)
    )
    return True


def _run_nms(fusion: Fusion, batch: Batch, largest: int, _: int) -> bool:
    if fusion.iou is None:
        _nms.soft_nms(
            batch, new_box_index(largest), scratch("sums", np.float64, largest), *sorting_room(largest)
        )
    else:
        _nms.nms(batch, fusion.iou, new_box_index(largest))
    return True


class Method(NamedTuple):
    run: Callable[[Fusion, Batch, int, int], bool]  # False if it needs room for more edges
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
