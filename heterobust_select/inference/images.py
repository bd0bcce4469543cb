"""Image files: finding those of a truth, and decoding them in the frame that it was drawn in."""

import io
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ..data.errors import InputError, count, some, unknown
from ..data.limits import INPUT_BYTES
from ..data.names import AMBIGUOUS, image_order, image_suffix
from ..data.progress import Progress
from ..data.truth import Truth
from ..files.images import QUARTER_TURNS, UnreadableImageError, open_image, orientation, upright
from ..files.paths import walk
from ..importing.importer import images_of_truth

#: From an image's pixels and id to other pixels. It is pickled for a cluster, and its repr keys checkpoints.
Transform = Callable[[np.ndarray, str], np.ndarray]
EXIF_RULES = ("auto", "apply", "ignore")
#: Images of more pixels than this are decoded one at a time, and turned into arrays a strip at a time.
_HUGE_PIXELS, _STRIP_ROWS = 25_000_000, 256


@dataclass(frozen=True)
class ImageFile:
    """An image on disk, and how it is decoded.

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
        try:
            INPUT_BYTES.check(Path(self.path).stat().st_size, "its size")
            return Path(self.path).read_bytes()
        except (OSError, InputError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise UnreadableImageError(f"Cannot read {self.path}: {cause}", cause) from error


def name_within(folder: Path, path: Path) -> str:
    """An ``ImageFile.name``. Bytes that are not UTF-8 are spelled out."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")


def header(path: str) -> tuple[tuple[int, int], int]:
    """The stored width and height, and the EXIF orientation."""
    with open_image(path, path) as image:
        return image.size, orientation(image)


def size_of(file: ImageFile) -> tuple[int, int] | None:
    """The width and height that it is decoded to. None if it is unreadable."""
    if file.size:
        return file.size
    with suppress(UnreadableImageError):
        size, turn = header(file.path)
        return size[::-1] if file.upright and turn in QUARTER_TURNS else size
    return None


def is_huge(file: ImageFile) -> bool:
    return math.prod(size_of(file) or ()) > _HUGE_PIXELS


def decode_image(file: ImageFile, content: bytes | None = None) -> np.ndarray:
    """(H, W, 3) uint8. The file is read unless its ``content`` is given."""
    with open_image(file.read() if content is None else content, file.path) as stored:
        return rgb_pixels(upright(stored) if file.upright else stored, file.size)


def rgb_pixels(image: Image.Image, size: tuple[int, int] | None = None) -> np.ndarray:
    """(H, W, 3) uint8 from an image of any mode, resized to ``size`` if that is given."""
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if size and image.size != size:
        image = _as_rgb(image).resize(size, Image.Resampling.BICUBIC)
    width, height = image.size
    if width * height <= _HUGE_PIXELS:
        return np.array(_as_rgb(image))
    pixels = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, height)
        pixels[top:bottom] = np.asarray(_as_rgb(image.crop((0, top, width, bottom))))
    return pixels


