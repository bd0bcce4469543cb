"""From a pruning's outcome to the content of ``prune.json``."""

from collections.abc import Sequence

from ..data.progress import Progress
from ..scoring.comparison import near_copies_among
from ..scoring.task import model_names
from ..search.pruning import PruningOutcome
from ..search.run import SearchOutcome
from .holdout import HoldoutEvaluator
from .provenance import provenance
from .ranking import LEADERS, team_rows
from .result import DroppedModel, PruningReport

_COPIES_NAMED = 3


def build_pruning_report(
    pruning: PruningOutcome, progress: Progress, kept_names: Sequence[str] = ()
) -> PruningReport:
    """``kept_names`` are the members of the teams that the user keeps."""
    outcome, best_by_size = pruning.search, pruning.by_size
    best, kept = outcome.recommended, pruning.team
    holdout = HoldoutEvaluator(outcome, progress)
    holdout.add([outcome.best_single, best, kept, *best_by_size])
    before, after, *sizes = team_rows(outcome, holdout, [best, kept, *best_by_size])
    checkpoints = outcome.comparison.checkpoints(pruning.keep).intersection(outcome.comparison.pool.models)
    keep = sorted(checkpoints.union(model_names(outcome.task, pruning.keep)))
    warnings = []
    if holdout.why_no_interval and best != kept:
        warnings.append(holdout.why_no_interval)
    if not pruning.within_budget:
        warnings.append(
            f"Only {len(outcome.ranking):,} teams were scored, so a smaller set may exist. "
            "Raise --budget to look further."
        )
    model, gain = max(pruning.forbidden_gains.items(), key=lambda entry: entry[1], default=(0, 0))
    if gain > pruning.tolerance * outcome.metric.point:
        warnings.append(
            f"One more model would add {gain:.{outcome.metric.digits}f}, but "
            f"{_binding_limit(pruning, model)} binds. "
            "Raise it before you retire models that a larger team could use."
        )
    return provenance(outcome, [*warnings, *holdout.warnings]).completed(
        PruningReport,
        keep=keep,
        drop=[model for model in (*_dropped(pruning), *_not_compared(outcome)) if model.name not in keep],
        value_before=before.value,
        value_after=after.value,
        map_before=before.map,
        map_after=after.map,
        tolerance=pruning.tolerance,
        exact=pruning.within_budget and outcome.stopped is None,
        before=before,
        after=after,
        **holdout.lead(best, kept).fields("holdout_loss"),
        sizes=sizes,
        kept_teams=list(kept_names),
        views={name: of.base for name, of in outcome.comparison.pool.views.items() if name in keep},
    )


def _dropped(pruning: PruningOutcome) -> list[DroppedModel]:
    outcome, comparison = pruning.search, pruning.search.comparison
    teams = list(pruning.values)
    correlations: dict[str, dict[str, float]] = {name: {} for name in comparison.models}
    for pair in near_copies_among(comparison.pool, comparison.models, outcome.split.selection):
        correlations[pair.a][pair.b] = correlations[pair.b][pair.a] = pair.correlation
    digits = outcome.metric.digits
    singles = outcome.objective.single_values().tolist()
    result = []
    for model, name in enumerate(comparison.models):
        if model in pruning.keep:
            continue
        copies = correlations[name]
        best_team = next((team for team in teams if model in team.members), None)
        adds = None if best_team is None else pruning.values[best_team] - pruning.values[pruning.team]
        reason = _worth(adds, digits, is_leading=best_team in teams[:LEADERS])
        if best_team in teams[: teams.index(outcome.recommended)] and (adds or 0) > 0:
            reason = f"its best team is {adds:.{digits}f} ahead of the kept one, which chance may give"
        if (gain := pruning.forbidden_gains.get(model, 0)) > max(adds or 0, 0):
            limit = _binding_limit(pruning, model)
            reason = f"would add {gain:.{digits}f} to the kept team, but {limit} rules that team out"
        if copies:
            named = [f"{other} (correlation {value:.2f})" for other, value in copies.items()][:_COPIES_NAMED]
            reason = f"a near-copy of {' and of '.join(named)}; {reason}"
        if model in comparison.views and comparison.views[model].base in comparison.checkpoints(pruning.keep):
            reason = f"a view of {comparison.views[model].base}, whose checkpoint stays; {reason}"
        dropped = DroppedModel(
            name=name,
            reason=reason,
            near_copy_of=list(copies),
            adds=adds,
            best_team=model_names(outcome.task, best_team.members) if best_team else None,
            value=outcome.metric.sign * singles[model],
            map=outcome.metric.as_map(singles[model]),
            cost=outcome.constraints.cost((model,)),
        )
        result.append(dropped)
    return result


def _binding_limit(pruning: PruningOutcome, model: int) -> str:
    """The constraint that keeps a model from joining the kept team."""
    constraints = pruning.search.constraints
    if not constraints.affordable((*pruning.team.members, model)):
        return "the cost cap (--max-cost)"
    return f"the size cap (--max-size {constraints.max_size})"


def _worth(adds: float | None, digits: int, is_leading: bool) -> str:
    if adds is None:
        return "in no team that was scored within the constraints"
    if adds > 0:
        return f"adds {adds:.{digits}f} at most"
    if is_leading:
        return f"adds nothing: its best team is {abs(adds):.{digits}f} behind the kept one"
    return f"in no leading team: its best is {abs(adds):.{digits}f} behind the kept one"


def _not_compared(outcome: SearchOutcome) -> list[DroppedModel]:
    comparison = outcome.comparison
    reasons = dict.fromkeys(outcome.settings.comparison.exclude, "excluded")
    return [
        DroppedModel(name=name, reason=reasons.get(name, "could not be scored: see the warnings"))
        for name in comparison.pool.models
        if name not in comparison.models
    ]
