"""What a team is run on: an image, any iterable or a folder of them, or a video, decoded one at a time.

Each source takes a ``step``, and gives only every so many of its images, which keep their numbers.
"""

import io
import math
import os
import struct
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.errors import InputError, count, some
from ..data.names import image_key, image_order, image_suffix
from ..data.progress import Progress
from ..files.arguments import require_at_least
from ..files.images import UnreadableImageError, is_drawing, upright
from ..files.paths import walk
from .devices import require, require_recent
from .images import ImageFile, decode_image, name_within, rgb_pixels, skipped_notice

_VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".3gp"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".nut", ".y4m"),
)
_DEFAULT_RATE = Fraction(25)
#: A whole file may end this many frames before the length that it states.
_SLACK_FRAMES = 2.5
#: These kinds of file time their packets only, which H.264 stores in another order than it shows.
_WITHOUT_FRAME_TIMES = ("avi", "asf")
_REMEDY = "Copy or export it again."
_ENCODED = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Picture:
    """One decoded image or frame.

    Attributes:
        id: The frame's number, the position in a list, or what is left of a file's name: see ``_files``.
        location: What messages call it.
        pixels: (H, W, 3) uint8 RGB.
        file: Its file, if it has one of its own.
        seconds: A frame's time.
        pixel_aspect: A pixel's width over its height, as a player shows it.
    """

    id: str
    location: str
    pixels: np.ndarray
    file: ImageFile | None = None
    seconds: float | None = None
    pixel_aspect: Fraction = Fraction(1)

    @property
    def place(self) -> str | float:
        """Its file's name, or its time in the video."""
        return self.file.name if self.file else round(self.seconds or 0.0, 6)


class ImageList:
    """What Python callers give. One that cannot be read is an error, since results go by position.

    Attributes:
        is_live: Whether the images are made only when asked for, as a camera's are.
    """

    def __init__(self, images: Iterable[Any], turn_upright: bool, step: int = 1) -> None:
        self._images, self._upright, self._step = images, turn_upright, step
        self.is_live = not isinstance(images, list | tuple | np.ndarray)
        self.length = math.ceil(len(images) / step) if isinstance(images, Sized) else None

    def pictures(self, _progress: Progress) -> Iterator[Picture]:
        for i, image in islice(enumerate(self._images), 0, None, self._step):
            is_path = isinstance(image, str | os.PathLike)
            location = os.fspath(image) if is_path else f"image {i + 1}"
            if is_path or _is_encoded(image):
                file = ImageFile(str(i), location, location, upright=self._upright)
                pixels = decode_image(file, None if is_path else _content(image, location))
            else:
                pixels = self._pixels(image)
            yield Picture(str(i), location, pixels)

    def _pixels(self, image: Any) -> np.ndarray:
        if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size and image.ndim > 1:
            if image.shape[2:] == (3,):
                return image.copy() if self.is_live else image  # A camera may fill the same array again.
            if image.shape[2:] in ((), (4,)):
                return rgb_pixels(Image.fromarray(image))
        if isinstance(image, Image.Image):
            try:
                return rgb_pixels(upright(image) if self._upright else image)
            except (OSError, ValueError) as error:
                raise InputError(f"The image cannot be decoded ({error}). Open it again.") from error
        kind = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else f"{image!r:.60}"
        raise InputError(
            f"An image is {kind}. Give a path, a file's bytes, an open file, a PIL image or an (H, W, 3) "
            "uint8 RGB array."
        )


def _is_encoded(image: Any) -> bool:
    return isinstance(image, _ENCODED) or hasattr(image, "read")


def _content(image: Any, location: str) -> bytes:
    """An open file is read from where it stands, and stays open."""
    is_readable = not (isinstance(image, io.TextIOBase) or getattr(image, "closed", False))
    content = image.read() if hasattr(image, "read") and is_readable else image
    if not isinstance(content, _ENCODED):
        raise InputError(
            f"Reading {location} gives no bytes. Give a file that is open with 'rb', or its bytes."
        )
    if not len(content):
        raise InputError(f"There are no bytes in {location}. If it is a file that was read before, seek(0).")
    return bytes(content)


