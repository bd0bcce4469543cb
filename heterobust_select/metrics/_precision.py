"""Average precision from matched detections.

Detections rank by falling score, then by row. Precision only matters at a hit, so only the *marked*
detections (hit or ignored at some threshold) are sorted; the others are counted into the gaps between.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.compiling import helper, kernel, scratch
from ..kernels.sorting import bucket_shift, ordinal, sort_falling, sorting_room

_BUCKETS = 16  # per marked detection, so that most are empty


class Ranking(NamedTuple):
    """Scratch memory for one class."""

    keys: np.ndarray  # the marked detections' scores, falling
    rows: np.ndarray  # their rows
    ahead: np.ndarray  # per bucket of scores, how many marked detections lie in higher buckets


def new_ranking(detections: int) -> Ranking:
    return Ranking(*sorting_room(detections + 1), scratch("ap.index", np.int32, _BUCKETS * detections + 3))


@helper
def _rank_marked(
    scores: np.ndarray, hit: np.ndarray, ignored: np.ndarray, start: int, end: int, everywhere: int,
    ranking: Ranking,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Sort and index the marked detections. Returns their number, and the index's top, shift and size."""
    keys, rows, index = ranking
    n = 0
    for row in range(start, end):
        r = np.uint64(row)
        keys[np.uint64(n)], rows[np.uint64(n)] = scores[r], row
        n += ((hit[r] | ignored[r]) != 0) & (ignored[r] != everywhere)
    sort_falling(keys, rows, n)
    top, bottom = (ordinal(keys[0]), ordinal(keys[n - 1])) if n else (0, 0)
    shift = bucket_shift(top - bottom, _BUCKETS * n + 1)
    size = ((top - bottom) >> shift) + 1
    for bucket in range(size + 2):
        index[bucket] = 0
    for k in range(n):
        index[((top - ordinal(keys[k])) >> shift) + 1] += 1
    for bucket in range(size + 1):
        index[bucket + 1] += index[bucket]
    return n, top, shift, size


@helper
def _gap(ranking: Ranking, top: int, shift: int, size: int, score: float, row: int) -> int:
    """How many of the marked detections rank ahead of this one."""
    bucket = min(max(top - ordinal(score), 0) >> shift, size)
    at, end = int(ranking.ahead[np.uint64(bucket)]), int(ranking.ahead[np.uint64(bucket + 1)])
    while at < end:
        middle = (at + end) >> 1
        key = ranking.keys[np.uint64(middle)]
        ahead = (key > score) | ((key == score) & (ranking.rows[np.uint64(middle)] < row))
        at, end = (middle + 1, end) if ahead else (at, middle)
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
    ranking: Ranking,
    gaps: np.ndarray,
    precision: np.ndarray,
    out: np.ndarray,
) -> None:
    """Class c holds detections ``offsets[c]:offsets[c + 1]`` and ``objects[c]`` objects. Precision is
    sampled at ``recalls``, or integrated if there are none. ``out[c]`` is NaN without objects."""
    rows, everywhere = ranking.rows, (1 << thresholds) - 1
    for c in range(len(objects)):
        if objects[c] == 0:
            out[c] = np.nan
            continue
        n, top, shift, size = _rank_marked(
            scores, hit, ignored, offsets[c], offsets[c + 1], everywhere, ranking
        )
        for k in range(n + 1):
            gaps[k] = 0
        for row in range(offsets[c], offsets[c + 1]):
            r = np.uint64(row)
            gaps[np.uint64(_gap(ranking, top, shift, size, scores[r], row))] += (hit[r] | ignored[r]) == 0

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
    ranking: Ranking,
    gaps: np.ndarray,
    running: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one class's AP to ``out[b]``, with image i counted ``weights[i, b]`` times.

    ``objects[b]`` is the weight of the class's objects, and ``points`` the number of evenly spaced
    recall points (0 to integrate). Walking up from the last detection keeps the precision envelope
    in ``running``, and the innermost loops over resamples vectorise.
    """
    resamples, rows = len(out), ranking.rows
    n, top, shift, size = _rank_marked(scores, hit, ignored, 0, len(scores), (1 << thresholds) - 1, ranking)
    for k in range(n + 1):
        for b in range(resamples):
            gaps[k, b] = 0.0
    for row in range(len(scores)):
        k = _gap(ranking, top, shift, size, scores[row], row)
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
