"""Average precision from matched detections.

Detections rank by falling score, then by row. Precision only matters at a hit, so only the *marked*
detections (hit or ignored at some threshold) are sorted; the others are counted into the gaps between.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import ONE, cached_workspace, helper, kernel, scratch, signed, unsigned
from ...kernels.intrinsics import lowest_bit
from ...kernels.sorting import bucket_shift, ordinal, sort_falling, sorting_workspace
from .overlap import high

_BUCKETS = 16  # per marked detection, so that most are empty
_IGNORED_BITS = 16
# Scratch memory is sized in powers of two from this one on, so that team after team can use the same.
_LEAST_ROOM_BITS = 17


class Ranking(NamedTuple):
    """Scratch memory for one class."""

    keys: np.ndarray  # the marked detections' scores, falling
    rows: np.ndarray  # their rows
    ahead: np.ndarray  # per bucket of scores, how many marked detections lie in higher buckets


def new_ranking(detections: int) -> Ranking:
    return Ranking(
        *sorting_workspace(detections + 1), scratch("ap.index", np.int32, _BUCKETS * detections + 3)
    )


class ApWorkspace(NamedTuple):
    """Scratch memory for ``average_precision``."""

    ranking: Ranking
    places: np.ndarray  # each detection's gap
    gaps: np.ndarray  # how many unmarked detections rank just ahead of each marked one
    precision: np.ndarray  # at each hit
    needed: np.ndarray  # the hits that reach each recall


def ap_workspace(detections: int, recalls: int) -> ApWorkspace:
    """This thread's, for classes of up to so many detections."""
    size = 1 << max(detections.bit_length(), _LEAST_ROOM_BITS)

    def make() -> ApWorkspace:
        places, gaps = scratch("ap.places", np.uint32, size), scratch("ap.gaps", np.int64, size)
        precision = scratch("ap.precision", np.float64, size)
        return ApWorkspace(new_ranking(size), places, gaps, precision, np.empty(recalls, np.int64))

    return cached_workspace("ap", (size, recalls), make)


