"""From a search's outcome to the content of ``report.json``."""

from collections.abc import Sequence

from ..data.options import Settings
from ..data.progress import Progress
from ..diversity.pairs import pair_measures
from ..search.outcome import SearchOutcome
from . import breakdown, ranking
from .against import Incumbent, against
from .cascade import cascade_summary, cascade_warnings
from .conditions import under_conditions
from .holdout import HoldoutEvaluator
from .provenance import provenance
from .result import Report
from .verdict import verdict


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
    classes, leave_one_out = breakdown.by_class(outcome, holdout), breakdown.leave_one_out(outcome, holdout)
    cascade = cascade_summary(outcome, holdout, held_out)
    in_use, doubts = None, list[str]()
    if incumbent:
        in_use, doubts = against(incumbent, outcome, settings, holdout, held_out, team_digests)

    progress.start("Analysing the team")
    recommended, *baseline_rows = ranking.team_rows(outcome, held_out, chosen)
    baselines = dict(zip(outcome.baselines, baseline_rows, strict=True))
    alternatives = ranking.alternative_rows(outcome, held_out)
    robustness, left_out = under_conditions(outcome)
    any_team = bool(outcome.ranking) or outcome.recommended.is_fused
    made = provenance(
        outcome, settings, [*doubts, *holdout.warnings, *left_out, *cascade_warnings(outcome, settings)]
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
