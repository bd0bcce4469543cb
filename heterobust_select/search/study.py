"""The default search: an optuna study of fused mAP and focal diversity together."""

from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from .baselines import Greedy, top_k
from .field import Members
from .journal import OBJECTIVES
from .ledger import Ledger
from .scout import Scout

# Teams per round, by who proposes them. The sizes are fixed so that --jobs cannot change the result.
_FOR_BEST, _FOR_FRONT, _SAMPLED = 3, 3, 2
_DIVERSE_SEEDS, _POPULATION, _ASKS_PER_ROUND = 3, 24, 8
_EMPTY = -1


class _Study:
    """A team is one categorical parameter per seat that is not required; a seat may stay empty."""

    def __init__(self, ledger: Ledger, seed: int) -> None:
        self._ledger, rules = ledger, ledger.rules
        seat = CategoricalDistribution([_EMPTY, *(m for m in range(rules.models) if m not in rules.required)])
        self._seats: dict[str, BaseDistribution] = {
            f"seat_{i}": seat for i in range(rules.max_size - len(rules.required))
        }
        sampler = optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed % 2**32)
        self._study = optuna.create_study(directions=OBJECTIVES, sampler=sampler)
        self._asked: dict[Members, optuna.Trial] = {}

    def enqueue(self, team: Members) -> None:
        # Asking for an enqueued trial makes it part of NSGA-II's population, so that it can be a parent.
        free = [model for model in team if model not in self._ledger.rules.required]
        self._study.enqueue_trial(dict(zip(self._seats, free + [_EMPTY] * len(self._seats), strict=False)))
        self._asked[team] = self._study.ask(self._seats)

    def sample(self, wanted: int) -> None:
        rules, target = self._ledger.rules, len(self._asked) + wanted
        for _ in range(_ASKS_PER_ROUND):
            if len(self._asked) == target:
                return
            trial = self._study.ask(self._seats)
            team = tuple(sorted({*rules.required, *trial.params.values()} - {_EMPTY}))
            if self.is_new(team) and len(team) in rules.sizes and rules.allows(team):
                self._asked[team] = trial
            else:
                self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)

    def is_new(self, team: Members) -> bool:
        return team not in self._ledger.listed and team not in self._asked

    def run(self, teams: Sequence[Members], sampled: int) -> bool:
        """Score these teams and some of the sampler's own. False if there was nothing new."""
        ledger, self._asked = self._ledger, {}
        for team in teams:
            if self.is_new(team) and len(team) in ledger.rules.sizes:
                self.enqueue(team)
        self.sample(sampled)
        ledger.score(self._asked)
        scored = [team for team in self._asked if team in ledger.listed]
        for team, diversity in zip(scored, ledger.diverse(scored), strict=True):
            self._study.tell(self._asked[team], [ledger.listed[team], diversity])
        return bool(scored)


def optuna_search(ledger: Ledger, greedy: Greedy, seed: int) -> None:
    """Start from the greedy path, the best singles and the most diverse teams. Then each round scores the
    scout's picks, which include the leaders' neighbours, and a few teams bred by NSGA-II."""
    study, scout = _Study(ledger, seed), Scout(ledger, seed)
    by_size = list(reversed(ledger.extremes.values()))
    diverse = [e.most[i] for i in range(_DIVERSE_SEEDS) for e in by_size if i < len(e.most)]
    study.run([greedy.team, top_k(ledger), *diverse[:1], *greedy.tried, *diverse], 0)
    while ledger.left and study.run(scout.propose(_FOR_BEST, _FOR_FRONT), _SAMPLED):
        pass
