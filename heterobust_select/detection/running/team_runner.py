"""Running a team of detectors, and where ``predict`` puts its boxes: in a file, and drawn on the images."""

import colorsys
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageChops, ImageDraw, ImageFont

from ...data.errors import InputError, unknown
from ...data.options import BOXES
from ...data.views import Pass
from ...files.growing import GrowingFile, GrowingRows
from ...files.images import drawing_mark
from ...files.paths import JSON_SUFFIXES
from ...files.writing import prepare_folder, replacing
from ...inference.model import Predict
from ...inference.sources import ImageFiles, Picture, VideoFrames
from ...inference.spec import Spec
from ...inference.team_runner import LoadedMember, OutputFile, TeamRunner, Write, is_ultralytics
from ...inference.team_specs import MemberSource
from ..formats.training_sets import TRAINING_SETS, training_set
from ..formats.writers import check_format, coco_rows, table_rows, table_schema
from ..shapes.outlines import Outlines, check_size
from ..team.outputs import FusedBoxes, ModelOutput, as_image_boxes, read_folds, scale_in_place, with_classes
from ..team.team import DetectorTeam, FusedImage
from ..team.units import LARGEST_SHARE, in_shares, needs_shares
from .models import BoxModel, SegmenterModel, background_label
from .views import gather

_OUT_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".parquet")
_IMAGE_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
_QUALITY = 92
Rectangle = tuple[float, float, float, float]
Colour = tuple[int, ...]

#: The height of the text and the width of the lines: their share of the image's longer side, and at least.
_TEXT_SHARE, _SMALLEST_TEXT = 1 / 60, 12
_LINE_SHARE, _THINNEST_LINE = 1 / 450, 2
#: Steps of the golden angle give neighbouring labels very different hues.
_HUE_STEP = 0.381966
#: Light enough for black text at every hue.
_LIGHTNESS = 0.7
#: How much of its colour the inside of a mask or a rotated box takes, of 255.
_TINT = 90
#: The encoder for each kind of file that is written.
_CODECS = {**dict.fromkeys((".mp4", ".mov", ".mkv"), "libx264"), ".webm": "libvpx-vp9"}
#: Quick, and sharp enough for small labels.
_ENCODER_OPTIONS = {
    "libx264": {"crf": "20", "preset": "veryfast"},
    "libvpx-vp9": {"crf": "28", "b": "0", "deadline": "realtime", "cpu-used": "6"},
}
#: MPEG's clock, which holds the times of all common frame rates.
_TICKS_PER_SECOND = 90_000
#: FFmpeg's numbers for HDTV's colours and range. Without a tag, players guess them from the frame's size.
_BT709, _LIMITED_RANGE = 1, 1


class DetectorTeamRunner(TeamRunner):
    team: DetectorTeam
    #: Whether ``for_team`` has had to scale boxes. Members that give 0-1 get their result in 0-1.
    _has_scaled = False

    def from_model(self, name: str, model: BoxModel, source: MemberSource) -> Predict:
        """Classes go by name, since an imported file may have numbered them otherwise than the model does."""
        reading = self.team.member(name).reading
        background = source.stored.background if source.stored else None
        if isinstance(model, SegmenterModel):
            background_label(model.classes, background)  # Refuses an unknown one before any image is run.
        classes = {label: text for label, text in model.classes.items() if text}
        is_built_in = isinstance(source.model, Spec) and source.model.kind != "factory"
        # The built-in models give probabilities, even if the member was imported with percentages.
        scale = reading.score_scale if is_built_in or is_ultralytics(source.model) else 1.0

        def read(output: Any, image: np.ndarray) -> ModelOutput:
            found = model.boxes(output, image, background, reading.min_pixels)
            boxes, scores, labels, outlines = found.take(np.isin(found.labels, list(classes)))
            output = ModelOutput(boxes, scale * scores, labels, outlines=outlines)
            return with_classes(output, classes, model.source)

        return lambda images, locations: list(map(read, model.predict(images, locations), images))

    def from_function(self, name: str, output: Any, location: str) -> list[ModelOutput]:
        who = f"Member '{name}' on {location}"
        folds = read_folds(output, who, self.team.shape)
        # Only a team that was chosen in 0-1 takes such boxes at all.
        is_moved = in_shares(self.team) and name in self.team.views
        if is_moved and 0 < max(fold.boxes.max(initial=0) for fold in folds) <= LARGEST_SHARE:
            raise InputError(f"{who}: its boxes are in 0-1, and a view needs pixels. Give them in pixels.")
        return folds

    @staticmethod
    def gather(outputs: Sequence[Any], passes: Sequence[Pass], shape: str = BOXES) -> list[ModelOutput]:
        """Each fold on its own."""
        folds = [read_folds(output, "The model", shape) for output in outputs]
        if len(set(map(len, folds))) > 1:
            raise InputError(
                "A function gave more folds for one tile than for another. Give as many for each."
            )
        return [gather(fold, passes) for fold in zip(*folds, strict=True)]

    @staticmethod
    def for_caller(output: Any, shape: str = BOXES) -> Any:
        folds = [
            (fold.outlines.as_array() if fold.outlines else fold.boxes, fold.scores, fold.labels)
            for fold in read_folds(output, "The model", shape)
        ]
        return folds if folds[1:] else folds[0]

    def for_team(self, member: LoadedMember) -> LoadedMember:
        def to_shares(fold: ModelOutput, image: np.ndarray) -> ModelOutput:
            if fold.boxes.max(initial=0) <= LARGEST_SHARE:
                return fold
            self._has_scaled = True
            outlines = fold.outlines and fold.outlines.scaled(1 / _extent(image)[None, :2])
            return fold._replace(boxes=fold.boxes / _extent(image), outlines=outlines)

        def finished(output: Any, image: np.ndarray) -> list[ModelOutput]:
            return [to_shares(fold, image) for fold in read_folds(output, "")]

        return replace(member, finished=finished) if needs_shares(self.team) else member

    def as_result(self, picture: Picture, combined: FusedImage, threshold: float | None) -> FusedBoxes:
        fused = super().as_result(picture, combined, threshold)
        check_size(as_image_boxes(fused).outlines, picture.pixels.shape[1::-1], picture.location)
        if self._has_scaled:
            scale_in_place(fused, _extent(picture.pixels)[:2])
        return fused

    def output_files(
        self, out: Path, format: str | None, draw: Path | None, source: ImageFiles | VideoFrames, is_cut: bool
    ) -> list[OutputFile]:
        if format not in (None, *TRAINING_SETS):
            raise unknown("--format of a training set:", str(format), TRAINING_SETS)
        ids = [file.id for file in source.files] if isinstance(source, ImageFiles) else None
        files: list[OutputFile] = [
            training_set(format, out, self.team.classes, ids)
            if format
            else DetectionsFile(out, source, self.team)
        ]
        if draw:
            drawn = DrawnVideo(draw, source) if isinstance(source, VideoFrames) else DrawnImages(draw, source)
            files.append(drawn)
        return files

    def count_detections(self, fused: FusedBoxes) -> int:
        return len(fused.scores)


