"""How far short of the best team each way of searching ends, against its budget."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import optuna
from common import SEEDS, real_pool, run_parts, show
from simulate import zoo

from heterobust_select.data.progress import SILENT
from heterobust_select.pool.stored import StoredPool
from heterobust_select.search.contest import Contest, open_contest
from heterobust_select.search.field import Members, Recipe
from heterobust_select.search.settings import Settings

BUDGETS = (25, 50, 100, 200)

Table = dict[Members, float]


class Searches:
    """Real searches on one pool and split. They share one table of scores, so each team is fused once."""

    def __init__(self, pool: StoredPool, **options: object) -> None:
        self._pool, self._options, self._scores = pool, options, dict[Recipe, float]()

    @contextmanager
    def _contest(self, **options: object) -> Iterator[Contest]:
        with open_contest(self._pool, Settings(**self._options, **options).filled(), None, SILENT) as contest:
            fuse = contest.ledger.scorer.maps

            def remembered(recipes: Sequence[Recipe], images: np.ndarray) -> list[float]:
                new = [recipe for recipe in recipes if recipe not in self._scores]
                self._scores.update(zip(new, fuse(new, images), strict=True))
                return [self._scores[recipe] for recipe in recipes]

            contest.ledger.scorer.maps = remembered
            yield contest

    def run(self, search: str, **options: object) -> Table:
        with self._contest(search=search, **options) as contest:
            contest.search(search)
            self.singles = {(m,): float(value) for m, value in enumerate(contest.ledger.singles)}
            return contest.ledger.listed


def plain_tpe(table: Table, seed: int) -> list[float]:
    """The mAP of each trial. As in plain optuna, a repeated team uses up a trial."""
    models, seats = 1 + max(map(max, table)), max(map(len, table))

    def objective(trial: optuna.Trial) -> float:
        team = {trial.suggest_categorical(f"seat_{i}", range(-1, models)) for i in range(seats)} - {-1}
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
    """With costs: the most that the searched front falls short of the exhaustive one, at any cost."""
    rows = []
    for title, pool, size in (("COCO", real_pool("coco"), 4), ("Simulated", zoo(30, 1000), 3)):
        searches, costs = (
            Searches(pool, max_size=size, split_seed=0),
            [pool.record(m).cost for m in pool.models],
        )
        table = searches.run("exhaustive") | searches.singles
        teams = sorted(table, key=lambda team: (sum(costs[m] for m in team), -table[team]))
        best = np.maximum.accumulate([table[team] for team in teams])
        on_front = np.diff(best, prepend=0) > 0
        for seed in SEEDS:
            listed = searches.run("optuna", seed=seed) | searches.singles
            short = (best - np.maximum.accumulate([listed.get(team, 0) for team in teams]))[on_front]
            rows.append(
                [
                    title,
                    seed,
                    f"{(short == 0).sum()} of {len(short)}",
                    f"{np.median(short):.2f}",
                    f"{short.max():.2f}",
                ]
            )
    show("The front of teams and single models", ["pool", "seed", "found", "median shortfall", "worst"], rows)


if __name__ == "__main__":
    run_parts([simulated, real, splits, front])
