"""The best cascade on held-out images: its lead over a fixed team, and its routing against chance."""

from dataclasses import replace

import numpy as np

from ..data.errors import some
from ..data.options import Settings
from ..scoring.candidate import Candidate
from ..scoring.routing import cascade_of, share_going_on
from ..scoring.task import model_names
from ..search.cascade_search import why_no_cascade
from ..search.outcome import SearchOutcome
from .holdout import HoldoutEvaluator, difference
from .ranking import HeldOut, team_rows
from .rows import CascadeSummary, RoutingPoint

_SHARES = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
#: Random routing is the mean over this many shuffles.
_SHUFFLES = 5


def cascade_warnings(outcome: SearchOutcome, settings: Settings) -> list[str]:
    constraints = outcome.space.constraints
    if settings.constraints.cascade and outcome.cascades is None:
        return [f"No cascade was found. {why_no_cascade(outcome.stopped)}"]
    if constraints.need_a_cascade:
        required = some(model_names(outcome.task, constraints.required_of_cascades))
        return [f"No fixed team can afford {required}, so those shown do not meet --require."]
    return []


def cascade_summary(
    outcome: SearchOutcome, holdout: HoldoutEvaluator, held_out: HeldOut
) -> CascadeSummary | None:
    if outcome.cascades is None:
        return None
    best, fixed = outcome.cascades.best, outcome.cascades.fixed
    assert best.first_stage
    team_row, fixed_row = team_rows(outcome, held_out, [best, fixed])
    lead = difference(held_out.get(best), held_out.get(fixed))
    held_out_share = share_going_on(outcome.task, best.first_stage, holdout.images)
    return CascadeSummary(
        team=team_row,
        recommended=best == outcome.recommended,
        first_fusion=best.first_stage.team.fusion_name,
        share=best.first_stage.share,
        holdout_share=held_out_share if holdout.exists else None,
        fixed=fixed_row,
        lead=lead.value,
        lead_low=lead.low,
        lead_high=lead.high,
        routing=_routing(outcome, holdout, best.first_stage.team, best.full_team, held_out_share),
    )


def _routing(
    outcome: SearchOutcome, holdout: HoldoutEvaluator, first: Candidate, full: Candidate, own_share: float
) -> list[RoutingPoint]:
    """The cuts are set on the images that are scored, so that both curves have exactly the same costs."""
    shares = sorted({*_SHARES, own_share})
    cascades = dict.fromkeys(cascade_of(outcome.task, first, full, share, holdout.images) for share in shares)
    shuffled = {cascade: _shuffled(cascade) for cascade in cascades}
    figures = holdout.measure([*cascades, *(one for some in shuffled.values() for one in some)], False)
    sign = outcome.metric.sign
    return [
        RoutingPoint(
            share=cascade.first_stage.share,
            cost=outcome.space.constraints.mean_cost(cascade),
            value=sign * figures[cascade].value,
            random_value=sign * float(np.mean([figures[one].value for one in shuffled[cascade]])),
        )
        for cascade in cascades
        if cascade.first_stage
    ]


def _shuffled(cascade: Candidate) -> list[Candidate]:
    first = cascade.first_stage
    if first is None or first.share in (0, 1):
        return [cascade]
    return [replace(cascade, first_stage=replace(first, shuffle=seed)) for seed in range(_SHUFFLES)]
