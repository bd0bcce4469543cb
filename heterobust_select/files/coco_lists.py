"""The lists of images and classes in a COCO file, from which ids and class names are read."""

from typing import Annotated

import msgspec

from ..data.errors import InputError
from .text import as_id

Id = int | str | float
Number = Annotated[int, msgspec.Meta(gt=-(2**62), lt=2**62)]
Size = tuple[float, float]


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    width: float | None = None
    height: float | None = None


class Category(msgspec.Struct, gc=False):
    id: Number
    name: Id | None = None


class Lists(msgspec.Struct, kw_only=True):
    """What an annotation file says besides its annotations."""

    images: list[Image] = []
    categories: list[Category] = []

    def class_names(self, location: str) -> dict[int, str] | None:
        names = {c.id: as_id(c.id if c.name in (None, "") else c.name) for c in self.categories}
        if len({(c.id, c.name) for c in self.categories}) > len(names):
            raise InputError(f"{location}: two categories share an id. Give each its own.")
        return names or None

    def file_names(self) -> dict[str, str]:
        return {as_id(image.id): as_id(image.file_name) for image in self.images if image.file_name}

    def sizes(self) -> dict[str, Size]:
        sizes = {as_id(image.id): (image.width or 0, image.height or 0) for image in self.images}
        return {image: size for image, size in sizes.items() if 0 < size[0] < 1e9 and 0 < size[1] < 1e9}
