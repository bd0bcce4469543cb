"""Importing files into a pool. Everything is read and checked before the pool is touched."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..data.errors import InputError, some, unknown
from ..data.limits import MODELS
from ..data.progress import SILENT, Progress
from ..data.truth import Truth
from ..files.archives import PathLike
from ..formats.image_sizes import read_image_sizes
from ..formats.metadata import read_costs
from ..formats.raw import ImageSizes, ReadOptions
from ..formats.truth import read_truth
from ..importing.model_names import name_files
from ..importing.predictions import PredictionsReader, read_ran_on, source_of
from ..pool.health import NEAR_ZERO, copies, model_problems
from ..pool.location import PoolName, existing_folder
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing, check_name


@dataclass(frozen=True)
class Imported:
    """The pool after the import, and the models that were added to it."""

    pool: StoredPool
    models: list[str]


def _known(truth: Truth, names: Sequence[str]) -> list[str]:
    for name in names:
        if truth.classes.find(name) < 0:
            raise unknown("class in --knows", name, truth.class_names)
    return [truth.class_names[i] for i in truth.classes.find_all(names)]


def _costs(path: PathLike, models: set[str], progress: Progress) -> dict[str, float]:
    costs = read_costs(path)
    if not costs.keys() & models:
        raise InputError(
            f"{os.fspath(path)} names none of the pool's models ({some(sorted(models)) or 'it has none'}). "
            f"It names: {some(costs) or 'nothing'}. Use the names that the models were imported under."
        )
    if strangers := sorted(costs.keys() - models):
        progress.notice(f"{os.fspath(path)} has costs for models that the pool lacks: {some(strangers)}.")
    return {name: cost for name, cost in costs.items() if name in models}


def import_files(
    pool: PoolName,
    truth: PathLike | None = None,
    models: Mapping[str, list[str]] | Iterable[PathLike] = (),
    *,
    costs: PathLike | None = None,
    ran_on: PathLike | None = None,
    condition: str = CLEAN,
    replace: bool = False,
    options: ReadOptions | None = None,
    sizes: PathLike | None = None,
    knows: Sequence[str] | None = None,
    progress: Progress = SILENT,
) -> Imported:
    """Create or extend a pool. If anything is refused, the pool stays as it was.

    Args:
        truth: Sets or replaces the truth. The pool's models are kept, and scored again.
        models: Each is ``[NAME=]PATH``.
        ran_on: A list of the images that the models were run on, or ``mentioned``.
        options: Overrides what is detected about the models' files.
        sizes: Images or a list of their sizes, where the truth has none.
        knows: The classes that the models know. They abstain on the others.
    """
    files = dict(models) if isinstance(models, Mapping) else {n: [p] for n, p in name_files(models).items()}
    options = options or ReadOptions()
    before = StoredPool.open(pool) if existing_folder(pool) else None
    _check_request(pool, before, truth, files, condition, replace)
    if not (files or truth or costs):
        raise InputError("There is nothing to import. Give --truth, files of detections, or --costs.")
    if not files and (ran_on or knows or condition != CLEAN):
        raise InputError("--ran-on, --knows and --condition describe detections. Give their files too.")
    present = before.manifest.models if before else {}
    prices = _costs(costs, {*present, *files}, progress) if costs else {}

    progress.start("Reading", len(files) + 1)
    listing = read_image_sizes(sizes) if sizes else ImageSizes()
    if truth is not None:
        labelled = _truth(truth, options.class_names, listing, alone=not files)
    elif before:
        labelled = before.truth
    classes = _known(labelled, knows) if knows else None
    reader = PredictionsReader(
        labelled, options, listing, read_ran_on(labelled, ran_on), condition, classes, progress
    )
    runs = []
    for name, paths in files.items():
        progress.advance()
        clean = present[name].runs.get(CLEAN) if name in present and condition != CLEAN else None
        runs.append(reader.run(name, paths, clean.reading if clean else None))

    progress.start("Matching and storing", len(runs))
    with changing(pool) as change:
        if truth is not None:
            change.set_truth(labelled, source_of([truth]))
        for run in runs:
            change.add(run, overwrite=replace)
            progress.advance()
        change.set_costs(prices)
        notices = _notices(change, list(files), condition, truth is not None)
    for notice in notices:
        progress.notice(notice)
    return Imported(change.pool, sorted(files))


def _truth(path: PathLike, names: dict[int, str] | None, sizes: ImageSizes, alone: bool) -> Truth:
    """Beside detections, ``names`` are the model's. They serve the truth too if it has only numbers."""
    truth = read_truth(path, names if alone else None, sizes)
    if names and not alone and list(truth.class_names) == [str(i) for i in truth.class_ids]:
        return read_truth(path, names, sizes)
    return truth


def _check_request(
    pool: PoolName,
    before: StoredPool | None,
    truth: PathLike | None,
    names: Iterable[str],
    condition: str,
    overwrite: bool,
) -> None:
    """Refuse early what the pool would refuse once all files are read."""
    typed = os.fspath(pool)
    if before is None and truth is None:
        raise InputError(
            f"Pool '{typed}' does not exist yet. Start it with its truth: "
            f"select-team import --pool {shlex.quote(typed)} --truth FILE"
        )
    check_name(condition, "condition")
    MODELS.check(len({*(before.models if before else ()), *names}), f"Pool '{typed}'")
    for name in names:
        check_name(name)
        if before and not overwrite:
            Change(before.path, before.manifest, typed).check_free(name, condition)


def _notices(change: Change, added: list[str], condition: str, new_truth: bool) -> list[str]:
    pool = change.pool
    pool.truth = truth = change.truth
    notices = [problem for name in added for problem in model_problems(pool, name, condition)]
    if added and condition == CLEAN:
        notices += copies(pool)
    if new_truth:
        if (truth.image_sizes == 1).all():
            notices.append(
                "The truth is in 0-1 and has no image sizes, so models must be in 0-1 too, and the VOC "
                "metrics do not apply. For pixels, import it with --sizes and the folder of images."
            )
        for name in sorted(set(pool.models_under(CLEAN)) - set(added)):
            run = pool.predictions_record(name)
            unnamed = None in run.reading.labels.values()
            if unnamed or run.derived is None or (run.derived.map or 0) < NEAR_ZERO:
                notices += model_problems(pool, name)
    return notices
