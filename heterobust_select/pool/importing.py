"""Importing files into a pool. Everything is read and checked before the pool is touched."""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from ..data.detections import Detections
from ..data.errors import InputError, count, some, unknown
from ..data.limits import MODELS
from ..data.progress import SILENT, Progress
from ..data.reading import Reading
from ..data.truth import Truth
from ..formats.applying import describe
from ..formats.arguments import named_paths
from ..formats.deciding import Decided, decide
from ..formats.detections import read_rows
from ..formats.images import sizes_by_any_name
from ..formats.lists import read_costs, read_ids
from ..formats.rows import Options, Size
from ..formats.sources import PathLike
from ..formats.text import spelling
from ..formats.truth import read_truth
from .health import copies, model_problems
from .location import PoolName, existing_folder
from .manifest import CLEAN
from .pool import Pool
from .writing import Change, NewRun, changing, check_name

#: The value of ``ran_on`` that stands for the images that a file mentions.
MENTIONED = "mentioned"


@dataclass(frozen=True)
class Imported:
    """The pool after the import, and the models that were added to it."""

    pool: Pool
    models: list[str]


def _source(paths: Iterable[PathLike]) -> str:
    # Pools get passed around, so they record a file's name and not where it was.
    return ", ".join(spelling(os.path.basename(os.path.abspath(path))) for path in paths)


def _as_in(truth: Truth, spellings: Sequence[str]) -> list[str]:
    found = truth.images.find_all(spellings).tolist()
    return [truth.image_ids[i] if i >= 0 else text for text, i in zip(spellings, found, strict=True)]


@dataclass(frozen=True)
class _Reader:
    """Reads one model after another against one truth."""

    truth: Truth
    options: Options
    sizes: dict[str, Size]
    ran_on: list[str] | str | None
    progress: Progress

    def _notice(self, name: str, text: str) -> None:
        self.progress.notice(f"{name}: {text}")

    def _folds(self, name: str, paths: list[str], prior: Reading | None) -> Decided:
        """The model's files as one. The largest is read first, and sets the reading for the others."""
        files = [read_rows(path, self.options, self.truth.class_names) for path in paths]
        folds: list[Decided] = []
        owners: dict[str, str] = {}
        for rows in sorted(files, key=len, reverse=True):
            notice = partial(self._notice, name if len(paths) == 1 else f"{name} ({rows.place})")
            fold = decide(
                rows, self.truth, self.options, self.sizes, folds[0].reading if folds else prior, notice
            )
            found = fold.detections
            images = {found.image_ids[i] for i in set(found.image.tolist())} if len(paths) > 1 else set()
            if shared := sorted(images & owners.keys()):
                raise InputError(
                    f"{owners[shared[0]]} and {rows.place} are both named '{name}', and share "
                    f"{count(len(shared), 'image')} ({some(shared, 3)}). Folds are joined only if their "
                    "images are disjoint: give each file its own name."
                )
            owners |= dict.fromkeys(images, rows.place)
            folds.append(fold)
        first, *rest = folds
        if any(describe(fold.reading) != describe(first.reading) for fold in rest):
            self._notice(name, f"its files are read in different ways. Recorded: {describe(first.reading)}.")
        labels = {text: meaning for fold in folds[::-1] for text, meaning in fold.reading.labels.items()}
        alike = all(fold.reading.numbering == first.reading.numbering for fold in rest)
        return Decided(
            Detections.join([fold.detections for fold in folds]) if rest else first.detections,
            structs.replace(first.reading, labels=labels) if alike else first.reading,
            [image for fold in folds for image in fold.images],
            all(fold.exact for fold in folds),
            first.known,
        )

    def run(self, name: str, paths: list[str], prior: Reading | None) -> NewRun:
        decided = self._folds(name, paths, prior)
        coverage = decided.images
        if isinstance(self.ran_on, list):
            coverage = self.ran_on
            if beyond := int(
                (self.truth.image_mask(decided.images) & ~self.truth.image_mask(coverage)).sum()
            ):
                self._notice(
                    name, f"--ran-on leaves out {count(beyond, 'image')} of its file. Those are not scored."
                )
        elif not (self.ran_on or decided.exact):
            coverage = [*self.truth.image_ids, *coverage]
        return NewRun(
            model=name,
            detections=decided.detections,
            coverage=coverage,
            exact=decided.exact or self.ran_on is not None,
            source=_source(paths),
            reading=decided.reading,
            task="detection" if decided.reading.min_pixels is None else "segmentation",
            classes=decided.known,
        )


def _covered(truth: Truth, ran_on: PathLike | None) -> list[str] | str | None:
    if ran_on is None or ran_on == MENTIONED:
        return ran_on and MENTIONED
    ids = read_ids(ran_on)
    if not truth.image_mask(ids).any():
        raise InputError(
            f"{os.fspath(ran_on)}: none of its images ({some(ids, 3)}) is among the truth's "
            f"({some(truth.image_ids, 3)}). List the ids or file names that the truth uses."
        )
    return _as_in(truth, ids)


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
    models: Iterable[PathLike] = (),
    *,
    costs: PathLike | None = None,
    ran_on: PathLike | None = None,
    condition: str = CLEAN,
    replace: bool = False,
    options: Options | None = None,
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
    files, options = named_paths(models), options or Options()
    before = Pool.open(pool) if existing_folder(pool) else None
    _check_request(pool, before, truth, files, condition, replace)
    if not (files or truth or costs):
        raise InputError("There is nothing to import. Give --truth, files of detections, or --costs.")
    if not files and (ran_on or knows or condition != CLEAN):
        raise InputError("--ran-on, --knows and --condition describe detections. Give their files too.")
    present = before.manifest.models if before else {}
    prices = _costs(costs, {*present, *files}, progress) if costs else {}

    progress.start("Reading", len(files) + 1)
    known_sizes = sizes_by_any_name(sizes) if sizes else {}
    if truth is not None:
        # Beside detections, the list of names is the model's own.
        labelled = read_truth(truth, None if files else options.class_names, known_sizes)
    elif before:
        labelled = before.truth
    reader = _Reader(labelled, options, known_sizes, _covered(labelled, ran_on), progress)
    classes = _known(labelled, knows) if knows else None
    runs = []
    for name, paths in files.items():
        progress.advance()
        clean = present[name].runs.get(CLEAN) if name in present and condition != CLEAN else None
        run = reader.run(name, paths, clean.reading if clean else None)
        runs.append(_under(run, condition, classes))

    progress.start("Matching and storing", len(runs))
    with changing(pool) as change:
        if truth is not None:
            change.set_truth(labelled, _source([truth]))
        for run in runs:
            change.add(run, overwrite=replace)
            progress.advance()
        change.set_costs(prices)
        notices = _notices(change, list(files), condition, truth is not None)
    for notice in notices:
        progress.notice(notice)
    return Imported(change.pool, sorted(files))


def _under(run: NewRun, condition: str, classes: list[str] | None) -> NewRun:
    return replace(run, condition=condition, classes=classes or run.classes)


def _check_request(
    pool: PoolName,
    before: Pool | None,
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
            derived = pool.run(name).derived
            if not (derived and derived.map and derived.map >= 1):
                notices += model_problems(pool, name)
    return notices
