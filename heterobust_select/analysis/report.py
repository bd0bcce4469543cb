"""From a search's outcome to the content of ``report.json``, with its verdict in words."""

from collections.abc import Sequence

from ..data.options import Settings
from ..data.progress import Progress
from ..diversity.agreement import pair_measures
from ..scoring.metric import Metric
from ..search.outcome import SearchOutcome
from . import breakdown, ranking
from .against import Incumbent, against
from .holdout import HoldoutEvaluator
from .provenance import provenance
from .result import Alternative, Report, TeamRow, cost_text


def build_report(
    outcome: SearchOutcome,
    settings: Settings,
    pictured: Sequence[str] | None,
    progress: Progress,
    team_digests: Sequence[str] = (),
    incumbent: Incumbent | None = None,
) -> Report:
    """``pictured`` are the ids of the images that a gallery can show, and ``team_digests`` those of the
    team files that go with the report."""
    chosen = [outcome.recommended, *outcome.baselines.values()]
    holdout = HoldoutEvaluator(outcome.scorer, outcome.split, progress)
    cascades = [outcome.cascades.best, outcome.cascades.fixed] if outcome.cascades else []
    held_out = holdout.held_out(
        [*chosen, *cascades, *outcome.alternatives(), *outcome.finalists, *ranking.leading_teams(outcome)]
    )
    held_out |= holdout.held_out([one for one in outcome.singles() if one not in held_out], resample=False)
    classes, leave_one_out = breakdown.by_class(outcome, holdout), breakdown.by_member(outcome, holdout)
    cascade = breakdown.cascade_summary(outcome, holdout, held_out)
    in_use, doubts = None, list[str]()
    if incumbent:
        in_use, doubts = against(incumbent, outcome, settings, holdout, held_out, team_digests)

    progress.start("Analysing the team")
    recommended, *baseline_rows = ranking.team_rows(outcome, held_out, chosen)
    baselines = dict(zip(outcome.baselines, baseline_rows, strict=True))
    alternatives = ranking.alternative_rows(outcome, held_out)
    robustness, left_out = breakdown.under_conditions(outcome)
    any_team = bool(outcome.ranking) or outcome.recommended.is_fused
    made = provenance(
        outcome,
        settings,
        [*doubts, *holdout.warnings, *left_out, *breakdown.cascade_warnings(outcome, settings)],
    )
    return made.completed(
        Report,
        recommended=recommended,
        baselines=baselines,
        finalists=ranking.team_rows(outcome, held_out, outcome.finalists),
        verdict=verdict(
            outcome.metric,
            recommended,
            baselines["best_single"],
            alternatives,
            any_team,
            holdout.why_no_interval,
            made.cost_unit,
            limited=not outcome.space.constraints.affordable(
                (int(outcome.objective.single_values().argmax()),)
            ),
        ),
        operating_point=outcome.task.operating_point(
            outcome.recommended, holdout.images if holdout.exists else None
        ),
        models=ranking.model_rows(outcome, held_out),
        teams=ranking.ranked_teams(outcome, held_out),
        rivals=ranking.rivals(outcome, held_out),
        sizes=breakdown.by_size(outcome, held_out),
        classes=classes,
        leave_one_out=leave_one_out,
        pairs=pair_measures(outcome.space.correct, outcome.task.comparison.models),
        votes=breakdown.votes(outcome),
        robustness=robustness,
        gallery=None
        if pictured is None
        else outcome.task.comparison.pool.task.load("gallery")(outcome, holdout, pictured),
        cascade=cascade,
        alternatives=alternatives,
        against=in_use,
        team_digests=list(team_digests),
        selection_ids=outcome.task.comparison.pool.truth.ids_of(outcome.split.selection),
    )


def _interval(metric: Metric, low: float | None, high: float | None) -> str:
    return "" if low is None else f" (95% interval {low:+.{metric.digits}f} to {high:+.{metric.digits}f})"


def _against_single(
    metric: Metric,
    team: TeamRow,
    single: TeamRow,
    any_team: bool,
    why_no_interval: str | None,
    limited: bool,
) -> str:
    name = single.name
    best = f"the best single model{' within the cost limit' if limited else ''}, {name}"
    if team.members == single.members:
        if not any_team:
            return f"No team was scored within the constraints, so run {name} alone."
        return f"No team beats {name} on the selection images, so run it alone."
    if team.gain is None:
        return (
            f"It is {team.selection_gain:+.{metric.digits}f} {metric.label} "
            f"against {best}. "
            "These figures are in-sample: they come from the images it was chosen on, which flatters it."
        )
    figure = (
        f"{team.gain:+.{metric.digits}f} {metric.label}{_interval(metric, team.gain_low, team.gain_high)}"
    )
    if team.gain_low is None or team.gain_high is None:
        return f"On held-out images it is {figure} against {name}. {why_no_interval}"
    if team.gain_low > 0:
        return f"On held-out images it beats {best}, by {figure}."
    if team.gain_high < 0:
        return f"On held-out images it does not beat {best}: {figure}. Prefer that model."
    return f"On held-out images it cannot be told from {best}: {figure}."


def _against_cheaper(metric: Metric, team: TeamRow, cheaper: Alternative, cost_unit: str | None) -> str:
    is_smaller = len(cheaper.members) < len(team.members) and not (team.stages or cheaper.stages)
    noun = "cascade" if cheaper.stages else "team" if cheaper.fusion else "model"
    kind = (
        "fixed"
        if team.stages and noun == "team"
        else "smaller"
        if is_smaller and noun == "team"
        else "cheaper"
    )
    other = f"{kind} {noun} {cheaper.name}"
    if team.cost is not None and cheaper.cost is not None:
        other += f" (cost {cost_text(cheaper.cost)} against {cost_text(team.cost, cost_unit)})"
    lead = f"{cheaper.lead:+.{metric.digits}f}{_interval(metric, cheaper.lead_low, cheaper.lead_high)}"
    file = f"That {noun}'s file is {cheaper.team_file}."
    if (cheaper.lead_high or 0) < 0:
        return f"The {other} does better: the held-out lead over it is {lead}. {file}"
    return f"It cannot be told from the {other}: its held-out lead is {lead}. {file}"


def verdict(
    metric: Metric,
    team: TeamRow,
    single: TeamRow,
    alternatives: Sequence[Alternative],
    any_team: bool,
    why_no_interval: str | None,
    cost_unit: str | None,
    limited: bool,
) -> list[str]:
    """Against the best single model, and against the cheapest of the alternatives that may do as well.

    ``limited`` says that the cost limit rules out a better single model.
    """
    as_good = [
        other
        for other in alternatives
        if other.members != single.members and other.lead_low is not None and other.lead_low <= 0
    ]
    return [
        _against_single(metric, team, single, any_team, why_no_interval, limited),
        *(
            _against_cheaper(metric, team, cheaper, cost_unit)
            for cheaper in sorted(as_good, key=lambda other: (other.cost or 0, len(other.members)))[:1]
        ),
    ]
