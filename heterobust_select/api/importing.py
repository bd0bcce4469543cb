"""Importing truth and predictions into a pool. Everything is read and checked before the pool is touched."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

from ..data.detections import Detections
from ..data.errors import InputError, unknown
from ..data.labels import CLASSIFICATION, Labels
from ..data.limits import MODELS
from ..data.progress import Progress
from ..data.reading import BoxFormat
from ..data.truth import Truth
from ..files.archives import PathLike
from ..files.frames import Frame, Input, as_input
from ..formats.class_files import ArrayInput, class_inputs
from ..formats.class_labels import build_labels
from ..formats.class_names import ClassNames, read_class_names
from ..formats.class_truth import read_raw_labels
from ..formats.detections import expand_pattern
from ..formats.image_sizes import read_image_sizes
from ..formats.notes import Notes
from ..formats.objects import build_truth
from ..formats.raw import MIN_PIXELS, ImageSizes, ReadOptions
from ..formats.resizing import Resizing
from ..formats.truth import read_raw_truth
from ..importing.class_inputs import class_source
from ..importing.model_names import name_files
from ..importing.predictions import PredictionsReader, read_ran_on, source_of
from ..pool.health import import_notices
from ..pool.location import PoolName, existing_folder
from ..pool.manifest import CLEAN
from ..pool.problems import merged
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing, check_name
from ..report.progress import reporting
from .costs import Costs, given_costs, store_costs
from .import_classifiers import ClassifierImport, refuse_box_options, settle_task
from .imported import Imported, summarize
from .keywords import checked
from .pool import PoolLike, pool_location


@checked
def import_files(
    pool: PoolLike,
    truth: "Input | ArrayInput | None" = None,
    models: "Mapping[str, Input | Sequence[Input] | ArrayInput] | Iterable[PathLike]" = (),
    *,
    task: str | None = None,
    costs: "Costs | None" = None,
    cost_unit: str | None = None,
    ran_on: "Input | Sequence[str | int] | None" = None,
    condition: str = CLEAN,
    replace: bool = False,
    format: str | None = None,
    box_format: str | None = None,
    normalized: bool | None = None,
    labels: str | None = None,
    class_names: ClassNames | None = None,
    score_scale: float | None = None,
    sizes: "Input | None" = None,
    knows: Sequence[str] | None = None,
    min_pixels: int = MIN_PIXELS,
    background: str | int | None = None,
    resized: str | None = None,
    fuse_overlaps: bool = False,
    ignore_flag: bool = False,
    progress: bool | Progress = False,
) -> Imported:
    """Create or extend a pool in one step. If anything is refused, the pool stays as it was.

    Any table may be a path, a DataFrame or an Arrow table, and for classifiers also an array. The other
    options are those of ``Pool.create`` and ``Pool.add``.

    Args:
        truth: Sets or replaces the truth. The pool's models are kept, and scored again.
        models: Each model's predictions by name, or a list of paths that are named after their files.
            A list under one name holds that model's folds.
        costs: Each model's cost: a mapping, or a table with the columns ``model`` and ``cost``.
        cost_unit: The unit of all costs in the pool, such as ``ms``. It is shown beside them.
    """
    target = pool_location(pool)
    before = StoredPool.open(target) if existing_folder(target) else None
    names = None if class_names is None else read_class_names(class_names)
    has_no_models = isinstance(models, list | tuple | dict) and not models
    if before and has_no_models and truth is None and costs is None and cost_unit is None:
        raise InputError("There is nothing to import. Give --truth, the models' files, or --costs.")
    if settle_task(task, truth, before) == CLASSIFICATION:
        refuse_box_options(
            box_format=box_format, normalized=normalized is not None, sizes=sizes is not None, knows=knows,
            min_pixels=min_pixels != MIN_PIXELS, background=background is not None, resized=resized,
            fuse_overlaps=fuse_overlaps, ignore_flag=ignore_flag,
        )  # fmt: skip
        job = ClassifierImport(
            target=target, before=before, condition=condition, costs=costs, ran_on=ran_on, overwrite=replace,
            cost_unit=cost_unit, class_names=names, form=format, numbering=labels, scale=score_scale,
        )  # fmt: skip
        with reporting(progress) as shown:
            return job.run(truth, models, shown)
    inputs = _by_name(models)
    options = ReadOptions(
        format=format,
        box_format=box_format,
        normalized=normalized,
        labels=labels,
        class_names=names,
        score_scale=score_scale,
        min_pixels=min_pixels,
        background=None if background is None else str(background),
        resized=None if resized is None else Resizing.parse(resized),
    )
    if before is None and truth is None:
        raise Change.no_pool(os.fspath(target))
    _check_names(os.fspath(target), before, inputs, condition, replace)
    if not inputs and (ran_on is not None or knows or condition != CLEAN):
        raise InputError("--ran-on, --knows and --condition describe detections. Give their files too.")
    if not inputs and (resized or fuse_overlaps):
        raise InputError("--resized and --fuse-overlaps describe detections. Give their files too.")
    if ignore_flag and truth is None:
        raise InputError("--ignore-flag is applied while the truth is read. Give --truth too.")
    present = before.manifest.models if before else {}

    with reporting(progress) as shown:
        new_costs, notices = ({}, []) if costs is None else given_costs(costs, {*present, *inputs})
        shown.start("Reading", len(inputs) + 1)
        image_sizes, truth_notes = ImageSizes() if sizes is None else read_image_sizes(sizes), None
        if truth is not None:
            labelled, truth_notes = _read_truth(
                truth, options, image_sizes, ignore_flag, with_models=bool(inputs)
            )
            notices += truth_notes.notices
        elif before:
            labelled = before.truth
        covered, known = read_ran_on(labelled, ran_on), _known_classes(labelled, knows)
        fuse = _fuse_folds if fuse_overlaps else None
        reader, read = PredictionsReader(labelled, options, image_sizes, covered, condition, known, fuse), {}
        for name, sources in inputs.items():
            shown.advance()
            clean = present[name].runs.get(CLEAN) if name in present and condition != CLEAN else None
            read[name] = reader.read(name, sources, clean.reading if clean else None)
        notices += merged(problem for model in read.values() for problem in model.problems)

        shown.start("Matching and storing", len(read))
        with changing(target) as change:
            if truth is not None:
                change.set_truth(labelled, source_of([as_input(truth, "truth")]))
            for model in read.values():
                change.add(model.predictions, overwrite=replace)
                shown.advance()
            notices += store_costs(change, new_costs, cost_unit)
            misread = [name for name in read if read[name].misread]
            notices += import_notices(change.pool, list(read), condition, truth is not None, misread)
            notes = {name: model.notes for name, model in read.items()}
            result = summarize(change.pool, condition, truth_notes, notes, notices)
        for notice in notices:
            shown.notice(notice)
    return result


def start_pool(
    pool: PoolName,
    truth: "Input | ArrayInput",
    *,
    task: str | None,
    class_names: ClassNames | None,
    sizes: "Input | None",
    box_format: str | None,
    ignore_flag: bool,
    progress: bool | Progress,
) -> None:
    """Give a pool its truth and no models, in one step. Whatever it held is dropped."""
    options = ReadOptions(
        box_format=box_format, class_names=None if class_names is None else read_class_names(class_names)
    )
    with reporting(progress) as shown:
        labelled: Labels
        if settle_task(task, truth, None) == CLASSIFICATION:
            refuse_box_options(box_format=box_format, sizes=sizes is not None, ignore_flag=ignore_flag)
            (given,) = class_inputs(truth, "truth", is_truth=True)
            raw = read_raw_labels(given)
            labelled, notes = build_labels(raw, options.class_names), raw.notes
        else:
            given = as_input(truth, "truth")
            image_sizes = ImageSizes() if sizes is None else read_image_sizes(sizes)
            labelled, notes = _read_truth(given, options, image_sizes, ignore_flag, with_models=False)
        with changing(pool) as change:
            change.clear()
            change.set_truth(labelled, class_source([given]))
        for line in summarize(change.pool, CLEAN, notes, {}, []).lines():
            shown.status(line)
        for notice in (*notes.notices, *import_notices(change.pool, [], CLEAN, new_truth=True)):
            shown.notice(notice)


def _fuse_folds(folds: Sequence[Detections], notice: Callable[[str], None]) -> Detections:
    from ..deployment.folds import fuse_folds  # nothing else in an import needs the fusion kernels

    return fuse_folds(folds, notice)


def _read_truth(
    source: Input, options: ReadOptions, sizes: ImageSizes, ignore_flag: bool, with_models: bool
) -> tuple[Truth, Notes]:
    """With models, the options are theirs. Their class names then serve only truth that has bare numbers."""
    names = None if with_models else options.class_names
    layout = None if with_models else cast(BoxFormat | None, options.box_format)
    raw = read_raw_truth(source, has_class_names=names is not None)
    truth, notices = build_truth(raw, names, sizes, layout, ignore_flag)
    named = zip(truth.class_ids.tolist(), truth.class_names, strict=True)
    if options.class_names and with_models and all(name in (str(i), f"class_{i}") for i, name in named):
        raw = read_raw_truth(source, has_class_names=True)
        truth, notices = build_truth(raw, options.class_names, sizes, layout, ignore_flag)
    return truth, Notes(raw.rows.notes.used, raw.rows.notes.skipped, notices)


def _by_name(models: object) -> dict[str, list[str | Frame]]:
    if isinstance(models, Mapping):
        folds = {name: v if isinstance(v, list | tuple) and v else [v] for name, v in models.items()}
        return {name: [part for fold in folds[name] for part in _parts(fold, name)] for name in folds}
    # A DataFrame would pass for the list of its headings, and a path for that of its letters.
    if isinstance(models, Iterable) and not isinstance(models, str) and not hasattr(models, "columns"):
        paths = list(models)
        if all(isinstance(path, str | os.PathLike) for path in paths):
            return {name: [path] for name, path in name_files(paths).items()}
    raise InputError("models must be a list of paths, or a mapping from each name to a path or DataFrame.")


def _parts(fold: Input, model: str) -> Sequence[str | Frame]:
    given = as_input(fold, f"model '{model}'")
    return expand_pattern(given) if isinstance(given, str) else [given]


def _check_names(
    pool: str, before: StoredPool | None, names: Iterable[str], condition: str, overwrite: bool
) -> None:
    """Refuse early what the pool would refuse once all files are read."""
    check_name(condition, "condition")
    MODELS.check(len({*(before.models if before else ()), *names}), f"Pool '{pool}'")
    for name in names:
        check_name(name)
        if before and not overwrite:
            Change(before.path, before.manifest, pool).check_free(name, condition)


def _known_classes(truth: Truth, knows: Sequence[str] | None) -> list[str] | None:
    if knows is None:
        return None
    names = (
        list(map(str, knows)) if isinstance(knows, Iterable) and not isinstance(knows, str) else [str(knows)]
    )
    for name in names:
        if truth.classes.find(name) < 0:
            raise unknown("class in --knows", name, truth.class_names)
    return [truth.class_names[i] for i in truth.classes.find_all(names)] or None
