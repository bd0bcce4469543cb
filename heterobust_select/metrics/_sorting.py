"""A stable sort that allocates nothing."""

import numpy as np

from ..data.kernels import helper, kernel

_RUN = 8


@helper
def insertion_sort(keys: np.ndarray, items: np.ndarray, start: int, end: int) -> None:
    """Sort ``keys[start:end]`` from high to low, and ``items`` along. Quick when they are nearly sorted."""
    for i in range(start + 1, end):
        key, item = keys[i], items[i]
        j = i
        while j > start and keys[j - 1] < key:
            keys[j], items[j] = keys[j - 1], items[j - 1]
            j -= 1
        keys[j], items[j] = key, item


@kernel
def sort_falling(keys: np.ndarray, items: np.ndarray, n: int) -> None:
    """Sort the first ``n`` keys from high to low, and ``items`` along. Both need room for ``2 n``."""
    for start in range(0, n, _RUN):
        insertion_sort(keys, items, start, min(start + _RUN, n))
    source, target, width = 0, n, _RUN
    while width < n:
        for start in range(0, n, 2 * width):
            left = source + start
            right = middle = source + min(start + width, n)
            end = source + min(start + 2 * width, n)
            for out in range(target + start, target + end - source):
                from_right = (left == middle) | ((right < end) & (keys[min(right, end - 1)] > keys[left]))
                pick = right if from_right else left
                keys[out], items[out] = keys[pick], items[pick]
                right += from_right
                left += not from_right
        source, target, width = target, source, 2 * width
    if source:
        for i in range(n):
            keys[i], items[i] = keys[n + i], items[n + i]
