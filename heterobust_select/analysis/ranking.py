"""The report's tables: every team scored, every model, and the cheaper teams that may do as well."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import asdict

from ..diversity.focal import focal_fields
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.task import model_names
from ..search.constraints import pareto_front
from ..search.outcome import SearchOutcome
from .holdout import Figures, difference
from .result import CheaperTeam, ModelRow, RankedTeam, TeamRow

#: How many of the best teams get held-out figures, and how many of the best on the cost front.
LEADERS, FRONT_LEADERS = 10, 8

HeldOut = Mapping[Candidate, Figures]


def team_rows(outcome: SearchOutcome, held_out: HeldOut, teams: Sequence[Candidate]) -> list[TeamRow]:
    """A team that ``held_out`` lacks has no held-out figures."""
    single, *scores = outcome.objective.scores.scores([outcome.best_single, *teams])
    sign = outcome.metric.sign
    members, as_map = [team.members for team in teams], outcome.metric.as_map
    focal, graded = outcome.space.focal.measures.of(members), outcome.space.graded.measures.of(members)
    rows = []
    for i, (team, score) in enumerate(zip(teams, scores, strict=True)):
        figures = held_out.get(team)
        gain = difference(figures, held_out.get(outcome.best_single))
        row = TeamRow(
            members=model_names(outcome.task, team.members),
            value=sign * score.metric,
            map=as_map(score.metric),
            search_score=score.search,
            selection_gain=score.metric - single.metric,
            holdout_value=sign * figures.value if figures else None,
            holdout_map=as_map(figures.value) if figures else None,
            gain=gain.value,
            gain_low=gain.low,
            gain_high=gain.high,
            cost=outcome.space.constraints.cost(team.members),
            fusion=team.fusion_name,
            iou=team.fusion.iou if team.is_fused and not team.learned else None,
            weights=list(team.weights or [1.0] * len(team.members)),
            calibrated=team.calibrated,
            tuned=team.weights is not None,
            **focal_fields(focal[i], graded[i]),
        )
        rows.append(row)
    return rows


def cost_front(outcome: SearchOutcome) -> list[ModelIndices]:
    """The teams, best first, and then the single models, that nothing as cheap beats."""
    constraints = outcome.space.constraints
    allowed = [*outcome.ranking, *constraints.allowed_singles()]
    on_front = pareto_front(
        outcome.objective.metric_values(allowed), list(map(constraints.cost_or_size, allowed))
    )
    return [allowed[i] for i in np.flatnonzero(on_front)]


def leading_teams(outcome: SearchOutcome) -> list[Candidate]:
    """The teams that are measured on held-out images, besides the recommendation and the baselines."""
    best = [*outcome.ranking[:LEADERS], *outcome.best_of_each_size().values()]
    teams = dict.fromkeys([*best, *cost_front(outcome)[:FRONT_LEADERS]])
    return [outcome.objective.candidate(team) for team in teams]


def ranked_teams(outcome: SearchOutcome, held_out: HeldOut) -> list[RankedTeam]:
    objective, constraints, teams = outcome.objective, outcome.space.constraints, list(outcome.ranking)
    if constraints.min_size == 1:
        teams += constraints.allowed_singles()
        teams.sort(key=lambda team: (-objective.values([team])[0], len(team)))
    sizes, values = np.array([len(team) for team in teams]), np.array(objective.metric_values(teams))
    diversity, on_diversity_front = outcome.space.focal.of(teams), np.zeros(len(teams), bool)
    for size in np.unique(sizes):
        on_diversity_front[sizes == size] = pareto_front(values[sizes == size], -diversity[sizes == size])
    rows, front = (
        team_rows(outcome, held_out, list(map(objective.candidate, teams))),
        set(cost_front(outcome)),
    )
    return [
        RankedTeam(
            **asdict(row),
            rank=i + 1,
            pareto_diversity=bool(on_diversity_front[i]),
            pareto_cost=teams[i] in front,
        )
        for i, row in enumerate(rows)
    ]


def model_rows(outcome: SearchOutcome, held_out: HeldOut) -> list[ModelRow]:
    singles, front = outcome.singles(), cost_front(outcome)
    return [
        ModelRow(
            name=row.members[0],
            value=row.value,
            holdout_value=row.holdout_value,
            map=row.map,
            holdout_map=row.holdout_map,
            cost=row.cost,
            pareto_cost=single.members in front,
        )
        for single, row in zip(singles, team_rows(outcome, held_out, singles), strict=True)
    ]


def cheaper_alternatives(outcome: SearchOutcome, held_out: HeldOut) -> list[CheaperTeam]:
    """The smaller or cheaper leading teams that the recommended one does not clearly beat, cheapest first."""
    cost, ours = outcome.space.constraints.cost_or_size, outcome.recommended.members
    result = []
    for team in sorted(leading_teams(outcome), key=lambda team: (cost(team.members), len(team.members))):
        if team.is_fused and (len(team.members) < len(ours) or cost(team.members) < cost(ours)):
            lead, low, high = difference(held_out.get(outcome.recommended), held_out.get(team))
            if lead is not None and low is not None and high is not None and low <= 0:
                (row,) = team_rows(outcome, held_out, [team])
                result.append(CheaperTeam(**asdict(row), lead=lead, lead_low=low, lead_high=high))
    return result
