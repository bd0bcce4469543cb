"""Consensus joins the members' own boxes, so two models have the same edges in every team. A search
finds and sorts them once, and merges the pairs' lists for each team."""

import threading
from typing import NamedTuple

import numpy as np

from ..data.limits import OVERLAPS
from ..kernels.compiling import scratch
from ._consensus import Groups, new_groups
from ._edges import Edges
from ._gather import Batch, Choice, Stack, new_batch
from ._pair_edges import COPIES, LOWEST_IOU, SECTION, Lists, PairEdges, fuse_section, pack_edges
from .consensus import TooManyOverlaps, edge_lists
from .methods import Fusion

__all__ = ["SECTION", "CachedTeam", "PairCache", "fuse_section"]

#: The most memory that one cache takes. Once it is full, other pairs' edges are found anew for each team.
MOST_BYTES = 256 * 2**20
#: With fewer boxes in the stack, compiling the kernels that use the cache takes longer than they save.
FEWEST_BOXES = 100_000
# Six members make 15 pairs, which ``COPIES`` allows for. Merging more would hardly beat finding the edges.
_MOST_MEMBERS = 6
# Bounds each thread's scratch memory.
_MOST_EDGES_IN_A_SECTION = 2**18
_BYTES_PER_EDGE = 16
# Two detectors have about one edge for every four of their boxes.
_BOXES_PER_EDGE = 4
_CELLS_AT_ONCE = 16_000

Pair = tuple[int, int]


class CachedTeam(NamedTuple):
    """What ``fuse_section`` needs: a team's edges, and this thread's scratch memory."""

    edges: PairEdges
    lists: Lists
    groups: Groups
    batch: Batch


class _Stored(NamedTuple):
    threshold: float  # it serves this IoU threshold, and any higher one
    starts: np.ndarray  # where each section's edges begin in the cache
    most: int  # edges in a section


class PairCache:
    """Safe to share between threads. Whether a pair is cached never changes a result."""

    def __init__(self, stack: Stack, floors: np.ndarray) -> None:
        self._stack, self._floors, self._lock = stack, floors, threading.Lock()
        self._stored: dict[Pair, _Stored] = {}
        self._pair_locks: dict[Pair, threading.Lock] = {}
        self._asked_for: set[Pair] = set()
        self._used, self._is_full = 0, len(stack.scores) < FEWEST_BOXES
        # Memory is only taken up once it is written to.
        self._keys, self._ends = np.empty(
            (2, 0 if self._is_full else MOST_BYTES // _BYTES_PER_EDGE), np.int64
        )
        self._all_may_fit = (len(floors) - 1) * len(stack.scores) / _BOXES_PER_EDGE <= len(self._keys)
        self._most_edges = min(_MOST_EDGES_IN_A_SECTION, OVERLAPS.value)
        cells = len(stack.labels)
        sections = np.append(np.arange(0, cells, SECTION), cells)
        rows = stack.starts[np.arange(len(floors))[:, None] * cells + sections]
        # No team has more boxes in a section.
        self._most_boxes = int(np.sort(np.diff(rows), axis=0)[-_MOST_MEMBERS:].sum(axis=0).max(initial=0))

    def __reduce__(self) -> tuple[type, tuple[Stack, np.ndarray]]:
        return PairCache, (self._stack, self._floors)

    def team(self, members: tuple[int, ...], fusion: Fusion) -> CachedTeam | None:
        """None if the team is to be fused without the cache."""
        stored = self._pairs_of(members, fusion)
        edges = sum(pair.most + 2 for pair in stored)
        if not stored or edges > self._most_edges:
            return None
        keys, ends = scratch("lists", np.int64, 2, COPIES * _MOST_EDGES_IN_A_SECTION)
        boxes = self._most_boxes
        return CachedTeam(
            PairEdges(self._keys, self._ends, np.array([pair.starts for pair in stored]), fusion.iou or 0.0),
            Lists(keys, ends, np.empty(2 * len(stored), np.int64), np.empty(SECTION, np.int64)),
            new_groups(boxes),
            new_batch(scratch("batch.scores", np.float64, boxes), SECTION, len(members)),
        )

    def _pairs_of(self, members: tuple[int, ...], fusion: Fusion) -> list[_Stored]:
        """All of the team's pairs, or none."""
        threshold = fusion.iou or 0.0
        if (fusion.name, fusion.quorum) != ("consensus", 1) or len(members) > _MOST_MEMBERS:
            return []
        if threshold < LOWEST_IOU:
            return []
        pairs = [(earlier, later) for i, later in enumerate(members) for earlier in members[:i]]
        # Where room is short, it is kept for the pairs that are met again.
        if not (self._all_may_fit or self._asked_for.issuperset(pairs)):
            self._asked_for.update(pairs)
            return []
        result = []
        for pair in pairs:
            with self._pair_locks.setdefault(pair, threading.Lock()):
                stored = self._stored.get(pair)
                if stored is None or stored.threshold > threshold:
                    # Rounding down saves storing it again for each of the thresholds that tuning tries.
                    stored = self._store(pair, fusion, min(int(10 * threshold) / 10, threshold))
            if stored is None:
                return []
            result.append(stored)
        return result

    def _store(self, pair: Pair, fusion: Fusion, threshold: float) -> _Stored | None:
        counts = np.zeros(-(-len(self._stack.labels) // SECTION), np.int64)
        parts = None if self._is_full else self._find(pair, fusion, threshold, counts)
        with self._lock:
            start, end = self._used, self._used + int(counts.sum())
            if parts is None or end > len(self._keys):
                self._is_full = True
                return None
            self._used = end
        np.concatenate([part.iou.view(np.int64) for part in parts], out=self._keys[start:end])
        np.concatenate([part.ends for part in parts], out=self._ends[start:end])
        self._stored[pair] = _Stored(threshold, np.cumsum(np.append(start, counts)), int(counts.max()))
        return self._stored[pair]

    def _find(self, pair: Pair, fusion: Fusion, threshold: float, counts: np.ndarray) -> list[Edges] | None:
        """The pair's edges as ``pack_edges`` leaves them, or None if they are too many."""
        stack, models, parts, room = self._stack, np.array(pair), [], len(self._keys) - self._used
        weights, cells = np.ones((stack.labels[-1] + 1, 2)), len(stack.labels)
        for start in range(0, cells, _CELLS_AT_ONCE):
            end = min(start + _CELLS_AT_ONCE, cells)
            boxes = (stack.starts[models * cells + end] - stack.starts[models * cells + start]).sum()
            choice = Choice(models, weights, self._floors[models], np.arange(start, end))
            batch, largest = fusion.gather(stack, choice, scratch("batch.scores", np.float64, boxes))
            try:
                for _, _, edges in edge_lists(batch, largest, threshold):
                    room -= len(edges.ends)
                    if room < 0:
                        return None
                    pack_edges(batch, start, edges, counts)
                    parts.append(Edges(edges.iou.copy(), edges.ends.copy()))
            except TooManyOverlaps:
                return None
        return parts
