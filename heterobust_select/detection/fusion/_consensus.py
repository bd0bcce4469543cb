"""Consensus fusion: Algorithm 1 of "Exploring Model Learning Heterogeneity for Boosting Ensemble
Robustness", as printed and in our default form."""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import ONE, helper, kernel, scratch, signed, unsigned
from ...kernels.intrinsics import lowest_bit, popcount
from ...kernels.sorting import SORT_WORKSPACE, sort_falling
from ..metrics.overlap import BoxIndex, box_at, clear, find_overlaps, high, iou, put, set_box, stored
from .gather import Batch, Stack, TeamCells, Trace, gather_by_member

#: The cells in a section.
SECTION = 32
#: The floating-point numbers from this to 1 can be told apart in ``_IOU_BITS`` bits.
LOWEST_IOU, _IOU_BITS = 0.2, 54
#: Merging up to 16 lists holds an edge this often: as it is loaded, and after each of four rounds.
COPIES = 5
# These stand before and after every list's edges, so that a merge need not watch for the ends of either.
_FIRST_KEY, _LAST_KEY = -2, SECTION << _IOU_BITS
_LEFT_OUT = -1


class JoinedGroups(NamedTuple):
    """An entry for each box of a batch. A group is named after the row of its strongest box."""

    group: np.ndarray  # each box's group
    ring: np.ndarray  # the next box of its group, in a circle
    members: np.ndarray  # per group, one bit per member


def new_groups(boxes: int) -> JoinedGroups:
    group, ring = scratch("groups.rows", np.uint32, 2, boxes)
    return JoinedGroups(group, ring, scratch("groups.members", np.int64, boxes))


@helper
def _all_overlap(batch: Batch, groups: JoinedGroups, a: int, b: int, threshold: float) -> bool:
    for _ in range(popcount(groups.members[a])):
        for _ in range(popcount(groups.members[groups.group[b]])):
            if iou(box_at(batch.boxes, a), box_at(batch.boxes, b)) < threshold:
                return False
            b = groups.ring[b]
        a = groups.ring[a]
    return True


@helper
def _join(batch: Batch, groups: JoinedGroups, a: int, b: int) -> None:
    keeps = (batch.scores[a] > batch.scores[b]) | ((batch.scores[a] == batch.scores[b]) & (a < b))
    strong, weak = (a, b) if keeps else (b, a)
    groups.members[a] = groups.members[b] = groups.members[a] | groups.members[b]
    row = groups.ring[weak]
    groups.group[a] = groups.group[b] = strong
    while row != weak:
        groups.group[row], row = strong, groups.ring[row]
    groups.ring[a], groups.ring[b] = groups.ring[b], groups.ring[a]


@helper
def _average(batch: Batch, groups: JoinedGroups, leader: int) -> float:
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


@helper
def _join_along(
    batch: Batch, start: int, end: int, ends: np.ndarray, paper_iou: float | None, groups: JoinedGroups
) -> None:
    """Join rows ``start:end`` along their edges, while no group gets two boxes of one member."""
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


@kernel
def join_groups(batch: Batch, end: int, ends: np.ndarray, groups: JoinedGroups) -> None:
    """The groups of the rows up to ``end``, for a caller that merges them itself."""
    _join_along(batch, signed(0), end, ends, None, groups)


@kernel
def fuse_groups(
    batch: Batch, start: int, end: int, ends: np.ndarray, paper_iou: float | None, groups: JoinedGroups
) -> None:
    """Join rows ``start:end`` along their edges, and fuse each group in place. In the paper's form, all boxes
    of a group overlap by ``paper_iou``, and the fused box keeps the highest score instead of the sum."""
    _join_along(batch, start, end, ends, paper_iou, groups)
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
def drop_small_groups(batch: Batch, groups: JoinedGroups, quorums: np.ndarray, trace: Trace | None) -> None:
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


class PairEdges(NamedTuple):
    """The edges of a team's pairs of members, in the order (0, 1), (0, 2), (1, 2), (0, 3), ..."""

    keys: np.ndarray
    ends: np.ndarray  # as in ``Edges``, but each counted from its member's first box in the cell
    starts: np.ndarray  # (pairs, sections + 1) where each pair's edges in each section begin
    threshold: float  # the lowest IoU that the team joins at


class EdgeLists(NamedTuple):
    """Scratch memory for merging."""

    keys: np.ndarray
    ends: np.ndarray  # with the batch's rows
    bounds: np.ndarray  # list k lies at ``bounds[k]:bounds[k + 1]``, with a first and a last key
    shifts: np.ndarray  # (SECTION,) what turns one pair's ends in each cell into the batch's rows


