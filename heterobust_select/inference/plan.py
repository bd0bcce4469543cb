"""Which runs one ``run`` makes: each model's name and spec, settled before any of them starts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from ..data.errors import InputError
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..pool.writing import check_name
from .loading import check_installed
from .spec import FORMS, Spec, parse_spec, spec_to_run, stored_spec

FLIP_SUFFIX = "-flip"


class PlannedRun(NamedTuple):
    name: str
    spec: Spec


@dataclass(frozen=True)
class Planner:
    """
    Attributes:
        pool: The pool as it is, or None if the runs start it.
        options: Fields of ``Spec`` that the user gave. They hold for every model.
    """

    pool: StoredPool | None
    options: Mapping[str, object]
    condition: str
    trust_code: bool

    def plan(self, models: Sequence[tuple[str | None, str | None]], flip: bool) -> list[PlannedRun]:
        """``models`` holds a name, a spec or both for each. ``flip`` adds each one's flipped run after it."""
        if len(models) > 1 and "weights" in self.options:
            raise InputError("--weights belongs to one model. Give that --model a command of its own.")
        runs = []
        for name, text in models:
            run = self._choose(name, text)
            runs += self._with_flipped(run, is_named=name is not None) if flip else [run]
        for name, times in Counter(run.name for run in runs).items():
            check_name(name)
            if times > 1:
                raise InputError(f"{times} models would be named '{name}'. Name them: --model NAME=SPEC")
        return runs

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
            raise InputError(f"'{name}' is neither a model of the pool nor a spec. Give {FORMS}.")
        spec = replace(spec, **self.options)
        check_installed(spec)
        spec.paths()  # Refuses missing files.
        return PlannedRun(name, spec)

    def _with_flipped(self, run: PlannedRun, is_named: bool) -> list[PlannedRun]:
        flipped = replace(run.spec, flip=True)
        stored = {name: stored_spec(self.pool, name) for name in self.pool.models} if self.pool else {}
        # A model that the pool has under another name is not run again, so the name is for the flipped run.
        is_second_name = is_named and stored.get(run.name) in (None, flipped) and run.spec in stored.values()
        if run.spec.flip or is_second_name:
            return [PlannedRun(run.name, flipped)]
        return [run, PlannedRun(run.name + FLIP_SUFFIX, flipped)]
