"""``--save-images``: a condition's images as PNG files, for models that run elsewhere."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..data.errors import InputError
from ..data.files import write_file
from ..data.progress import Progress
from ..inference.decoding import ImageFile, Transform, encode_png
from ..inference.predictor import ImageResult, prepare


def _destination(folder: Path, file: ImageFile) -> Path:
    return (folder / file.name).with_suffix(".png")


def check_destination(folder: Path, source: Path, files: Sequence[ImageFile], overwrite: bool) -> None:
    """Refuse, before the work starts, a folder where saving would fail or lose a file."""
    if Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(source)):
        raise InputError(f"--save-images {folder} lies within --images {source}. Choose a folder outside it.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"Cannot save images in {folder}: {nearest} is not a writable folder. Choose another."
        )
    originals = {os.path.realpath(file.path) for file in files}
    taken: dict[Path, ImageFile] = {}
    for file in files:
        path = _destination(folder, file)
        if taken.setdefault(path, file) is not file:
            raise InputError(f"{taken[path].path} and {file.path} would both be saved as {path}. Rename one.")
        if os.path.realpath(path) in originals:
            raise InputError(f"{path} is one of the clean images. Give --save-images another folder.")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists. Give --save-images another folder, or pass --replace.")


def save_images(
    folder: Path, files: Sequence[ImageFile], transform: Transform | None, progress: Progress
) -> None:
    """Under their own names, already in the truth's frame, and without EXIF data."""
    progress.start("Saving the images", len(files))
    for file in files:
        pixels = prepare(file, transform)
        if not isinstance(pixels, ImageResult):
            write_file(_destination(folder, file), encode_png(pixels))
        progress.advance()
