"""What is settled before ``run`` starts a model: names, specs, the condition, the truth and the images."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

import msgspec
from msgspec.structs import replace

from ..data.errors import InputError, count, some, unknown
from ..data.options import BOXES, Shape
from ..data.progress import Progress
from ..data.truth import Truth
from ..data.views import PLAIN, View
from ..files.arguments import as_names, as_path
from ..files.paths import PathLike
from ..importing.importer import ImportOptions, images_of_truth, importer_for
from ..pool.location import PoolName, existing_folder, folder_to_write
from ..pool.manifest import CLEAN, ConditionRecord
from ..pool.stored import StoredPool
from ..pool.writing import Change, check_name
from .corruptions import Corruption
from .images import ImageFile, ImageFolder
from .model import check_installed
from .spec import SPEC_FORMS, Spec, parse_spec, refuse_untrusted, split_name


class PlannedRun(NamedTuple):
    name: str
    spec: Spec


@dataclass(frozen=True)
class Planner:
    """Turns the models that the user named into runs.

    Attributes:
        pool: The pool as it is, or None if the runs start it.
        options: Fields of ``Spec`` that the user gave. They hold for every model.
    """

    pool: StoredPool | None
    options: Mapping[str, object]
    condition: str
    trust_code: bool

    def plan(self, models: Sequence[tuple[str | None, str | None]]) -> list[PlannedRun]:
        """``models`` holds a name, a spec or both for each."""
        if len(models) > 1 and "weights" in self.options:
            raise InputError("--weights belongs to one model. Give that --model a command of its own.")
        return with_distinct_names([self._choose(name, text) for name, text in models])

    def with_views(self, run: PlannedRun, views: Sequence[View], is_named: bool) -> list[PlannedRun]:
        """The run, and after it one for each view."""
        specs = [run.spec.through(view) for view in views]
        if (own := run.spec.seen_through) != PLAIN:
            if any(view != own for view in views):
                raise InputError(
                    f"'{run.name}' is the view {own.text} already. Give --model its plain model."
                )
            return [run]
        if is_named and len(specs) == 1 and self.pool:
            # A model that the pool has under another name is not run again, so the name is for the view.
            stored = {name: stored_spec(self.pool, name) for name in self.pool.models}
            if stored.get(run.name) in (None, specs[0]) and run.spec in stored.values():
                return [PlannedRun(run.name, specs[0])]
        return [run, *(PlannedRun(run.name + spec.seen_through.suffix, spec) for spec in specs)]

    def is_stored(self, run: PlannedRun) -> bool:
        """Whether the pool has this very run, with the same files and options."""
        if self.pool is None or run.name not in self.pool.models:
            return False
        record = self.pool.record(run.name)
        return self.condition in record.runs and record.runner == run.spec.stored()

    def _choose(self, name: str | None, text: str | None) -> PlannedRun:
        spec = None if text is None else parse_spec(text)
        if name is None:
            name = replace(spec, **self.options).default_name if spec else ""
        # A condition is compared with the clean run, so it starts from that run's options.
        if self.pool and name in self.pool.models and (spec is None or self.condition != CLEAN):
            spec = spec_to_run(self.pool, name, spec, self.trust_code)
        if spec is None:
            raise InputError(f"'{name}' is neither a model of the pool nor a spec. Give {SPEC_FORMS}.")
        spec = replace(spec, **self.options)
        check_installed(spec)
        spec.paths()  # Refuses missing files.
        return PlannedRun(name, spec)


def with_distinct_names(runs: list[PlannedRun]) -> list[PlannedRun]:
    for name, times in Counter(run.name for run in runs).items():
        check_name(name)
        if times > 1:
            raise InputError(f"{times} models would be named '{name}'. Name them: --model NAME=SPEC")
    return runs


def stored_spec(pool: StoredPool, name: str) -> Spec | None:
    """How ``run`` ran the model, or None if it was imported. This runs nothing."""
    runner = pool.record(name).runner
    try:
        return None if runner is None else msgspec.convert(runner, Spec)
    except msgspec.ValidationError as error:
        raise InputError(
            f"Pool {pool.path} has a damaged record of how '{name}' is run ({error}). Run it again with: "
            f"select-team run --pool {pool.argument} --replace --model {shlex.quote(name)}=SPEC --images DIR"
        ) from error


def spec_to_run(pool: StoredPool, name: str, named: Spec | None, trust_code: bool) -> Spec:
    """The spec that the user ``named`` or else the stored one, with the options of the model's clean run."""
    stored = stored_spec(pool, name)
    quoted = shlex.quote(name)
    if named is not None:
        return stored.named_again(named) if stored else named
    if stored is None:
        raise InputError(
            f"'{name}' was imported from a file, so the pool cannot run it. "
            f"Say how with --model {quoted}=SPEC, where SPEC is {SPEC_FORMS}."
        )
    if not trust_code:
        refuse_untrusted(name, stored)
    return stored


