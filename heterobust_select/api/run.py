"""Running models over a folder of images, into a pool."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence

from ..data.errors import InputError, some
from ..data.keywords import checked, keywords_for
from ..data.options import DEFAULT_SEED
from ..data.progress import Progress
from ..files.arguments import as_path, require_at_least
from ..files.metadata import ClassNames, read_class_names
from ..files.paths import PathLike
from ..importing.flow import record_milliseconds
from ..importing.importer import source_of
from ..inference.corruptions import Corruption, check_destination, write_images
from ..inference.costs import costs_in_turns, notice_unequal_twins
from ..inference.plan import (
    Planner,
    check_free,
    condition_name,
    files_to_run_on,
    image_folder,
    names_and_specs,
    notice_change,
    notice_outdated_views,
    pool_before,
    shape_to_run,
    truth_to_run_on,
    with_distinct_names,
)
from ..inference.predictor import Hardware, Predictors
from ..inference.runner import Checkpoints, ModelRunner, RunResult
from ..inference.spec import names_text
from ..inference.view_choice import ViewChoice
from ..pool.health import health_of
from ..pool.manifest import CLEAN, ConditionRecord
from ..pool.stored import PoolLike, pool_location
from ..pool.writing import Change, changing
from ..report.progress import reporting
from ..tasks import TASKS


@checked
def run_model(
    pool: PoolLike,
    name: str | None = None,
    spec: str | None = None,
    *,
    images: PathLike | None = None,
    truth: PathLike | None = None,
    shape: str | None = None,
    weights: PathLike | None = None,
    class_names: ClassNames | None = None,
    size: str | int | None = None,
    background: str | None = None,
    min_pixels: int | None = None,
    views: Sequence[str] | str | None = None,
    flip: bool = False,
    device: str | None = None,
    half: bool | None = None,
    batch_size: int | None = None,
    limit: int | None = None,
    exif: str | None = None,
    corrupt: str | None = None,
    condition: str | None = None,
    save_images: PathLike | None = None,
    seed: int = DEFAULT_SEED,
    scheduler: str | None = None,
    trust_code: bool = False,
    replace: bool = False,
    metric: str | None = None,
    progress: bool | Progress = False,
) -> RunResult:
    """Run one model on images, and store its predictions in a pool.

    The keywords are those of ``run_models``. With views, the result is that of the last one.

    Args:
        name: The model's name in the pool. By default it is named after its weights, its file or its id.
        spec: Such as ``ultralytics:best.pt``. None runs the pool's ``name`` again.

    Example:
        >>> result = run_model("mine", "small", "detector.py:load", images="images", truth="truth.json")
        >>> result.name, result.images
        ('small', 12)
    """
    return run_models(models=[(name, spec)], **keywords_for(run_models, locals()))[-1]


@checked
def run_models(
    pool: PoolLike,
    models: Iterable[str | tuple[str | None, str | None]] | Mapping[str, str | None],
    *,
    images: PathLike | None = None,
    truth: PathLike | None = None,
    shape: str | None = None,
    weights: PathLike | None = None,
    class_names: ClassNames | None = None,
    size: str | int | None = None,
    background: str | None = None,
    min_pixels: int | None = None,
    views: Sequence[str] | str | None = None,
    flip: bool = False,
    device: str | None = None,
    half: bool | None = None,
    batch_size: int | None = None,
    limit: int | None = None,
    exif: str | None = None,
    corrupt: str | None = None,
    condition: str | None = None,
    save_images: PathLike | None = None,
    seed: int = DEFAULT_SEED,
    scheduler: str | None = None,
    trust_code: bool = False,
    replace: bool = False,
    metric: str | None = None,
    progress: bool | Progress = False,
) -> list[RunResult]:
    """Run models on images, and store their predictions. The pool changes only when a model is done.

    The keywords are the options of ``select-team run``: see docs/models.md.

    Args:
        models: Each as ``[NAME=]SPEC`` or as a name and a spec; or specs by name.
        images: A folder, or a ``data.yaml``. By default ``truth``, if that has the images.
        truth: A file that starts the pool, or replaces its truth.
        shape: What a new pool scores and fuses: ``boxes``, which is the default, ``masks`` or ``rotated``.
        views: Such as ``["flip", "zoom:0.75", "tiles:2"]``, or ``"auto"``. Each becomes a model beside the
            plain one, such as ``NAME-tiles2``. ``flip=True`` adds the view ``flip``.
        corrupt: ``KIND:LEVEL``, such as ``blur:2``.

    Returns:
        For each run, its ``name``, ``condition``, ``images``, ``cost`` and ``value``: an mAP or an accuracy.

    Example:
        >>> results = run_models("zoo", ["a", "b"], images="images", corrupt="blur:2", trust_code=True)
        >>> [(result.name, result.condition) for result in results]
        [('a', 'blur-2'), ('b', 'blur-2')]
    """
    require_at_least(1, min_pixels=min_pixels, batch_size=batch_size, limit=limit)
    require_at_least(0, seed=seed)
    target = pool_location(pool)
    folder = image_folder(images, truth)
    save_to = None if save_images is None else as_path("save_images", save_images)
    corruption = None if corrupt is None else Corruption.parse(corrupt, seed)
    if save_to and not corruption:
        raise InputError("--save-images writes corrupted images. Add --corrupt, or leave it out.")
    condition = condition_name(condition, corruption)
    record = ConditionRecord(kind=corruption.kind, level=corruption.level, seed=seed) if corruption else None
    options = {
        "weights": None if weights is None else os.path.abspath(as_path("weights", weights)),
        "class_names": None if class_names is None else names_text(read_class_names(class_names)),
        "size": None if size is None else str(size),
        "half": half,
        "background": background,
        "min_pixels": min_pixels,
        "exif": exif,
    }
    given = {key: value for key, value in options.items() if value is not None}
    choice = ViewChoice.parse(views, flip)
    with reporting(progress) as shown, Predictors(Hardware(device, batch_size, scheduler)) as predictors:
        before = pool_before(target, has_truth=truth is not None)
        pool_shape = shape_to_run(before, shape, has_truth=truth is not None)
        given |= {"shape": pool_shape} if pool_shape else {}
        planner = Planner(before, given, condition, trust_code)
        typed = names_and_specs(models)
        named = planner.plan(typed)
        pool_truth = truth_to_run_on(before, truth, pool_shape, shown)
        runner_class: type[ModelRunner] = TASKS[pool_truth.task].load("runner")
        runner_class.check_metric(metric or pool_truth.metric)
        rules = dict.fromkeys(spec.exif for _, spec in named)
        files = {rule: files_to_run_on(folder, pool_truth, rule, limit, shown) for rule in rules}
        runs = []
        for run, (typed_name, _) in zip(named, typed, strict=True):
            own_views = choice.views_of(run, files[run.spec.exif], runner_class, predictors, shown)
            runs += planner.with_views(run, own_views, is_named=typed_name is not None)
        runs = with_distinct_names(runs)
        # The same command carries on after a failure, with the models that are not done.
        todo = [run for run in runs if replace or not planner.is_stored(run)] or runs
        if kept := [run.name for run in runs if run not in todo]:
            shown.notice(f"The pool already has {some(kept)}, run in this way. --replace runs them again.")
        if before:
            for kept_notice in health_of(before).from_import(sorted(set(before.models) - dict(todo).keys())):
                shown.notice(kept_notice.text)
            unchanged = Change(before.path, before.manifest, str(target))
            for name, spec in todo:
                check_free(unchanged, name, condition, record, replace)
                if name in before.models and condition != CLEAN:
                    notice_change(before, name, spec, shown)
            if condition == CLEAN:
                notice_outdated_views(before, todo, shown)
        if save_to:
            code = [path for _, spec in runs for path in spec.files()]
            read = [truth, class_names, *code, *(before.files if before else ())]
            check_destination(save_to, folder, files[todo[0].spec.exif], replace, read)

        in_turns = condition == CLEAN and len(todo) > 1 and scheduler is None
        settles_cost = condition == CLEAN and not in_turns
        results: list[RunResult] = []
        for name, spec in todo:
            checkpoints = Checkpoints(target, "run", name, condition)
            own_files = files[spec.exif]
            runner = runner_class(
                pool_truth, own_files, predictors, checkpoints, shown, corruption, before, settles_cost
            )
            found = runner.run(name, spec, condition)
            if save_to and not results:
                write_images(save_to, own_files, corruption, shown)
            with changing(target) as change:
                if truth is not None and not results:
                    change.set_truth(pool_truth, source_of([as_path("truth", truth)]))
                check_free(change, name, condition, record, replace)  # Another run may have ended meanwhile.
                change.add(found, replace)
                notices = [] if found.cost is None else record_milliseconds(change, name)
                if record:
                    change.describe(condition, record)
            checkpoints.delete()
            before = change.pool
            for notice in notices:
                shown.notice(notice)
            results.append(runner.result(change.pool, name, condition, metric))
        if in_turns and (costs := costs_in_turns(todo, own_files, predictors, shown)):
            with changing(target) as change:
                change.set_costs(costs)
            results = [dataclasses.replace(result, cost=costs[result.name]) for result in results]
        if condition == CLEAN:
            notice_unequal_twins(change.pool, todo, shown)
    return results
