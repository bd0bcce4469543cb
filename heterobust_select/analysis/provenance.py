"""How a result was made, and what its reader should be warned of."""

from collections.abc import Sequence

import msgspec

from ..data.errors import count, some
from ..data.options import DEFAULT_STRATEGY
from ..data.version import __version__
from ..pool.health import health_of
from ..search.run import SearchOutcome
from .result import MODELS_AS_COST, REPORT_FORMAT_VERSION, Provenance, Setting

# These only change how fast a result comes, or are too long to repeat. The split and the costs are reported.
_LEFT_OUT = ("jobs", "scheduler", "groups", "holdout_ids", "costs", "cost_unit", "columns")


def provenance(outcome: SearchOutcome, more_warnings: Sequence[str]) -> Provenance:
    comparison, split = outcome.comparison, outcome.split
    pool = comparison.pool
    health = health_of(pool)
    notices = health.from_import(comparison.models, comparison.conditions)
    for condition in comparison.conditions:
        notices += health.notices(comparison.models, condition)
    notices += health.copies()
    made = Provenance(
        format_version=REPORT_FORMAT_VERSION,
        pool=pool.name,
        task=pool.task.name,
        metric=outcome.metric.name,
        evaluations=len(outcome.ranking),
        selection_images=int(split.selection.sum()),
        holdout_images=int(split.holdout.sum()),
        conditions=comparison.conditions,
        stopped=outcome.stopped,
        sample_note=pool.manifest.sample_note,
        warnings=[*_search_warnings(outcome), *more_warnings, *(notice.text for notice in notices)],
        version=__version__,
        pool_fingerprint=pool.fingerprint,
        settings=_settings_used(outcome),
        grouped=outcome.settings.split.groups is not None,
        holdout_ids=pool.truth.ids_of(split.holdout),
        cost_unit=cost_unit(outcome),
        shape=pool.shape,
    )
    made.models_by_warning.update(notices)
    return made


def cost_unit(outcome: SearchOutcome) -> str | None:
    options, pool = outcome.settings.constraints, outcome.comparison.pool
    if options.costs:
        return options.cost_unit or None
    if options.cascade and all(pool.record(name).cost is None for name in outcome.comparison.models):
        return MODELS_AS_COST
    return pool.cost_unit


def _settings_used(outcome: SearchOutcome) -> dict[str, Setting]:
    """With the defaults that were left to the search filled in."""
    settings = outcome.settings
    given = {name: value for group in settings for name, value in vars(group).items()}
    filled = {
        "max_size": outcome.constraints.max_size,
        "search": settings.search.search or DEFAULT_STRATEGY,
        "tune": settings.search.tune is not False,
        "fusion": settings.fusion.fusion or outcome.objective.fusion.name,
        "metric": outcome.metric.name,
        "split_seed": outcome.split.seed,
    }
    used = {name: value for name, value in (given | filled).items() if name not in _LEFT_OUT}
    return msgspec.convert(used, dict[str, Setting])


def _search_warnings(outcome: SearchOutcome) -> list[str]:
    comparison, constraints = outcome.comparison, outcome.constraints
    warnings = []
    if outcome.stopped:
        cause = "interrupted" if outcome.stopped == "interrupt" else "stopped by --timeout"
        teams = count(len(outcome.ranking), "team")
        warnings.append(f"The search was {cause} after {teams}. This is the best so far.")
    warnings += [*comparison.warnings, *outcome.split.warnings]
    if 0 < len(constraints.without_cost) < constraints.models:
        warnings.append(
            f"Teams are compared by size, since there is no cost for {some(constraints.without_cost)}."
        )
    return warnings
