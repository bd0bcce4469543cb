"""Thinning a zoo."""

import math
from functools import cached_property
from typing import Any

import msgspec

from ..analysis.pruning import build_pruning_report
from ..analysis.result import PruningReport
from ..data.errors import InputError
from ..data.notebook import summary_html
from ..data.options import (
    LEARNED,
    PRUNE_BUDGET,
    PRUNE_TOLERANCE,
    ComparisonOptions,
    ComputeOptions,
    ConstraintOptions,
    DiversityOptions,
    FusionOptions,
    SearchOptions,
    Settings,
    SplitOptions,
)
from ..data.progress import Progress
from ..pool.location import PoolName, existing_folder
from ..pool.stored import StoredPool
from ..pool.writing import changing
from ..report import pruning_wording, wording
from ..report.outputs import write_pruning
from ..report.progress import reporting
from ..report.tables import dropped_table
from ..search.pruning import find_smallest_team
from .arguments import (
    Costs,
    FilePath,
    Floors,
    Groups,
    ImageIds,
    Names,
    as_costs,
    as_floors,
    as_groups,
    as_image_ids,
    as_names,
    as_path,
)
from .keywords import checked
from .pool import Pool, PoolLike, stored_pool
from .setup import open_search


class Pruning:
    """The models to keep, and why the others can go.

    Attributes:
        details: ``prune.json`` as typed records: ``details.holdout_loss``.
    """

    def __init__(self, details: PruningReport, pool: StoredPool) -> None:
        self.details, self._pool = details, pool

    @property
    def keep(self) -> list[str]:
        return self.details.keep

    @property
    def drop(self) -> list[str]:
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
        refuse_existing_pool(pool)
        with changing(pool) as change:
            change.copy(self._pool, self.keep)
        return Pool.open(pool)

    @checked
    def write_report(self, folder: FilePath) -> None:
        """Write ``prune.json`` and ``prune.html``."""
        write_pruning(self.details, as_path("folder", folder))

    def __repr__(self) -> str:
        return f"<Pruning: keep {', '.join(self.keep)}; drop {len(self.drop)}>"

    def _repr_html_(self) -> str:
        lines = [*pruning_wording.verdict(self.details), *wording.notes(self.details)]
        return summary_html(pruning_wording.kept(self.details), lines, *dropped_table(self.details))


def refuse_existing_pool(pool: PoolName) -> None:
    if existing_folder(pool if isinstance(pool, str) else as_path("pool", pool)):
        raise InputError(f"Pool '{pool}' exists already. Choose a new name: pruning overwrites no pool.")


@checked
def prune_pool(
    pool: PoolLike,
    *,
    tolerance: float = PRUNE_TOLERANCE,
    max_size: int | None = None,
    require: Names = (),
    costs: Costs = None,
    max_cost: float | None = None,
    cost_rule: str = ConstraintOptions.cost_rule,
    budget: int = PRUNE_BUDGET,
    timeout: float | None = None,
    seed: int = SearchOptions.seed,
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
    groups: Groups = None,
    holdout_ids: ImageIds = None,
    split_seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | Progress = False,
) -> Pruning:
    """Find the fewest models that still make a team within ``tolerance`` points of the best.

    The other keywords are those of ``select_team``. Nothing is tuned, and the pool is never changed.
    """
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise InputError(f"--tolerance is {tolerance}. It is in points of the metric, and at least 0.")
    if fusion == LEARNED:
        raise InputError(
            "Pruning compares all teams by one fixed rule, and learns nothing. Leave out --fusion."
        )
    stored, required, excluded = stored_pool(pool), as_names("require", require), as_names("exclude", exclude)
    settings = Settings(
        ConstraintOptions(
            ConstraintOptions.min_size, max_size, required, as_costs(costs), max_cost, cost_rule
        ),
        SearchOptions(budget=budget, timeout=timeout, seed=seed, tune=False),
        FusionOptions(fusion, iou, quorum, as_floors(floors), calibrate),
        ComparisonOptions(metric, max_dets, as_names("classes", classes), excluded, condition),
        DiversityOptions(),
        SplitOptions(holdout, as_groups(groups), as_image_ids("holdout_ids", holdout_ids), split_seed),
        ComputeOptions(jobs, scheduler),
    )
    with reporting(progress) as shown, open_search(stored, settings, shown) as search:
        return Pruning(build_pruning_report(find_smallest_team(search, tolerance), settings, shown), stored)