def _extent(image: np.ndarray) -> np.ndarray:
    """What turns corners in 0-1 into its pixels."""
    return np.tile(image.shape[1::-1], 2)


def _suffix_among(kinds: Collection[str], path: Path, option: str) -> str:
    if path.suffix.lower() not in kinds or os.path.isdir(path):
        raise InputError(f"{option} is {path}. Give a file that ends in one of {', '.join(kinds)}.")
    return path.suffix.lower()


class DetectionsFile(GrowingRows):
    def __init__(self, path: Path, source: ImageFiles | VideoFrames, team: DetectorTeam) -> None:
        is_coco = _suffix_among(_OUT_SUFFIXES, path, "--out") in JSON_SUFFIXES
        check_format("coco" if is_coco else "table", team.shape)
        self._rows = coco_rows if is_coco else partial(table_rows, class_names=team.classes)
        self._place = source.place_column
        kind = "double" if isinstance(source, VideoFrames) else "string"
        super().__init__(
            path, table_schema(BOXES if is_coco else team.shape).append(pa.field(self._place, kind))
        )

    @contextmanager
    def opened(self) -> Iterator[Write]:
        def write(picture: Picture, fused: FusedBoxes) -> None:
            add([row | {self._place: picture.place} for row in self._rows(picture.id, as_image_boxes(fused))])

        with self.adding() as add:
            yield write


class DrawnVideo(GrowingFile):
    def __init__(self, path: Path, source: VideoFrames) -> None:
        self.suffix = _suffix_among(_CODECS, path, "--draw")
        super().__init__(path)
        self._rate = source.rate / source.step

    @contextmanager
    def opened(self) -> Iterator[Write]:
        with self.writing() as path, _writing_video(path, self.suffix, self._rate) as add:
            yield lambda picture, fused: add(_drawn(picture, fused), picture)


class DrawnImages:
    """One image's file, or a folder in which each image keeps its name."""

    def __init__(self, path: Path, source: ImageFiles) -> None:
        self.kept_in: Path | None = path
        suffix = path.suffix.lower()
        if not source.is_folder and suffix in _IMAGE_FORMATS:
            self._paths = {source.files[0].name: path}
        elif os.path.isfile(path) or (suffix in (*_IMAGE_FORMATS, *_CODECS) and not path.is_dir()):
            one = "" if source.is_folder else f", or a file that ends in one of {', '.join(_IMAGE_FORMATS)}"
            raise InputError(f"--draw is {path}. For {source.path}, give a folder{one}.")
        else:
            self._paths = _drawn_paths(path, [file.name for file in source.files])
        self.targets = list(self._paths.values())
        prepare_folder(self.targets[0].parent)

    @contextmanager
    def opened(self) -> Iterator[Write]:
        def write(picture: Picture, fused: FusedBoxes) -> None:
            path = self._paths[picture.file.name if picture.file else picture.id]
            with replacing(path) as file:
                kind = _IMAGE_FORMATS[path.suffix.lower()]
                _drawn(picture, fused).save(file, kind, quality=_QUALITY, exif=drawing_mark())

        yield write


