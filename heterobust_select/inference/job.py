"""``run``: one model over a folder of images, into a pool."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..data.errors import InputError, count, some
from ..data.progress import Progress
from ..data.truth import Truth
from ..formats.truth import read_truth
from ..pool.location import PoolName, existing_folder, folder_to_write
from ..pool.manifest import CLEAN, ConditionRecord
from ..pool.stored import StoredPool
from ..pool.writing import Change, NewPredictions, changing, check_name
from .checkpoints import Checkpoints
from .choosing import notice_change, spec_to_run
from .decoding import ImageFile, Transform
from .images import ImageFolder
from .loading import check_installed
from .runner import Hardware, Runner
from .spec import FORMS, Spec, parse_spec


class RunJob:
    """Its steps in order: ``choose``, ``files``, ``run``, ``store``. Only the last one changes the pool.

    Args:
        truth: A file that starts the pool, or replaces its truth.
        record: How the condition's images are made, if this run makes them.
    """

    def __init__(
        self,
        pool: PoolName,
        truth: Path | None,
        condition: str,
        record: ConditionRecord | None,
        overwrite: bool,
        progress: Progress,
    ) -> None:
        check_name(condition, "condition")
        self._pool, self._truth_file, self._progress = pool, truth, progress
        self._condition, self._record, self._overwrite = condition, record, overwrite

    @cached_property
    def _opened(self) -> StoredPool | None:
        if existing_folder(self._pool):
            return StoredPool.open(self._pool)
        if self._truth_file is None:
            raise InputError(f"Pool '{self._pool}' does not exist yet. Add --truth FILE to start it.")
        # Storing would refuse this too, but only after the whole run.
        folder = folder_to_write(self._pool)
        if folder.is_file() or any(path.suffix != ".parquet" for path in folder.glob("[!.]*")):
            raise InputError(f"{folder} exists and is not a pool. Choose a new or empty folder.")
        return None

    @cached_property
    def _truth(self) -> Truth:
        return read_truth(self._truth_file) if self._truth_file else StoredPool.open(self._pool).truth

    def choose(self, model: str, options: Mapping[str, Any], trust_code: bool) -> tuple[str, Spec]:
        """The name and spec for ``[NAME=]SPEC`` or ``NAME``. ``options`` are fields of ``Spec``, or None."""
        given = {key: value for key, value in options.items() if value is not None}
        name, spec = parse_spec(model)
        if spec is not None:
            check_installed(spec)
            name = replace(spec, **given).default_name if name is None else name
        pool, name = self._opened, name or ""
        known = pool is not None and name in pool.models
        # A condition is compared with the clean run, so it starts from that run's options.
        if pool is not None and known and (spec is None or self._condition != CLEAN):
            spec = spec_to_run(pool, name, spec, trust_code)
        if spec is None:
            raise InputError(f"--model is '{model}'. Give [NAME=] and {FORMS}, or a model of the pool.")
        spec = replace(spec, **given)
        check_name(name)
        check_installed(spec)
        spec.paths()
        if pool is not None:
            self._check_free(Change(pool.path, pool.manifest, str(self._pool)), name)
            if known and self._condition != CLEAN:
                notice_change(pool, name, spec, self._progress)
        return name, spec

    def files(self, images: Path, exif: str, limit: int | None) -> list[ImageFile]:
        """Images with truth come first."""
        folder = ImageFolder(images, self._truth, exif)
        files = [*folder.with_truth, *folder.without_truth][:limit]
        if bare := files[len(folder.with_truth) :]:
            names = some((file.name for file in bare), 3)
            self._progress.notice(
                f"The truth lacks {count(len(bare), 'image')} of {images} ({names}). "
                "Their detections are kept for when it has them."
            )
        return folder.inspect(files, self._progress)

    def run(
        self, name: str, spec: Spec, files: list[ImageFile], hardware: Hardware, transform: Transform | None
    ) -> NewPredictions:
        self._checkpoints = Checkpoints(self._pool, "run", name, self._condition)
        runner = Runner(self._truth, files, hardware, self._checkpoints, self._progress, transform)
        return runner.run(name, spec, self._condition)

    def store(self, run: NewPredictions) -> StoredPool:
        with changing(self._pool) as change:
            if self._truth_file:
                change.set_truth(self._truth, str(self._truth_file))
            self._check_free(change, run.model)
            change.add(run, self._overwrite)
            if self._record:
                change.describe(self._condition, self._record)
        self._checkpoints.delete()
        return change.pool

    def _check_free(self, change: Change, name: str) -> None:
        if not self._overwrite:
            change.check_free(name, self._condition)
        pool, before = change.pool, change.manifest.conditions.get(self._condition)
        if self._record and before and before.kind and before != self._record:
            others = [m for m in pool.models if m != name and self._condition in pool.record(m).runs]
            if others:
                raise InputError(
                    f"{some(others)} ran under '{self._condition}' as {before.kind}:{before.level or 0:g} "
                    f"with --seed {before.seed}. Use those for the same pixels, or name another --condition."
                )
