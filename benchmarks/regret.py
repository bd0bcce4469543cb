"""How far short of the best team each way of searching ends, against its budget."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import optuna
from common import SEEDS, real_pool, run_parts, search_on, show
from simulate import zoo

from heterobust_select.pool.stored import StoredPool
from heterobust_select.scoring.candidate import Candidate, ModelIndices
from heterobust_select.scoring.scorer import ScoringBackend
from heterobust_select.search.strategies import optuna_search
from heterobust_select.search.surrogate import RidgeSurrogate

BUDGETS = (25, 50, 100, 200)

Table = dict[ModelIndices, float]


class Searches:
    """Real searches on one pool and split. As their scoring backend, it fuses each team once for them all."""

    def __init__(self, pool: StoredPool, **options: object) -> None:
        self._pool, self._options, self._terms = pool, options, dict[Candidate, np.ndarray]()

    def _wrapping(self, real: ScoringBackend) -> ScoringBackend:
        self._real, self.batch_size = real, real.batch_size
        return self

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[np.ndarray]:
        new = [candidate for candidate in candidates if candidate not in self._terms]
        self._terms.update(zip(new, self._real.terms(new, images), strict=True))
        return [self._terms[candidate] for candidate in candidates]

    def run(self, strategy: str, surrogate: type[RidgeSurrogate] | None = None, **options: object) -> Table:
        with search_on(
            self._pool, self._wrapping, search=strategy, tune=False, **self._options, **options
        ) as search:
            own = partial(optuna_search, surrogate_type=surrogate)
            outcome = search.run([(own, search.settings.search.budget)] if surrogate else [])
            self.singles = {(m,): float(value) for m, value in enumerate(outcome.objective.single_values())}
            return dict(zip(outcome.ranking, outcome.objective.values(outcome.ranking), strict=True))


class RandomPicks(RidgeSurrogate):
    """Chooses among the same teams, without the regression."""

    def predict(self, scored: Sequence[ModelIndices]) -> np.ndarray:
        return np.random.default_rng(len(scored)).permutation(super().predict(scored))


class NoSurrogate(RidgeSurrogate):
    """Proposes nothing, so that NSGA-II breeds every team after the first round."""

    def propose(self, for_best: int, for_front: int) -> list[ModelIndices]:
        return []


def plain_tpe(table: Table, seed: int) -> list[float]:
    """The mAP of each trial. As in plain optuna, a repeated team uses up a trial."""
    models, slots = 1 + max(map(max, table)), max(map(len, table))

    def objective(trial: optuna.Trial) -> float:
        team = {trial.suggest_categorical(f"slot_{i}", range(-1, models)) for i in range(slots)} - {-1}
        return table.get(tuple(sorted(team)), min(table.values()))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, max(BUDGETS))
    return [trial.value for trial in study.trials]


def _regrets(title: str, pool: StoredPool, max_size: int) -> None:
    searches = Searches(pool, max_size=max_size, split_seed=0)
    table = searches.run("exhaustive")
    tpe = [plain_tpe(table, seed) for seed in SEEDS]
    shuffled = [np.random.default_rng(seed).permutation(list(table.values())) for seed in SEEDS]

    def ours(search: str, seeds: Sequence[int]) -> Callable[[int], list[float]]:
        return lambda budget: [max(searches.run(search, budget=budget, seed=s).values()) for s in seeds]

    found = {
        "our search": ours("optuna", SEEDS),
        "plain TPE": lambda budget: [max(values[:budget]) for values in tpe],
        "random": lambda budget: [max(values[:budget]) for values in shuffled],
        "greedy": ours("greedy", [0]),
        "diversity alone": ours("diversity", [0]),
    }
    rows = []
    for name, best_within in found.items():
        short = [max(table.values()) - np.array(best_within(budget)) for budget in BUDGETS]
        rows.append([name, *(f"{regret.mean():.2f} ({regret.max():.2f})" for regret in short)])
    show(f"{title}, {len(table):,} teams: mean (worst) regret", ["budget", *BUDGETS], rows)


def simulated() -> None:
    _regrets("Simulated zoo of 30", zoo(30, 1000), 3)


def real() -> None:
    for name in ("coco", "voc"):
        _regrets(name.upper(), real_pool(name), 4)


def splits() -> None:
    """The default search against the exhaustive one, where the seed also draws the split."""
    rows = []
    for name, max_cost in (("coco", (None, 100, 400)), ("voc", (None,))):
        searches = [Searches(real_pool(name), seed=seed) for seed in SEEDS]
        for cost in max_cost:
            best = [
                [max(s.run(how, max_cost=cost).values()) for how in ("exhaustive", "optuna")]
                for s in searches
            ]
            rows.append([name.upper(), cost or "-", *(f"{a - b:.3f}" for a, b in best)])
    show("Regret at the default budget", ["pool", "--max-cost", *(f"seed {seed}" for seed in SEEDS)], rows)


def front() -> None:
    """How much of the exhaustive cost front the default search finds, with its surrogate and without."""
    rows = []
    for title, pool, size in (("COCO", real_pool("coco"), 4), ("Simulated", zoo(30, 300), 3)):
        searches, costs = (
            Searches(pool, max_size=size, split_seed=0),
            [pool.record(m).cost for m in pool.models],
        )
        table = searches.run("exhaustive") | searches.singles
        teams = sorted(table, key=lambda team: (sum(costs[m] for m in team), -table[team]))
        best = np.maximum.accumulate([table[team] for team in teams])
        on_front = np.diff(best, prepend=0) > 0
        for surrogate in (RidgeSurrogate, RandomPicks, NoSurrogate):
            found = [searches.run("optuna", surrogate, seed=seed) | searches.singles for seed in SEEDS]
            reached = np.maximum.accumulate([[one.get(team, 0) for team in teams] for one in found], axis=1)
            short = (best - reached)[:, on_front]
            points = f"{(short == 0).sum(axis=1).mean():.1f} of {on_front.sum()}"
            scored = np.mean([len(one) - len(costs) for one in found])
            rows.append([title, surrogate.__name__, f"{scored:.0f}", points, short.mean(), short.max()])
    show(
        "The cost front, over five seeds",
        ["pool", "picks", "teams scored", "points found", "mean shortfall", "worst"],
        rows,
    )


if __name__ == "__main__":
    run_parts([simulated, real, splits, front])
