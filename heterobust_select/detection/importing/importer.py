"""From a truth's and detectors' files to what a pool stores."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from msgspec import structs

from ...data.errors import InputError, count, some, unknown
from ...data.keywords import keywords_for
from ...data.limits import MODELS
from ...data.options import BOXES, BoxFormat
from ...data.progress import Progress
from ...files.archives import read_file
from ...files.arguments import as_names
from ...files.notes import Notes
from ...files.roles import ColumnRoles
from ...files.table import Frame, Input, as_input
from ...importing.importer import (
    Importer,
    ImportOptions,
    NewTruth,
    ReadModel,
    problem_with_images,
    read_ran_on,
    source_of,
)
from ...importing.model_names import expand_pattern
from ...pool.health import Problem
from ...pool.manifest import CLEAN
from ...pool.stored import StoredPool
from ...pool.writing import Change, check_name
from ..data import BoxTruth, Detections
from ..formats.detections import is_one_output, read_detections
from ..formats.image_sizes import read_image_sizes
from ..formats.layouts import Resizing
from ..formats.raw import ImageSizes, RawBoxes, ReadOptions
from ..formats.truth import build_truth, read_raw_truth
from ..formats.yolo import YAML, read_yolo_config
from ..shapes.kinds import checked_shape
from ..storage import DetectionsRecord, DetectorPool, NewDetections
from .agreement import Context
from .apply import describe
from .infer import ReadResult, infer_reading

_BEYOND_RAN_ON = "--ran-on leaves out {} with detections. Those are not scored."
_NO_TRUTH = (
    "the truth lacks {} of the predictions. They are kept, but not scored. If they have no objects, add "
    "them to the truth so that false alarms there count: as a table row with only the image, an empty label "
    "file, or an entry under COCO's 'images'."
)


class DetectorImporter(Importer):
    """With models, the options are theirs. Their class names then serve only a truth of bare numbers."""

    def __init__(self, options: ImportOptions, models: Any = ()) -> None:
        super().__init__(options, models)
        if self.roles.has("prediction"):
            raise InputError("--columns prediction= is for classifiers. For a box's class, give label=.")
        parsed = {
            "shape": checked_shape(options.shape or BOXES),
            "roles": self.roles,
            "class_names": self.class_names,
            "background": None if options.background is None else str(options.background),
            "resized": None if options.resized is None else Resizing.parse(options.resized),
        }
        self._reading = ReadOptions(**keywords_for(ReadOptions, vars(options) | parsed))

    is_one_input = staticmethod(is_one_output)

    @staticmethod
    def images_of(truth: Path) -> tuple[Path, list[Path]] | None:
        """The root folder of a ``data.yaml``, and the images of its validation split."""
        if truth.suffix.lower() not in YAML or not os.path.isfile(truth):
            return None
        listed = read_yolo_config(read_file(truth), has_class_names=True).rows
        if not listed.file_names:
            raise InputError(
                f"{truth} names no images that exist. Mend 'path' and 'val', or give --images DIR."
            )
        root = Path(listed.location)
        return root, [root / name for name in listed.file_names.values()]

    @staticmethod
    def describe(record: DetectionsRecord) -> str:
        return describe(record.reading)

    def inputs_of(self, given: Any, what: str) -> list[str | Frame]:
        folds = given if isinstance(given, list | tuple) and given else [given]
        inputs = (as_input(fold, what) for fold in folds)
        return [part for one in inputs for part in (expand_pattern(one) if isinstance(one, str) else [one])]

    def check(self, pool: str, before: StoredPool | None, has_truth: bool) -> None:
        options = self.options
        self._settle_shape(before, has_truth)
        check_name(options.condition, "condition")
        models = {*(before.models if before else ()), *self.inputs}
        MODELS.check(len(models), f"Pool '{pool}'")
        self.costs_of(models)
        for name in self.inputs:
            check_name(name)
            if before and not options.replace:
                Change(before.path, before.manifest, pool).check_free(name, options.condition)
        if not self.inputs and (options.ran_on is not None or options.knows or options.condition != CLEAN):
            raise InputError("--ran-on, --knows and --condition describe detections. Give their files too.")
        if not self.inputs and (options.resized or options.fuse_overlaps):
            raise InputError("--resized and --fuse-overlaps describe detections. Give their files too.")
        if options.ignore_flag and not has_truth:
            raise InputError("--ignore-flag is applied while the truth is read. Give --truth too.")

    def _settle_shape(self, before: StoredPool | None, has_truth: bool) -> None:
        if before:
            before.check_shape(self.options.shape, has_truth)
            self._reading = replace(self._reading, shape=self.options.shape or before.shape or BOXES)
        if self.options.angle and self._reading.shape != "rotated":
            raise InputError("--angle is for rotated boxes. Pass --shape rotated too, or leave it out.")

    def read_truth(self, given: Input) -> NewTruth:
        layout = None if self.inputs else cast(BoxFormat | None, self.options.box_format)

        def read(class_names: dict[int, str] | None) -> NewTruth:
            raw = read_raw_truth(given, class_names is not None, self.roles, self._reading.shape)
            options = self.options
            truth, notices = build_truth(
                raw, class_names, self._sizes, layout, options.ignore_flag, options.angle
            )
            notes = Notes(raw.rows.notes.used, raw.rows.notes.skipped, notices)
            return NewTruth(truth, source_of([as_input(given, "truth")]), notes)

        new = read(None if self.inputs else self.class_names)
        is_bare = all(name in (str(i), f"class_{i}") for i, name in new.truth.names_by_id.items())
        return read(self.class_names) if self.inputs and self.class_names and is_bare else new

    def read_models(self, change: Change, progress: Progress) -> Iterator[ReadModel]:
        pool, options = DetectorPool.require(change.pool), self.options
        sizes = self._sizes
        ran_on = read_ran_on(pool.truth, options.ran_on, self.roles)
        knows = _known_classes(pool.truth, options.knows)
        for name, sources in self.inputs.items():
            progress.advance()
            clean = pool.record(name).runs.get(CLEAN) if name in pool.models else None
            prior = clean.reading if clean and options.condition != CLEAN else None
            notices: list[str] = []
            reading = self._reading
            if prior and prior.columns and not self.roles:
                reading = replace(reading, roles=ColumnRoles.recorded(prior.columns))
            result = self._read_folds(name, Context(pool.truth, reading, sizes, prior, notices.append))
            coverage, problems = _coverage(name, result, pool.truth, ran_on)
            predictions = NewDetections(
                model=name,
                detections=result.detections,
                coverage=coverage,
                exact=result.exact or ran_on is not None,
                source=source_of(sources),
                reading=result.reading,
                kind="segmentation" if result.reading.from_masks else "detection",
                classes=knows or result.known,
                condition=options.condition,
                notices=notices,
            )
            problems = [*(Problem(name, text) for text in notices), *problems]
            yield ReadModel(predictions, result.notes, problems, result.misread)

    @cached_property
    def _sizes(self) -> ImageSizes:
        return (
            ImageSizes() if self.options.sizes is None else read_image_sizes(self.options.sizes, self.roles)
        )

    def _read_folds(self, name: str, context: Context) -> ReadResult:
        """The model's files as one. The others start from the reading of the largest."""
        classes = context.truth.class_names
        files = [read_detections(path, context.options, classes) for path in self.inputs[name]]
        files.sort(key=len, reverse=True)
        first = infer_reading(files[0], context)
        if len(files) == 1:
            return first
        folds = [first, *(infer_reading(rows, context._replace(prior=first.reading)) for rows in files[1:])]
        overlap = _shared_images(files, folds)
        if overlap and not self.options.fuse_overlaps:
            raise InputError(
                f"Model '{name}': {overlap}. Folds are joined only if their images are disjoint. Give each "
                "file its own name, or pass --fuse-overlaps if they are augmented runs of one model."
            )
        return _as_one(folds, context, fuse=bool(overlap))


