"""Where the libraries keep one image's masks or rotated boxes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...data.arrays import as_array
from ...data.errors import InputError
from ..shapes.kinds import OUTLINES
from ..shapes.outlines import Outlines

SUPERVISION_CORNERS = "xyxyxyxy"


def read_outlines(output: Any, who: str, shape: str) -> Outlines | None:
    """None if the output has none of this shape. ``who`` begins the messages."""
    kind = OUTLINES[shape]
    try:
        given = _given(output, shape)
        return None if given is None else kind.from_array(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{who}: {kind.plural} are asked for, and cannot be read: {error}.") from error


def _given(output: Any, shape: str) -> Any:
    is_masks = shape == "masks"
    if isinstance(output, Mapping):  # torchvision
        return output.get(OUTLINES[shape].field)
    if hasattr(output, "confidence") and hasattr(output, "xyxy"):  # supervision
        return output.mask if is_masks else output.data.get(SUPERVISION_CORNERS)
    if hasattr(output, "orig_shape"):  # Ultralytics' Results, or their obb
        if is_masks:
            return None if getattr(output, "masks", None) is None else _at_image_size(output)
        return getattr(getattr(output, "obb", output), "xyxyxyxy", None)
    return output[0] if isinstance(output, list | tuple) and len(output) == 3 else None


def _at_image_size(result: Any) -> Iterator[np.ndarray]:
    """Without ``retina_masks``, Ultralytics leaves masks in the model's padded input."""
    from PIL import Image

    size, padded = np.array(result.orig_shape[1::-1]), np.array(result.masks.data.shape[:0:-1])
    content = np.rint(size * (padded / size).min())
    corner = np.rint((padded - content) / 2 - 0.1)  # as its letterbox rounds
    crop = tuple(np.append(corner, corner + content).astype(int).tolist())
    for mask in result.masks.data:
        picture = Image.fromarray((as_array(mask) > 0.5) * np.uint8(255)).crop(crop)
        yield np.asarray(picture.resize(size.tolist(), Image.Resampling.BILINEAR)) > 127
