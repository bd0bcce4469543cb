"""Image sizes, from the images themselves or from a list."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..data.errors import InputError
from ..data.names import image_suffix
from ..files.archives import File, PathLike, Source, open_source
from ..files.json import Document, is_json
from ..files.table import read_sheet
from ..files.text import spelling
from .box_table import FILE, HEIGHT, IMAGE, WIDTH
from .coco import Lists
from .raw import ImageSizes, Size

if TYPE_CHECKING:
    from PIL.Image import Image

_EXIF_ORIENTATION, _TURNED = 0x0112, (5, 6, 7, 8)
# Some of Pillow's other plugins run outside programs.
_SAFE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")


@contextmanager
def opened(file: File) -> Iterator["Image"]:
    from PIL import Image

    Image.init()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield Image.open(io.BytesIO(file.content), formats=[f for f in _SAFE_FORMATS if f in Image.OPEN])
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many kinds
        raise InputError(f"{file.place} is damaged, or is not an image. Replace or remove it.") from error


def measure(source: Source, names: Iterable[str]) -> dict[str, Size]:
    """The width and height of these images, upright as their EXIF data has them."""
    sizes: dict[str, Size] = {}
    for file in source.read(names, together=False):
        with opened(file) as image:
            turned = image.format != "PNG" and image.getexif().get(_EXIF_ORIENTATION) in _TURNED
            sizes[file.name] = (image.height, image.width) if turned else image.size
    return sizes


def _is_header(keys: list[str]) -> bool:
    return all(any(key in keys for key in wanted) for wanted in (IMAGE, WIDTH, HEIGHT))


def read_image_sizes(path: PathLike) -> ImageSizes:
    """From a folder or archive of images, a COCO file, or a table."""
    with open_source(path) as source:
        if names := [name for name in source.names if image_suffix(name)]:
            return ImageSizes({spelling(name): size for name, size in measure(source, names).items()})
        if len(source.names) != 1:
            raise InputError(f"{source.place} holds no images. Give images, a COCO file or a table of sizes.")
        file = source.one(source.names[0])
    if is_json(file):
        document = Document(file)
        lists = Lists() if document.is_list else document.as_type(Lists)
        if not lists.images:
            raise InputError(
                f"{file.place} has no 'images'. Give a COCO file, a table or a folder of images."
            )
        unsized: dict[str, Size] = {spelling(image.id): (0, 0) for image in lists.images}
        return ImageSizes(unsized | lists.sizes(), lists.file_names(), True)
    sheet = read_sheet(file, _is_header, "the columns image_id, width and height")
    columns = [sheet.find(keys) or 0 for keys in (WIDTH, HEIGHT)]
    values = sheet.numbers(columns)
    if (values <= 0).any():
        row, side = divmod(int((values <= 0).argmax()), 2)
        raise InputError(f"{sheet.where(row, columns[side])}: a size must be positive. Mend it.")
    ids = sheet.texts(sheet.find(IMAGE) or 0)
    file_column = sheet.find(FILE)
    files = [] if file_column in (None, sheet.find(IMAGE)) else sheet.texts(file_column or 0, required=False)
    sizes = {image: (w, h) for image, (w, h) in zip(ids, values.tolist(), strict=True)}
    return ImageSizes(sizes, dict(zip(ids, files, strict=False)), True)
