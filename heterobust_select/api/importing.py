"""Importing truth and predictions into a pool. Everything is read and checked before the pool is touched."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import msgspec

from ..data.errors import InputError, count, some, unknown
from ..data.limits import MODELS
from ..data.notebook import summary_html
from ..data.progress import Progress
from ..data.truth import Truth
from ..files.archives import PathLike
from ..files.frames import Frame, Input, as_input, location_of
from ..formats.class_names import ClassNames, read_class_names
from ..formats.image_sizes import read_image_sizes
from ..formats.metadata import read_costs
from ..formats.raw import MIN_PIXELS, ImageSizes, ReadOptions
from ..formats.truth import read_truth
from ..importing.apply import describe
from ..importing.model_names import name_files
from ..importing.predictions import PredictionsReader, read_ran_on, source_of
from ..pool.health import import_notices
from ..pool.location import PoolName, existing_folder
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing, check_name
from ..report.progress import reporting
from ..report.text import number
from .keywords import checked
from .pool import PoolLike, pool_location


class ImportedModel(msgspec.Struct, frozen=True, kw_only=True):
    """``images`` counts those with truth that it covers. ``read_as`` says in words how it was read."""

    name: str
    detections: int
    images: int
    map: float | None
    cost: float | None
    read_as: str


class Imported(msgspec.Struct, frozen=True, kw_only=True):
    """The pool's truth, and the models that were imported. New truth or costs alone concern every model."""

    pool: str
    metric: str
    condition: str
    images: int
    objects: int
    models: list[ImportedModel]

    def _repr_html_(self) -> str:
        return summary_html(
            f"Imported into pool {self.pool}",
            [f"The truth has {count(self.images, 'image')} with {count(self.objects, 'object')}."],
            ["Model", "Detections", "Images", f"mAP ({self.metric})", "Read as"],
            ([m.name, f"{m.detections:,}", f"{m.images:,}", number(m.map), m.read_as] for m in self.models),
        )


@checked
def import_files(
    pool: PoolLike,
    truth: "Input | None" = None,
    models: "Mapping[str, Input | Sequence[Input]] | Iterable[PathLike]" = (),
    *,
    costs: "Input | Mapping[str, float] | None" = None,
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
    progress: bool | Progress = False,
) -> Imported:
    """Create or extend a pool in one step. If anything is refused, the pool stays as it was.

    Any table may be a path, a DataFrame or an Arrow table. ``Pool.add`` describes the other options.

    Args:
        truth: Sets or replaces the truth. The pool's models are kept, and scored again.
        models: Each model's predictions by name, or a list of paths that are named after their files.
            A list under one name holds that model's folds.
        costs: Each model's cost: a mapping, or a table with the columns ``model`` and ``cost``.
    """
    target, inputs = pool_location(pool), _by_name(models)
    options = ReadOptions(
        format=format,
        box_format=box_format,
        normalized=normalized,
        labels=labels,
        class_names=None if class_names is None else read_class_names(class_names),
        score_scale=score_scale,
        min_pixels=min_pixels,
        background=None if background is None else str(background),
    )
    before = StoredPool.open(target) if existing_folder(target) else None
    if before is None and truth is None:
        raise Change.no_pool(os.fspath(target))
    _check_names(os.fspath(target), before, inputs, condition, replace)
    if not inputs and truth is None and costs is None:
        raise InputError("There is nothing to import. Give --truth, files of detections, or --costs.")
    if not inputs and (ran_on is not None or knows or condition != CLEAN):
        raise InputError("--ran-on, --knows and --condition describe detections. Give their files too.")
    present = before.manifest.models if before else {}

    with reporting(progress) as shown:
        new_costs = {} if costs is None else _read_costs(costs, {*present, *inputs}, shown)
        shown.start("Reading", len(inputs) + 1)
        image_sizes = ImageSizes() if sizes is None else read_image_sizes(sizes)
        if truth is not None:
            labelled = _read_truth(truth, options.class_names, image_sizes, with_models=bool(inputs))
        elif before:
            labelled = before.truth
        covered, known = read_ran_on(labelled, ran_on), _known_classes(labelled, knows)
        reader = PredictionsReader(labelled, options, image_sizes, covered, condition, known, shown)
        predictions = []
        for name, sources in inputs.items():
            shown.advance()
            clean = present[name].runs.get(CLEAN) if name in present and condition != CLEAN else None
            predictions.append(reader.read(name, sources, clean.reading if clean else None))

        shown.start("Matching and storing", len(predictions))
        with changing(target) as change:
            if truth is not None:
                change.set_truth(labelled, source_of([as_input(truth, "truth")]))
            for new in predictions:
                change.add(new, overwrite=replace)
                shown.advance()
            change.set_costs(new_costs)
            notices = import_notices(change.pool, list(inputs), condition, new_truth=truth is not None)
            result = _summary(change.pool, sorted(inputs) or change.pool.models_under(condition), condition)
        for notice in notices:
            shown.notice(notice)
    return result


