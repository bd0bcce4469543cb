"""Choosing the team to recommend, once the search has ranked the teams."""

from collections.abc import Sequence
from typing import NamedTuple

from ..data.options import LEARNED, Settings
from ..data.progress import Progress
from ..scoring.candidate import Candidate, ModelIndices
from .alternatives import Alternatives
from .baselines import best_single
from .fitting import learned_forms, may_fit
from .history import SearchHistory
from .tuning import tune

#: How many teams are tuned, and for how many a fusion is learned.
TUNED_FINALISTS, LEARNED_FINALISTS = 3, 4
_BEST_ALWAYS_LEARNED = 2


class Recommendation(NamedTuple):
    team: Candidate
    finalists: tuple[Candidate, ...]  # every form of a team that it was chosen from, best first
    fully_fitted: tuple[Candidate, ...]  # the form to deploy, of each team that had every step of fitting


def recommend(history: SearchHistory, settings: Settings, progress: Progress) -> Recommendation:
    """The best, on the selection images, of the best single model and the finalists: as the search fused
    them, tuned, and with a learned fusion. A learned fusion's value is out of fold.

    A few cheaper teams are finalists too, so that they can be offered as alternatives on equal terms.
    """
    objective, constraints, scores = history.objective, history.space.constraints, history.objective.scores
    ranking = history.best_first(history.all_scored())
    insists = settings.fusion.fusion == LEARNED

    to_tune, to_learn = list(ranking[:TUNED_FINALISTS]), varied(ranking, LEARNED_FINALISTS)
    fully_fitted = [objective.candidate(team) for team in to_tune if team in to_learn]
    if allowed := [objective.candidate(team) for team in (*constraints.allowed_singles(), *ranking)]:
        fully_fitted += Alternatives(constraints, scores).worth_fitting(allowed, fully_fitted)
    to_tune, to_learn = (
        list(dict.fromkeys([*teams, *(team.members for team in fully_fitted)]))
        for teams in (to_tune, to_learn)
    )

    fixed = [objective.candidate(team) for team in to_tune]
    if may_fit(history, settings) and scores.scorer.task.weights_can_be_tuned:
        tune_iou, seed = settings.fusion.iou is None, settings.search.seed
        fixed += tune(fixed, scores.scorer, scores.split, tune_iou, seed, history.stop, progress)
    learned = learned_forms(to_learn, history, settings, progress, "Learning the finalists' fusions")

    single = best_single(constraints, objective)
    alone = [objective.candidate(single)] if constraints.allows(single) else []
    finalists = [*alone, *fixed, *learned] or [objective.candidate(constraints.required)]
    value = dict(zip(finalists, scores.values(finalists), strict=True))
    choices = [*alone, *learned] if insists and learned else finalists
    best_first = sorted(finalists, key=lambda team: -value[team])
    forms = ([form for form in choices if form.members == team.members] for team in fully_fitted)
    return Recommendation(
        max(choices, key=value.__getitem__),
        tuple(best_first),
        tuple(max(of_one_team, key=value.__getitem__) for of_one_team in forms if of_one_team),
    )


def varied(ranking: Sequence[ModelIndices], n: int) -> list[ModelIndices]:
    """The two best teams, and then each time the best that has a model which none of those before it has.

    A weak but different member helps a learned fusion more than it helps the fixed rule that ranked them.
    """
    picks = list(ranking[:_BEST_ALWAYS_LEARNED])
    for team in ranking:
        if len(picks) < n and not set().union(*picks).issuperset(team):
            picks.append(team)
    return picks
