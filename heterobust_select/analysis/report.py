"""From a search's outcome to the content of ``report.json``, with its verdict in words."""

from collections.abc import Sequence

from ..data.progress import Progress
from ..diversity.agreement import pair_measures
from ..scoring.metric import Metric
from ..search.run import SearchOutcome
from . import breakdown, ranking
from .against import Incumbent, against
from .holdout import HoldoutEvaluator
from .provenance import provenance
from .result import Alternative, CrossValidatedGain, Report, TeamRow, cost_text


def build_report(
    outcome: SearchOutcome,
    pictured: Sequence[str] | None,
    progress: Progress,
    team_digests: Sequence[str] = (),
    incumbent: Incumbent | None = None,
    cross_validation: tuple[CrossValidatedGain | None, Sequence[str]] = (None, ()),
) -> Report:
    """``pictured`` are the ids of the images that a gallery can show, and ``team_digests`` those of the
    team files that go with the report. ``cross_validation`` is the gain, and warnings about it."""
    cv, about_cv = cross_validation
    chosen = [outcome.recommended, *outcome.baselines.values()]
    holdout = HoldoutEvaluator(outcome, progress)
    finalists = ranking.finalists(outcome)
    holdout.add([*chosen, *finalists, *ranking.shortlisted(outcome)[0], *ranking.leading_teams(outcome)])
    holdout.add(outcome.singles(), resample=False)
    classes = breakdown.by_class(outcome, holdout)
    leave_one_out = breakdown.by_member(outcome, holdout)
    cascade = breakdown.cascade_summary(outcome, holdout)
    in_use, doubts = None, list[str]()
    if incumbent:
        in_use, doubts = against(incumbent, outcome, holdout, team_digests)

    progress.start("Analysing the team")
    recommended, *baseline_rows = ranking.team_rows(outcome, holdout, chosen)
    baselines = dict(zip(outcome.baselines, baseline_rows, strict=True))
    alternatives = ranking.alternative_rows(outcome, holdout)
    robustness, left_out = breakdown.under_conditions(outcome)
    warnings = [*doubts, *holdout.warnings, *about_cv, *left_out, *breakdown.cascade_warnings(outcome)]
    made = provenance(outcome, warnings)

    # Held-out figures change these words, never the choice.
    single = baselines["best_single"]
    verdict = [_against_single(outcome, recommended, single, holdout.why_no_interval)]
    if cheaper := _cheapest_as_good(alternatives, single):
        verdict.append(_against_cheaper(outcome.metric, recommended, cheaper, made.cost_unit))

    pool = outcome.comparison.pool
    return made.completed(
        Report,
        recommended=recommended,
        baselines=baselines,
        finalists=ranking.team_rows(outcome, holdout, finalists),
        verdict=verdict,
        operating_point=holdout.operating_point(outcome.recommended),
        models=ranking.model_rows(outcome, holdout),
        teams=ranking.ranked_teams(outcome, holdout),
        rivals=ranking.rivals(outcome, holdout),
        sizes=breakdown.by_size(outcome, holdout),
        classes=classes,
        leave_one_out=leave_one_out,
        pairs=pair_measures(outcome.space.correct, outcome.comparison.models),
        votes=breakdown.votes(outcome),
        robustness=robustness,
        gallery=None if pictured is None else pool.task.load("gallery")(outcome, holdout, pictured),
        cascade=cascade,
        alternatives=alternatives,
        against=in_use,
        team_digests=list(team_digests),
        selection_ids=pool.truth.ids_of(outcome.split.selection),
        shortlist=ranking.shortlist_rows(outcome, holdout),
        over_top_k=ranking.lead_over_top_k(outcome, holdout),
        cv=cv,
    )


def _interval(metric: Metric, low: float | None, high: float | None) -> str:
    return "" if low is None else f" (95% interval {low:+.{metric.digits}f} to {high:+.{metric.digits}f})"


def _against_single(
    outcome: SearchOutcome, team: TeamRow, single: TeamRow, why_no_interval: str | None
) -> str:
    metric, name = outcome.metric, single.name
    if team.members == single.members:
        if not (outcome.ranking or outcome.recommended.is_fused):
            return f"No team was scored within the constraints, so run {name} alone."
        return f"No team beats {name} on the selection images, so run it alone."
    strongest = int(outcome.objective.single_values().argmax())
    within = "" if outcome.constraints.affordable((strongest,)) else " within the cost limit"
    best = f"the best single model{within}, {name}"
    if team.gain is None:
        return (
            f"It is {team.selection_gain:+.{metric.digits}f} {metric.label} against {best}. "
            "These figures are in-sample: they come from the images it was chosen on, which flatters it."
        )
    interval = _interval(metric, team.gain_low, team.gain_high)
    figure = f"{team.gain:+.{metric.digits}f} {metric.label}{interval}"
    if team.gain_low is None or team.gain_high is None:
        return f"On held-out images it is {figure} against {name}. {why_no_interval}"
    if team.gain_low > 0:
        return f"On held-out images it beats {best}, by {figure}."
    if team.gain_high < 0:
        return f"On held-out images it does not beat {best}: {figure}. Prefer that model."
    return f"On held-out images it cannot be told from {best}: {figure}."


def _against_cheaper(metric: Metric, team: TeamRow, cheaper: Alternative, cost_unit: str | None) -> str:
    noun = "cascade" if cheaper.stages else "team" if cheaper.fusion else "model"
    kind = "cheaper"
    if noun == "team" and team.stages:
        kind = "fixed"
    elif noun == "team" and len(cheaper.members) < len(team.members):
        kind = "smaller"
    other = f"{kind} {noun} {cheaper.name}"
    if team.cost is not None and cheaper.cost is not None:
        other += f" (cost {cost_text(cheaper.cost)} against {cost_text(team.cost, cost_unit)})"
    lead = f"{cheaper.lead:+.{metric.digits}f}{_interval(metric, cheaper.lead_low, cheaper.lead_high)}"
    file = f"That {noun}'s file is {cheaper.team_file}."
    if (cheaper.lead_high or 0) < 0:
        return f"The {other} does better: the held-out lead over it is {lead}. {file}"
    return f"It cannot be told from the {other}: its held-out lead is {lead}. {file}"


def _cheapest_as_good(alternatives: Sequence[Alternative], single: TeamRow) -> Alternative | None:
    """Of those that may do as well as the recommendation, other than the best single model."""
    as_good = [
        other
        for other in alternatives
        if other.members != single.members and other.lead_low is not None and other.lead_low <= 0
    ]
    return min(as_good, key=lambda other: (other.cost or 0, len(other.members)), default=None)
