"""Collecting a team's boxes, cell by cell, from the boxes of many models."""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import ONE, helper, kernel, scratch, unsigned
from ...kernels.intrinsics import lowest_bit
from ..metrics.overlap import box_at, set_box


class Stack(NamedTuple):
    """The solid boxes of M models in K cells, sorted by model, cell, falling score and file order."""

    boxes: np.ndarray  # (N, 4)
    raw: np.ndarray  # (N,) scores as the models gave them
    scores: np.ndarray  # (N,) scores to fuse: the raw ones, or calibrated
    starts: np.ndarray  # (M K + 1,) model m's boxes in cell c begin at row starts[m K + c]
    labels: np.ndarray  # (K,) each cell's class


def row_numbers(stack: Stack) -> np.ndarray:
    """Gathering these in place of its boxes tells which row lands where in a batch."""
    return np.repeat(np.arange(len(stack.raw), dtype=np.float64), 4).reshape(-1, 4)


class Batch(NamedTuple):
    """A team's boxes in some cells. A fusion overwrites them with its output, which is never longer."""

    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,) times the member's weight
    member: np.ndarray  # (N,)
    firsts: np.ndarray  # (cells, members + 1) the row at which each member's boxes would begin, unranked
    offsets: np.ndarray  # (cells + 1,)
    voters: np.ndarray  # (cells,) how many members know the cell's class


def new_batch(scores: np.ndarray, cells: int, members: int) -> Batch:
    """In this thread's scratch memory, with room for as many boxes as ``scores`` has."""
    offsets, voters = scratch("batch.cells", np.int64, 2, cells + 1)
    return Batch(
        scratch("batch.boxes", np.float64, len(scores), 4),
        scores,
        scratch("batch.member", np.uint8, len(scores)),
        scratch("batch.firsts", np.int64, cells, members + 1),
        offsets,
        voters[:cells],
    )


class Trace(NamedTuple):
    """Where each of a batch's N boxes went, as rows of the output. Both start as -1.

    A fusion that is given None instead is compiled without the code that fills it.
    """

    own: np.ndarray  # (N,) the box that it became
    averaged: np.ndarray  # (N,) the mean box that it is part of


class TeamCells(NamedTuple):
    """Which boxes of a stack are fused."""

    models: np.ndarray  # (members,)
    weights: np.ndarray  # (classes, members) 0 where a member abstains
    floors: np.ndarray  # (members,) the least raw score
    cells: np.ndarray  # rising


@helper
def _count_boxes(stack: Stack, choice: TeamCells, out: Batch) -> int:
    """Fill ``firsts``, ``offsets`` and ``voters``, and return the most boxes in a cell."""
    members = len(choice.models)
    out.offsets[0] = n = largest = 0
    for c in range(len(choice.cells)):
        label, voters = unsigned(stack.labels[unsigned(choice.cells[c])]), 0
        for m in range(members):
            place = unsigned(choice.models[m] * len(stack.labels) + choice.cells[c])
            start, end, votes = stack.starts[place], stack.starts[place + ONE], choice.weights[label, m] > 0
            while choice.floors[m] > -np.inf and end > start and stack.raw[end - 1] < choice.floors[m]:
                end -= 1
            out.firsts[c, m] = n
            voters, n = voters + votes, n + (end - start if votes else 0)
        out.voters[c], out.offsets[c + 1], out.firsts[c, members] = voters, n, n
        largest = n - out.offsets[c] if n - out.offsets[c] > largest else largest
    return largest


@helper
def _copy_boxes(stack: Stack, choice: TeamCells, c: int, m: int, out: Batch) -> None:
    row = unsigned(stack.starts[unsigned(choice.models[m] * len(stack.labels) + choice.cells[c])])
    weight = choice.weights[unsigned(stack.labels[unsigned(choice.cells[c])]), m]
    n = unsigned(out.firsts[c, m])
    # With an end that may change, the compiler does not unroll the loop, which would not pay for a few boxes.
    while n < unsigned(out.firsts[c, m + 1]):
        set_box(out.boxes, n, box_at(stack.boxes, row))
        out.scores[n], out.member[n] = weight * stack.scores[row], m
        n, row = n + ONE, row + ONE


@kernel
def gather_by_member(stack: Stack, choice: TeamCells, out: Batch) -> int:
    """Fill ``out``, each cell member by member. Returns the most boxes in a cell."""
    largest = _count_boxes(stack, choice, out)
    for first in range(0, len(choice.cells), 64):
        for m in range(len(choice.models)):
            filled = 0  # a bit for each cell in which the member has boxes
            for k in range(min(len(choice.cells) - first, 64)):
                filled |= (out.firsts[unsigned(first + k), m] < out.firsts[unsigned(first + k), m + 1]) << k
            while filled:
                _copy_boxes(stack, choice, unsigned(first + lowest_bit(filled)), m, out)
                filled &= filled - 1
    return largest


@kernel
def gather_by_score(
    stack: Stack, choice: TeamCells, cursors: np.ndarray, heads: np.ndarray, out: Batch
) -> int:
    """The same, each cell by falling weighted score, and the earlier member first among equals."""
    largest, last = _count_boxes(stack, choice, out), len(stack.scores) - 1
    at, until = cursors[0], cursors[1]
    for c in range(len(choice.cells)):
        if out.offsets[c] == out.offsets[c + 1]:
            continue
        weight = choice.weights[stack.labels[choice.cells[c]]]
        for m in range(len(heads)):
            at[m] = stack.starts[unsigned(choice.models[m] * len(stack.labels) + choice.cells[c])]
            until[m] = at[m] + out.firsts[c, m + 1] - out.firsts[c, m]
            head = weight[m] * stack.scores[unsigned(min(at[m], last))]
            heads[m] = head if at[m] < until[m] else -1.0
        for n in range(out.offsets[c], out.offsets[c + 1]):
            best, top = unsigned(0), heads[0]
            for m in range(1, len(heads)):
                ahead = heads[unsigned(m)] > top
                best = unsigned(m) if ahead else best
                top = heads[unsigned(m)] if ahead else top
            row = at[best]
            set_box(out.boxes, n, box_at(stack.boxes, row))
            out.scores[unsigned(n)] = top
            at[best] = row + 1
            head = weight[best] * stack.scores[unsigned(min(row + 1, last))]
            heads[best] = head if row + 1 < until[best] else -1.0
    return largest
