"""Taking torch tensors without importing torch."""

from typing import Any

import numpy as np


def as_array(values: Any) -> np.ndarray:
    """A list, an array, or a torch tensor on any device, as an array."""
    if not hasattr(values, "detach"):
        return np.asarray(values)
    tensor = values.detach().cpu()
    is_half = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_half else tensor).numpy()  # NumPy has no bfloat16
