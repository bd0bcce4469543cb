"""Where ``predict`` puts its boxes: a file of detections, and drawn images or a drawn video."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from ..data.errors import InputError
from ..data.files import cannot_write, replacing
from ..deployment.fused import FusedBoxes
from ..formats.box_stream import STREAMS
from ..inference.sources import ImageFiles, Picture, VideoFrames
from ..inference.video import CODECS, writing_video
from .drawing import draw_boxes
from .outputs import prepare_folder

#: Takes one image's result.
Write = Callable[[Picture, FusedBoxes], None]

_IMAGE_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
_QUALITY = 92


class GrowingFile:
    """A file that is written over a long time. An earlier one of its name stays until the new one is whole.

    Attributes:
        growing: Where it is written: ``path`` itself, or beside the earlier file as ``boxes.partial.json``.
    """

    def __init__(self, path: Path, option: str, kinds: Mapping[str, object]) -> None:
        self.suffix = path.suffix.lower()
        if self.suffix not in kinds or os.path.isdir(path):
            raise InputError(f"{option} is {path}. Give a file that ends in one of {', '.join(kinds)}.")
        prepare_folder(path.parent)
        self.path = path
        self.growing = path.with_suffix(f".partial{path.suffix}") if os.path.isfile(path) else path

    @contextmanager
    def writing(self) -> Iterator[Path]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            yield self.growing
            if self.growing != self.path:
                os.replace(self.growing, self.path)
        except OSError as error:
            raise cannot_write(self.growing, error) from error


class DetectionsFile(GrowingFile):
    def __init__(self, path: Path, source: ImageFiles | VideoFrames, class_names: Mapping[int, str]) -> None:
        super().__init__(path, "--out", STREAMS)
        self._class_names = class_names
        self._extra_field = "time" if isinstance(source, VideoFrames) else "file_name"

    @property
    def targets(self) -> list[Path]:
        return [self.path, self.growing]

    @contextmanager
    def opened(self) -> Iterator[Write]:
        def write(picture: Picture, fused: FusedBoxes) -> None:
            stream.add(
                picture.id, picture.file.name if picture.file else round(picture.seconds or 0.0, 6), fused
            )
            file.flush()

        with self.writing() as path, path.open("wb") as file:
            stream = STREAMS[self.suffix](file, self.suffix, self._class_names, self._extra_field)
            try:
                yield write
            finally:
                stream.finish()


class DrawnVideo(GrowingFile):
    def __init__(self, path: Path, source: VideoFrames) -> None:
        super().__init__(path, "--draw", CODECS)
        self._rate = source.rate

    @property
    def targets(self) -> list[Path]:
        return [self.path, self.growing]

    @contextmanager
    def opened(self) -> Iterator[Write]:
        with self.writing() as path, writing_video(path, self.suffix, self._rate) as add:
            yield lambda picture, fused: add(_drawn(picture, fused), picture.seconds or 0.0)


class DrawnImages:
    """One image's file, or a folder in which each image keeps its name."""

    def __init__(self, path: Path, source: ImageFiles) -> None:
        self.growing = path
        if not source.is_folder and path.suffix.lower() in _IMAGE_FORMATS:
            self._paths = {source.files[0].name: path}
        elif os.path.isfile(path) or (
            path.suffix.lower() in (*_IMAGE_FORMATS, *CODECS) and not path.is_dir()
        ):
            one = "" if source.is_folder else f", or a file that ends in one of {', '.join(_IMAGE_FORMATS)}"
            raise InputError(f"--draw is {path}. For {source.path}, give a folder{one}.")
        else:
            self._paths = {file.name: path / _drawable(file.name) for file in source.files}
        prepare_folder(self.targets[0].parent)

    @property
    def targets(self) -> list[Path]:
        return list(self._paths.values())

    @contextmanager
    def opened(self) -> Iterator[Write]:
        def write(picture: Picture, fused: FusedBoxes) -> None:
            path = self._paths[picture.file.name if picture.file else picture.id]
            with replacing(path) as file:
                _drawn(picture, fused).save(file, _IMAGE_FORMATS[path.suffix.lower()], quality=_QUALITY)

        yield write


def _drawable(name: str) -> str:
    return name if Path(name).suffix.lower() in _IMAGE_FORMATS else f"{name}.png"


def _drawn(picture: Picture, fused: FusedBoxes) -> Image.Image:
    return draw_boxes(picture.pixels, *fused, fused.names)
