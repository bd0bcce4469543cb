"""The report's tables: every team scored, every model, and the cheaper teams that may do as well."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ..diversity.focal import focal_fields
from ..scoring.candidate import Candidate
from ..scoring.routing import share_going_on
from ..scoring.task import model_names
from ..search.run import SearchOutcome
from ..search.space import pareto_front
from .holdout import Figures, difference
from .result import Alternative, CheaperTeam, ModelRow, RankedTeam, TeamRow, team_file_of

#: How many of the best teams get held-out figures, and how many of the best on the cost front.
LEADERS, FRONT_LEADERS = 10, 8

HeldOut = Mapping[Candidate, Figures]


def value_fields(
    outcome: SearchOutcome, held_out: HeldOut, value: float, figures: Figures | None
) -> dict[str, Any]:
    """A ``TeamRow``'s values and gains, from its value on the selection images and its held-out figures."""
    metric = outcome.metric
    (single,) = outcome.objective.scores.scores([outcome.best_single])
    return {
        "value": metric.sign * value,
        "map": metric.as_map(value),
        "selection_gain": value - single.metric,
        "holdout_value": metric.sign * figures.value if figures else None,
        "holdout_map": metric.as_map(figures.value) if figures else None,
        **difference(figures, held_out.get(outcome.best_single)).fields("gain"),
    }


def team_rows(outcome: SearchOutcome, held_out: HeldOut, teams: Sequence[Candidate]) -> list[TeamRow]:
    """A team that ``held_out`` lacks has no held-out figures."""
    members = [team.members for team in teams]
    focal, graded = outcome.space.focal.measures.of(members), outcome.space.graded.measures.of(members)
    rows = []
    for i, (team, score) in enumerate(zip(teams, outcome.objective.scores.scores(teams), strict=True)):
        figures = held_out.get(team)
        row = TeamRow(
            members=model_names(outcome.task, team.members),
            **value_fields(outcome, held_out, score.metric, figures),
            search_score=score.search,
            cost=outcome.cost(team),
            fusion=team.fusion_name,
            iou=team.fusion.iou if team.is_fused and not team.learned else None,
            weights=list(team.weights or [1.0] * len(team.members)),
            calibrated=team.calibrated,
            tuned=team.weights is not None,
            stages=[model_names(outcome.task, stage) for stage in team.stages] if team.first_stage else None,
            holdout_cost=_holdout_cost(outcome, team) if figures else None,
            worst_cost=outcome.constraints.mean_cost(team, share=1) if team.first_stage else None,
            **focal_fields(focal[i], graded[i]),
        )
        rows.append(row)
    return rows


def _holdout_cost(outcome: SearchOutcome, team: Candidate) -> float | None:
    if team.first_stage is None:
        return None
    share = share_going_on(outcome.task, team.first_stage, outcome.split.holdout)
    return outcome.constraints.mean_cost(team, share)


def _searched_teams(outcome: SearchOutcome, with_singles: bool) -> list[Candidate]:
    """The teams and cascades that the search scored, best first."""
    singles = outcome.constraints.allowed_singles() if with_singles else []
    teams = [outcome.objective.candidate(team) for team in (*outcome.ranking, *singles)]
    teams += outcome.cascades.front if outcome.cascades else ()
    value = dict(zip(teams, outcome.objective.scores.values(teams), strict=True))
    return sorted(teams, key=lambda team: (-value[team], len(team.members)))


def _metric_values(outcome: SearchOutcome, teams: Sequence[Candidate]) -> np.ndarray:
    return np.array([score.metric for score in outcome.objective.scores.scores(teams)])


def teams_on_cost_front(outcome: SearchOutcome) -> list[Candidate]:
    """The teams, cascades and single models that nothing as cheap beats, best first."""
    teams = _searched_teams(outcome, with_singles=True)
    costs = list(map(outcome.constraints.mean_cost, teams))
    return [teams[i] for i in np.flatnonzero(pareto_front(_metric_values(outcome, teams), costs))]


def leading_teams(outcome: SearchOutcome) -> list[Candidate]:
    """The teams that are measured on held-out images, besides the recommendation and the baselines."""
    best = [*outcome.ranking[:LEADERS], *outcome.best_of_each_size().values()]
    front = sorted(teams_on_cost_front(outcome), key=lambda team: not team.is_fused)
    return list(dict.fromkeys([*map(outcome.objective.candidate, best), *front[:FRONT_LEADERS]]))


def ranked_teams(outcome: SearchOutcome, held_out: HeldOut) -> list[RankedTeam]:
    teams = _searched_teams(outcome, with_singles=outcome.constraints.min_size == 1)
    values = _metric_values(outcome, teams)
    diversity = outcome.space.focal.of([team.members for team in teams])
    sizes = np.array([len(team.members) for team in teams])
    is_fixed = np.array([not team.first_stage for team in teams])
    on_diversity_front = np.zeros(len(teams), bool)
    for size in np.unique(sizes):
        alike = (sizes == size) & is_fixed
        on_diversity_front[alike] = pareto_front(values[alike], -diversity[alike])
    cost_front = set(teams_on_cost_front(outcome))
    rows = zip(teams, team_rows(outcome, held_out, teams), on_diversity_front.tolist(), strict=True)
    return [
        RankedTeam(**asdict(row), rank=rank, pareto_diversity=is_on_front, pareto_cost=team in cost_front)
        for rank, (team, row, is_on_front) in enumerate(rows, 1)
    ]


def model_rows(outcome: SearchOutcome, held_out: HeldOut) -> list[ModelRow]:
    singles, front = outcome.singles(), teams_on_cost_front(outcome)
    return [
        ModelRow(
            name=row.members[0],
            value=row.value,
            holdout_value=row.holdout_value,
            map=row.map,
            holdout_map=row.holdout_map,
            cost=row.cost,
            pareto_cost=single in front,
        )
        for single, row in zip(singles, team_rows(outcome, held_out, singles), strict=True)
    ]


def alternative_rows(outcome: SearchOutcome, held_out: HeldOut) -> list[Alternative]:
    teams = outcome.alternatives()
    result = []
    for i, (team, row) in enumerate(zip(teams, team_rows(outcome, held_out, teams), strict=True)):
        lead = difference(held_out.get(outcome.recommended), held_out.get(team)).fields("lead")
        point = outcome.task.operating_point(team, outcome.split.holdout if held_out else None)
        result.append(
            Alternative(**asdict(row), **lead, operating_point=point, team_file=team_file_of(i + 1))
        )
    return result


def rivals(outcome: SearchOutcome, held_out: HeldOut) -> list[CheaperTeam]:
    """The smaller or cheaper leading teams that the recommended one does not clearly beat, cheapest first."""
    cost, ours = outcome.constraints.mean_cost, outcome.recommended
    result = []
    for team in sorted(leading_teams(outcome), key=lambda team: (cost(team), len(team.members))):
        if team.is_fused and (len(team.members) < len(ours.members) or cost(team) < cost(ours)):
            lead = difference(held_out.get(outcome.recommended), held_out.get(team))
            if lead.low is not None and lead.low <= 0:
                (row,) = team_rows(outcome, held_out, [team])
                result.append(CheaperTeam(**asdict(row), **lead.fields("lead")))
    return result
