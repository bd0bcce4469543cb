"""Training sets from a team's output: what those of all tasks share, and how the user's images join one."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .data.errors import InputError, count, some
from .data.names import AMBIGUOUS, ImageIndex
from .files.paths import PathLike
from .files.writing import cannot_write, prepare_folder
from .inference.images import ImageFile, decode_image, header
from .inference.sources import ImageFiles, Picture

#: What would end a name, leave its folder, or hide it.
_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f/\\]|^[.~]|^$" + r'|[:*?"<>|]|[. ]$' * (os.name == "nt"))
#: File systems take 255 bytes, and a name may still get a number and a suffix.
_LONGEST_NAME = 230
_JPEG_SUFFIXES = (".jpg", ".jpeg")
_TRAINERS_READ = (*_JPEG_SUFFIXES, ".png", ".bmp", ".tif", ".tiff", ".webp")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_QUALITY = 95


class SetImage(NamedTuple):
    """An image of a training set.

    Attributes:
        name: Its path within the user's folder of images.
        size: The width and height that its labels refer to.
        source: Its file, a frame's pixels, or None if only its name is known.
    """

    id: str
    name: str
    size: Sequence[float]
    source: ImageFile | np.ndarray | None

    @classmethod
    def of(cls, picture: Picture) -> "SetImage":
        size = picture.pixels.shape[1::-1]
        if picture.file:
            return cls(picture.id, picture.file.name, size, picture.file)
        return cls(picture.id, f"{picture.id:0>6}.jpg", size, picture.pixels)

    def suffix(self) -> str:
        """That of its file in the set."""
        own = os.path.splitext(self.name)[1]
        return own if own.lower() in _JPEG_SUFFIXES or self._can_be_linked() else ".png"

    def put_at(self, path: Path) -> None:
        """As a link to the user's file, if trainers can take that as it is. Otherwise as a new file."""
        if self.source is None:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(self.source, ImageFile) and self._can_be_linked():
            try:
                path.symlink_to(os.path.abspath(self.source.path))
            except OSError:  # Windows and memory cards have no links.
                shutil.copyfile(self.source.path, path)
        else:
            pixels = decode_image(self.source) if isinstance(self.source, ImageFile) else self.source
            Image.fromarray(pixels).save(path, quality=_JPEG_QUALITY)

    def _can_be_linked(self) -> bool:
        """Trainers differ on EXIF orientation. And Ultralytics writes over a JPEG that has bytes after its
        end, which through a link would change the user's own."""
        file = self.source
        if not isinstance(file, ImageFile) or not file.name.lower().endswith(_TRAINERS_READ):
            return False
        with open(file.path, "rb") as content:
            start, _, end = content.read(2), content.seek(-2, os.SEEK_END), content.read()
        return (start != _JPEG_START or end == _JPEG_END) and header(file.path)[1] == 1


class FreeNames:
    """Turns users' text into relative paths that stay in their folder, and differ in more than case."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def take(self, *parts: str) -> str:
        safe = (_NOT_IN_A_NAME.sub("_", part).encode()[:_LONGEST_NAME] for part in parts)
        name = wanted = "/".join(part.decode(errors="ignore") for part in safe)
        number = 1
        while name.casefold() in self._taken:
            number += 1
            name = f"{wanted}-{number}"
        self._taken.add(name.casefold())
        return name


#: Takes one image, and its labels in the form of the task.
AddImage = Callable[[SetImage, Any], None]


class TrainingSet(ABC):
    """Written image by image, so that a failure keeps those that are done. It is an ``OutputFile``."""

    targets: list[Path]
    kept_in: Path | None

    @abstractmethod
    def adding(self) -> AbstractContextManager[AddImage]: ...

    @staticmethod
    def labels_of(fused: Any) -> Any:
        """From what ``Team.fuse`` gives for one image."""
        return fused

    @contextmanager
    def opened(self) -> Iterator[Callable[[Picture, Any], None]]:
        with self.adding() as add:
            yield lambda picture, fused: add(SetImage.of(picture), self.labels_of(fused))


def new_folder(path: PathLike) -> Path:
    """An earlier set is never replaced: a person may have corrected it, and its files would mix with ours."""
    folder = Path(os.path.realpath(path))
    if folder.exists() and not (folder.is_dir() and not os.listdir(folder)):
        raise InputError(
            f"{os.fspath(path)} exists already. A training set goes into a new or empty folder, so that no "
            "labels are lost. Choose another --out, or remove that one."
        )
    prepare_folder(Path(path))
    return Path(path)


@contextmanager
def writing_into(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise cannot_write(folder, error) from error


def find_files(folder: PathLike, names: Sequence[str]) -> list[ImageFile]:
    """The file of each image, which may be named by its stem or its path."""
    if not os.path.isdir(folder):
        raise InputError(f"{os.fspath(folder)} is not a folder. Give --images the folder of the images.")
    files = ImageFiles(Path(folder), turn_upright=True).files
    found = ImageIndex([], [file.name for file in files]).find_all(names).tolist()
    if lacking := [name for name, position in zip(names, found, strict=True) if position < 0]:
        has = "several files" if AMBIGUOUS in found else "no file"
        raise InputError(
            f"{os.fspath(folder)} has {has} for {count(len(lacking), 'image')} ({some(lacking, 3)}). Its "
            f"files are {some((file.name for file in files), 3)}. Give the folder that the members ran on."
        )
    return [files[position] for position in found]
