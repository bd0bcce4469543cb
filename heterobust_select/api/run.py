"""Running models over a folder of images, into a pool."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..data.errors import InputError, count, some
from ..data.labels import CLASSIFICATION, Labels
from ..data.progress import Progress
from ..data.truth import Truth
from ..files.archives import PathLike
from ..formats.class_names import ClassNames, read_class_names
from ..importing.predictions import source_of
from ..inference.checkpoints import Checkpoints
from ..inference.classifying import ClassifierRunner
from ..inference.decoding import ImageFile
from ..inference.images import ImageFolder
from ..inference.plan import Planner
from ..inference.runner import Hardware, Runner
from ..inference.spec import names_text, notice_change, split_name
from ..pool.health import model_notices
from ..pool.location import PoolName, existing_folder, folder_to_write
from ..pool.manifest import CLEAN, ConditionRecord
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing, check_name
from ..report.progress import reporting
from ..robustness import defaults, saving
from ..robustness.corruptions import Corruption
from .arguments import as_path, require_at_least
from .costs import record_milliseconds
from .keywords import checked
from .pool import PoolLike, pool_location
from .run_result import RunResult
from .run_truth import image_folder, other_classes, truth_to_run_on


@checked
def run_model(
    pool: PoolLike,
    name: str | None = None,
    spec: str | None = None,
    *,
    images: PathLike | None = None,
    truth: PathLike | None = None,
    weights: PathLike | None = None,
    class_names: ClassNames | None = None,
    size: str | int | None = None,
    background: str | None = None,
    min_pixels: int | None = None,
    flip: bool = False,
    device: str | None = None,
    half: bool | None = None,
    batch_size: int | None = None,
    limit: int | None = None,
    exif: str | None = None,
    corrupt: str | None = None,
    condition: str | None = None,
    save_images: PathLike | None = None,
    seed: int = defaults.SEED,
    scheduler: str | None = None,
    trust_code: bool = False,
    replace: bool = False,
    metric: str | None = None,
    progress: bool | Progress = False,
) -> RunResult:
    """``run_models`` for one model. Under ``flip``, the result is that of its flipped run.

    Args:
        name: The model's name in the pool. By default it is named after its weights, its file or its id.
        spec: Such as ``ultralytics:best.pt``. None runs the pool's ``name`` again.
    """
    keywords = {key: value for key, value in locals().items() if key not in ("name", "spec")}
    return run_models(models=[(name, spec)], **keywords)[-1]


@checked
def run_models(
    pool: PoolLike,
    models: Iterable[str | tuple[str | None, str | None]] | Mapping[str, str | None],
    *,
    images: PathLike | None = None,
    truth: PathLike | None = None,
    weights: PathLike | None = None,
    class_names: ClassNames | None = None,
    size: str | int | None = None,
    background: str | None = None,
    min_pixels: int | None = None,
    flip: bool = False,
    device: str | None = None,
    half: bool | None = None,
    batch_size: int | None = None,
    limit: int | None = None,
    exif: str | None = None,
    corrupt: str | None = None,
    condition: str | None = None,
    save_images: PathLike | None = None,
    seed: int = defaults.SEED,
    scheduler: str | None = None,
    trust_code: bool = False,
    replace: bool = False,
    metric: str | None = None,
    progress: bool | Progress = False,
) -> list[RunResult]:
    """Run models on images, and store their detections. The pool changes only when a model is done.

    The keywords are the options of ``select-team run``: see docs/models.md.

    Args:
        models: Each as ``[NAME=]SPEC`` or as a name and a spec; or specs by name.
        images: A folder, or a ``data.yaml``. By default ``truth``, if that has the images.
        truth: A file that starts the pool, or replaces its truth.
        flip: Also run each model on mirrored images, as the model ``NAME-flip``.
        corrupt: ``KIND:LEVEL``, such as ``blur:2``.
    """
    require_at_least(1, min_pixels=min_pixels, batch_size=batch_size, limit=limit)
    require_at_least(0, seed=seed)
    target, folder = pool_location(pool), image_folder(images, truth)
    save_to = None if save_images is None else as_path("save_images", save_images)
    corruption = None if corrupt is None else Corruption.parse(corrupt, seed)
    if save_to and not corruption:
        raise InputError("--save-images writes corrupted images. Add --corrupt, or leave it out.")
    condition = _condition(condition, corruption)
    record = ConditionRecord(kind=corruption.kind, level=corruption.level, seed=seed) if corruption else None
    options = {
        "weights": None if weights is None else os.path.abspath(as_path("weights", weights)),
        "class_names": None if class_names is None else _names(class_names),
        "size": None if size is None else str(size),
        "half": half,
        "background": background,
        "min_pixels": min_pixels,
        "exif": exif,
    }
    given = {key: value for key, value in options.items() if value is not None}
    with reporting(progress) as shown:
        before = _pool_before(target, has_truth=truth is not None)
        planner = Planner(before, given, condition, trust_code)
        runs = planner.plan(_names_and_specs(models), flip)
        # The same command carries on after a failure, with the models that are not done.
        todo = [run for run in runs if replace or not planner.is_stored(run)] or runs
        if kept := [run.name for run in runs if run not in todo]:
            shown.notice(f"The pool already has {some(kept)}, run in this way. --replace runs them again.")
        if before:
            unchanged = Change(before.path, before.manifest, str(target))
            for name, spec in todo:
                _check_free(unchanged, name, condition, record, replace)
                if name in before.models and condition != CLEAN:
                    notice_change(before, name, spec, shown)
        labelled = truth_to_run_on(before, truth, metric, shown)
        rules = dict.fromkeys(spec.exif for _, spec in todo)
        files = {rule: _image_files(folder, labelled, rule, limit, shown) for rule in rules}
        if save_to:
            saving.check_destination(save_to, folder, files[todo[0].spec.exif], replace)

        hardware = Hardware(device, batch_size, scheduler)
        results: list[RunResult] = []
        for name, spec in todo:
            checkpoints = Checkpoints(target, "run", name, condition)
            setup = files[spec.exif], hardware, checkpoints, shown, corruption
            runner = (
                Runner(labelled, *setup)
                if isinstance(labelled, Truth)
                else ClassifierRunner(labelled, *setup, others=other_classes(target))
            )
            found = runner.run(name, spec, condition)
            if save_to and not results:
                saving.save_images(save_to, files[spec.exif], corruption, shown)
            with changing(target) as change:
                if truth is not None and not results:
                    change.set_truth(labelled, source_of([as_path("truth", truth)]))
                _check_free(change, name, condition, record, replace)  # Another run may have ended meanwhile.
                change.add(found, replace)
                notices = [] if found.cost is None else record_milliseconds(change, name)
                if record:
                    change.describe(condition, record)
            checkpoints.delete()
            if labelled.task == CLASSIFICATION:
                notices += model_notices(change.pool, [name], condition)
            for notice in notices:
                shown.notice(notice)
            results.append(RunResult.of(change.pool, name, condition, metric))
    return results


def _names_and_specs(models: Any) -> list[tuple[str | None, str | None]]:
    listed = (
        models.items() if isinstance(models, Mapping) else [models] if isinstance(models, str) else models
    )
    pairs = (
        [split_name(m) if isinstance(m, str) else m for m in listed] if isinstance(listed, Iterable) else []
    )
    for pair in pairs or [None]:
        if not (isinstance(pair, tuple) and len(pair) == 2 and all(isinstance(p, str | None) for p in pair)):
            raise InputError(f"models is {models!r:.80}. It must be a list of [NAME=]SPEC, or specs by name.")
    return pairs


def _condition(named: str | None, corruption: Corruption | None) -> str:
    if corruption and named == CLEAN:
        raise InputError("Corrupted images are not clean. Leave out --condition, or give another name.")
    condition = named or (corruption.condition if corruption else CLEAN)
    check_name(condition, "condition")
    return condition


def _names(class_names: ClassNames) -> str:
    return names_text(read_class_names(class_names), "--class-names")


def _pool_before(pool: PoolName, has_truth: bool) -> StoredPool | None:
    """The pool as it is, or None if this run starts it."""
    if existing_folder(pool):
        return StoredPool.open(pool)
    if not has_truth:
        raise InputError(f"Pool '{pool}' does not exist yet. Add --truth FILE to start it.")
    # Storing would refuse this too, but only after the whole run.
    folder = folder_to_write(pool)
    if folder.is_file() or any(path.suffix != ".parquet" for path in folder.glob("[!.]*")):
        raise InputError(f"{folder} exists and is not a pool. Choose a new or empty folder.")
    return None


def _image_files(
    path: Path, truth: Labels, exif: str, limit: int | None, progress: Progress
) -> list[ImageFile]:
    """Images with truth come first."""
    folder = ImageFolder(path, truth, exif)
    files = [*folder.with_truth, *folder.without_truth][:limit]
    if unlabelled := files[len(folder.with_truth) :]:
        names = some((file.name for file in unlabelled), 3)
        progress.notice(
            f"The truth lacks {count(len(unlabelled), 'image')} of {path} ({names}). "
            "Their detections are kept for when it has them."
        )
    return folder.inspect(files, progress)


def _check_free(
    change: Change, name: str, condition: str, record: ConditionRecord | None, replace: bool
) -> None:
    """Refuse to overwrite a run unasked, or to give a condition other pixels than its models have seen."""
    if not replace:
        change.check_free(name, condition)
    pool, before = change.pool, change.manifest.conditions.get(condition)
    if record and before and before.kind and before != record:
        others = [other for other in pool.models if other != name and condition in pool.record(other).runs]
        if others:
            raise InputError(
                f"{some(others)} ran under '{condition}' as {before.kind}:{before.level or 0:g} "
                f"with --seed {before.seed}. Use those for the same pixels, or name another --condition."
            )
