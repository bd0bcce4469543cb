"""Thinning a zoo."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from ..analysis.pruning import build_pruning_report
from ..analysis.result import PruningReport
from ..data.display import summary_html
from ..data.errors import InputError, some
from ..data.keywords import checked
from ..data.options import (
    PRUNE_BUDGET,
    PRUNE_TOLERANCE,
    ComparisonOptions,
    ConstraintOptions,
    FusionOptions,
    SearchOptions,
)
from ..data.progress import Progress
from ..files.arguments import CostsLike, Floors, GroupsLike, ImageIds, Names, as_path, settings_of
from ..files.paths import PathLike
from ..files.roles import Columns
from ..pool.location import PoolName, refuse_existing_pool
from ..pool.stored import PoolLike, StoredPool, pool_location, stored_pool
from ..pool.writing import changing
from ..report import wording
from ..report.folder import SearchInputs
from ..report.outputs import write_pruning
from ..report.progress import reporting
from ..report.terminal import dropped_table
from ..scoring.task import model_indices
from ..search.pruning import find_smallest_team
from ..search.run import open_search
from .pool import Pool
from .team import Team


class Pruning:
    """The models to keep, and why the others can go. ``details`` has ``prune.json`` as typed records.

    Example:
        >>> pruning = prune_pool("coco", max_size=2)
        >>> pruning.save("small").models == pruning.keep
        True
    """

    def __init__(self, details: PruningReport, pool: StoredPool, inputs: SearchInputs | None = None) -> None:
        self.details, self._pool = details, pool
        self._inputs = inputs or SearchInputs(pool, {})

    @property
    def keep(self) -> list[str]:
        """The names of the models to keep."""
        return self.details.keep

    @property
    def drop(self) -> list[str]:
        """The names of those that can go."""
        return list(self.reasons)

    @property
    def reasons(self) -> dict[str, str]:
        """Why each model of ``drop`` can go."""
        return {model.name: model.reason for model in self.details.drop}

    @cached_property
    def report(self) -> dict[str, Any]:
        """The content of ``prune.json``, as dicts and lists."""
        return msgspec.to_builtins(self.details)

    @checked
    def save(self, pool: PoolName) -> Pool:
        """Write the kept models as a new pool, of this name or at this path."""
        refuse_existing_pool(pool_location(pool))
        with changing(pool) as change:
            change.copy(self._pool, self.keep)
        return Pool.open(pool)

    @checked
    def write_report(self, folder: PathLike) -> None:
        """Write ``prune.json`` and ``prune.html``."""
        self._inputs.check_pruning(as_path("folder", folder))
        write_pruning(self.details, as_path("folder", folder))

    def __repr__(self) -> str:
        return f"<Pruning: keep {', '.join(self.keep)}; drop {len(self.drop)}>"

    def _repr_html_(self) -> str:
        lines = [*wording.pruning_verdict(self.details), *wording.notes(self.details)]
        return summary_html(wording.pruning_headline(self.details), lines, *dropped_table(self.details))


@checked
def prune_pool(
    pool: PoolLike,
    *,
    tolerance: float = PRUNE_TOLERANCE,
    keep: list[Team | PathLike] | tuple[Team | PathLike, ...] | Team | PathLike | None = None,
    max_size: int | None = None,
    require: Names = (),
    costs: CostsLike = None,
    cost_unit: str | None = None,
    max_cost: float | None = None,
    cost_rule: str = ConstraintOptions.cost_rule,
    budget: int = PRUNE_BUDGET,
    timeout: float | None = None,
    seed: int = SearchOptions.seed,
    tune: bool | None = None,
    fusion: str | None = None,
    iou: float | None = None,
    quorum: int = FusionOptions.quorum,
    floors: Floors = None,
    calibrate: bool | None = None,
    metric: str | None = None,
    max_dets: int = ComparisonOptions.max_dets,
    classes: Names = (),
    exclude: Names = (),
    condition: str = ComparisonOptions.condition,
    holdout: float | None = None,
    groups: GroupsLike = None,
    columns: Columns = None,
    holdout_ids: ImageIds = None,
    split_seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | Progress = False,
) -> Pruning:
    """Find the fewest models that still make a team within ``tolerance`` points of the best.

    ``keep`` has teams, or their files, whose members stay whatever they add. The other keywords are those of
    ``select_team``, and teams are judged just as it judges them. The pool is never changed.

    Example:
        >>> len(prune_pool("coco", max_size=2, tolerance=0).keep)
        2
    """
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise InputError(f"--tolerance is {tolerance}. It is in points of the metric, and at least 0.")
    if max_size is not None and max_size < ConstraintOptions.min_size:
        raise InputError(f"--max-size is {max_size}, and pruning compares teams. Give at least 2.")
    settings = settings_of(locals())
    stored = stored_pool(pool)
    keep = keep if isinstance(keep, list | tuple) else [] if keep is None else [keep]
    inputs = SearchInputs(stored, locals())
    kept = _members_of(keep, stored)
    with reporting(progress) as shown, open_search(stored, settings, shown) as search:
        task = search.scores.task
        names = sorted({name for team in kept for name in team})
        if left_out := [name for name in names if name not in task.comparison.models]:
            raise InputError(f"--keep needs {some(left_out)}, which is excluded or cannot be scored.")
        pruning = find_smallest_team(search, tolerance, [model_indices(task, team) for team in kept])
        return Pruning(build_pruning_report(pruning, shown, names), stored, inputs)


def _members_of(teams: Sequence[Team | PathLike], pool: StoredPool) -> list[list[str]]:
    loaded = (team if isinstance(team, Team) else Team.load(as_path("keep", team)) for team in teams)
    members = [team.members for team in loaded]
    if strangers := [name for team in members for name in team if name not in pool.models]:
        raise InputError(f"A team of --keep has {some(strangers)}, which pool '{pool.name}' does not.")
    return members
