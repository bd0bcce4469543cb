"""What a search is asked to do."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.errors import InputError, count, unknown
from ..data.limits import MAX_TEAM_SIZE
from ..diversity.focal import WEIGHTINGS
from ..formats.metadata import read_costs, read_groups, read_ids
from ..fusion.methods import DEFAULT_FUSION, Fusion
from ..metrics.metric import DEFAULT_MAX_DETS
from ..pool.manifest import CLEAN

SEARCHES = ("optuna", "exhaustive", "greedy", "diversity", "hierarchical")
DEFAULT_MAX_SIZE, DEFAULT_BUDGET, DEFAULT_MIN_SCORE = 4, 200, 0.2

_READERS = {"groups": read_groups, "holdout_ids": read_ids, "costs": read_costs}
_CHOICES = {
    "search": SEARCHES,
    "cost_rule": ("sum", "max"),
    "robust": ("worst", "mean"),
    "focal_weights": WEIGHTINGS,
}
_SWITCHES = ("calibrate", "tune", "paper", "refit")
_WHOLE = ("min_size", "max_size", "budget", "quorum", "max_dets", "split_seed", "seed", "jobs")
_LEAST = {
    **dict.fromkeys(("min_size", "max_size", "budget", "jobs"), 1),
    **dict.fromkeys(("seed", "split_seed", "max_cost", "timeout", "holdout"), 0),
}
_PAPER: dict[str, Any] = {
    "fusion": "consensus-paper",
    "search": "exhaustive",
    "calibrate": False,
    "tune": False,
    "holdout": 0.0,
    "holdout_ids": None,
}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _plain(name: str, value: Any) -> Any:
    """An option in the type of its field. Callers may pass NumPy values, or a file for a table."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if name in ("require", "exclude", "classes"):
        return (value,) if value and isinstance(value, str) else tuple(value or ())
    if value is None:
        return None
    if name in _READERS and isinstance(value, str | os.PathLike):
        return _READERS[name](value)
    if name in _SWITCHES:
        if value not in (True, False):
            raise InputError(f"{name} is {value!r}. It must be True or False.")
        return bool(value)
    if name in _WHOLE:
        if not isinstance(value, int | float) or value % 1 != 0:
            raise InputError(f"{flag(name)} is {value!r}. It must be a whole number.")
        return int(value)
    return value


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of ``select_team``, named like the main job's flags. None leaves the choice to it."""

    min_size: int = 2
    max_size: int | None = None
    search: str | None = None
    budget: int = DEFAULT_BUDGET
    timeout: float | None = None
    fusion: str | None = None
    iou: float | None = None
    quorum: int = 1
    floors: Mapping[str, float] | float | None = None
    calibrate: bool | None = None
    tune: bool | None = None
    paper: bool = False
    metric: str | None = None
    max_dets: int = DEFAULT_MAX_DETS
    min_score: float = DEFAULT_MIN_SCORE
    focal_weights: str = "equal"
    holdout: float | None = None
    groups: Mapping[str, str] | None = None
    holdout_ids: Sequence[str] | None = None
    split_seed: int | None = None
    refit: bool = False
    costs: Mapping[str, float] | None = None
    max_cost: float | None = None
    cost_rule: str = "sum"
    require: Sequence[str] = ()
    exclude: Sequence[str] = ()
    classes: Sequence[str] = ()
    condition: str = CLEAN
    robust: str | None = None
    seed: int = 0
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            object.__setattr__(self, name, _plain(name, value))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise unknown(flag(name), getattr(self, name), choices)
        for name, bound in _LEAST.items():
            value = getattr(self, name)
            if value is not None and not (math.isfinite(value) and value >= bound):
                raise InputError(f"{flag(name)} is {value}. It must be a number of at least {bound}.")
        if not math.isfinite(self.min_score):
            raise InputError(f"--min-score is {self.min_score}. It must be a number.")
        if self.holdout is not None and self.holdout >= 1:
            raise InputError(f"--holdout is {self.holdout}. It is a share of the images, below 1.")
        if max(self.min_size, self.max_size or 0) > MAX_TEAM_SIZE:
            raise InputError(f"A team has at most {MAX_TEAM_SIZE} members. Lower --max-size.")
        if self.max_size is not None and self.min_size > self.max_size:
            raise InputError(f"--min-size {self.min_size} is above --max-size {self.max_size}. Change one.")
        if self.holdout is not None and self.holdout_ids is not None:
            raise InputError("--holdout and --holdout-ids both set the split. Give one of them.")
        if self.robust and self.condition != CLEAN:
            raise InputError("--condition ranks on one condition and --robust on all. Give one of them.")
        if both := set(self.require) & set(self.exclude):
            raise InputError(f"'{min(both)}' is both required and excluded. Drop one of the two.")
        if self.paper:
            for name, value in _PAPER.items():
                if getattr(self, name) not in (None, value):
                    raise InputError(f"--paper sets {flag(name)} itself. Leave out one of the two.")
        self.base_fusion()

    def filled(self) -> "Settings":
        """With every default that does not depend on the pool."""
        if self.paper:
            return replace(self, **_PAPER)
        fusion, search = self.fusion or DEFAULT_FUSION, self.search or SEARCHES[0]
        return replace(self, fusion=fusion, search=search, tune=self.tune is not False)

    def base_fusion(self) -> Fusion:
        name = self.fusion or (_PAPER["fusion"] if self.paper else DEFAULT_FUSION)
        return Fusion.of(name, self.iou, self.quorum)

    def largest_size(self, models: int) -> int:
        """``max_size``, by default no more than there are models."""
        size = self.max_size or max(min(DEFAULT_MAX_SIZE, models), self.min_size)
        if size > models:
            raise InputError(
                f"A team of {size} is larger than the pool, which offers {count(models, 'model')}. "
                f"Lower --{'max' if self.max_size else 'min'}-size."
            )
        return size

    @property
    def threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.jobs or cores or 1