@helper
def _key(cell: int, iou: float) -> int:
    """Positive floating-point numbers have the same order as their bits."""
    return (cell % SECTION << _IOU_BITS) + np.float64(1).view(np.int64) - np.float64(iou).view(np.int64)  # type: ignore[return-value]


@kernel
def pack_edges(batch: Batch, first_cell: int, edges: Edges, keys: np.ndarray, counts: np.ndarray) -> None:
    """Put edges in the form of ``PairEdges``: fill ``keys``, change their ends in place, and add each to its
    section's entry of ``counts``. The batch has two members, and the stack's cells from ``first_cell`` on."""
    c = 0
    for edge in range(len(edges.ends)):
        while edges.ends[edge] >> 32 >= batch.offsets[c + 1]:
            c += 1
        keys[edge] = _key(first_cell + c, edges.iou[edge])
        edges.ends[edge] -= batch.firsts[c, 1] << 32 | batch.firsts[c, 0]
        counts[(first_cell + c) // SECTION] += 1


@helper
def _load(known: PairEdges, pair: int, section: int, lists: EdgeLists) -> None:
    """Make a list of those of the pair's edges that the team has."""
    n = unsigned(lists.bounds[pair] + 1)
    lists.keys[n - ONE], weakest = _FIRST_KEY, _key(0, known.threshold)
    for edge in range(unsigned(known.starts[pair, section]), unsigned(known.starts[pair, section + 1])):
        key = known.keys[edge]
        shift = lists.shifts[unsigned(key >> _IOU_BITS)]
        if shift != _LEFT_OUT and key % (1 << _IOU_BITS) <= weakest:
            lists.keys[n], lists.ends[n] = key, known.ends[edge] + shift
            n += ONE
    lists.keys[n], lists.bounds[pair + 1] = _LAST_KEY, n + ONE


@helper
def _precedes(lists: EdgeLists, a: int, b: int) -> int:
    """1 if edge a comes before edge b, else 0. Merging computes with this instead of branching on it, which
    the processor would guess wrong half of the time."""
    return unsigned(lists.keys[a] < lists.keys[b] + (lists.ends[a] < lists.ends[b]))


@helper
def _merge(lists: EdgeLists, first: int, new: int) -> None:
    """Merge lists ``first`` and ``first + 1`` into list ``new``. Each step waits for the one before, so it
    works from the front and from the back at once."""
    keys, ends, bounds, _ = lists
    bounds[new + 1] = bounds[new] + bounds[first + 2] - bounds[first] - 2
    a, b, front = unsigned(bounds[first] + 1), unsigned(bounds[first + 1] + 1), unsigned(bounds[new])
    y, z, back = (
        unsigned(bounds[first + 1] - 2),
        unsigned(bounds[first + 2] - 2),
        unsigned(bounds[new + 1] - 1),
    )
    keys[front], keys[back] = _FIRST_KEY, _LAST_KEY
    while front + ONE < back:
        front, back, takes_a, takes_z = (
            front + ONE,
            back - ONE,
            _precedes(lists, a, b),
            _precedes(lists, y, z),
        )
        least, greatest = b + takes_a * (a - b), y + takes_z * (z - y)
        keys[front], ends[front], keys[back], ends[back] = (
            keys[least],
            ends[least],
            keys[greatest],
            ends[greatest],
        )
        a, b, y, z = a + takes_a, b + ONE - takes_a, y - ONE + takes_z, z - takes_z


@helper
def fuse_section(
    stack: Stack, choice: TeamCells, known: PairEdges, lists: EdgeLists, groups: JoinedGroups, batch: Batch
) -> None:
    """Gather the chosen cells, which lie in one section, and fuse them by consensus without a quorum."""
    gather_by_member(stack, choice, batch)
    pairs, firsts = len(known.starts), batch.firsts
    for place in range(SECTION):
        lists.shifts[place] = _LEFT_OUT
    a, b, lists.bounds[0] = 0, 1, 0
    for pair in range(pairs):
        for c in range(len(choice.cells)):
            both = (firsts[c, a] < firsts[c, a + 1]) & (firsts[c, b] < firsts[c, b + 1])
            lists.shifts[choice.cells[c] % SECTION] = firsts[c, b] << 32 | firsts[c, a] if both else _LEFT_OUT
        _load(known, pair, choice.cells[0] // SECTION, lists)
        a, b = (a + 1, b) if a + 1 < b else (0, b + 1)
    for step in range(pairs - 1):
        _merge(lists, 2 * step, pairs + step)
    ends = lists.ends[lists.bounds[2 * pairs - 2] + 1 : lists.bounds[2 * pairs - 1] - 1]
    fuse_groups(batch, signed(0), batch.offsets[len(choice.cells)], ends, None, groups)