def _drawn_paths(folder: Path, names: list[str]) -> dict[str, Path]:
    """By name. An image of a format that is not written gets ``.png`` added, until no other has that name."""
    paths = {name: folder / name for name in names if Path(name).suffix.lower() in _IMAGE_FORMATS}
    taken = {name.casefold() for name in paths}
    for name in [name for name in names if name not in paths]:
        free = f"{name}.png"
        while free.casefold() in taken:
            free += ".png"
        taken.add(free.casefold())
        paths[name] = folder / free
    return paths


def _drawn(picture: Picture, fused: FusedBoxes) -> Image.Image:
    """Boxes come strongest first. A label that would cover a stronger box's label is left out."""
    boxes, scores, labels, outlines = as_image_boxes(fused)
    image = Image.fromarray(picture.pixels)
    canvas = ImageDraw.Draw(image)
    longer = max(image.size)
    font = _font(max(round(longer * _TEXT_SHARE), _SMALLEST_TEXT))
    line = max(round(longer * _LINE_SHARE), _THINNEST_LINE)
    corners = np.sort(boxes.reshape(-1, 2, 2).clip(0, np.subtract(image.size, 1)), axis=1).reshape(-1, 4)
    colours = list(map(_colour, labels.tolist()))
    for row in reversed(range(len(colours))):
        if outlines:
            _draw_outline(image, outlines, row, colours[row], line)
        else:
            canvas.rectangle(corners[row].tolist(), outline=colours[row], width=line)

    taken: list[Rectangle] = []
    for box, colour, name, score in zip(corners.tolist(), colours, fused.names, scores.tolist(), strict=True):
        text = f"{' '.join(name.split())} {score:.2f}"
        size = font.getlength(text) + 2 * line, sum(font.getmetrics())
        if place := _free_place(box, size, image.size, taken):
            taken.append(place)
            canvas.rectangle(place, fill=colour)
            canvas.text((place[0] + line, place[1]), text, "black", font)
    return image


def _draw_outline(image: Image.Image, outlines: Outlines, row: int, colour: Colour, line: int) -> None:
    """Tinted within, except in its holes."""
    # Pillow's coordinates are those of the pixels' centres.
    polygons = [(points - 0.5).ravel().tolist() for points in outlines.polygons(row)]
    inside = Image.new("L", image.size)
    for points in polygons:
        part = Image.new("L", image.size)
        ImageDraw.Draw(part).polygon(points, fill=_TINT)
        inside = ImageChops.difference(inside, part)
    image.paste(colour, mask=inside)
    for points in polygons:
        ImageDraw.Draw(image).line(points + points[:4], colour, line, "curve")


def _free_place(
    box: Rectangle, size: tuple[float, float], frame: tuple[int, int], taken: list[Rectangle]
) -> Rectangle | None:
    """Along the box's top edge or else its bottom edge, outside or inside, and within the frame."""
    width, height = size
    for top in (box[1] - height, box[1], box[3], box[3] - height):
        for start in (box[0], box[2] - width):
            x, y = max(min(start, frame[0] - width), 0), max(min(top, frame[1] - height), 0)
            if not any(x < x2 and x1 < x + width and y < y2 and y1 < y + height for x1, y1, x2, y2 in taken):
                return x, y, x + width, y + height
    return None


def _colour(label: int) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(label * _HUE_STEP % 1, _LIGHTNESS, 1))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has far more alphabets than Pillow's own."""
    return ImageFont.truetype(str(resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), size)


@contextmanager
def _writing_video(
    path: Path, suffix: str, rate: Fraction
) -> Iterator[Callable[[Image.Image, Picture], None]]:
    """A function that adds a frame in the place of its source. The file plays even if the block fails."""
    import av

    codec = _CODECS[suffix]
    tick = Fraction(1, _TICKS_PER_SECOND)
    last = -1

    def add(image: Image.Image, source: Picture) -> None:
        nonlocal last
        aspect = source.pixel_aspect
        if suffix == ".webm":  # PyAV cannot state a pixel aspect there.
            image = image.resize((round(image.width * aspect), image.height))
            aspect = Fraction(1)
        # Players expect colour at half the resolution, which needs even sides.
        padding = (0, image.height % 2), (0, image.width % 2), (0, 0)
        frame = av.VideoFrame.from_ndarray(np.pad(np.asarray(image), padding, "edge"), "rgb24")
        if last < 0:
            stream.width, stream.height = frame.width, frame.height
            encoder.sample_aspect_ratio = aspect
        frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range=_LIMITED_RANGE)
        frame.pts = last = max(round((source.seconds or 0) / tick), last + 1)
        frame.time_base = tick
        container.mux(stream.encode(frame))

    try:
        with av.open(os.path.abspath(path), "w") as container:
            stream = container.add_stream(codec, rate, _ENCODER_OPTIONS[codec])
            encoder = stream.codec_context
            stream.time_base = encoder.time_base = tick
            encoder.pix_fmt = "yuv420p"
            encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
            encoder.color_range = _LIMITED_RANGE
            try:
                yield add
            finally:
                container.mux(stream.encode())
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error
    except av.codec.codec.UnknownCodecError as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another kind of file.") from error
