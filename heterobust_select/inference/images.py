"""A folder of images, matched to the truth."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data.errors import InputError, count, some, unknown
from ..data.labels import Labels
from ..data.names import AMBIGUOUS, image_order, image_suffix
from ..data.progress import Progress
from ..data.truth import Truth
from ..files.archives import read_file
from ..files.folders import walk
from ..files.images import QUARTER_TURNS, UnreadableImageError
from ..formats.yolo import YAML, read_yolo_config
from .decoding import ImageFile, header

EXIF_RULES = ("auto", "apply", "ignore")


class ImageFolder:
    """A folder, or the validation split of a ``data.yaml``.

    Attributes:
        with_truth, without_truth: The images in it and its subfolders, in id order.
    """

    def __init__(self, folder: Path, truth: Labels, exif: str = "auto") -> None:
        if exif not in EXIF_RULES:
            raise unknown("--exif rule", exif, EXIF_RULES)
        folder, paths = _dataset_images(folder) if is_dataset(folder) else (folder, walk(folder))
        if not os.path.isdir(folder):
            raise InputError(f"{folder} is not a folder. Give --images the folder that holds the images.")
        # Only boxes can show that the truth was made on images as they are stored.
        sizes = truth.image_sizes if isinstance(truth, Truth) else np.zeros((len(truth.image_ids), 2))
        self.path, self._exif = folder, exif if isinstance(truth, Truth) or exif != "auto" else "apply"
        found: dict[int, ImageFile] = {}
        self.without_truth: list[ImageFile] = []
        for path in (path for path in paths if image_suffix(path.name)):
            name = os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")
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
                size = (width, height) if width > 0 and height > 0 else None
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
                if file.size not in (
                    None,
                    stored[::-1] if file.upright and orientation in QUARTER_TURNS else stored,
                ):
                    resized.append(file.name)
            settled.append(file)
            progress.advance()
        if undecided:
            upright = self._mostly_upright()
            for i in undecided:
                settled[i] = replace(settled[i], upright=upright)
            choice, other = (
                ("applied", "ignore") if upright else ("ignored, as for the other images", "apply")
            )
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


def is_dataset(path: Path) -> bool:
    return path.suffix.lower() in YAML and os.path.isfile(path)


def _dataset_images(config: Path) -> tuple[Path, Iterable[Path]]:
    """The data set's root folder, and the images of its validation split."""
    listed = read_yolo_config(read_file(config), has_class_names=True).rows
    if not listed.file_names:
        raise InputError(f"{config} names no images that exist. Mend 'path' and 'val', or give --images DIR.")
    root = Path(listed.location)
    return root, [root / name for name in listed.file_names.values()]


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
        progress.notice(f"Skipped {path}: {cause.rstrip('.')}.")
