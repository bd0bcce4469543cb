"""Masks as runs of pixels. Pixels are numbered column by column, as in COCO's RLE."""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import ONE, helper, kernel, unsigned

_PAST_THE_END = 2**31


class Runs(NamedTuple):
    """Mask i is ``edges[starts[i]:ends[i]]``: in turns, a run's first pixel and the one after it."""

    edges: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


@kernel
def parse_counts(text: np.ndarray, bounds: np.ndarray, pixels: np.ndarray, out: Runs) -> int:
    """Read COCO's compressed counts, of which mask i has ``text[bounds[i]:bounds[i + 1]]``. pycocotools turns
    them only into bitmaps, and does not check them. Returns the first mask that is broken, or -1."""
    n = 0
    for mask in range(len(pixels)):
        out.starts[mask] = start = n
        counts = pixel = last = before_last = value = bits = 0
        for at in range(bounds[mask], bounds[mask + 1]):
            code = text[unsigned(at)] - 48
            if not 0 <= code < 64 or bits > 30:
                return mask
            value |= (code & 31) << bits
            bits += 5
            if code & 32:
                continue
            if code & 16:
                value -= 1 << bits
            if counts > 2:
                value += before_last
            pixel += value
            if value < 0 or pixel > pixels[mask]:
                return mask
            if value == 0 and n > start and out.edges[n - 1] == pixel:
                n -= 1
            else:
                out.edges[n] = pixel
                n += 1
            before_last, last = last, value
            counts += 1
            value = bits = 0
        if bits or pixel != pixels[mask]:
            return mask
        n -= (n - start) & 1
        out.ends[mask] = n
    return -1


@kernel
def measure(runs: Runs, heights: np.ndarray, boxes: np.ndarray, areas: np.ndarray) -> None:
    """An empty mask gets a box of zeros."""
    for mask in range(len(heights)):
        start, end, height = runs.starts[mask], runs.ends[mask], heights[mask]
        left = right = bottom = area = 0
        top = height if end > start else 0
        if end > start:
            left, right = runs.edges[start] // height, (runs.edges[end - 1] - 1) // height + 1
        column_top = left * height
        for at in range(start, end, 2):
            first, after = runs.edges[unsigned(at)], runs.edges[unsigned(at + 1)]
            while first >= column_top + height:
                column_top += height
            area += after - first
            top = 0 if after > column_top + height else min(top, first - column_top)
            bottom = max(bottom, min(after - column_top, height))
        boxes[mask, 0], boxes[mask, 1], boxes[mask, 2], boxes[mask, 3] = left, top, right, bottom
        areas[mask] = area


@helper
def _copy(runs: Runs, mask: int, edges: np.ndarray, n: int) -> int:
    for at in range(runs.starts[mask], runs.ends[mask]):
        edges[unsigned(n)] = runs.edges[unsigned(at)]
        n += 1
    return n


@kernel
def copy_edges(runs: Runs, edges: np.ndarray) -> None:
    """Put the masks' edges end to end."""
    n = 0
    for mask in range(len(runs.starts)):
        n = _copy(runs, mask, edges, n)


@kernel
def shared_pixels(a: Runs, a_rows: np.ndarray, b: Runs, b_rows: np.ndarray, out: np.ndarray) -> None:
    for pair in range(len(out)):
        i, i_end = unsigned(a.starts[a_rows[pair]]), unsigned(a.ends[a_rows[pair]])
        j, j_end = unsigned(b.starts[b_rows[pair]]), unsigned(b.ends[b_rows[pair]])
        shared = 0
        while (i < i_end) & (j < j_end):
            a_after, b_after = a.edges[i + ONE], b.edges[j + ONE]
            shared += max(min(a_after, b_after) - max(a.edges[i], b.edges[j]), 0)
            i += unsigned(a_after <= b_after) << ONE
            j += unsigned(b_after <= a_after) << ONE
        out[pair] = shared


@helper
def _vote(runs: Runs, weights: np.ndarray, first: int, last: int, half: float, at: np.ndarray,
          edges: np.ndarray, n: int) -> int:  # fmt: skip
    """Walk through the edges of masks ``first:last`` together. Returns the new number of ``edges``."""
    inside, pixel = False, -1
    for mask in range(first, last):
        at[mask] = runs.starts[mask]
    while pixel < _PAST_THE_END:
        votes, following = 0.0, _PAST_THE_END
        for mask in range(unsigned(first), unsigned(last)):
            place = at[mask]
            if place < runs.ends[mask]:
                at[mask] = place = place + (runs.edges[unsigned(place)] == pixel)
            if place < runs.ends[mask]:
                following = min(following, runs.edges[unsigned(place)])
            votes += weights[mask] * ((place - runs.starts[mask]) & 1)
        if (votes >= half) != inside:
            edges[unsigned(n)], inside = pixel, not inside
            n += 1
        pixel = following
    return n


@kernel
def vote(
    runs: Runs, weights: np.ndarray, bounds: np.ndarray, leaders: np.ndarray, at: np.ndarray, out: Runs
) -> None:
    """Group g is masks ``bounds[g]:bounds[g + 1]``, and gets the pixels that have half of its weight. If
    there are none, it gets those of its leader. ``at`` is scratch memory with an entry for each mask."""
    n = 0
    for group in range(len(leaders)):
        out.starts[group], half = n, 0.0
        for mask in range(bounds[group], bounds[group + 1]):
            half += weights[mask] / 2
        if half > 0 and weights[leaders[group]] <= half:
            n = _vote(runs, weights, bounds[group], bounds[group + 1], half, at, out.edges, n)
        if n == out.starts[group]:
            n = _copy(runs, leaders[group], out.edges, n)
        out.ends[group] = n
