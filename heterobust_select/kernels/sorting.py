"""A stable sort that allocates nothing, and takes linear time on keys that are spread out."""

import numpy as np

from .compiling import helper, kernel, scratch, unsigned

#: Sorting n keys needs arrays of this many times n entries.
SORT_WORKSPACE = 4
_FEW, _WORTH_COMPILING = 10, 10_000
_ALL_BUT_SIGN, _INFINITY_PLACE = 0x7FFF_FFFF_FFFF_FFFF, 0x7FF0_0000_0000_0000


def sorting_workspace(n: int) -> tuple[np.ndarray, np.ndarray]:
    """This thread's keys and items, for sorting up to ``n``."""
    size = SORT_WORKSPACE * n
    return scratch("sort.keys", np.float64, size), scratch("sort.items", np.int64, size)


@helper
def ordinal(key: float) -> int:
    """A whole number that rises with ``key``, about as its logarithm does."""
    bits = np.float64(key + 0.0).view(np.int64)
    return (bits ^ (bits >> 63 & _ALL_BUT_SIGN)) >> 1  # type: ignore[return-value]


@helper
def bucket_shift(span: int, buckets: int) -> int:
    """The least shift for which ``span >> shift`` is below ``buckets``."""
    shift = 0
    for step in (32, 16, 8, 4, 2, 1):
        shift += step * (span >> (shift + step) >= buckets)
    return shift + (span >> shift >= buckets)


@helper
def _insertion_sort(keys: np.ndarray, items: np.ndarray, n: int) -> None:
    one = unsigned(1)
    for i in range(1, n):
        j = unsigned(i)
        key, item = keys[j], items[j]
        while j and keys[j - one] < key:
            keys[j], items[j] = keys[j - one], items[j - one]
            j -= one
        keys[j], items[j] = key, item


@helper
def _merge_sort(keys: np.ndarray, items: np.ndarray, n: int) -> None:
    source, target, width = 0, n, 1
    while width < n:
        for start in range(0, n, 2 * width):
            left = source + start
            right = middle = source + min(start + width, n)
            end = source + min(start + 2 * width, n)
            for out in range(target + start, target + end - source):
                from_right = left == middle or (right < end and keys[right] > keys[left])
                pick = right if from_right else left
                keys[out], items[out] = keys[pick], items[pick]
                right += from_right
                left += not from_right
        source, target, width = target, source, 2 * width
    for i in range(n if source else 0):
        keys[i], items[i] = keys[n + i], items[n + i]


@helper
def _bucket_sort(keys: np.ndarray, items: np.ndarray, n: int) -> None:
    """Deal the keys into 2 n buckets, which leaves little for insertion to do unless they bunch up."""
    spare_keys, spare_items, places = keys[n:], items[n:], items[2 * n :]
    homes = keys[2 * n :]
    top = bottom = ordinal(keys[0])
    for i in range(n):
        spare_keys[i], spare_items[i] = keys[i], items[i]
        top, bottom = max(top, ordinal(keys[i])), min(bottom, ordinal(keys[i]))
    shift = bucket_shift(top - bottom, 2 * n)
    buckets = ((top - bottom) >> shift) + 1
    for bucket in range(buckets):
        places[bucket] = 0
    for i in range(n):
        homes[i] = (top - ordinal(keys[i])) >> shift
    for i in range(n):
        places[np.uint32(homes[i])] += 1
    total = bunching = 0
    for bucket in range(buckets):
        size = places[bucket]
        places[bucket] = total
        total += size
        bunching += size * size
    if bunching > 64 * n:
        _merge_sort(keys, items, n)
        return
    for i in range(n):
        home = np.uint32(homes[i])
        place = unsigned(places[home])
        places[home] += 1
        keys[place], items[place] = spare_keys[i], spare_items[i]
    _insertion_sort(keys, items, n)


@kernel
def sort_falling(keys: np.ndarray, items: np.ndarray, n: int) -> None:
    """Sort the first ``n`` keys from high to low, and ``items`` along."""
    if n > _FEW:
        _bucket_sort(keys, items, n)
    else:
        _insertion_sort(keys, items, n)


@kernel
def _sort_groups(
    groups: np.ndarray, values: np.ndarray, order: np.ndarray, keys: np.ndarray, items: np.ndarray
) -> None:
    start = 0
    for end in range(1, len(order) + 1):
        if end == len(order) or groups[order[end]] != groups[order[start]]:
            for k in range(end - start):
                keys[k], items[k] = values[order[start + k]], order[start + k]
            sort_falling(keys, items, end - start)
            for k in range(end - start):
                order[start + k] = items[k]
            start = end


def by_group_then_falling(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """``np.lexsort((-values, groups))``, but faster on many rows in small groups."""
    if len(groups) < _WORTH_COMPILING:
        return np.lexsort((-values, groups))
    order = np.argsort(groups, kind="stable")
    _sort_groups(groups.astype(np.int64), values.astype(np.float64), order, *sorting_workspace(len(order)))
    return order


@helper
def _count_from(values: np.ndarray, start: int, end: int, least: float) -> int:
    """How many of ``values[start:end]`` are at least ``least``."""
    count = 0
    for i in range(unsigned(start), unsigned(end)):
        count += values[i] >= least
    return count


@helper
def _number_at(place: int) -> float:
    """Floating-point numbers in rising order, with 0 at place 0."""
    return np.int64(place ^ (place >> 63 & _ALL_BUT_SIGN)).view(np.float64)  # type: ignore[return-value]


@helper
def cut_for(values: np.ndarray, start: int, end: int, most: int) -> tuple[float, int]:
    """The ``most`` highest of ``values[start:end]`` are those above a cut, and some that equal it. Returns
    the cut, and how many of those. Bisection only counts, which is several times faster than moving
    values."""
    low, high = -_INFINITY_PLACE - 1, _INFINITY_PLACE
    while low + 1 < high:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        count = _count_from(values, start, end, _number_at(middle))
        if count == most:
            return _number_at(middle), most
        low, high = (middle, high) if count > most else (low, middle)
    return _number_at(low), most - _count_from(values, start, end, _number_at(high))