class ImageFiles:
    """An image, or those of a folder and its subfolders. ``skipped`` says why some are unreadable."""

    #: The heading of the column that holds each ``Picture.place``.
    place_column = "file_name"
    is_live = False

    def __init__(self, path: Path, turn_upright: bool, leave_out: Path | None = None, step: int = 1) -> None:
        self.path, self.is_folder = path, path.is_dir()
        found = [file for file in walk(path) if image_suffix(file.name)] if self.is_folder else [path]
        if leave_out and path.resolve() in leave_out.resolve().parents:
            inside = path / leave_out.resolve().relative_to(path.resolve())
            found = [file for file in found if not (file.is_relative_to(inside) and is_drawing(str(file)))]
        if not found:
            raise InputError(f"{path} holds no images. Give an image, a folder of images or one video.")
        self.files = _files(found, path if self.is_folder else path.parent, turn_upright)[::step]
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
    files = []
    for path in paths:
        name = name_within(folder, path)
        files.append(ImageFile(image_key(name), name, str(path), upright=turn_upright))
    if len({file.id for file in files}) < len(files):
        files = [replace(file, id=file.name) for file in files]
    return sorted(files, key=lambda file: image_order(file.id))


class VideoFrames:
    """A video that PyAV reads frame by frame.

    Attributes:
        rate: Frames per second.
        length: The number of frames to give, if the file states how many it has.
    """

    place_column = "time"
    is_live = False

    def __init__(self, path: Path, step: int = 1) -> None:
        require(f"Reading {path}", "av")
        require_recent(f"Reading {path}", "av")
        self.path, self.step, self._decoded = path, step, 0
        with self._opened() as (_, stream):
            self.rate: Fraction = stream.guessed_rate or stream.average_rate or _DEFAULT_RATE
            self.length: int | None = math.ceil(stream.frames / step) or None

    def pictures(self, progress: Progress) -> Iterator[Picture]:
        """Each frame, turned as a player shows it, in RGB, with its seconds from the first."""
        self._decoded = 0
        end = 0.0
        complaints: dict[str, str] = {}
        with self._opened() as (container, stream):
            kind = container.format.name
            clock = _Clock(self.rate)
            aspect = stream.sample_aspect_ratio or Fraction(1)
            if aspect != 1:
                progress.notice(
                    f"The pixels of {self.path} are {float(aspect):.3g} times as wide as high. The models "
                    "see the frames as stored, and positions are in those pixels. To give them square "
                    "pixels, convert it first: ffmpeg -i IN -vf 'scale=2*trunc(iw*sar/2):ih,setsar=1' OUT"
                )
            # Sound may outlast the pictures, so every stream counts towards the file's length.
            for packet, frames in _decoded_packets(container, stream, complaints):
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
                for frame in frames:
                    ticks = frame.dts if kind in _WITHOUT_FRAME_TIMES else frame.pts
                    seconds = clock.advance(None if ticks is None else ticks * stream.time_base)
                    number, self._decoded = self._decoded, self._decoded + 1
                    if number % self.step:
                        continue
                    pixels, is_on_its_side = _upright(frame)
                    location = f"frame {number} of {self.path}"
                    shown_aspect = 1 / aspect if is_on_its_side else aspect
                    yield Picture(str(number), location, pixels, seconds=seconds, pixel_aspect=shown_aspect)
            stated = _stated_seconds(container, stream)
        if not self._decoded:
            raise self._damaged("it has no frames")
        if end + _SLACK_FRAMES / self.rate < stated:
            raise self._damaged(f"it ends after {end:.2f} of its {stated:.2f} seconds")
        if stated and kind in complaints:
            raise InputError(f"{self.path} is damaged, and may lack frames ({complaints[kind]}). {_REMEDY}")
        if complaints:
            causes = some(complaints.values())
            progress.notice(f"{self.path} has damage that the decoder painted over ({causes}).")

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        import av

        try:
            # FFmpeg would take the start of a name such as 12:30.mp4 for a protocol.
            with av.open(os.path.abspath(self.path), metadata_errors="replace") as container:
                if (stream := container.streams.best("video")) is None:
                    raise self._damaged("it holds no pictures")
                yield container, stream
        except av.FFmpegError as error:
            raise self._damaged(error.strerror) from error

    def _damaged(self, cause: str) -> InputError:
        where = f" after {count(self._decoded, 'frame')}" if self._decoded else ", or is not a video"
        return InputError(f"{self.path} is damaged{where} ({cause}). {_REMEDY}")