def _as_one(folds: list[ReadResult], context: Context, fuse: bool) -> ReadResult:
    """The folds joined, or fused if they share images."""
    first, *rest = folds
    if any(describe(fold.reading) != describe(first.reading) for fold in rest):
        context.notice(f"its files are read in different ways. Recorded: {describe(first.reading)}.")
    labels = {text: meaning for fold in folds[::-1] for text, meaning in fold.reading.labels.items()}
    alike = all(fold.reading.numbering == first.reading.numbering for fold in rest)
    notes = Notes(first.notes.used | {"files": f"{len(folds):,}, {'fused' if fuse else 'joined'}"})
    for fold in folds:
        for reason, names in fold.notes.skipped.items():
            notes.skip_files(reason, names, ())
    parts = [fold.detections for fold in folds]
    images = list(dict.fromkeys(image for fold in folds for image in fold.images))
    return first._replace(
        detections=_fuse_folds(parts, context.notice) if fuse else Detections.join(parts),
        reading=structs.replace(first.reading, labels=labels) if alike else first.reading,
        images=images,
        exact=all(fold.exact for fold in folds),
        notes=notes,
        without_truth=int((context.truth.images.find_all(images) < 0).sum()),
    )


def _coverage(
    name: str, result: ReadResult, truth: BoxTruth, ran_on: list[str] | str | None
) -> tuple[list[str], list[Problem]]:
    """The images that a model was run on, and the problems with those that are not scored."""
    problems = problem_with_images(name, _NO_TRUTH, result.without_truth)
    if len(result.detections) and not truth.image_mask(result.images).any():
        text = (
            f"none of its images ({some(result.images, 3)}) is among the truth's "
            f"({some(truth.image_ids, 3)}). Check that both are of the same split, and spell image ids "
            "alike. In a table, --columns image=NAME says where they are. If each text file holds one "
            "class, pass --format devkit."
        )
        problems.append(Problem(name, text))
    if isinstance(ran_on, list):
        beyond = int((truth.image_mask(result.images) & ~truth.image_mask(ran_on)).sum())
        return ran_on, problems + problem_with_images(name, _BEYOND_RAN_ON, beyond)
    return result.images if ran_on or result.exact else [*truth.image_ids, *result.images], problems


