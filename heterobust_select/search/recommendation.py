"""What follows the ranking: tuning the finalists and learning their fusions, choosing the team to recommend,
and picking the cheaper teams to offer beside it. All of it goes by the selection images alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from ..data.options import LEARNED
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.split import sample_groups
from .baselines import best_single
from .history import SearchHistory, SelectionScores
from .space import Constraints, pareto_front

#: How many teams are tuned, and for how many a fusion is learned.
TUNED_FINALISTS, LEARNED_FINALISTS = 3, 4
_BEST_ALWAYS_LEARNED = 2
#: With fewer selection images than this, nothing is tuned, and a fusion is learned only on request.
FEWEST_IMAGES_TO_FIT = 50
TUNING_TRIALS = 48
# Trials are asked for this many at a time, whatever the number of threads, so that the result is the same.
_TRIALS_PER_ROUND = 4
_VALIDATION_SHARE = 1 / 3
_WEIGHT, _IOU = FloatDistribution(0.2, 1.0, log=True), FloatDistribution(0.4, 0.85)
_STARTING_WEIGHT = 0.5
#: How many teams are tuned and learned only so that they can be offered.
MOST_FITTED_TO_OFFER = 2
#: How many teams are offered, besides one model.
MOST_OFFERED = 3
# A team with no fewer members is worth a mention only if it saves this share of the cost.
_LEAST_SAVING = 0.05


def recommend(history: SearchHistory) -> tuple[Candidate, list[Candidate], list[Candidate]]:
    """The best, on the selection images, of the best single model and the finalists: as the search fused
    them, tuned, and with a learned fusion. A learned fusion's value is out of fold.

    A few cheaper teams are finalists too, so that they can be offered as alternatives on equal terms.

    Returns:
        What ``SearchOutcome`` holds as ``recommended``, ``finalists`` and ``fully_fitted``.
    """
    objective, constraints, scores = history.objective, history.constraints, history.scores
    ranking = history.best_first(history.all_scored())
    to_tune = ranking[:TUNED_FINALISTS]
    to_learn = varied(ranking, LEARNED_FINALISTS)
    fully_fitted = [objective.candidate(team) for team in to_tune if team in to_learn]
    if allowed := [objective.candidate(team) for team in (*constraints.allowed_singles(), *ranking)]:
        fully_fitted += Alternatives(constraints, scores).worth_fitting(allowed, fully_fitted)
    to_tune += [team.members for team in fully_fitted if team.members not in to_tune]
    to_learn += [team.members for team in fully_fitted if team.members not in to_learn]

    fixed = [objective.candidate(team) for team in to_tune]
    if _may_fit(history) and scores.task.weights_can_be_tuned:
        fixed += tune(fixed, history)
    learned = learned_forms(to_learn, history, "Learning the finalists' fusions")

    single = best_single(constraints, objective)
    alone = [objective.candidate(single)] if constraints.meets_cost_and_required(single) else []
    finalists = scores.best_first([*alone, *fixed, *learned] or [objective.candidate(constraints.required)])
    choices = [*alone, *learned] if history.settings.fusion.fusion == LEARNED and learned else finalists
    forms = ([form for form in choices if form.members == team.members] for team in fully_fitted)
    return scores.best(choices), finalists, [scores.best(of_team) for of_team in forms if of_team]


def varied(ranking: Sequence[ModelIndices], n: int) -> list[ModelIndices]:
    """The two best teams, and then each time the best that has a model which none of those before it has.

    A weak but different member helps a learned fusion more than it helps the fixed rule that ranked them.
    """
    picks = list(ranking[:_BEST_ALWAYS_LEARNED])
    for team in ranking:
        if len(picks) < n and not set().union(*picks).issuperset(team):
            picks.append(team)
    return picks


def _may_fit(history: SearchHistory) -> bool:
    images = int(history.scores.split.selection.sum())
    return history.settings.search.tune is not False and images >= FEWEST_IMAGES_TO_FIT


def learned_forms(teams: Sequence[ModelIndices], history: SearchHistory, title: str) -> list[Candidate]:
    """The teams with a learned fusion: none if the settings rule that out, and fewer after a stop."""
    options = history.settings.fusion
    if not (options.fusion == LEARNED or (_may_fit(history) and options.leaves_the_rule_open)):
        return []

    def learn(team: ModelIndices) -> Candidate | None:
        fixed = Candidate(team, history.objective.fusion, options.calibrate is not False)
        return history.scores.task.learn(fixed, history.stop.due)

    history.progress.start(title, len(teams))
    learned = []
    for candidate in history.scores.scorer.executor.map(learn, teams):
        if candidate:
            learned.append(candidate)
        history.progress.advance()
    return learned


def _with_params(candidate: Candidate, params: dict[str, float]) -> Candidate:
    weights = [params[f"weight_{i}"] for i in range(len(candidate.members))]
    fusion = replace(candidate.fusion, iou=round(params["iou"], 3)) if "iou" in params else candidate.fusion
    return replace(candidate, fusion=fusion, weights=tuple(round(w / max(weights), 3) for w in weights))


def tune(finalists: Sequence[Candidate], history: SearchHistory) -> list[Candidate]:
    """The finalists with tuned weights and IoU, where that beats them on images that it was not tuned on."""
    scorer, split = history.scores.scorer, history.scores.split
    seed = history.settings.search.seed % 2**32
    validation_images = sample_groups(split.selection, split.groups, _VALIDATION_SHARE, [split.seed, 1])
    tuning_images = split.selection & ~validation_images
    if not (finalists and scorer.task.can_score(validation_images) and scorer.task.can_score(tuning_images)):
        return []

    studies = []
    for finalist in finalists:
        space: dict[str, BaseDistribution] = {f"weight_{i}": _WEIGHT for i in range(len(finalist.members))}
        start = dict.fromkeys(space, _STARTING_WEIGHT)
        if history.settings.fusion.iou is None and finalist.fusion.iou is not None:
            space["iou"], start["iou"] = _IOU, finalist.fusion.iou
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=2 * _TRIALS_PER_ROUND)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(start)
        studies.append((finalist, study, space))

    history.progress.start("Tuning the finalists", TUNING_TRIALS * len(finalists))
    for _ in range(TUNING_TRIALS // _TRIALS_PER_ROUND):
        if history.stop.due():
            return []
        trials = [
            (finalist, study, study.ask(space))
            for finalist, study, space in studies
            for _ in range(_TRIALS_PER_ROUND)
        ]
        candidates = [_with_params(finalist, trial.params) for finalist, _, trial in trials]
        for (_, study, trial), value in zip(trials, scorer.values(candidates, tuning_images), strict=True):
            study.tell(trial, value)
        history.progress.advance(len(trials))

    tuned = [_with_params(finalist, study.best_params) for finalist, study, _ in studies]
    after, before = scorer.values(tuned, validation_images), scorer.values(finalists, validation_images)
    return [candidate for candidate, new, old in zip(tuned, after, before, strict=True) if new > old]


class Alternatives(NamedTuple):
    """Picks among candidates by their cost and their search score."""

    constraints: Constraints
    scores: SelectionScores

    def worth_fitting(self, teams: Sequence[Candidate], fitted: Sequence[Candidate]) -> list[Candidate]:
        """Of all the teams and models, as the search fused them. Those of ``fitted`` are fitted anyway."""
        best = self.scores.best(teams)
        single = self._one_model(best, teams)
        front = self._cheaper_front(best, teams, single)
        free = [team for team in front if team in fitted]
        picks = self._most_useful(best, single, front, free, len(free) + MOST_FITTED_TO_OFFER)
        return [team for team in picks if team not in free]

    def to_offer(
        self, recommended: Candidate, teams: Sequence[Candidate], preferred: Sequence[Candidate]
    ) -> list[Candidate]:
        """Costliest first, and then one model. ``teams`` are in their final forms, with the single models.

        Those of ``preferred`` are offered if nothing as cheap beats them.
        """
        single = self._one_model(recommended, teams)
        front = self._cheaper_front(recommended, [*preferred, *teams], single)
        certain = [team for team in front if team in preferred]
        picks = self._most_useful(recommended, single, front, certain, MOST_OFFERED)
        return [*sorted(picks, key=self.constraints.mean_cost, reverse=True), *([single] if single else [])]

    def _one_model(self, best: Candidate, teams: Sequence[Candidate]) -> Candidate | None:
        """The best model by the metric, among those that are cheaper than ``best``."""
        singles = [team for team in teams if not team.is_fused and self._is_cheaper(team, best)]
        return max(singles, key=lambda team: self.scores.metric_values([team]), default=None)

    def _cheaper_front(
        self, best: Candidate, teams: Sequence[Candidate], single: Candidate | None
    ) -> list[Candidate]:
        """The teams that are cheaper than ``best`` and better than ``single``, and that no other beats."""
        teams = [team for team in dict.fromkeys(teams) if team.is_fused and self._is_cheaper(team, best)]
        if single:
            teams = [team for team in teams if self.scores.value(team) > self.scores.value(single)]
        on_front = pareto_front(self.scores.values(teams), list(map(self.constraints.mean_cost, teams)))
        return list(compress(teams, on_front))

    def _most_useful(
        self,
        best: Candidate,
        single: Candidate | None,
        front: Sequence[Candidate],
        picks: Sequence[Candidate],
        most: int,
    ) -> list[Candidate]:
        """Add to ``picks``, each time the team that most raises the score that a budget can buy, on average
        over all budgets up to the cost of ``best``. That favours the bends of the front."""
        cost, value = self.constraints.mean_cost, self.scores.value
        floor = value(single or min(front, key=value, default=best))

        def area(teams: Sequence[Candidate]) -> float:
            steps = pairwise([*sorted(teams, key=cost), best])
            return sum((cost(b) - cost(a)) * (value(a) - floor) for a, b in steps)

        def is_distinct(team: Candidate) -> bool:
            return all(self._is_cheaper(team, pick) or self._is_cheaper(pick, team) for pick in picks)

        picks = list(picks)
        while len(picks) < most and (distinct := list(filter(is_distinct, front))):
            picks.append(max(distinct, key=lambda team: area([*picks, team])))
        return picks

    def _is_cheaper(self, team: Candidate, other: Candidate) -> bool:
        cost = self.constraints.mean_cost
        if len(team.members) < len(other.members):
            return cost(team) <= cost(other)
        return cost(team) < (1 - _LEAST_SAVING) * cost(other)
