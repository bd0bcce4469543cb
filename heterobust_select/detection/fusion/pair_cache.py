"""Consensus joins the members' own boxes, so two models have the same edges in every team. A search
finds and sorts them once, and merges the pairs' lists for each team."""

import threading
from math import comb
from typing import NamedTuple

import numpy as np

from ...data.limits import OVERLAPS
from ...kernels.compiling import scratch
from ...teams.team import Fusion
from ._consensus import (
    COPIES,
    LOWEST_IOU,
    SECTION,
    EdgeLists,
    JoinedGroups,
    PairEdges,
    fuse_section,
    new_groups,
    pack_edges,
)
from .gather import Batch, Stack, TeamCells, new_batch
from .methods import TooManyOverlaps, edge_lists, gather

__all__ = ["MOST_MEMBERS", "SECTION", "PairCache", "PairEdges", "SectionWorkspace", "fuse_section"]

#: The most memory that a search's caches take together. Once one is full, other pairs' edges are found anew
#: for each team.
MOST_BYTES = 256 * 2**20
#: With fewer boxes in the stack, compiling the kernels that use the cache takes longer than they save.
FEWEST_BOXES = 100_000
#: Six members make 15 pairs, which ``COPIES`` allows for. Merging more would hardly beat finding the edges.
MOST_MEMBERS = 6
# Bounds each thread's scratch memory.
_MOST_EDGES_IN_A_SECTION = 2**18
_BYTES_PER_EDGE, _KEYS_AROUND_A_LIST = 16, 2
# Two detectors have about one edge for every four of their boxes.
_BOXES_PER_EDGE = 4
_CELLS_AT_ONCE = 16_000

ModelPair = tuple[int, int]


class SectionWorkspace(NamedTuple):
    """Scratch memory for ``fuse_section``."""

    lists: EdgeLists
    groups: JoinedGroups
    batch: Batch


class _Stored(NamedTuple):
    threshold: float  # it serves this IoU threshold, and any higher one
    starts: np.ndarray  # where each section's edges begin in the cache
    most: int  # edges in a section


class PairCache:
    """Safe to share between threads. Whether a pair is cached never changes a result.

    Args:
        share: Of ``MOST_BYTES``.
    """

    def __init__(self, stack: Stack, floors: np.ndarray, share: float) -> None:
        self._stack, self._floors, self._share, self._lock = stack, floors, share, threading.Lock()
        self._stored: dict[ModelPair, _Stored] = {}
        self._pair_locks: dict[ModelPair, threading.Lock] = {}
        self._asked_for: set[ModelPair] = set()
        self._used, self._is_full = 0, len(stack.scores) < FEWEST_BOXES
        # Memory is only taken up once it is written to.
        capacity = 0 if self._is_full else int(share * MOST_BYTES) // _BYTES_PER_EDGE
        self._keys, self._ends = np.empty((2, capacity), np.int64)
        self._all_may_fit = (len(floors) - 1) * len(stack.scores) / _BOXES_PER_EDGE <= len(self._keys)
        self._most_edges = min(_MOST_EDGES_IN_A_SECTION, OVERLAPS.value)
        cells = len(stack.labels)
        sections = np.append(np.arange(0, cells, SECTION), cells)
        rows = stack.starts[np.arange(len(floors))[:, None] * cells + sections]
        # No team has more boxes in a section.
        self.most_boxes = int(np.sort(np.diff(rows), axis=0)[-MOST_MEMBERS:].sum(axis=0).max(initial=0))

    def __reduce__(self) -> tuple[type, tuple[Stack, np.ndarray, float]]:
        return PairCache, (self._stack, self._floors, self._share)

    def edges_of(self, members: tuple[int, ...], fusion: Fusion) -> PairEdges | None:
        """None if the team is to be fused without the cache."""
        stored = self._pairs_of(members, fusion)
        if not stored or sum(pair.most + _KEYS_AROUND_A_LIST for pair in stored) > self._most_edges:
            return None
        return PairEdges(
            self._keys, self._ends, np.array([pair.starts for pair in stored]), fusion.iou or 0.0
        )

    def workspace(self) -> SectionWorkspace:
        """This thread's scratch memory, for any team that ``edges_of`` accepts."""
        keys, ends = scratch("lists", np.int64, 2, COPIES * self._most_edges)
        return SectionWorkspace(
            EdgeLists(keys, ends, np.empty(2 * comb(MOST_MEMBERS, 2), np.int64), np.empty(SECTION, np.int64)),
            new_groups(self.most_boxes),
            new_batch(scratch("batch.scores", np.float64, self.most_boxes), SECTION, MOST_MEMBERS),
        )

    def _pairs_of(self, members: tuple[int, ...], fusion: Fusion) -> list[_Stored]:
        """All of the team's pairs, or none."""
        threshold = fusion.iou or 0.0
        if (fusion.name, fusion.quorum) != ("consensus", 1) or len(members) > MOST_MEMBERS:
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
            stored = self._stored.get(pair)
            if stored is None or stored.threshold > threshold:
                with self._pair_locks.setdefault(pair, threading.Lock()):
                    stored = self._store(pair, fusion, threshold)
            if stored is None:
                return []
            result.append(stored)
        return result

    def _store(self, pair: ModelPair, fusion: Fusion, threshold: float) -> _Stored | None:
        if pair in self._stored and self._stored[pair].threshold <= threshold:
            return self._stored[pair]  # another thread was first
        # Rounding down saves storing it again for each of the thresholds that tuning tries.
        threshold = min(int(10 * threshold) / 10, threshold)
        counts = np.zeros(-(-len(self._stack.labels) // SECTION), np.int64)
        parts = None if self._is_full else self._find(pair, fusion, threshold, counts)
        with self._lock:
            start, end = self._used, self._used + int(counts.sum())
            if parts is None or end > len(self._keys):
                self._is_full = True
                return None
            self._used = end
        np.concatenate([keys for keys, _ in parts], out=self._keys[start:end])
        np.concatenate([ends for _, ends in parts], out=self._ends[start:end])
        self._stored[pair] = _Stored(threshold, np.cumsum(np.append(start, counts)), int(counts.max()))
        return self._stored[pair]

    def _find(
        self, pair: ModelPair, fusion: Fusion, threshold: float, counts: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]] | None:
        """The keys and ends of the pair's edges, in parts, or None if they are too many."""
        stack, models = self._stack, np.array(pair)
        cells = len(stack.labels)
        weights = np.ones((stack.labels[-1] + 1, 2))
        capacity = len(self._keys) - self._used
        parts = []
        for start in range(0, cells, _CELLS_AT_ONCE):
            end = min(start + _CELLS_AT_ONCE, cells)
            boxes = (stack.starts[models * cells + end] - stack.starts[models * cells + start]).sum()
            choice = TeamCells(models, weights, self._floors[models], np.arange(start, end))
            batch, largest = gather(fusion, stack, choice, scratch("batch.scores", np.float64, boxes))
            try:
                for _, _, edges in edge_lists(batch, largest, threshold):
                    capacity -= len(edges.ends)
                    if capacity < 0:
                        return None
                    keys = np.empty_like(edges.ends)
                    pack_edges(batch, start, edges, keys, counts)
                    parts.append((keys, edges.ends.copy()))
            except TooManyOverlaps:
                return None
        return parts