def _shared_images(files: list[RawBoxes], folds: list[ReadResult]) -> str | None:
    """Which two files have detections on the same images. Files of one class each overlap only in that."""
    owners: dict[tuple[str, str], str] = {}
    for rows, fold in zip(files, folds, strict=True):
        found = fold.detections
        classes = found.class_names if all(file.format in ("devkit", "dota") for file in files) else [""]
        keys = {(found.image_ids[i], name) for i in np.unique(found.image).tolist() for name in classes}
        if shared := sorted(keys & owners.keys()):
            images = list(dict.fromkeys(image for image, _ in shared))
            both = f"{owners[shared[0]]} and {rows.location}"
            return f"{both} share {count(len(images), 'image')} ({some(images, 3)})"
        owners |= dict.fromkeys(keys, rows.location)
    return None


def _fuse_folds(folds: Sequence[Detections], notice: Callable[[str], None]) -> Detections:
    from ..team.members import fuse_folds  # nothing else in an import needs the fusion kernels

    return fuse_folds(folds, notice)


def _known_classes(truth: BoxTruth, knows: Sequence[str] | None) -> list[str] | None:
    if knows is None:
        return None
    names = as_names("knows", knows if isinstance(knows, Iterable) else [knows])
    for name in names:
        if truth.classes.find(name) < 0:
            raise unknown("class in --knows", name, truth.class_names)
    return [truth.class_names[i] for i in truth.classes.find_all(names)] or None
