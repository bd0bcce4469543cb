"""Average precision from matched detections.

Detections rank by falling score, then by row. Precision only matters at a hit, so only the *marked*
detections (hit or ignored at some threshold) are sorted; the others are counted into the gaps between.
"""

import numpy as np

from ..data.kernels import helper, kernel
from ._sorting import sort_falling


@helper
def _rank_marked(
    scores: np.ndarray, hit: np.ndarray, ignored: np.ndarray, start: int, end: int, everywhere: int,
    keys: np.ndarray, rows: np.ndarray,
) -> int:  # fmt: skip
    n = 0
    for row in range(start, end):
        keys[n], rows[n] = scores[row], row
        n += ((hit[row] | ignored[row]) != 0) & (ignored[row] != everywhere)
    sort_falling(keys, rows, n)
    return n


@helper
def _gap(keys: np.ndarray, rows: np.ndarray, n: int, score: float, row: int) -> int:
    """How many of the ``n`` marked detections rank ahead of this one."""
    if n == 0 or score < keys[np.uint64(n - 1)]:
        return n
    at, span = 0, n
    while span > 1:
        half = span >> 1
        at += half * (keys[np.uint64(at + half - 1)] > score)
        span -= half
    if keys[np.uint64(at)] == score:
        end = n
        while at < end:
            middle = (at + end) >> 1
            if keys[middle] == score and rows[middle] < row:
                at = middle + 1
            else:
                end = middle
    return at


@kernel
def average_precision(
    scores: np.ndarray,
    hit: np.ndarray,
    ignored: np.ndarray,
    offsets: np.ndarray,
    objects: np.ndarray,
    thresholds: int,
    recalls: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    gaps: np.ndarray,
    precision: np.ndarray,
    out: np.ndarray,
) -> None:
    """Class c holds detections ``offsets[c]:offsets[c + 1]`` and ``objects[c]`` objects. Precision is
    sampled at ``recalls``, or integrated if there are none. ``out[c]`` is NaN without objects."""
    for c in range(len(objects)):
        if objects[c] == 0:
            out[c] = np.nan
            continue
        n = _rank_marked(scores, hit, ignored, offsets[c], offsets[c + 1], (1 << thresholds) - 1, keys, rows)
        for k in range(n + 1):
            gaps[k] = 0
        for row in range(offsets[c], offsets[c + 1]):
            r = np.uint64(row)
            gaps[np.uint64(_gap(keys, rows, n, scores[r], row))] += (hit[r] | ignored[r]) == 0

        total = 0.0
        for t in range(thresholds):
            hits = seen = 0
            for k in range(n):
                seen += gaps[k] + 1 - (ignored[rows[k]] >> t & 1)
                precision[hits] = seen
                hits += hit[rows[k]] >> t & 1
            best = 0.0
            for k in range(hits - 1, -1, -1):
                best = max(best, (k + 1) / precision[k])
                precision[k] = best
            if len(recalls) == 0:
                for k in range(hits):
                    total += precision[k] / objects[c]
                continue
            point = 0
            for k in range(hits):
                while point < len(recalls) and recalls[point] <= (k + 1) / objects[c]:
                    total += precision[k] / len(recalls)
                    point += 1
        out[c] = total / thresholds


@kernel
def weighted_average_precision(
    scores: np.ndarray,
    hit: np.ndarray,
    ignored: np.ndarray,
    image: np.ndarray,
    weights: np.ndarray,
    objects: np.ndarray,
    thresholds: int,
    points: int,
    keys: np.ndarray,
    rows: np.ndarray,
    gaps: np.ndarray,
    running: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one class's AP to ``out[b]``, with image i counted ``weights[i, b]`` times.

    ``objects[b]`` is the weight of the class's objects, and ``points`` the number of evenly spaced
    recall points (0 to integrate). Walking up from the last detection keeps the precision envelope
    in ``running``, and the innermost loops over resamples vectorise.
    """
    resamples = len(out)
    n = _rank_marked(scores, hit, ignored, 0, len(scores), (1 << thresholds) - 1, keys, rows)
    for k in range(n + 1):
        for b in range(resamples):
            gaps[k, b] = 0.0
    for row in range(len(scores)):
        k = _gap(keys, rows, n, scores[row], row)
        if k < n and (hit[row] | ignored[row]) == 0:
            gap, weight = gaps[k], weights[image[row]]
            for b in range(resamples):
                gap[b] += weight[b]

    found, seen, best = running[0], running[1], running[2]
    steps = points - 1.0
    for t in range(thresholds):
        for b in range(resamples):
            found[b] = seen[b] = best[b] = 0.0
        for k in range(n):
            gap, weight = gaps[k], weights[image[rows[k]]]
            is_hit, counts = float(hit[rows[k]] >> t & 1), 1.0 - (ignored[rows[k]] >> t & 1)
            for b in range(resamples):
                found[b] += is_hit * weight[b]
                seen[b] += gap[b] + counts * weight[b]
        for k in range(n - 1, -1, -1):
            gap, weight = gaps[k], weights[image[rows[k]]]
            if hit[rows[k]] >> t & 1:
                for b in range(resamples):
                    precision = found[b] / seen[b]
                    best[b] = precision if precision > best[b] else best[b]
                    after, before = found[b] / objects[b], (found[b] - weight[b]) / objects[b]
                    passed = np.floor(after * steps + 1e-9) - np.floor(before * steps + 1e-9)
                    out[b] += best[b] * (passed / points if points else after - before) / thresholds
                    found[b] -= weight[b]
            counts = 1.0 - (ignored[rows[k]] >> t & 1)
            for b in range(resamples):
                seen[b] -= gap[b] + counts * weight[b]
        if points:
            for b in range(resamples):
                out[b] += best[b] / points / thresholds  # the point at recall 0