class _Clock:
    """Never goes back. A frame may have no time, and times start again where recordings were joined."""

    def __init__(self, rate: Fraction) -> None:
        self._step = 1 / rate
        self._last = -self._step
        self._offset: Fraction | None = None

    def advance(self, stated: Fraction | None) -> float:
        """The seconds from the first frame to the next one, whose time in the file is ``stated``."""
        if stated is not None and self._offset is not None and stated + self._offset >= self._last:
            self._last = stated + self._offset
        else:
            self._last += self._step
            if stated is not None:
                self._offset = self._last - stated
        return float(self._last)


def _decoded_packets(
    container: Any, stream: Any, complaints: dict[str, str]
) -> Iterator[tuple[Any, list[Any]]]:
    """Every packet, with its frames of ``stream``.

    FFmpeg skips over much damage, and tells only its log. Each part's first error is put in ``complaints``.
    """
    from av import logging

    packets = container.demux()
    stream.thread_count = 1  # What other threads log is not captured.
    level, skips_repeats = logging.get_level(), logging.get_skip_repeated()
    logging.set_level(logging.ERROR)
    logging.set_skip_repeated(False)
    try:
        while True:
            with logging.Capture() as errors:
                if (packet := next(packets, None)) is None:
                    return
                frames = packet.decode() if packet.stream.index == stream.index else []
            for _, part, text in errors:
                complaints.setdefault(part, text.strip())
            yield packet, frames
    finally:
        logging.set_level(level)
        logging.set_skip_repeated(skips_repeats)


def _upright(frame: Any) -> tuple[np.ndarray, bool]:
    """The pixels as they are shown, and whether that swapped width and height.

    Phones store a turned or mirrored picture, and a matrix that moves x, y to a x + c y, b x + d y.
    """
    from av.sidedata.sidedata import SideDataContainer

    pixels = frame.to_ndarray(format="rgb24")
    # frame.side_data would make a cycle of references, which keeps the frame until garbage is collected.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else struct.unpack_from("5i", bytes(matrix))
    is_on_its_side = abs(b) > abs(a)
    if is_on_its_side:
        pixels = pixels.swapaxes(0, 1)
    across, down = (c, b) if is_on_its_side else (a, d)
    pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.ascontiguousarray(pixels), is_on_its_side


def _stated_seconds(container: Any, stream: Any) -> float:
    """0 for the kinds of file whose length FFmpeg can only estimate."""
    kinds = container.format.name.split(",")
    if "avi" in kinds:  # If it is cut short, FFmpeg shortens the duration but leaves the number of frames.
        return float(stream.frames * stream.time_base)
    microseconds = container.duration if "mp4" in kinds or "matroska" in kinds else None
    return (microseconds or 0) / 1_000_000


ImageSource = ImageList | ImageFiles | VideoFrames


def open_path(
    path: Path, turn_upright: bool, step: int, leave_out: Path | None = None
) -> ImageFiles | VideoFrames:
    """``leave_out`` is a subfolder whose drawings, from an earlier run, are not read."""
    require_at_least(1, step=step)
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist. Give an image, a folder of images or a video.")
    if path.is_file() and path.suffix.lower() in _VIDEO_SUFFIXES:
        return VideoFrames(path, step)
    return ImageFiles(path, turn_upright, leave_out, step)


def open_images(given: Any, turn_upright: bool, step: int) -> tuple[ImageSource, bool]:
    """What Python callers give, and whether that is one image."""
    if isinstance(given, str | os.PathLike):
        source = open_path(Path(given), turn_upright, step)
        return source, isinstance(source, ImageFiles) and not source.is_folder
    require_at_least(1, step=step)
    is_one = _is_encoded(given) or isinstance(given, Mapping) or getattr(given, "ndim", 4) != 4
    if is_one or not isinstance(given, Iterable):
        return ImageList([given], turn_upright), True
    return ImageList(given, turn_upright, step), False
