"""From a model's files to predictions that are ready to be stored."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ..data.detections import Detections
from ..data.errors import InputError, count, some
from ..data.labels import Labels
from ..data.reading import Reading
from ..data.truth import Truth
from ..files.archives import PathLike
from ..files.frames import Frame, Input, as_input, location_of
from ..files.text import as_id
from ..formats.detections import read_detections
from ..formats.metadata import read_ids
from ..formats.notes import Notes
from ..formats.raw import ImageSizes, RawBoxes, ReadOptions
from ..pool.problems import Problem
from ..pool.writing import NewPredictions
from .apply import describe
from .infer import ReadResult, infer_reading

#: The value of ``ran_on`` that stands for the images that a file mentions.
MENTIONED = "mentioned"
_NO_TRUTH = (
    "the truth lacks {} of the predictions. They are kept, but not scored. If they have no objects, add "
    "them to the truth so that false alarms there count: as a table row with only the image, an empty label "
    "file, or an entry under COCO's 'images'."
)


def source_of(paths: Iterable[PathLike | Frame]) -> str:
    # Pools get passed around, so they record a file's name and not where it was.
    return ", ".join(
        "DataFrame" if isinstance(path, Frame) else as_id(os.path.basename(os.path.abspath(path)))
        for path in paths
    )


def _as_in(truth: Labels, spellings: Sequence[str]) -> list[str]:
    found = truth.images.find_all(spellings).tolist()
    return [truth.image_ids[i] if i >= 0 else text for text, i in zip(spellings, found, strict=True)]


class ReadModel(NamedTuple):
    """``misread`` says that one of the ``problems`` explains why its mAP will be too low."""

    predictions: NewPredictions
    notes: Notes
    problems: list[Problem]
    misread: bool


@dataclass(frozen=True)
class PredictionsReader:
    """Reads one model after another against one truth.

    ``fuse`` merges the files of a model that share images. Without it, such files are refused.
    """

    truth: Truth
    options: ReadOptions
    sizes: ImageSizes
    ran_on: list[str] | str | None
    condition: str
    knows: list[str] | None
    fuse: Callable[[Sequence[Detections], Callable[[str], None]], Detections] | None = None

    def read(self, name: str, paths: list[str | Frame], prior: Reading | None) -> ReadModel:
        result, notices = self._folds(name, paths, prior)
        problems, coverage = [Problem(name, text) for text in notices], result.images
        if result.without_truth:
            lacking = count(result.without_truth, "image")
            problems.append(Problem(name, _NO_TRUTH.format(lacking), _NO_TRUTH.format("images"), lacking))
        if isinstance(self.ran_on, list):
            coverage = self.ran_on
            if beyond := int((self.truth.image_mask(result.images) & ~self.truth.image_mask(coverage)).sum()):
                text = "--ran-on leaves out {} with detections. Those are not scored."
                images = count(beyond, "image")
                problems.append(Problem(name, text.format(images), text.format("images"), images))
        elif not (self.ran_on or result.exact):
            coverage = [*self.truth.image_ids, *coverage]
        predictions = NewPredictions(
            model=name,
            detections=result.detections,
            coverage=coverage,
            exact=result.exact or self.ran_on is not None,
            source=source_of(paths),
            reading=result.reading,
            task="segmentation" if result.reading.from_masks else "detection",
            classes=self.knows or result.known,
            condition=self.condition,
        )
        return ReadModel(predictions, result.notes, problems, result.misread)

    def _folds(
        self, name: str, paths: list[str | Frame], prior: Reading | None
    ) -> tuple[ReadResult, list[str]]:
        """The model's files as one, and notices. The others start from the reading of the largest."""
        files = [read_detections(path, self.options, self.truth.class_names) for path in paths]
        files.sort(key=len, reverse=True)
        folds: list[ReadResult] = []
        notices: list[str] = []
        for rows in files:
            earlier = folds[0].reading if folds else prior
            folds.append(infer_reading(rows, self.truth, self.options, self.sizes, earlier, notices.append))
        first, *rest = folds
        if not rest:
            return first, notices
        overlap = _overlap(files, folds)
        if overlap and not self.fuse:
            raise InputError(
                f"Model '{name}': {overlap}. Folds are joined only if their images are disjoint. Give each "
                "file its own name, or pass --fuse-overlaps if they are augmented runs of one model."
            )
        if any(describe(fold.reading) != describe(first.reading) for fold in rest):
            notices.append(f"its files are read in different ways. Recorded: {describe(first.reading)}.")
        labels = {text: meaning for fold in folds[::-1] for text, meaning in fold.reading.labels.items()}
        alike = all(fold.reading.numbering == first.reading.numbering for fold in rest)
        notes = Notes(
            used=first.notes.used | {"files": f"{len(files):,}, {'fused' if overlap else 'joined'}"}
        )
        for fold in folds:
            for reason, names in fold.notes.skipped.items():
                notes.skip_files(reason, names, ())
        parts = [fold.detections for fold in folds]
        images = list(dict.fromkeys(image for fold in folds for image in fold.images))
        whole = first._replace(
            detections=self.fuse(parts, notices.append) if overlap and self.fuse else Detections.join(parts),
            reading=structs.replace(first.reading, labels=labels) if alike else first.reading,
            images=images,
            exact=all(fold.exact for fold in folds),
            notes=notes,
            without_truth=int((self.truth.images.find_all(images) < 0).sum()),
        )
        return whole, notices


def _overlap(files: list[RawBoxes], folds: list[ReadResult]) -> str | None:
    """Which two files have detections on the same images. Files of one class each overlap only in that."""
    owners: dict[tuple[str, str], str] = {}
    for rows, fold in zip(files, folds, strict=True):
        found = fold.detections
        classes = found.class_names if all(file.format == "devkit" for file in files) else [""]
        keys = {(found.image_ids[i], name) for i in np.unique(found.image).tolist() for name in classes}
        if shared := sorted(keys & owners.keys()):
            images = list(dict.fromkeys(image for image, _ in shared))
            both = f"{owners[shared[0]]} and {rows.location}"
            return f"{both} share {count(len(images), 'image')} ({some(images, 3)})"
        owners |= dict.fromkeys(keys, rows.location)
    return None


def read_ran_on(truth: Labels, ran_on: "Input | Sequence[str | int] | None") -> list[str] | str | None:
    """None, ``MENTIONED``, or the listed images as the truth spells them."""
    if ran_on is None or (isinstance(ran_on, str) and ran_on == MENTIONED):
        return ran_on
    if isinstance(ran_on, Iterable) and not isinstance(ran_on, str) and not hasattr(ran_on, "columns"):
        location, ids = "ran_on", list(map(as_id, ran_on))
    else:
        location, ids = location_of(as_input(ran_on, "ran_on")), read_ids(ran_on)
    if not truth.image_mask(ids).any():
        raise InputError(
            f"{location}: none of its images ({some(ids, 3)}) is among the truth's "
            f"({some(truth.image_ids, 3)}). List the ids or file names that the truth uses."
        )
    return _as_in(truth, ids)
