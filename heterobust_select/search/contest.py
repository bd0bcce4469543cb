"""Everything that happens on the selection images: setting up a search, and running it."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data.errors import InputError, count, some
from ..data.progress import Progress
from ..data.version import __version__
from ..diversity.focal import FocalDiversity
from ..diversity.teams import MOST_TEAMS
from ..kernels.compiling import kernel_digest
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from . import baselines
from .arena import Arena
from .entrants import entrants, shared_images
from .journal import open_journal, quiet_optuna
from .ledger import Ledger
from .rules import Rules
from .scorer import scorers
from .settings import Settings
from .split import Split, split_images
from .stopping import Stop
from .strategies import STRATEGIES


@dataclass(eq=False)
class Contest:
    """``correct`` is the (models, objects) matrix behind the diversity measures."""

    settings: Settings
    arena: Arena
    split: Split
    correct: np.ndarray
    ledger: Ledger
    warnings: list[str]

    def search(self, strategy: str) -> baselines.Greedy:
        """Settle calibration and run a strategy. Returns the greedy baseline, which both start from."""
        ledger, rules = self.ledger, self.ledger.rules
        ledger.progress.start("Scoring diversity")
        teams = sum(len(rules.teams(size)) for size in ledger.extremes)
        if strategy == "exhaustive":
            ledger.budget = max(teams, 1)
        scorings = {"exhaustive": rules.models * rules.max_size, "greedy": ledger.budget}
        ledger.progress.start("Building the greedy team")
        greedy = self._greedy_both_ways(scorings.get(strategy, ledger.budget // 3))
        ledger.progress.start("Scoring teams", min(teams, ledger.budget))
        STRATEGIES[strategy](ledger, greedy, self.settings.seed)
        if ledger.stop.reason:
            ledger.maps([baselines.top_k(ledger)])
            ledger.list_what_is_known()
        return greedy

    def _greedy_both_ways(self, scorings: int) -> baselines.Greedy:
        ledger = self.ledger
        ledger.calibrated = self.settings.calibrate is not False
        greedy = baselines.greedy(ledger, scorings)
        if self.settings.calibrate is None and not self.arena.off_scale:
            probe = [greedy.team if len(greedy.team) > 1 else baselines.most_diverse(ledger)]
            calibrated, ledger.calibrated = ledger.maps(probe), False
            if ledger.maps(probe) > calibrated and not ledger.stop.due():
                return baselines.greedy(ledger, scorings)
            ledger.calibrated = True
        return greedy


def _costs(pool: StoredPool, settings: Settings) -> dict[str, float | None]:
    costs = {name: pool.record(name).cost for name in pool.models}
    for name, cost in (settings.costs or {}).items():
        pool.record(name)
        if not (math.isfinite(cost) and cost >= 0):
            raise InputError(f"The cost of '{name}' is {cost}. A cost is a number of at least 0.")
        costs[name] = cost
    return costs


def _journal_name(arena: Arena, split: Split, settings: Settings) -> str:
    """A digest of all that a journal's values depend on."""
    metric = arena.evaluator.metric
    parts = (
        *(__version__, kernel_digest(), arena.pool.fingerprint, arena.names, arena.conditions),
        *(metric.name, metric.max_dets, arena.evaluator.classes.tobytes(), split.selection.tobytes()),
        *(settings.base_fusion(), arena.floors.tobytes(), settings.robust, settings.calibrate is False),
        *(settings.min_score, settings.focal_weights, settings.seed),
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16] + ".log"


@contextmanager
def open_contest(
    pool: StoredPool, settings: Settings, journals: Path | None, progress: Progress
) -> Iterator[Contest]:
    """Check the request, load the models and score each alone. Ctrl-C within the block stops the search."""
    stop = Stop(settings.timeout)
    conditions = pool.conditions if settings.robust else [settings.condition]
    if settings.robust and conditions == [CLEAN]:
        raise InputError(
            "--robust needs a condition besides clean, and the pool has none. Add one with `attack`, "
            "`run --corrupt` or `import --condition`."
        )
    names, warnings = entrants(pool, [CLEAN, *conditions], settings)
    rules = Rules(names, _costs(pool, settings), settings)
    if (
        settings.search == "exhaustive"
        and (most := max(map(rules.count, rules.sizes), default=0)) > MOST_TEAMS
    ):
        raise InputError(f"{most:,} teams of one size are too many for --search exhaustive. Use optuna.")
    images = shared_images(pool, names, [CLEAN, *conditions], warnings)
    split = split_images(pool.truth, images, settings)
    warnings += split.warnings
    if not rules.has_costs and not np.isnan(rules.costs).all():
        lacking = [name for name, cost in zip(names, rules.costs, strict=True) if np.isnan(cost)]
        warnings.append(f"Teams are compared by size, since there is no cost for {some(lacking)}.")

    with ExitStack() as stack:
        stack.enter_context(quiet_optuna())
        new_scorer = stack.enter_context(scorers(settings))
        fit_on = None if settings.calibrate is False else split.selection
        arena = Arena(pool, names, conditions, images, fit_on, settings, progress)
        if settings.calibrate is False:
            arena.refuse_off_scale()
        if not arena.has_objects(split.selection):
            raise InputError(
                f"The {count(int(split.selection.sum()), 'selection image')} hold no object to find, so no "
                "team can be scored. Check the truth and --classes."
            )
        journal = None
        if journals is not None:
            journal = stack.enter_context(
                open_journal(journals / _journal_name(arena, split, settings), names)
            )
            if journal.recalled:
                progress.notice(
                    f"Reusing {count(len(journal.recalled), 'score')} from the journal in {journals}."
                )
        correct = arena.correct(split.selection, settings.min_score)
        diversity = FocalDiversity(correct, settings.focal_weights, settings.seed, settings.threads)
        scorer, fusion = new_scorer(arena), settings.base_fusion()
        ledger = Ledger(
            scorer, split.selection, fusion, rules, diversity, settings.budget, stop, journal, progress
        )
        stack.enter_context(stop.on_interrupt())
        yield Contest(settings, arena, split, correct, ledger, warnings)
