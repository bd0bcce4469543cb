"""Noise, blur, low light and JPEG at physical levels, and saving changed images for models elsewhere."""

import hashlib
import io
import math
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from ..data.errors import InputError, unknown
from ..data.progress import Progress
from ..files.guard import Inputs
from ..files.images import UnreadableImageError
from ..files.writing import write_file
from ..importing.importer import images_of_truth
from .images import ImageFile, Transform, decode_image, encode_png

#: Low light: the display's gamma, and the photons that a white pixel catches at full exposure.
_GAMMA, _PHOTONS = 2.2, 10_000


def image_random(seed: int, image_id: str) -> np.random.Generator:
    """The same numbers for an image, whatever the model, the order, the machine and the other images."""
    return np.random.default_rng([seed, int.from_bytes(hashlib.sha256(image_id.encode()).digest()[:16])])


def _noise(image: np.ndarray, level: float, random: np.random.Generator) -> np.ndarray:
    return image + random.uniform(-level, level, image.shape)


def _blur(image: np.ndarray, level: float, _random: np.random.Generator) -> np.ndarray:
    return gaussian_filter(image.astype(np.float32), (level, level, 0))


def _low_light(image: np.ndarray, level: float, random: np.random.Generator) -> np.ndarray:
    caught = random.poisson((image / 255) ** _GAMMA * _PHOTONS / 2**level)
    return 255 * (caught / _PHOTONS) ** (1 / _GAMMA)


def _jpeg(image: np.ndarray, level: float, _random: np.random.Generator) -> np.ndarray:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=int(level))
    return np.array(Image.open(buffer))


class _Kind(NamedTuple):
    apply: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
    highest: int
    meaning: str
    whole: bool = False


CORRUPTIONS = {
    "noise": _Kind(_noise, 255, "the largest change of a value, in whole 8-bit levels", whole=True),
    "blur": _Kind(_blur, 100, "the Gaussian's standard deviation in pixels"),
    "low-light": _Kind(_low_light, 16, "the stops of light that are lost"),
    "jpeg": _Kind(_jpeg, 100, "the quality, a whole number", whole=True),
}


@dataclass(frozen=True)
class Corruption:
    """A ``Transform`` that applies one of ``CORRUPTIONS`` at a level."""

    kind: str
    level: float
    seed: int

    @classmethod
    def parse(cls, text: str, seed: int) -> "Corruption":
        """From ``KIND:LEVEL``."""
        typed, _, number = text.partition(":")
        name = typed.strip().lower().replace("_", "-").replace("lowlight", "low-light")
        if name not in CORRUPTIONS:
            raise unknown("corruption", typed, CORRUPTIONS)
        kind = CORRUPTIONS[name]
        try:
            level = float(number)
        except ValueError:
            level = math.nan
        if not 0 < level <= kind.highest or (kind.whole and not level.is_integer()):
            raise InputError(
                f"--corrupt is '{text}'. Write {name}:LEVEL, where LEVEL is {kind.meaning}, "
                f"above 0 and up to {kind.highest}."
            )
        return cls(name, level, seed)

    @property
    def condition(self) -> str:
        return f"{self.kind}-{self.level:g}"

    def __call__(self, image: np.ndarray, image_id: str) -> np.ndarray:
        changed = CORRUPTIONS[self.kind].apply(image, self.level, image_random(self.seed, image_id))
        return np.rint(changed).clip(0, 255).astype(np.uint8)


def _destination(folder: Path, file: ImageFile) -> Path:
    return (folder / file.name).with_suffix(".png")


def check_destination(
    folder: Path, source: Path, files: Sequence[ImageFile], overwrite: bool, read: Iterable[object]
) -> None:
    """Refuse, before the work starts, a folder where saving would fail or lose a file.

    ``read`` is what the job reads besides the images of ``source``.
    """
    if Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(source)):
        raise InputError(f"--save-images {folder} lies within --images {source}. Choose a folder outside it.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"Cannot save images in {folder}: {nearest} is not a writable folder. Choose another."
        )
    _, listed = (images_of_truth(source) if source.is_file() else None) or (source, ())
    Inputs(*read, *listed, images=source).refuse_overwriting(_destination(folder, file) for file in files)
    taken: dict[Path, ImageFile] = {}
    for file in files:
        path = _destination(folder, file)
        if taken.setdefault(path, file) is not file:
            raise InputError(f"{taken[path].path} and {file.path} would both be saved as {path}. Rename one.")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists. Give --save-images another folder, or pass --replace.")


def write_images(
    folder: Path, files: Sequence[ImageFile], transform: Transform | None, progress: Progress
) -> None:
    """Under their own names, already in the truth's frame, and without EXIF data."""
    progress.start("Saving the images", len(files))
    for file in files:
        with suppress(UnreadableImageError):  # The run has reported it.
            pixels = decode_image(file)
            pixels = transform(pixels, file.id) if transform else pixels
            write_file(_destination(folder, file), encode_png(pixels))
        progress.advance()