def start_pool(
    pool: PoolName,
    truth: Input,
    class_names: ClassNames | None,
    sizes: "Input | None",
    progress: bool | Progress,
) -> None:
    """Give a pool its truth and no models, in one step. Whatever it held is dropped."""
    with reporting(progress) as shown:
        names = None if class_names is None else read_class_names(class_names)
        labelled = read_truth(truth, names, None if sizes is None else read_image_sizes(sizes))
        with changing(pool) as change:
            change.clear()
            change.set_truth(labelled, source_of([as_input(truth, "truth")]))
        for notice in import_notices(change.pool, [], CLEAN, new_truth=True):
            shown.notice(notice)


def _by_name(models: object) -> dict[str, list[str | Frame]]:
    if isinstance(models, Mapping):
        folds = {name: v if isinstance(v, list | tuple) and v else [v] for name, v in models.items()}
        return {name: [as_input(fold, f"model '{name}'") for fold in folds[name]] for name in folds}
    # A DataFrame would pass for the list of its headings, and a path for that of its letters.
    if isinstance(models, Iterable) and not isinstance(models, str) and not hasattr(models, "columns"):
        paths = list(models)
        if all(isinstance(path, str | os.PathLike) for path in paths):
            return {name: [path] for name, path in name_files(paths).items()}
    raise InputError("models must be a list of paths, or a mapping from each name to a path or DataFrame.")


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


def _read_costs(
    given: "Input | Mapping[str, float]", models: set[str], progress: Progress
) -> dict[str, float]:
    if isinstance(given, Mapping):
        location, costs = "costs", dict(given)
        for name in (name for name, cost in costs.items() if not isinstance(cost, Real)):
            raise InputError(f"The cost of '{name}' is {costs[name]!r}. A cost is a number of at least 0.")
    else:
        location, costs = location_of(as_input(given, "costs")), read_costs(given)
    if not costs.keys() & models:
        raise InputError(
            f"{location} names none of the pool's models ({some(sorted(models)) or 'it has none'}). "
            f"It names: {some(costs) or 'nothing'}. Use the names that the models were imported under."
        )
    if others := sorted(map(str, costs.keys() - models)):
        progress.notice(f"{location} has costs for models that the pool lacks: {some(others)}.")
    return {name: cost for name, cost in costs.items() if name in models}


def _read_truth(source: Input, names: dict[int, str] | None, sizes: ImageSizes, with_models: bool) -> Truth:
    """With models, ``names`` are theirs, and serve the truth too only if its classes are bare numbers."""
    truth = read_truth(source, None if with_models else names, sizes)
    if names and with_models and list(truth.class_names) == [str(i) for i in truth.class_ids]:
        return read_truth(source, names, sizes)
    return truth


def _summary(pool: StoredPool, names: list[str], condition: str) -> Imported:
    def model(name: str) -> ImportedModel:
        record = pool.predictions_record(name, condition)
        return ImportedModel(
            name=name,
            detections=record.rows,
            images=0 if pool.damage(name, condition) else int(pool.covered([name], [condition]).sum()),
            map=record.derived.map if record.derived else None,
            cost=pool.record(name).cost,
            read_as=describe(record.reading),
        )

    return Imported(
        pool=pool.name,
        metric=pool.truth.metric,
        condition=condition,
        images=len(pool.truth.image_ids),
        objects=len(pool.truth),
        models=[model(name) for name in names],
    )
