"""The figures that explain a recommendation: by size, by class, by member and by vote."""

from dataclasses import replace

import numpy as np

from ..diversity.copies import rank_correlation
from ..diversity.focal import NONPAIRWISE
from ..diversity.votes import vote_measures, vote_shares
from ..scoring.candidate import Candidate
from ..scoring.task import model_names
from ..search.outcome import SearchOutcome
from .holdout import HoldoutEvaluator, difference
from .ranking import HeldOut, team_rows
from .result import ClassGain, MemberLoss, SizeSummary, TeamVotes

MOST_MEMBERS_TO_RELEARN = 8


def by_size(outcome: SearchOutcome, held_out: HeldOut) -> list[SizeSummary]:
    """Tables II and III of the paper, and how well diversity ordered the teams that were scored."""
    space, objective, result = outcome.space, outcome.objective, []
    for size, best in outcome.best_of_each_size().items():
        # Where only a sample of the teams is ranked by diversity, none of it may be affordable.
        picks = [best, *(space.focal.extremes(size) or [best, best])]
        best_row, most_diverse, least_diverse = team_rows(
            outcome, held_out, list(map(objective.candidate, picks))
        )
        teams = [team for team in outcome.ranking if len(team) == size]
        values = np.array(objective.metric_values(teams))
        summary = SizeSummary(
            size=size,
            scored=len(teams),
            possible=space.constraints.count(size),
            rank_correlation=_correlation(space.focal.measures.of(teams), values),
            graded_rank_correlation=_correlation(space.graded.measures.of(teams), values),
            best=best_row,
            most_diverse=most_diverse,
            least_diverse=least_diverse,
        )
        result.append(summary)
    return result


def _correlation(measures: np.ndarray, values: np.ndarray) -> float | None:
    known = ~np.isnan(measures[:, NONPAIRWISE])
    return rank_correlation(measures[known, NONPAIRWISE].tolist(), values[known].tolist())


def by_class(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[ClassGain]:
    """The recommended team against the best single model, largest gain first."""
    names, sign = outcome.task.comparison.pool.truth.class_names, outcome.metric.sign
    figures = holdout.measure([outcome.recommended, outcome.best_single], resample=False)
    team, single = figures[outcome.recommended].per_class, figures[outcome.best_single].per_class
    objects = figures[outcome.recommended].cases
    return [
        ClassGain(
            name=names[c],
            objects=int(objects[c]),
            team=sign * float(team[c]),
            single=sign * float(single[c]),
            gain=float(team[c] - single[c]),
        )
        for c in np.argsort(single - team, kind="stable")
        if objects[c]
    ]


def leave_one_out(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[MemberLoss]:
    """What the recommended team loses without each member.

    A learned fusion is learned again for each smaller team. After an early stop, or for a large team, that
    would take too long, and the team is compared with its parts under the fixed rule. A cascade is taken
    as its full team, with every member run on every image.
    """
    team, task = outcome.recommended.full_team, outcome.task
    if not team.is_fused:
        return []
    if outcome.stopped or len(team.members) > MOST_MEMBERS_TO_RELEARN:
        team = replace(team, learned=None)

    def without(model: int) -> Candidate:
        smaller = team.without(model)
        return (task.learn(smaller) if team.learned and smaller.is_fused else None) or smaller

    parts = list(outcome.scorer.executor.map(without, team.members))
    figures = holdout.measure([team, *parts])
    whole, result = figures[team], []
    for model, name, part in zip(team.members, model_names(task, team.members), parts, strict=True):
        smaller, cost = figures[part], outcome.space.constraints.cost((model,))
        _, low, high = difference(whole, smaller)
        loss = whole.value - smaller.value
        result.append(
            MemberLoss(
                name=name,
                value=outcome.metric.sign * smaller.value,
                map=outcome.metric.as_map(smaller.value),
                loss=loss,
                loss_low=low,
                loss_high=high,
                cost=cost,
            )
        )
    return result


def votes(outcome: SearchOutcome) -> dict[str, TeamVotes]:
    """Of the recommended team and each baseline."""
    result = {}
    for role, team in {"recommended": outcome.recommended, **outcome.baselines}.items():
        correct, names = outcome.space.correct[list(team.members)], model_names(outcome.task, team.members)
        result[role] = TeamVotes(names, vote_shares(correct).tolist(), **vote_measures(correct))
    return result
