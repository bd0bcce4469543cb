"""What a team is run on: an image, a list or a folder of them, or a video, decoded one at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.errors import InputError, some
from ..data.names import image_key, image_order, image_suffix
from ..data.progress import Progress
from ..files.images import UnreadableImageError, upright
from ..files.paths import walk
from .images import ImageFile, decode_image, name_within, rgb_pixels, skipped_notice
from .video import READ_SUFFIXES, VideoFile


@dataclass(frozen=True)
class Picture:
    """One decoded image or frame.

    Attributes:
        id: The frame's number, the position in a list, or what is left of a file's name: see ``_files``.
        location: What messages call it.
        pixels: (H, W, 3) uint8 RGB.
        file: Its file, if it has one of its own.
        seconds: A frame's time.
    """

    id: str
    location: str
    pixels: np.ndarray
    file: ImageFile | None = None
    seconds: float | None = None

    @property
    def place(self) -> str | float:
        """Its file's name, or its time in the video."""
        return self.file.name if self.file else round(self.seconds or 0.0, 6)


def place_column(source: "ImageSource") -> str:
    """The heading of the column that holds each ``Picture.place``."""
    return "time" if isinstance(source, VideoFrames) else "file_name"


class ImageList:
    """Paths, PIL images and arrays. One that cannot be read is an error, since results go by position."""

    def __init__(self, images: Sequence[Any], turn_upright: bool) -> None:
        self._images, self._upright, self.length = images, turn_upright, len(images)

    def pictures(self, _progress: Progress) -> Iterator[Picture]:
        for i, image in enumerate(self._images):
            if isinstance(image, str | os.PathLike):
                file = ImageFile(str(i), os.fspath(image), os.fspath(image), upright=self._upright)
                yield Picture(file.id, file.path, decode_image(file))
            else:
                yield Picture(str(i), f"image {i + 1}", self._pixels(image))

    def _pixels(self, image: Any) -> np.ndarray:
        if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size and image.ndim > 1:
            if image.shape[2:] == (3,):
                return image
            if image.shape[2:] in ((), (4,)):
                return rgb_pixels(Image.fromarray(image))
        if isinstance(image, Image.Image):
            try:
                return rgb_pixels(upright(image) if self._upright else image)
            except (OSError, ValueError) as error:
                raise InputError(f"The image cannot be decoded ({error}). Open it again.") from error
        kind = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else f"{image!r:.60}"
        raise InputError(f"An image is {kind}. Give a path, a PIL image or an (H, W, 3) uint8 RGB array.")


class ImageFiles:
    """An image, or those of a folder and its subfolders. ``skipped`` says why some are unreadable."""

    def __init__(self, path: Path, turn_upright: bool, leave_out: Path | None = None) -> None:
        self.path, self.is_folder = path, path.is_dir()
        found = [file for file in walk(path) if image_suffix(file.name)] if self.is_folder else [path]
        if leave_out and path.resolve() in leave_out.resolve().parents:
            inside = path / leave_out.resolve().relative_to(path.resolve())
            found = [file for file in found if not file.is_relative_to(inside)]
        if not found:
            raise InputError(f"{path} holds no images. Give an image, a folder of images or one video.")
        self.files = _files(found, path if self.is_folder else path.parent, turn_upright)
        self.length = len(self.files)
        self.skipped: dict[str, str] = {}

    def pictures(self, progress: Progress) -> Iterator[Picture]:
        for file in self.files:
            try:
                yield Picture(file.id, file.path, decode_image(file), file)
            except UnreadableImageError as error:
                if not self.is_folder:
                    raise
                self.skipped[file.name] = error.cause
                progress.notice(skipped_notice(file.path, error.cause))
                progress.advance()
        if len(self.skipped) == self.length:
            raise InputError(f"No image in {self.path} can be read ({some(self.skipped, 3)}). Check them.")


def _files(paths: list[Path], folder: Path, turn_upright: bool) -> list[ImageFile]:
    """In id order. An id is the name's stem, without leading zeros, or the whole name if stems repeat."""
    names = {path: name_within(folder, path) for path in paths}
    files = [
        ImageFile(image_key(name), name, str(path), upright=turn_upright) for path, name in names.items()
    ]
    if len({file.id for file in files}) < len(files):
        files = [replace(file, id=file.name) for file in files]
    return sorted(files, key=lambda file: image_order(file.id))


class VideoFrames(VideoFile):
    def pictures(self, progress: Progress) -> Iterator[Picture]:
        for i, (pixels, seconds) in enumerate(self.frames(progress.notice)):
            yield Picture(str(i), f"frame {i} of {self.path}", pixels, seconds=seconds)


ImageSource = ImageList | ImageFiles | VideoFrames


def open_path(path: Path, turn_upright: bool, leave_out: Path | None = None) -> ImageFiles | VideoFrames:
    """``leave_out`` is a subfolder whose images are not read."""
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist. Give an image, a folder of images or a video.")
    if path.is_file() and path.suffix.lower() in READ_SUFFIXES:
        return VideoFrames(path)
    return ImageFiles(path, turn_upright, leave_out)


def open_images(given: Any, turn_upright: bool) -> tuple[ImageSource, bool]:
    """What Python callers give, and whether that is one image."""
    if isinstance(given, str | os.PathLike):
        source = open_path(Path(given), turn_upright)
        return source, isinstance(source, ImageFiles) and not source.is_folder
    if isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim == 4):
        return ImageList(list(given), turn_upright), False
    return ImageList([given], turn_upright), True
