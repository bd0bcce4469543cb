"""The search strategies. Each scores teams through the history, until it is done or the budget is spent."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from ..diversity.focal import MOST_TEAMS, largest
from ..scoring.candidate import ModelIndices
from .baselines import Greedy, top_k
from .history import SearchHistory
from .journal import OBJECTIVES
from .space import DiversityRanking, rows_as_teams
from .surrogate import RidgeSurrogate

# A round's teams: the surrogate's picks for the best of all and for the cost front, and NSGA-II's own.
# The numbers are fixed so that --jobs cannot change the result.
_FOR_BEST, _FOR_FRONT, _BRED = 3, 3, 2
_DIVERSE_STARTS_PER_SIZE = 3
_POPULATION = 24
# NSGA-II often breeds a team that is scored already or not allowed. A round asks it this often at most.
_ASKS_PER_ROUND = 8
_EMPTY_SLOT = -1
#: Takes the history, the greedy baseline to start from, and the budget.
Strategy = Callable[[SearchHistory, Greedy, int], None]

#: The share of each size's teams that hierarchical pruning cuts.
CUT_SHARE = 0.1


class _Study:
    """An optuna study of the fused metric and focal diversity together.

    A team is one categorical parameter per slot that no required member fills. A slot may stay empty.
    """

    def __init__(self, history: SearchHistory, budget: int) -> None:
        self._history, self._budget = history, budget
        self._constraints = constraints = history.constraints
        optional = [model for model in range(constraints.models) if model not in constraints.required]
        slots = [f"slot_{i}" for i in range(constraints.max_size - len(constraints.required))]
        choice: BaseDistribution = CategoricalDistribution([_EMPTY_SLOT, *optional])
        self._slots = dict.fromkeys(slots, choice)
        seed = history.settings.search.seed % 2**32
        sampler = optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed)
        self._study = optuna.create_study(directions=OBJECTIVES, sampler=sampler)

    def run_round(self, teams: Sequence[ModelIndices], bred: int) -> bool:
        """Score these teams, and ``bred`` more of NSGA-II's. False if there was no new team to score."""
        history, constraints = self._history, self._constraints
        trials: dict[ModelIndices, optuna.Trial] = {}

        def is_new(team: ModelIndices) -> bool:
            return team not in history.scored and team not in trials and len(team) in constraints.sizes

        for team in filter(is_new, teams):
            trials[team] = self._trial_of(team)
        wanted = len(trials) + bred
        for _ in range(_ASKS_PER_ROUND):
            if len(trials) == wanted:
                break
            trial = self._study.ask(self._slots)
            team = tuple(sorted({*constraints.required, *trial.params.values()} - {_EMPTY_SLOT}))
            if is_new(team) and constraints.meets_cost_and_required(team):
                trials[team] = trial
            else:
                self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)

        history.score(trials, self._budget)
        scored = [team for team in trials if team in history.scored]
        for team, diversity in zip(scored, history.space.second_objective.of(scored), strict=True):
            self._study.tell(trials[team], [history.scored[team], diversity])
        return bool(scored)

    def _trial_of(self, team: ModelIndices) -> optuna.Trial:
        # Asking for an enqueued trial makes it part of NSGA-II's population, so that it can be a parent.
        optional = [model for model in team if model not in self._constraints.required]
        padded = optional + [_EMPTY_SLOT] * (len(self._slots) - len(optional))
        self._study.enqueue_trial(dict(zip(self._slots, padded, strict=True)))
        return self._study.ask(self._slots)


def optuna_search(
    history: SearchHistory, greedy: Greedy, budget: int, surrogate_type: type[RidgeSurrogate] = RidgeSurrogate
) -> None:
    """The default. It starts from the greedy path, the best single models and the most diverse teams. Then
    each round scores the surrogate's picks, and a few teams bred by NSGA-II."""
    study = _Study(history, budget)
    diverse = _most_diverse(history, history.space.second_objective, min(_DIVERSE_STARTS_PER_SIZE, budget))
    best_singles = top_k(history.constraints, history.objective)
    study.run_round([greedy.team, best_singles, *diverse[:1], *greedy.tried, *diverse], bred=0)
    if history.is_finished(budget):
        return
    surrogate = surrogate_type(history, budget)
    while not history.is_finished(budget):
        if not study.run_round(surrogate.propose(_FOR_BEST, _FOR_FRONT), _BRED):
            return


def _in_turn(lists: Iterable[list[ModelIndices]]) -> Iterator[ModelIndices]:
    """The first team of each list, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def _most_diverse(history: SearchHistory, ranking: DiversityRanking, per_size: int) -> list[ModelIndices]:
    """The most diverse teams, of each size in turn."""
    sizes = history.stop.until_due(reversed(history.constraints.sizes))
    return list(_in_turn([ranking.most_diverse(size, per_size) for size in sizes]))


def exhaustive(history: SearchHistory, _greedy: Greedy, budget: int) -> None:
    """Every allowed team, the smallest first."""
    constraints = history.constraints
    for size in constraints.sizes:
        teams = constraints.teams(size, may_sample=constraints.count(size) > MOST_TEAMS)
        history.score((tuple(row.tolist()) for row in teams), budget)
        if len(history.scored) >= budget or history.stop.reason:
            return


def greedy_search(history: SearchHistory, greedy: Greedy, budget: int) -> None:
    history.score(greedy.tried, budget)


def diversity_search(history: SearchHistory, _greedy: Greedy, budget: int) -> None:
    history.score(_most_diverse(history, history.space.focal, budget), budget)


def hierarchical(history: SearchHistory, _greedy: Greedy, budget: int) -> None:
    """From size 2 up, drop teams that contain a cut team, then cut the least diverse tenth of the rest.
    The teams that are left are scored, the most diverse first."""
    constraints = history.constraints
    # A team's key is the sum of its members' random 64-bit keys, so a subteam's key is one subtraction.
    model_keys = np.random.default_rng(0).integers(0, 2**64, constraints.models, np.uint64)
    cut_keys = np.empty(0, np.uint64)
    left = []
    for size in history.stop.until_due(range(max(2, len(constraints.required)), constraints.max_size + 1)):
        teams = constraints.teams(size)
        keys = model_keys[teams].sum(axis=1, dtype=np.uint64)
        holds_cut_team = np.any([np.isin(keys - model_keys[column], cut_keys) for column in teams.T], axis=0)
        rest = np.flatnonzero(~holds_cut_team)
        diversity = history.space.focal.of_rows(teams[rest])
        kept = rest[largest(diversity, len(rest) - int(CUT_SHARE * len(rest)))]
        cut_keys = np.delete(keys, kept)
        if size in constraints.sizes:
            left.append(rows_as_teams(teams[kept[:budget]]))
    history.score(_in_turn(reversed(left)), budget)


STRATEGIES: dict[str, Strategy] = {
    "optuna": optuna_search,
    "exhaustive": exhaustive,
    "greedy": greedy_search,
    "diversity": diversity_search,
    "hierarchical": hierarchical,
}
