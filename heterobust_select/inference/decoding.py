"""From an image file to 8-bit RGB pixels in the frame that its truth was drawn in."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ..data.errors import InputError
from ..data.limits import INPUT_BYTES

#: From an image's pixels and id to other pixels. It is pickled for a cluster, and its repr keys checkpoints.
Transform = Callable[[np.ndarray, str], np.ndarray]

#: Pillow knows more formats, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_ORIENTATION = 0x0112


class UnreadableError(InputError):
    """One image cannot be used. The message is the cause alone."""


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
        with _reading():
            INPUT_BYTES.check(Path(self.path).stat().st_size, "its size")
            return Path(self.path).read_bytes()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise UnreadableError("not an image in a known format") from error
    except Exception as error:  # Pillow's decoders raise nearly every kind.
        raise UnreadableError(getattr(error, "strerror", None) or str(error) or repr(error)) from error


def _open(source: str | io.BytesIO) -> Image.Image:
    Image.init()
    return Image.open(source, formats=[name for name in _FORMATS if name in Image.OPEN])


def header(path: str) -> tuple[tuple[int, int], int]:
    """The stored width and height, and the EXIF orientation: 1 is upright, and 5-8 swap the two."""
    with _reading(), _open(path) as image:
        # Pillow always turns a TIFF, and would decode all of a PNG to look for late EXIF data.
        orientation = image.getexif().get(_ORIENTATION, 1) if image.info.get("exif") else 1
        return image.size, orientation if orientation in range(1, 9) else 1


def decode(file: ImageFile, content: bytes | None = None) -> np.ndarray:
    """(H, W, 3) uint8. The file is read unless its ``content`` is given."""
    content = file.read() if content is None else content
    with _reading():
        image = _open(io.BytesIO(content))
        tagged = bool(image.info.get("exif"))
        image.load()
        if file.upright and tagged:
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):
            image = _eight_bits(image)
        image = image.convert("RGBA").convert("RGB") if image.mode == "P" else image.convert("RGB")
        if file.size and image.size != file.size:
            image = image.resize(file.size, Image.Resampling.BICUBIC)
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
