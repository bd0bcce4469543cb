"""From a search's outcome to the content of ``report.json``."""

from collections.abc import Sequence

from ..data.progress import Progress
from ..diversity.agreement import pair_measures
from ..search.run import SearchOutcome
from . import breakdown, ranking
from .against import Incumbent, against
from .holdout import HoldoutEvaluator
from .provenance import provenance
from .result import CrossValidatedGain, Report
from .verdict import verdict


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

    pool = outcome.comparison.pool
    report = made.completed(
        Report,
        recommended=recommended,
        baselines=baselines,
        finalists=ranking.team_rows(outcome, holdout, finalists),
        verdict=[],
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
        precisions=breakdown.by_precision(outcome, holdout),
    )
    report.verdict.extend(verdict(report, holdout.why_no_interval))
    return report
