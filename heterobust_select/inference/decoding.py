"""From an image file to 8-bit RGB pixels in the frame that its truth was drawn in."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..data.errors import InputError
from ..data.limits import INPUT_BYTES
from ..files.images import UnreadableImageError, open_image, orientation, upright

#: From an image's pixels and id to other pixels. It is pickled for a cluster, and its repr keys checkpoints.
Transform = Callable[[np.ndarray, str], np.ndarray]


@dataclass(frozen=True)
class ImageFile:
    """
    Attributes:
        id: The truth's id; for an image without truth, ``name``.
        name: Its path within the folder of images.
        size: The width and height that its truth refers to, if known.
        upright: Apply its EXIF orientation.
    """

    id: str
    name: str
    path: str
    size: tuple[int, int] | None = None
    upright: bool = True

    def read(self) -> bytes:
        try:
            INPUT_BYTES.check(Path(self.path).stat().st_size, "its size")
            return Path(self.path).read_bytes()
        except (OSError, InputError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise UnreadableImageError(f"Cannot read {self.path}: {cause}", cause) from error


def header(path: str) -> tuple[tuple[int, int], int]:
    """The stored width and height, and the EXIF orientation."""
    with open_image(path, path) as image:
        return image.size, orientation(image)


def decode(file: ImageFile, content: bytes | None = None) -> np.ndarray:
    """(H, W, 3) uint8. The file is read unless its ``content`` is given."""
    with open_image(file.read() if content is None else content, file.path) as stored:
        return rgb_pixels(upright(stored) if file.upright else stored, file.size)


def rgb_pixels(image: Image.Image, size: tuple[int, int] | None = None) -> np.ndarray:
    """(H, W, 3) uint8 from an image of any mode, resized to ``size`` if that is given."""
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    image = image.convert("RGBA").convert("RGB") if image.mode == "P" else image.convert("RGB")
    if size and image.size != size:
        image = image.resize(size, Image.Resampling.BICUBIC)
    return np.array(image)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey images to white."""
    values = np.nan_to_num(np.asarray(image, np.float64))
    top = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
    return Image.fromarray(np.rint(values.clip(0) * 255 / max(top, values.max())).astype(np.uint8))


def encode_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
