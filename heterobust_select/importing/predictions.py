"""From a model's files to predictions that are ready to be stored."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from ..data.detections import Detections
from ..data.errors import InputError, count, some
from ..data.progress import Progress
from ..data.reading import Reading
from ..data.truth import Truth
from ..files.archives import PathLike
from ..files.frames import Frame, Input, as_input, location_of
from ..files.text import as_id
from ..formats.detections import read_detections
from ..formats.metadata import read_ids
from ..formats.raw import ImageSizes, ReadOptions
from ..pool.writing import NewPredictions
from .apply import describe
from .infer import ReadResult, infer_reading

#: The value of ``ran_on`` that stands for the images that a file mentions.
MENTIONED = "mentioned"


def source_of(paths: Iterable[PathLike | Frame]) -> str:
    # Pools get passed around, so they record a file's name and not where it was.
    return ", ".join(
        "DataFrame" if isinstance(path, Frame) else as_id(os.path.basename(os.path.abspath(path)))
        for path in paths
    )


def _as_in(truth: Truth, spellings: Sequence[str]) -> list[str]:
    found = truth.images.find_all(spellings).tolist()
    return [truth.image_ids[i] if i >= 0 else text for text, i in zip(spellings, found, strict=True)]


@dataclass(frozen=True)
class PredictionsReader:
    """Reads one model after another against one truth."""

    truth: Truth
    options: ReadOptions
    sizes: ImageSizes
    ran_on: list[str] | str | None
    condition: str
    knows: list[str] | None
    progress: Progress

    def _notice(self, name: str, text: str) -> None:
        self.progress.notice(f"{name}: {text}")

    def _folds(self, name: str, paths: list[str | Frame], prior: Reading | None) -> ReadResult:
        """The model's files as one. The largest is read first, and sets the reading for the others."""
        files = [read_detections(path, self.options, self.truth.class_names) for path in paths]
        folds: list[ReadResult] = []
        owners: dict[str, str] = {}
        for rows in sorted(files, key=len, reverse=True):
            notice = partial(self._notice, name if len(paths) == 1 else f"{name} ({rows.location})")
            fold = infer_reading(
                rows, self.truth, self.options, self.sizes, folds[0].reading if folds else prior, notice
            )
            found = fold.detections
            images = {found.image_ids[i] for i in set(found.image.tolist())} if len(paths) > 1 else set()
            if shared := sorted(images & owners.keys()):
                raise InputError(
                    f"{owners[shared[0]]} and {rows.location} are both named '{name}', and share "
                    f"{count(len(shared), 'image')} ({some(shared, 3)}). Folds are joined only if their "
                    "images are disjoint: give each file its own name."
                )
            owners |= dict.fromkeys(images, rows.location)
            folds.append(fold)
        first, *rest = folds
        if any(describe(fold.reading) != describe(first.reading) for fold in rest):
            self._notice(name, f"its files are read in different ways. Recorded: {describe(first.reading)}.")
        labels = {text: meaning for fold in folds[::-1] for text, meaning in fold.reading.labels.items()}
        alike = all(fold.reading.numbering == first.reading.numbering for fold in rest)
        return ReadResult(
            Detections.join([fold.detections for fold in folds]) if rest else first.detections,
            structs.replace(first.reading, labels=labels) if alike else first.reading,
            [image for fold in folds for image in fold.images],
            all(fold.exact for fold in folds),
            first.known,
        )

    def read(self, name: str, paths: list[str | Frame], prior: Reading | None) -> NewPredictions:
        result = self._folds(name, paths, prior)
        coverage = result.images
        if isinstance(self.ran_on, list):
            coverage = self.ran_on
            if beyond := int((self.truth.image_mask(result.images) & ~self.truth.image_mask(coverage)).sum()):
                self._notice(
                    name, f"--ran-on leaves out {count(beyond, 'image')} of its file. Those are not scored."
                )
        elif not (self.ran_on or result.exact):
            coverage = [*self.truth.image_ids, *coverage]
        return NewPredictions(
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


def read_ran_on(truth: Truth, ran_on: "Input | Sequence[str | int] | None") -> list[str] | str | None:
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