def _as_rgb(image: Image.Image) -> Image.Image:
    return image.convert("RGBA").convert("RGB") if image.mode == "P" else image.convert("RGB")


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey images to white."""
    values = np.nan_to_num(np.asarray(image, np.float64))
    top = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
    return Image.fromarray(np.rint(values.clip(0) * 255 / max(top, values.max())).astype(np.uint8))


def encode_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


class ImageFolder:
    """A folder, or the validation split of a ``data.yaml``.

    Attributes:
        with_truth, without_truth: The images in it and its subfolders, in id order.
    """

    def __init__(self, folder: Path, truth: Truth, exif: str = "auto") -> None:
        if exif not in EXIF_RULES:
            raise unknown("--exif rule", exif, EXIF_RULES)
        listed = images_of_truth(folder) if os.path.isfile(folder) else None
        folder, paths = listed or (folder, walk(folder))
        if not os.path.isdir(folder):
            raise InputError(f"{folder} is not a folder. Give --images the folder that holds the images.")
        self.path = folder
        sizes = truth.drawn_sizes
        # Only positions can show that the truth was made on images as they are stored.
        self._exif = "apply" if sizes is None and exif == "auto" else exif
        sizes = np.zeros((len(truth.image_ids), 2)) if sizes is None else sizes
        found: dict[int, ImageFile] = {}
        self.without_truth: list[ImageFile] = []
        for path in (path for path in paths if image_suffix(path.name)):
            name = name_within(folder, path)
            i = truth.images.find(name)
            if i == AMBIGUOUS:  # The truth's file names may begin above the folder.
                i = truth.images.find(Path(os.path.abspath(path)).as_posix())
            if i == AMBIGUOUS:
                raise InputError(f"{path} fits several images of the truth. Name it as the truth does.")
            if i in found:
                raise InputError(
                    f"{found[i].path} and {path} are both image {truth.image_ids[i]} of the truth. "
                    "Move one of them out of the folder."
                )
            if i < 0:
                self.without_truth.append(ImageFile(name, name, str(path)))
            else:
                width, height = (round(side) for side in sizes[i].tolist())
                # A truth in 0-1 counts each image as 1 x 1, which is no size to resize it to.
                size = (width, height) if min(width, height) > 0 and max(width, height) > 1 else None
                found[i] = ImageFile(truth.image_ids[i], name, str(path), size)
        self.with_truth = [found[i] for i in sorted(found)]
        self.without_truth.sort(key=lambda file: image_order(file.id))
        if not found:
            here = some((file.name for file in self.without_truth), 3) or "no image files"
            wanted = some((name or i for name, i in zip(truth.file_names, truth.image_ids, strict=True)), 3)
            raise InputError(
                f"No image in {folder} belongs to the truth. It has {here}; the truth has {wanted}. "
                "Give --images the truth's images."
            )

    def inspect(self, files: Sequence[ImageFile], progress: Progress) -> list[ImageFile]:
        """Decide from its header whether each image is turned. Unreadable ones are reported when read."""
        progress.start("Looking at the images", len(files))
        settled: list[ImageFile] = []
        undecided, resized = [], []
        for file in files:
            with suppress(UnreadableImageError):
                stored, orientation = header(file.path)
                upright = _truth_is_upright(file, stored, orientation) if self._exif == "auto" else None
                if self._exif == "auto" and upright is None and orientation > 1:
                    undecided.append(len(settled))
                file = replace(file, upright=self._exif != "ignore" if upright is None else upright)
                decoded = stored[::-1] if file.upright and orientation in QUARTER_TURNS else stored
                if file.size not in (None, decoded):
                    resized.append(file.name)
            settled.append(file)
            progress.advance()
        if undecided:
            upright = self._mostly_upright()
            for i in undecided:
                settled[i] = replace(settled[i], upright=upright)
            choice = "applied" if upright else "ignored, as for the other images"
            other = "ignore" if upright else "apply"
            progress.notice(
                f"The truth's sizes do not tell if it follows the EXIF orientation of "
                f"{count(len(undecided), 'image')} ({some((settled[i].name for i in undecided), 3)}). "
                f"It is {choice}; if that is wrong, pass --exif {other}."
            )
        if resized:
            progress.notice(
                f"{count(len(resized), 'image')} in {self.path} ({some(resized, 3)}) had another size than "
                "the truth states, and got resized to it. Check that these are the truth's images."
            )
        return settled

    def _mostly_upright(self) -> bool:
        """Whether the truth follows EXIF on most images. All count, so that --limit changes nothing."""
        votes = []
        for file in self.with_truth:
            with suppress(UnreadableImageError):
                votes.append(_truth_is_upright(file, *header(file.path)))
        return votes.count(True) >= votes.count(False)


def _truth_is_upright(file: ImageFile, stored: tuple[int, int], orientation: int) -> bool | None:
    """Whether the truth follows EXIF, judged by landscape against portrait. None if that cannot tell."""
    if orientation not in QUARTER_TURNS or file.size is None:
        return None
    agreement = (file.size[0] - file.size[1]) * (stored[0] - stored[1])
    return agreement < 0 if agreement else None


def sample(files: Sequence[ImageFile], limit: int | None, seed: int) -> list[ImageFile]:
    """A seeded sample, in order. Raising the limit only adds images."""
    return [files[i] for i in sorted(np.random.default_rng(seed).permutation(len(files))[:limit])]


def report_skipped(problems: Mapping[str, str], total: int, progress: Progress) -> None:
    """Name each unreadable image, by path, with its cause. Refuse if all ``total`` are."""
    if len(problems) >= total:
        causes = some((f"{path} ({cause})" for path, cause in problems.items()), 3)
        raise InputError(f"No image can be read: {causes}. Check the files in --images.")
    for path, cause in problems.items():
        progress.notice(skipped_notice(path, cause))


def skipped_notice(path: str, cause: str) -> str:
    return f"Skipped {path}: {cause.rstrip('.')}."
