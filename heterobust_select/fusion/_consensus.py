"""Consensus fusion: Algorithm 1 of "Exploring Model Learning Heterogeneity for Boosting Ensemble
Robustness", as printed and in our default form."""

from typing import NamedTuple

import numpy as np

from ..kernels.bits import popcount
from ..kernels.compiling import helper, kernel
from ..kernels.overlap import BoxIndex, box_at, clear, find_overlaps, iou, put, set_box, stored
from ..kernels.sorting import SORT_ROOM, sort_falling
from ._gather import Batch, Trace
from ._wbf import SCORE, add_to_sum, mean_box, start_sum


class Graph(NamedTuple):
    """Scratch memory for one cell. A group is named after its strongest box."""

    weights: np.ndarray  # (E,) each edge's IoU
    ends: np.ndarray  # (E,) its two boxes, 32 bits each
    group: np.ndarray  # (N,) each box's group
    ring: np.ndarray  # (N,) the next box of its group, in a circle
    members: np.ndarray  # (N,) per group, one bit per member
    sums: np.ndarray  # (N, SUMS) per group


@helper
def _find_edges(batch: Batch, start: int, end: int, threshold: float, index: BoxIndex, graph: Graph) -> int:
    """Index the cell's boxes and list the edges. Returns their number.

    Once ``graph`` is full, edges are only counted.
    """
    clear(index, batch.boxes, start, end)
    edges = others = 0
    for slot in range(end - start):
        s, box, member = (
            np.uint64(slot),
            box_at(batch.boxes, start + slot),
            batch.member[np.uint64(start + slot)],
        )
        others = others if member == batch.member[np.uint64(start + others)] else slot
        put(index, slot, box)
        graph.group[s] = graph.ring[s] = slot
        graph.members[s] = 1 << member
        near = find_overlaps(index, others, box, threshold)
        if SORT_ROOM * (edges + near) > len(graph.ends):
            edges += near
            continue
        for k in range(near):
            overlap = iou(stored(index, index.found[k]), box)
            graph.weights[np.uint64(edges)], graph.ends[np.uint64(edges)] = (
                overlap,
                slot << 32 | index.found[k],
            )
            edges += overlap >= threshold
    return edges


@helper
def _all_overlap(a: int, b: int, threshold: float, index: BoxIndex, graph: Graph) -> bool:
    for _ in range(popcount(graph.members[a])):
        for _ in range(popcount(graph.members[graph.group[b]])):
            if iou(stored(index, a), stored(index, b)) < threshold:
                return False
            b = graph.ring[b]
        a = graph.ring[a]
    return True


@helper
def _merge(a: int, b: int, scores: np.ndarray, graph: Graph) -> None:
    keeps = (scores[a] > scores[b]) | ((scores[a] == scores[b]) & (a < b))
    strong, weak = (a, b) if keeps else (b, a)
    slot = weak
    for _ in range(popcount(graph.members[weak])):
        graph.group[np.uint64(slot)] = strong
        slot = graph.ring[np.uint64(slot)]
    graph.members[strong] |= graph.members[weak]
    graph.ring[a], graph.ring[b] = graph.ring[b], graph.ring[a]


@helper
def _trace_cell(graph: Graph, start: int, n: int, written: int, needed: int, trace: Trace) -> None:
    for slot in range(n):
        if popcount(graph.members[graph.group[slot]]) >= needed:
            trace.own[start + slot] = written
            written += 1
    for slot in range(n):
        trace.averaged[start + slot] = trace.own[start + graph.group[slot]]


@kernel
def consensus(
    batch: Batch,
    threshold: float,
    quorum: int,
    paper_form: bool,
    index: BoxIndex,
    graph: Graph,
    trace: Trace | None,
) -> int:
    """Join boxes of different members along edges of falling IoU. The strongest box of a group becomes
    the fused box, and the others fade by their IoU with it. Returns 0, or if ``graph`` is too small,
    the number of edges that a cell needs."""
    end = written = 0
    for cell in range(len(batch.voters)):
        start, end = end, batch.offsets[cell + 1]
        scores, n = batch.scores[start:end], end - start
        needed = (batch.voters[cell] + 1) // 2 if paper_form else min(quorum, batch.voters[cell])
        edges = 0
        if n > 1 and batch.member[start] != batch.member[end - 1]:
            edges = _find_edges(batch, start, end, threshold, index, graph)
        if SORT_ROOM * edges > len(graph.ends):
            return edges
        if edges == 0:
            if needed <= 1:
                for row in range(start, end if written < start else start):
                    set_box(batch.boxes, written + row - start, box_at(batch.boxes, row))
                    batch.scores[written + row - start] = batch.scores[row]
                if trace is not None:
                    for slot in range(n):
                        trace.own[start + slot] = written + slot
                written += n
            batch.offsets[cell + 1] = written
            continue

        sort_falling(graph.weights, graph.ends, edges)
        for edge in range(edges):
            a, b = graph.group[graph.ends[edge] >> 32], graph.group[graph.ends[edge] & 0xFFFFFFFF]
            if graph.members[a] & graph.members[b] == 0 and (
                not paper_form or _all_overlap(a, b, threshold, index, graph)
            ):
                _merge(a, b, scores, graph)

        for slot in range(n):
            if (graph.group[slot] == slot) & (graph.ring[slot] != slot):
                start_sum(graph.sums, slot, stored(index, slot), scores[slot])
                other = graph.ring[slot]
                while other != slot:
                    add_to_sum(graph.sums, slot, stored(index, other), scores[other])
                    other = graph.ring[other]
                fused = mean_box(graph.sums, slot, stored(index, slot))
                set_box(batch.boxes, start + slot, fused)
                if not paper_form:
                    scores[slot] = graph.sums[slot, SCORE]
                other = graph.ring[slot]
                while other != slot:
                    scores[other] *= max(1 - iou(stored(index, other), fused), 0.0)
                    other = graph.ring[other]

        if trace is not None:
            _trace_cell(graph, start, n, written, needed, trace)
        if needed <= 1 and written == start:
            written = end
        else:
            for slot in range(n):
                set_box(batch.boxes, written, box_at(batch.boxes, start + slot))
                kept = popcount(graph.members[graph.group[slot]]) >= needed
                batch.scores[written] = scores[slot]
                written += kept
        batch.offsets[cell + 1] = written
    return 0
