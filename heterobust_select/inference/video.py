"""Reading and writing video, with PyAV."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.errors import InputError, count, some
from .devices import require

READ_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".3gp"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".nut", ".y4m"),
)
#: The encoder for each kind of file that is written.
CODECS = {**dict.fromkeys((".mp4", ".mov", ".mkv"), "libx264"), ".webm": "libvpx-vp9"}
#: Quick, and sharp enough for small labels.
_ENCODER_OPTIONS = {
    "libx264": {"crf": "20", "preset": "veryfast"},
    "libvpx-vp9": {"crf": "28", "b": "0", "deadline": "realtime", "cpu-used": "6"},
}
_DEFAULT_RATE = Fraction(25)
#: MPEG's clock, which holds the times of all common frame rates.
_TICKS_PER_SECOND = 90_000
#: A whole file may end this many frames before the length that it states.
_SLACK_FRAMES = 2.5
_REMEDY = "Copy or export it again."


class VideoFile:
    """A video that is read frame by frame.

    Attributes:
        rate: Frames per second.
        length: The number of frames, if the file states it.
    """

    def __init__(self, path: Path) -> None:
        require(f"Reading {path}", "av")
        self.path, self._decoded = path, 0
        with self._opened() as (_, stream):
            self.rate: Fraction = stream.guessed_rate or stream.average_rate or _DEFAULT_RATE
            self.length: int | None = stream.frames or None

    def frames(self, notice: Callable[[str], None]) -> Iterator[tuple[np.ndarray, float]]:
        """Each frame as a player shows it, in RGB, with its seconds from the first."""
        self._decoded = 0
        first = None
        end = 0.0
        complaints: dict[str, str] = {}
        with self._opened() as (container, stream):
            # Sound may outlast the pictures, so every stream counts towards the file's length.
            for packet, frames in _decoded_packets(container, stream, complaints):
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
                for frame in frames:
                    seconds = float(self._decoded / self.rate) if frame.time is None else frame.time
                    first = seconds if first is None else first
                    self._decoded += 1
                    yield _upright(frame), seconds - first
            stated = _stated_seconds(container, stream)
            kind = container.format.name
        if not self._decoded:
            raise self._damaged("it has no frames")
        if end + _SLACK_FRAMES / self.rate < stated:
            raise self._damaged(f"it ends after {end:.2f} of its {stated:.2f} seconds")
        if stated and kind in complaints:
            raise InputError(f"{self.path} is damaged, and may lack frames ({complaints[kind]}). {_REMEDY}")
        if complaints:
            notice(f"{self.path} has damage that the decoder painted over ({some(complaints.values())}).")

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


def _upright(frame: Any) -> np.ndarray:
    """Phones store a turned picture, and the angle beside it."""
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def _stated_seconds(container: Any, stream: Any) -> float:
    """0 for the kinds of file whose length FFmpeg can only estimate."""
    kinds = container.format.name.split(",")
    if "avi" in kinds:  # If it is cut short, FFmpeg shortens the duration but leaves the number of frames.
        return float(stream.frames * stream.time_base)
    microseconds = container.duration if "mp4" in kinds or "matroska" in kinds else None
    return (microseconds or 0) / 1_000_000


@contextmanager
def writing_video(path: Path, suffix: str, rate: Fraction) -> Iterator[Callable[[Image.Image, float], None]]:
    """A function that adds a frame at its time in seconds. The file plays even if the block fails."""
    import av

    codec = CODECS[suffix]
    tick = Fraction(1, _TICKS_PER_SECOND)
    last = -1

    def add(image: Image.Image, seconds: float) -> None:
        nonlocal last
        # Players expect colour at half the resolution, which needs even sides.
        padding = (0, image.height % 2), (0, image.width % 2), (0, 0)
        frame = av.VideoFrame.from_ndarray(np.pad(np.asarray(image), padding, "edge"), "rgb24")
        if last < 0:
            stream.width, stream.height = frame.width, frame.height
        frame.pts = last = max(round(seconds / tick), last + 1)
        frame.time_base = tick
        container.mux(stream.encode(frame))

    try:
        with av.open(os.path.abspath(path), "w") as container:
            stream = container.add_stream(codec, rate, _ENCODER_OPTIONS[codec])
            stream.pix_fmt, stream.time_base, stream.codec_context.time_base = "yuv420p", tick, tick
            try:
                yield add
            finally:
                container.mux(stream.encode())
    except (av.FFmpegError, av.codec.codec.UnknownCodecError) as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another place or kind of file.") from error
