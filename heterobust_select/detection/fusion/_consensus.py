"""Consensus fusion: Algorithm 1 of "Exploring Model Learning Heterogeneity for Boosting Ensemble
Robustness", as printed and in our default form."""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import helper, kernel, scratch, signed, unsigned
from ...kernels.intrinsics import lowest_bit, popcount
from ...kernels.sorting import SORT_WORKSPACE, sort_falling
from ..metrics.overlap import BoxIndex, box_at, clear, find_overlaps, high, iou, put, set_box, stored
from .gather import Batch, Trace


class Groups(NamedTuple):
    """An entry for each box of a batch. A group is named after the row of its strongest box."""

    group: np.ndarray  # each box's group
    ring: np.ndarray  # the next box of its group, in a circle
    members: np.ndarray  # per group, one bit per member


def new_groups(boxes: int) -> Groups:
    group, ring = scratch("groups.rows", np.uint32, 2, boxes)
    return Groups(group, ring, scratch("groups.members", np.int64, boxes))


@helper
def _all_overlap(batch: Batch, groups: Groups, a: int, b: int, threshold: float) -> bool:
    for _ in range(popcount(groups.members[a])):
        for _ in range(popcount(groups.members[groups.group[b]])):
            if iou(box_at(batch.boxes, a), box_at(batch.boxes, b)) < threshold:
                return False
            b = groups.ring[b]
        a = groups.ring[a]
    return True


@helper
def _join(batch: Batch, groups: Groups, a: int, b: int) -> None:
    keeps = (batch.scores[a] > batch.scores[b]) | ((batch.scores[a] == batch.scores[b]) & (a < b))
    strong, weak = (a, b) if keeps else (b, a)
    groups.members[a] = groups.members[b] = groups.members[a] | groups.members[b]
    row = groups.ring[weak]
    groups.group[a] = groups.group[b] = strong
    while row != weak:
        groups.group[row], row = strong, groups.ring[row]
    groups.ring[a], groups.ring[b] = groups.ring[b], groups.ring[a]


@helper
def _average(batch: Batch, groups: Groups, leader: int) -> float:
    """Put the score-weighted mean in the place of the strongest box, and fade the others by their IoU with
    it. Returns the sum of the scores."""
    fused, total, row = box_at(batch.boxes, leader), batch.scores[leader], groups.ring[leader]
    x1, y1, x2, y2 = total * fused[0], total * fused[1], total * fused[2], total * fused[3]
    while row != leader:
        box, score = box_at(batch.boxes, row), batch.scores[row]
        x1, y1, x2, y2 = x1 + score * box[0], y1 + score * box[1], x2 + score * box[2], y2 + score * box[3]
        total, row = total + score, groups.ring[row]
    if total > 0:
        fused = x1 / total, y1 / total, x2 / total, y2 / total
    set_box(batch.boxes, leader, fused)
    row = groups.ring[leader]
    while row != leader:
        batch.scores[row] *= high(1 - iou(box_at(batch.boxes, row), fused), 0.0)
        row = groups.ring[row]
    return total


@kernel
def fuse_groups(
    batch: Batch, start: int, end: int, ends: np.ndarray, paper_iou: float | None, groups: Groups
) -> None:
    """Join rows ``start:end`` along their edges, while no group gets two boxes of one member, and fuse each
    group in place. In the paper's form, all boxes of a group overlap by ``paper_iou``, and the fused box
    keeps the highest score instead of the sum."""
    for row in range(unsigned(start), unsigned(end)):
        groups.group[row] = groups.ring[row] = row
        groups.members[row] = 1 << signed(batch.member[row])
    for edge in range(len(ends)):
        a, b = groups.group[np.uint32(ends[edge] >> 32)], groups.group[np.uint32(ends[edge])]
        if groups.members[a] & groups.members[b]:
            continue
        if paper_iou is not None and not _all_overlap(batch, groups, a, b, paper_iou):
            continue
        _join(batch, groups, a, b)
    for first in range(start, end, 64):
        leaders = 0  # of groups of more than one box, a bit each
        for k in range(min(end - first, 64)):
            row = unsigned(first + k)
            leaders |= ((groups.group[row] == row) & (groups.ring[row] != row)) << k
        while leaders:
            leader, leaders = unsigned(first + lowest_bit(leaders)), leaders & leaders - 1
            total = _average(batch, groups, leader)
            if paper_iou is None:
                batch.scores[leader] = total


@kernel
def drop_small_groups(batch: Batch, groups: Groups, quorums: np.ndarray, trace: Trace | None) -> None:
    """Keep the groups with at least their cell's quorum of boxes."""
    end = written = 0
    for cell in range(len(quorums)):
        start, end = end, batch.offsets[cell + 1]
        for row in range(start, end):
            if popcount(groups.members[groups.group[row]]) >= quorums[cell]:
                set_box(batch.boxes, written, box_at(batch.boxes, row))
                batch.scores[written] = batch.scores[row]
                if trace is not None:
                    trace.own[row] = written
                written += 1
        if trace is not None:
            for row in range(start, end):
                trace.averaged[row] = trace.own[groups.group[row]]
        batch.offsets[cell + 1] = written


class Edges(NamedTuple):
    iou: np.ndarray
    ends: np.ndarray  # the later box's row in the upper 32 bits, and the earlier one's in the lower


@kernel
def find_edges(
    batch: Batch, cell: int, threshold: float, index: BoxIndex, out: Edges
) -> tuple[int, int, int]:
    """List the edges from ``cell`` on, until ``out`` is full. Returns the first cell that is not listed, the
    number of edges that are, and the number in that cell."""
    listed = 0
    while cell < len(batch.voters):
        start, end, n = batch.offsets[cell], batch.offsets[cell + 1], 0
        if end - start > 1 and batch.member[start] != batch.member[end - 1]:
            clear(index, batch.boxes, start, end)
            others = 0  # the boxes of earlier members
            for slot in range(end - start):
                box, member = box_at(batch.boxes, start + slot), batch.member[unsigned(start + slot)]
                others = others if member == batch.member[unsigned(start + others)] else slot
                near = find_overlaps(index, others, box, threshold)
                put(index, slot, box)
                if listed + SORT_WORKSPACE * (n + near) > len(out.ends):
                    n += near
                    continue
                for k in range(near):
                    overlap, at = iou(stored(index, index.found[k]), box), unsigned(listed + n)
                    if overlap >= threshold:
                        out.iou[at], out.ends[at] = overlap, (start + slot) << 32 | (start + index.found[k])
                        n += 1
            if listed + SORT_WORKSPACE * n > len(out.ends):
                return cell, listed, n
            sort_falling(out.iou[listed:], out.ends[listed:], signed(n))
        cell, listed = cell + 1, listed + n
    return cell, listed, 0
