"""Box layouts, and the checks that Detections and Truth share."""

import numpy as np

from .errors import InputError

#: Past this, an area overflows or loses every digit that matters.
LARGEST_COORDINATE = 1e15


def from_xyxy(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(boxes, sizes)`` from rows of x1, y1, x2, y2."""
    boxes = np.asarray(values, np.float64).reshape(-1, 4)
    return boxes, boxes[:, 2:] - boxes[:, :2]


def from_xywh(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(boxes, sizes)`` from rows of x, y, width, height."""
    rows = np.asarray(values, np.float64).reshape(-1, 4)
    return np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]]), rows[:, 2:]


def is_solid(boxes: np.ndarray) -> np.ndarray:
    """True for boxes that are neither inverted nor empty. Only those are fused."""
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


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