def notice_change(pool: StoredPool, name: str, spec: Spec, progress: Progress) -> None:
    """Say if ``spec`` differs from the model's clean run, with which its conditions will be compared."""
    before, now = pool.record(name).runner, spec.stored()
    if before is None:
        return
    # Files may move: the digest tells whether they are the same ones.
    paths = {"weights", *spec.paths()}
    if changed := sorted(key for key in {*before, *now} - paths if before.get(key) != now.get(key)):
        what = ", ".join("files' content" if key == "digest" else key for key in changed)
        progress.notice(f"'{name}' differs from its first run in: {what}. Its conditions may not compare.")


def notice_outdated_views(pool: StoredPool, runs: Sequence[PlannedRun], progress: Progress) -> None:
    """Name the views that stay as they are while their model is replaced by another."""
    changed = {
        name for name, spec in runs if name in pool.models and pool.record(name).runner != spec.stored()
    }
    if left := [name for name, of in pool.views.items() if of.base in changed and name not in dict(runs)]:
        progress.notice(
            f"These stay views of the model that is replaced: {some(left)}. Add --views to redo them."
        )


def specs_by_name(pool: StoredPool, models: Mapping[str, str] | None) -> dict[str, Spec]:
    """The specs that the caller gave for models of the pool."""
    models = {} if models is None else models
    if not isinstance(models, Mapping) or not all(isinstance(text, str) for text in models.values()):
        raise InputError(f"models is {models!r}. It must be a dict of specs by model name.")
    for name in as_names("models", models):
        pool.record(name)
    return {name: parse_spec(text) for name, text in models.items()}


def names_and_specs(models: Any) -> list[tuple[str | None, str | None]]:
    def is_pair(pair: object) -> bool:
        return isinstance(pair, tuple) and len(pair) == 2 and all(isinstance(p, str | None) for p in pair)

    listed = [models] if isinstance(models, str) or not isinstance(models, Iterable) else models
    listed = models.items() if isinstance(models, Mapping) else listed
    pairs = [split_name(model) if isinstance(model, str) else model for model in listed]
    if not pairs or not all(map(is_pair, pairs)):
        raise InputError(f"models is {models!r:.80}. It must be a list of [NAME=]SPEC, or specs by name.")
    return pairs


def condition_name(named: str | None, corruption: Corruption | None) -> str:
    if corruption and named == CLEAN:
        raise InputError("Corrupted images are not clean. Leave out --condition, or give another name.")
    condition = named or (corruption.condition if corruption else CLEAN)
    check_name(condition, "condition")
    return condition


def pool_before(pool: PoolName, has_truth: bool) -> StoredPool | None:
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


def files_to_run_on(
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


def check_free(
    change: Change, name: str, condition: str, record: ConditionRecord | None, replace: bool
) -> None:
    """Refuse to overwrite a run unasked, or to give a condition other pixels than its models have seen."""
    if not replace:
        change.check_free(name, condition)
    pool = change.pool
    before = change.manifest.conditions.get(condition)
    if record and before and before.kind and before != record:
        others = [other for other in pool.models if other != name and condition in pool.record(other).runs]
        if others:
            raise InputError(
                f"{some(others)} ran under '{condition}' as {before.kind}:{before.level or 0:g} "
                f"with --seed {before.seed}. Use those for the same pixels, or name another --condition."
            )


def image_folder(images: PathLike | None, truth: PathLike | None) -> Path:
    if images is None and (truth is None or not images_of_truth(as_path("truth", truth))):
        raise InputError("Give --images the folder of images, or a data.yaml that names them.")
    return as_path("images", truth if images is None else images)


def shape_to_run(before: StoredPool | None, given: str | None, has_truth: bool) -> Shape | None:
    """The pool's own, unless it is new. None for upright boxes and for classifiers, which need no word."""
    if given not in (None, *get_args(Shape)):
        raise unknown("--shape", str(given), get_args(Shape))
    if before:
        before.check_shape(given, has_truth)
    shape = given or (before and before.shape)
    return None if shape in (None, BOXES) else cast(Shape, shape)


def truth_to_run_on(
    before: StoredPool | None, truth: PathLike | None, shape: Shape | None, progress: Progress
) -> Truth:
    """The pool's own, or a new one. One that the pool would refuse afterwards is refused now."""
    if before and truth is None:
        return before.imported_truth
    path = as_path("truth", truth)
    new = importer_for(None, path, before)(ImportOptions(shape=shape)).read_truth(path)
    if before and before.models:
        before.require_task(new.truth.task, "The new truth")
    for text in new.notes.notices:
        progress.notice(text)
    return new.truth
