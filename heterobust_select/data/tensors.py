"""Taking torch tensors without importing torch."""

from typing import Any

import numpy as np

from .errors import InputError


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
