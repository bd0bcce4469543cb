"""Collecting a team's boxes, cell by cell, from the boxes of many models."""

from typing import NamedTuple

import numpy as np

from ..kernels.compiling import kernel
from ..kernels.overlap import box_at, set_box


class Stack(NamedTuple):
    """The solid boxes of M models in K cells, sorted by model, cell, falling score and file order."""

    boxes: np.ndarray  # (N, 4)
    raw: np.ndarray  # (N,) scores as the models gave them
    scores: np.ndarray  # (N,) scores to fuse: the raw ones, or calibrated
    starts: np.ndarray  # (M K + 1,) model m's boxes in cell c begin at row starts[m K + c]
    labels: np.ndarray  # (K,) each cell's class


class Batch(NamedTuple):
    """A team's boxes in some cells. A fusion overwrites them with its output, which is never longer."""

    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,) times the member's weight
    member: np.ndarray  # (N,)
    offsets: np.ndarray  # (cells + 1,)
    voters: np.ndarray  # (cells,) how many members know the cell's class


class Trace(NamedTuple):
    """Where each of a batch's N boxes went, as rows of the output. Both start as -1.

    A fusion that is given None instead is compiled without the code that fills it.
    """

    own: np.ndarray  # (N,) the box that it became
    averaged: np.ndarray  # (N,) the mean box that it is part of


@kernel
def gather(
    stack: Stack,
    models: np.ndarray,
    weights: np.ndarray,
    floors: np.ndarray,
    cells: np.ndarray,
    ranked: bool,
    cursors: np.ndarray,
    heads: np.ndarray,
    out: Batch,
) -> int:
    """Fill ``out``, and return the most boxes in a cell.

    ``weights[class, member]`` is 0 where a member abstains. A cell's boxes go member by member, or
    if ``ranked`` by falling weighted score, the earlier member first among equals.
    """
    at, until = cursors[0], cursors[1]
    n = largest = 0
    out.offsets[0] = 0
    for c in range(len(cells)):
        weight = weights[stack.labels[cells[c]]]
        voters = total = 0
        for m in range(len(models)):
            place = np.uint64(models[m] * len(stack.labels) + cells[c])
            start, end = stack.starts[place], stack.starts[place + np.uint64(1)]
            end = end if weight[m] > 0 else start
            while floors[m] > -np.inf and end > start and stack.raw[end - 1] < floors[m]:
                end -= 1
            at[m], until[m] = start, end
            voters += weight[m] > 0
            total += end - start
        out.voters[c], out.offsets[c + 1] = voters, n + total
        largest = max(largest, total)
        if total == 0:
            continue

        if not ranked:
            for m in range(len(models)):
                for row in range(at[m], until[m]):
                    set_box(out.boxes, n, box_at(stack.boxes, row))
                    out.scores[np.uint64(n)] = weight[m] * stack.scores[np.uint64(row)]
                    out.member[np.uint64(n)] = m
                    n += 1
            continue

        last = len(stack.scores) - 1
        for m in range(len(models)):
            head = weight[m] * stack.scores[np.uint64(min(at[m], last))]
            heads[m] = head if at[m] < until[m] else -1.0
        for _ in range(total):
            best, top = np.uint64(0), heads[0]
            for m in range(1, len(models)):
                ahead = heads[np.uint64(m)] > top
                best = np.uint64(m) if ahead else best
                top = heads[np.uint64(m)] if ahead else top
            row = at[best]
            set_box(out.boxes, n, box_at(stack.boxes, row))
            out.scores[np.uint64(n)] = top
            n += 1
            at[best] = row + 1
            head = weight[best] * stack.scores[np.uint64(min(row + 1, last))]
            heads[best] = head if row + 1 < until[best] else -1.0
    return largest