@helper
def _rank_marked(
    scores: np.ndarray, hit: np.ndarray, ignored: np.ndarray, start: int, end: int, everywhere: int,
    ranking: Ranking,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Sort and index the marked detections. Returns their number, and the index's top, shift and size."""
    keys, rows, index = ranking
    n = signed(0)
    for row in range(start, end):
        r = unsigned(row)
        if ((hit[r] | ignored[r]) != 0) & (ignored[r] != everywhere):
            keys[unsigned(n)], rows[unsigned(n)] = scores[r], row
            n += 1
    sort_falling(keys, rows, n)
    top, bottom = (ordinal(keys[0]), ordinal(keys[n - 1])) if n else (0, 0)
    shift = bucket_shift(top - bottom, _BUCKETS * n + 1)
    size = ((top - bottom) >> shift) + 1
    for bucket in range(size + 2):
        index[bucket] = 0
    for k in range(n):
        index[((top - ordinal(keys[k])) >> shift) + 1] += 1
    ahead = 0
    for bucket in range(size + 2):
        ahead += index[bucket]
        index[bucket] = ahead
    return n, top, shift, size


@helper
def _bucket(score: float, top: int, shift: int, size: int) -> int:
    return min(max(top - ordinal(score), 0) >> shift, size)


@helper
def _gap(ranking: Ranking, bucket: int, score: float, row: int) -> int:
    """How many of the marked detections rank ahead of this one."""
    at, end = int(ranking.ahead[unsigned(bucket)]), int(ranking.ahead[unsigned(bucket + 1)])
    while at < end:
        middle = (at + end) >> 1
        key = ranking.keys[unsigned(middle)]
        ahead = (key > score) | ((key == score) & (ranking.rows[unsigned(middle)] < row))
        at, end = (middle + 1, end) if ahead else (at, middle)
    return at


@helper
def _count_gaps(
    scores: np.ndarray, hit: np.ndarray, ignored: np.ndarray, start: int, end: int, top: int, shift: int,
    size: int, ranking: Ranking, places: np.ndarray, gaps: np.ndarray,
) -> None:  # fmt: skip
    """Add each unmarked detection to its gap. Each step has its own loop, which the processor runs several
    times faster than one loop that does them all. Marked detections go to the last gap, which counts for
    nothing."""
    for k in range(end - start):
        row = unsigned(start + k)
        places[k] = _bucket(scores[row], top, shift, size) if (hit[row] | ignored[row]) == 0 else size
    for first in range(0, end - start, 64):
        unsure = 0  # a bit for each detection whose bucket holds marked ones
        for k in range(min(end - start - first, 64)):
            bucket = places[unsigned(first + k)]
            places[unsigned(first + k)] = ahead = ranking.ahead[bucket]
            unsure |= (ahead != ranking.ahead[bucket + ONE]) << k
        while unsure:
            k, unsure = first + lowest_bit(unsure), unsure & unsure - 1
            score = scores[unsigned(start + k)]
            places[unsigned(k)] = _gap(ranking, _bucket(score, top, shift, size), score, start + k)
    for k in range(end - start):
        gaps[places[k]] += 1


@kernel
def average_precision(
    scores: np.ndarray,
    hit: np.ndarray,
    ignored: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    thresholds: int,
    recalls: np.ndarray,
    workspace: ApWorkspace,
    out: np.ndarray,
) -> None:
    """Class c holds detections ``offsets[c]:offsets[c + 1]``, and ``labels`` are the objects' classes.
    Precision is sampled at ``recalls``, or integrated if there are none. ``out[c]`` is in points, and NaN
    without objects."""
    ranking, places, gaps, precision, needed = workspace
    rows, everywhere = ranking.rows, (1 << thresholds) - 1
    for c in range(len(out)):
        out[c] = 0.0
    for k in range(len(labels)):
        out[labels[k]] += 1.0
    for c in range(len(out)):
        objects = out[c]
        if objects == 0:
            out[c] = np.nan
            continue
        n, top, shift, size = _rank_marked(
            scores, hit, ignored, offsets[c], offsets[c + 1], everywhere, ranking
        )
        for k in range(n + 1):
            gaps[k] = 0
        _count_gaps(scores, hit, ignored, offsets[c], offsets[c + 1], top, shift, size, ranking, places, gaps)

        # From here on, ``rows`` holds each marked detection's two masks, side by side.
        for k in range(n):
            rows[k] = signed(ignored[rows[k]]) << _IGNORED_BITS | hit[rows[k]]
        hits = 1
        for point in range(len(recalls)):
            while hits <= n and hits / objects < recalls[point]:
                hits += 1
            needed[point] = hits

        total = 0.0
        for t in range(thresholds):
            hits = seen = 0
            for k in range(n):
                seen += gaps[k] + 1 - (rows[k] >> (_IGNORED_BITS + t) & 1)
                precision[unsigned(hits)] = seen
                hits += rows[k] >> t & 1
            for k in range(hits):
                precision[k] = (k + 1) / precision[k]
            best = 0.0
            for k in range(hits - 1, -1, -1):
                precision[unsigned(k)] = best = high(precision[unsigned(k)], best)
            for k in range(0 if len(recalls) else hits):
                total += precision[k] / objects
            for point in range(len(recalls)):
                if needed[point] > hits:
                    break
                total += precision[unsigned(needed[point] - 1)] / len(recalls)
        out[c] = 100 * (total / thresholds)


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
    """Add one class's precision at all thresholds and recall points to ``out[b]``, with image i counted
    ``weights[i, b]`` times.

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
        k = _gap(ranking, _bucket(scores[row], top, shift, size), scores[row], row)
        if k < n and (hit[row] | ignored[row]) == 0:
            gap, weight = gaps[k], weights[image[row]]
            for b in range(resamples):
                gap[b] += weight[b]

    # Recall is counted in steps between the points, or if there are none, in one step.
    found, seen, best, step = running[0], running[1], running[2], running[3]
    for b in range(resamples):
        step[b] = max(points - 1, 1) / objects[b]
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
                    after, before = found[b] * step[b], (found[b] - weight[b]) * step[b]
                    passed = np.floor(after + 1e-9) - np.floor(before + 1e-9)
                    out[b] += best[b] * (passed if points else after - before)
                    found[b] -= weight[b]
            counts = 1.0 - (ignored[rows[k]] >> t & 1)
            for b in range(resamples):
                seen[b] -= gap[b] + counts * weight[b]
        if points:
            for b in range(resamples):
                out[b] += best[b]  # the point at recall 0
