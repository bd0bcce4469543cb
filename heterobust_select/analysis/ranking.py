"""The report's tables: the shortlist, every team screened, every model, and the cheaper teams."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ..diversity.focal import focal_fields
from ..scoring.candidate import Candidate
from ..scoring.routing import share_going_on
from ..scoring.task import model_names
from ..search.run import SearchOutcome, best_of_each_size
from ..search.space import pareto_front
from .holdout import Figures, HoldoutEvaluator, difference
from .result import (
    Alternative,
    CheaperTeam,
    Lead,
    ModelRow,
    RankedTeam,
    ShortlistedTeam,
    TeamRow,
    team_file_of,
)

#: How many of the best teams get held-out figures, and how many of the best on the cost front.
LEADERS, FRONT_LEADERS = 10, 8


def value_fields(
    outcome: SearchOutcome, holdout: HoldoutEvaluator, value: float, figures: Figures | None
) -> dict[str, Any]:
    """A ``TeamRow``'s values and gains, from its value on the selection images and its held-out figures."""
    metric = outcome.metric
    (single,) = outcome.objective.scores.metric_values([outcome.best_single])
    return {
        "value": metric.sign * value,
        "map": metric.as_map(value),
        "selection_gain": value - single,
        "holdout_value": metric.sign * figures.value if figures else None,
        "holdout_map": metric.as_map(figures.value) if figures else None,
        **difference(figures, holdout.figures.get(outcome.best_single)).fields("gain"),
    }


def team_rows(outcome: SearchOutcome, holdout: HoldoutEvaluator, teams: Sequence[Candidate]) -> list[TeamRow]:
    """A team that ``holdout`` has not measured has no held-out figures."""
    members = [team.members for team in teams]
    focal, graded = outcome.space.focal.measures.of(members), outcome.space.graded.measures.of(members)
    rows = []
    for i, (team, score) in enumerate(zip(teams, outcome.objective.scores.scores(teams), strict=True)):
        figures = holdout.figures.get(team)
        row = TeamRow(
            members=model_names(outcome.task, team.members),
            **value_fields(outcome, holdout, score.metric, figures),
            search_score=score.search,
            fusion=team.fusion_name,
            iou=team.fusion.iou if team.is_fused and not team.learned else None,
            weights=list(team.weights or [1.0] * len(team.members)),
            calibrated=team.calibrated,
            tuned=team.weights is not None,
            **_cost_fields(outcome, team, is_held_out=figures is not None),
            **focal_fields(focal[i], graded[i]),
        )
        rows.append(row)
    return rows


def _cost_fields(outcome: SearchOutcome, team: Candidate, is_held_out: bool) -> dict[str, Any]:
    """A fixed team has one cost. That of a cascade depends on how many images go on."""
    task, constraints = outcome.task, outcome.constraints
    if team.first_stage is None:
        return {"cost": constraints.cost(team.members)}
    share = share_going_on(task, team.first_stage, outcome.split.holdout) if is_held_out else None
    return {
        "stages": [model_names(task, stage) for stage in team.stages],
        "cost": constraints.mean_cost(team),
        "holdout_cost": None if share is None else constraints.mean_cost(team, share),
        "worst_cost": constraints.mean_cost(team, share=1),
    }


def _searched_teams(outcome: SearchOutcome, with_singles: bool) -> list[Candidate]:
    """The teams and cascades that the search scored, best first."""
    singles = outcome.constraints.allowed_singles() if with_singles else []
    teams = [outcome.objective.candidate(team) for team in (*outcome.ranking, *singles)]
    teams += outcome.cascades.front if outcome.cascades else ()
    value = dict(zip(teams, outcome.objective.scores.values(teams), strict=True))
    return sorted(teams, key=lambda team: (-value[team], len(team.members)))


def teams_on_cost_front(outcome: SearchOutcome) -> list[Candidate]:
    """The teams, cascades and single models that nothing as cheap beats, best first."""
    teams = _searched_teams(outcome, with_singles=True)
    costs = list(map(outcome.constraints.mean_cost, teams))
    return list(compress(teams, pareto_front(outcome.objective.scores.metric_values(teams), costs)))


def leading_teams(outcome: SearchOutcome) -> list[Candidate]:
    """The screened teams that are measured on held-out images, besides the baselines."""
    best = [*outcome.ranking[:LEADERS], *best_of_each_size(outcome.ranking)]
    front = sorted(teams_on_cost_front(outcome), key=lambda team: not team.is_fused)
    return list(dict.fromkeys([*map(outcome.objective.candidate, best), *front[:FRONT_LEADERS]]))


