"""Running one model over a folder of images, into a pool."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from ..data.errors import InputError, count, some
from ..data.notebook import summary_html
from ..data.progress import Progress
from ..data.truth import Truth
from ..files.archives import PathLike
from ..formats.class_names import ClassNames, read_class_names
from ..formats.truth import read_truth
from ..importing.predictions import source_of
from ..inference.checkpoints import Checkpoints
from ..inference.decoding import ImageFile
from ..inference.images import ImageFolder
from ..inference.loading import check_installed
from ..inference.runner import Hardware, Runner
from ..inference.spec import FORMS, Spec, names_text, notice_change, parse_spec, spec_to_run
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_ap_metric
from ..pool.location import PoolName, existing_folder, folder_to_write
from ..pool.manifest import CLEAN, ConditionRecord
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing, check_name
from ..report.progress import reporting
from ..report.text import number
from ..robustness import defaults, saving
from ..robustness.corruptions import Corruption
from .arguments import as_path, require_at_least
from .keywords import checked
from .pool import PoolLike, pool_location


@dataclass(frozen=True)
class RunResult:
    """What was stored in the pool at ``path``.

    Attributes:
        images: The truth's images that the model ran on. ``map`` is its mAP on those.
        cost: The median milliseconds per image of the model's clean run.
    """

    name: str
    condition: str
    detections: int
    images: int
    map: float | None
    cost: float | None
    path: Path

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, as text."""
        counts = f"{self.detections:,}", f"{self.images:,}"
        row = [self.name, *counts, number(self.map), number(self.cost, ".1f")]
        return ["Model", "Detections", "Images", "mAP", "Cost (ms)"], [row]

    def _repr_html_(self) -> str:
        return summary_html(f"Stored under condition '{self.condition}'", [], *self.table())


@checked
def run_model(
    pool: PoolLike,
    name: str | None = None,
    spec: str | None = None,
    *,
    images: PathLike,
    truth: PathLike | None = None,
    weights: PathLike | None = None,
    class_names: ClassNames | None = None,
    size: str | int | None = None,
    background: str | None = None,
    min_pixels: int | None = None,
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
    """Run a model on a folder of images, and store its detections. The pool changes only at the very end.

    The keywords are the options of ``select-team run``: see docs/models.md.

    Args:
        name: The model's name in the pool. By default it is named after its weights, its file or its id.
        spec: ``hf:ID``, ``torchvision:NAME`` or ``file.py:factory``. None runs the pool's ``name`` again.
        truth: A file that starts the pool, or replaces its truth.
        corrupt: ``KIND:LEVEL``, such as ``blur:2``.
    """
    require_at_least(1, min_pixels=min_pixels, batch_size=batch_size, limit=limit)
    require_at_least(0, seed=seed)
    get_ap_metric(metric or "coco")  # Refuses an unknown one before the run.
    target, folder = pool_location(pool), as_path("images", images)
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
    with reporting(progress) as shown:
        before = _pool_before(target, has_truth=truth is not None)
        name, chosen = _choose(before, name, spec, options, condition, trust_code)
        if before:
            _check_free(Change(before.path, before.manifest, str(target)), name, condition, record, replace)
            if name in before.models and condition != CLEAN:
                notice_change(before, name, chosen, shown)
        labelled = (
            before.truth if before and truth is None else read_truth(as_path("truth", truth), shown.notice)
        )
        files = _image_files(folder, labelled, chosen.exif, limit, shown)
        if save_to:
            saving.check_destination(save_to, folder, files, replace)

        checkpoints = Checkpoints(target, "run", name, condition)
        hardware = Hardware(device, batch_size, scheduler)
        run = Runner(labelled, files, hardware, checkpoints, shown, corruption).run(name, chosen, condition)
        if save_to:
            saving.save_images(save_to, files, corruption, shown)

        with changing(target) as change:
            if truth is not None:
                change.set_truth(labelled, source_of([as_path("truth", truth)]))
            _check_free(change, name, condition, record, replace)  # Another run may have ended meanwhile.
            change.add(run, replace)
            if record:
                change.describe(condition, record)
        checkpoints.delete()

        stored = change.pool
        covered = stored.covered([name], [condition])
        matches, _ = Evaluator(stored.truth, get_ap_metric(metric or stored.truth.metric)).match(
            run.detections
        )
        mean_ap, cost = matches.on(covered).map(), stored.record(name).cost
    return RunResult(name, condition, len(run.detections), int(covered.sum()), mean_ap, cost, stored.path)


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


def _choose(
    pool: StoredPool | None,
    name: str | None,
    text: str | None,
    options: Mapping[str, object],
    condition: str,
    trust_code: bool,
) -> tuple[str, Spec]:
    """The model's name and spec. ``options`` are fields of ``Spec``, with None for those not given."""
    given = {key: value for key, value in options.items() if value is not None}
    spec = None if text is None else parse_spec(text)
    if name is None:
        name = structs.replace(spec, **given).default_name if spec else ""
    # A condition is compared with the clean run, so it starts from that run's options.
    if pool and name in pool.models and (spec is None or condition != CLEAN):
        spec = spec_to_run(pool, name, spec, trust_code)
    if spec is None:
        raise InputError(f"'{name}' is neither a model of the pool nor a spec. Give {FORMS}.")
    spec = structs.replace(spec, **given)
    check_name(name)
    check_installed(spec)
    spec.paths()  # Refuses missing files.
    return name, spec


def _image_files(
    path: Path, truth: Truth, exif: str, limit: int | None, progress: Progress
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
