"""Opening an image: the formats that are read, and the one rule for EXIF orientation."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ..data.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

#: Pillow knows more formats, and hands some of them to other programs.
_READ_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_EXIF_ORIENTATION = 0x0112
#: The EXIF tag and text by which a rerun tells its own drawings from the user's photos.
_EXIF_SOFTWARE, _DRAWN_BY = 0x0131, "select-team predict"
#: The EXIF orientations that swap width and height.
QUARTER_TURNS = (5, 6, 7, 8)
Size = tuple[float, float]


class UnreadableImageError(InputError):
    """One image cannot be used. ``cause`` says why, without naming the file."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


@contextmanager
def open_image(source: bytes | str, location: str) -> Iterator["Image"]:
    """An image from its content or its path, with only the header read so far.

    Whatever Pillow raises inside the block becomes an ``UnreadableImageError`` that names ``location``.
    """
    from PIL import Image, UnidentifiedImageError

    Image.init()
    formats = [name for name in _READ_FORMATS if name in Image.OPEN]
    stream = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        with Image.open(stream, formats=formats) as image:
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, MemoryError) as error:
        cause = _too_large(error)
        raise UnreadableImageError(f"{location} cannot be decoded: {cause}", cause) from error
    except Exception as error:  # Pillow's decoders raise errors of many kinds
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
            raise UnreadableImageError(f"Cannot read {location}: {cause}. Check the path.", cause) from error
        cause = str(error) or repr(error)
        cause = "not an image in a known format" if isinstance(error, UnidentifiedImageError) else cause
        message = f"{location} is damaged, or is not an image ({cause}). Replace or remove it."
        raise UnreadableImageError(message, cause) from error


def _too_large(error: Exception) -> str:
    from PIL import Image

    if isinstance(error, MemoryError) or not Image.MAX_IMAGE_PIXELS:
        return "it is too large for the memory. Scale it down, or cut it into tiles."
    return (
        f"it has more than the {2 * Image.MAX_IMAGE_PIXELS:,} pixels that Pillow allows. Scale it down or "
        "cut it into tiles, or in Python raise PIL.Image.MAX_IMAGE_PIXELS."
    )


def drawing_mark() -> bytes:
    """The EXIF data of an image that ``predict`` drew."""
    from PIL.Image import Exif

    exif = Exif()
    exif[_EXIF_SOFTWARE] = _DRAWN_BY
    return exif.tobytes()


def is_drawing(path: str) -> bool:
    with suppress(UnreadableImageError), open_image(path, path) as image:
        return bool(image.info.get("exif")) and image.getexif().get(_EXIF_SOFTWARE) == _DRAWN_BY
    return False


def orientation(image: "Image") -> int:
    """The EXIF orientation that is still to be applied to a freshly opened image: 1 for none, up to 8.

    Pillow turns a TIFF by itself. EXIF data that follows a PNG's pixels is not looked for, since that
    would mean decoding the whole image.
    """
    value = image.getexif().get(_EXIF_ORIENTATION, 1) if image.info.get("exif") else 1
    return value if value in range(1, 9) else 1


def upright_size(image: "Image") -> tuple[int, int]:
    """The width and height of ``upright(image)``, from the header alone."""
    return (image.height, image.width) if orientation(image) in QUARTER_TURNS else image.size


def upright(image: "Image") -> "Image":
    """A freshly opened image, turned as a viewer shows it."""
    from PIL import ImageOps

    return image if orientation(image) == 1 else ImageOps.exif_transpose(image) or image