def shortlisted(outcome: SearchOutcome) -> tuple[list[Candidate], set[Candidate]]:
    """What the report's shortlist holds, best first, and the cost front. A model is in it only if it is on
    that front, or is the best one."""
    shortlist = outcome.shortlist
    front = {*shortlist.front(outcome.recommended), outcome.recommended, *outcome.alternatives}
    teams = [t for t in shortlist.candidates() if t.is_fused or t in front or t == outcome.best_single]
    return teams, front


def shortlist_rows(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[ShortlistedTeam]:
    teams, front = shortlisted(outcome)
    value, top_k = outcome.objective.scores.value, outcome.top_k
    return [
        ShortlistedTeam(
            **asdict(row),
            rank=rank,
            pareto_cost=team in front,
            is_top_k=team == top_k,
            within_chance=value(team) > value(outcome.recommended) and not outcome.constraints.need_a_cascade,
        )
        for rank, (team, row) in enumerate(zip(teams, team_rows(outcome, holdout, teams), strict=True), 1)
    ]


def finalists(outcome: SearchOutcome) -> list[Candidate]:
    """The recommendation, and what it beat: its own fixed form, the k best models, and the best one."""
    ours, scores = outcome.recommended, outcome.objective.scores
    others = [outcome.top_k, outcome.best_single]
    if not ours.first_stage:
        others.append(outcome.objective.candidate(ours.members))
    if outcome.cascades:
        others += [outcome.cascades.best, outcome.cascades.fixed]
    return scores.best_first(list(dict.fromkeys([ours, *others])))


def lead_over_top_k(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> Lead:
    ours, theirs = outcome.objective.scores.metric_values([outcome.recommended, outcome.top_k])
    return Lead(
        members=model_names(outcome.task, outcome.top_k.members),
        selection_lead=ours - theirs,
        **holdout.lead(outcome.recommended, outcome.top_k).fields("lead"),
    )


def ranked_teams(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[RankedTeam]:
    teams = _searched_teams(outcome, with_singles=outcome.constraints.min_size == 1)
    values = np.array(outcome.objective.scores.metric_values(teams))
    diversity = outcome.space.focal.of([team.members for team in teams])
    sizes = np.array([len(team.members) for team in teams])
    is_fixed = np.array([not team.first_stage for team in teams])
    on_diversity_front = np.zeros(len(teams), bool)
    for size in np.unique(sizes):
        alike = (sizes == size) & is_fixed
        on_diversity_front[alike] = pareto_front(values[alike], -diversity[alike])
    cost_front = set(teams_on_cost_front(outcome))
    rows = zip(teams, team_rows(outcome, holdout, teams), on_diversity_front.tolist(), strict=True)
    return [
        RankedTeam(**asdict(row), rank=rank, pareto_diversity=is_on_front, pareto_cost=team in cost_front)
        for rank, (team, row, is_on_front) in enumerate(rows, 1)
    ]


def model_rows(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[ModelRow]:
    singles, front = outcome.singles(), teams_on_cost_front(outcome)
    views = outcome.comparison.pool.views
    return [
        ModelRow(
            name=row.members[0],
            value=row.value,
            holdout_value=row.holdout_value,
            map=row.map,
            holdout_map=row.holdout_map,
            cost=row.cost,
            pareto_cost=single in front,
            **(views[row.members[0]]._asdict() if row.members[0] in views else {}),
        )
        for single, row in zip(singles, team_rows(outcome, holdout, singles), strict=True)
    ]


def alternative_rows(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[Alternative]:
    teams = outcome.alternatives
    result = []
    for i, (team, row) in enumerate(zip(teams, team_rows(outcome, holdout, teams), strict=True), 1):
        lead = holdout.lead(outcome.recommended, team).fields("lead")
        point = holdout.operating_point(team)
        result.append(Alternative(**asdict(row), **lead, operating_point=point, team_file=team_file_of(i)))
    return result


def rivals(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[CheaperTeam]:
    """The smaller or cheaper teams that the recommendation does not clearly beat, cheapest first."""
    cost, ours = outcome.constraints.mean_cost, outcome.recommended
    result = []
    for team in sorted(shortlisted(outcome)[0], key=lambda team: (cost(team), len(team.members))):
        if team.is_fused and (len(team.members) < len(ours.members) or cost(team) < cost(ours)):
            lead = holdout.lead(outcome.recommended, team)
            if lead.low is not None and lead.low <= 0:
                (row,) = team_rows(outcome, holdout, [team])
                result.append(CheaperTeam(**asdict(row), **lead.fields("lead")))
    return result
