"""A team's edges, merged from the sorted edges of each pair of its members.

The stack's cells are cut into *sections*, whose boxes fit in the processor's cache. Within a section, an
edge's cell and its exact IoU fit in one whole number, its *key*, which rises in the order that ``_edges.py``
defines. So all cells of a section are merged in one go.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import ONE, helper, kernel, signed, unsigned
from ._consensus import Edges, Groups, fuse_groups
from .gather import Batch, Stack, TeamCells, gather_by_member

#: The cells in a section.
SECTION = 32
#: The floating-point numbers from this to 1 can be told apart in ``_IOU_BITS`` bits.
LOWEST_IOU, _IOU_BITS = 0.2, 54
#: Merging up to 16 lists holds an edge this often: as it is loaded, and after each of four rounds.
COPIES = 5
# These stand before and after every list's edges, so that a merge need not watch for the ends of either.
_FIRST_KEY, _LAST_KEY = -2, SECTION << _IOU_BITS
_LEFT_OUT = -1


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
    stack: Stack, choice: TeamCells, known: PairEdges, lists: EdgeLists, groups: Groups, batch: Batch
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
