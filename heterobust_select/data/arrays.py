"""Checked NumPy arrays, from lists, arrays and torch tensors. torch is never imported."""

from typing import Any

import numpy as np

from .errors import InputError

#: Past this, an area overflows or loses every digit that matters.
LARGEST_COORDINATE = 1e15


def as_array(values: Any) -> np.ndarray:
    """A list, an array, or a torch tensor on any device, as an array."""
    if not hasattr(values, "detach"):
        return np.asarray(values)
    tensor = values.detach().cpu()
    is_half = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_half else tensor).numpy()  # NumPy has no bfloat16


def plain_array(values: Any, location: str) -> np.ndarray:
    """Numbers or text, from an array, a tensor or a list."""
    try:
        array = as_array(values)
        array = np.array(array.tolist()) if array.dtype == object else array
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{location} is no array ({error}). Give rows of one length.") from error
    if array.dtype.kind not in "buifUS":
        raise InputError(f"{location} holds neither plain numbers nor text. Give an array of either.")
    return np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array


def column(values: np.ndarray, dtype: type, shape: tuple[int, ...], name: str) -> np.ndarray:
    """``values`` as a contiguous array of this type and shape, with finite entries."""
    array: np.ndarray = np.ascontiguousarray(values, dtype)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but {shape} was expected.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        row = int(np.argwhere(~np.isfinite(array))[0, 0])
        raise InputError(f"{name}, row {row + 1}: NaN or infinity. Remove the row or mend its source.")
    return array


def coordinates(values: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """A ``column`` of pixel values."""
    array = column(values, np.float64, shape, name)
    if array.size and max(array.max(), -array.min()) > LARGEST_COORDINATE:
        row = int(np.argwhere(np.abs(array) > LARGEST_COORDINATE)[0, 0])
        raise InputError(f"{name}, row {row + 1}: {array[row].tolist()} cannot be pixels. Remove the row.")
    return array


def positions(values: np.ndarray, length: int, choices: int, name: str) -> np.ndarray:
    """A ``column`` of positions in a list of ``choices`` entries."""
    array = column(values, np.int32, (length,), name)
    if length and not 0 <= array.min() <= array.max() < choices:
        raise InputError(f"{name} points outside its list of {choices}.")
    return array


def isotonic_levels(sums: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The isotonic regression of ``sums / weights``: where each of its levels starts, and its value.

    scipy has one too, but importing that takes a fifth of a short search.
    """
    starts = np.arange(len(sums))
    while not (rises := np.diff(sums / weights, prepend=-np.inf) > 0).all():
        kept = np.flatnonzero(rises)
        starts, sums, weights = starts[kept], np.add.reduceat(sums, kept), np.add.reduceat(weights, kept)
    return starts, sums / weights
