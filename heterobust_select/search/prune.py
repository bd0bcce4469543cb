"""Thinning a zoo: the fewest models that still field a team close to the best."""

import math
from dataclasses import replace

from ..data.errors import InputError
from ..data.progress import SILENT, Progress
from ..pool.stored import StoredPool
from . import baselines
from .contest import Contest, open_contest
from .field import Members
from .holdout import Holdout
from .provenance import provenance
from .rows import Row, Rows
from .settings import Settings
from .standings import LEADERS
from .strategies import exhaustive
from .survey import pool_near_copies

DEFAULT_TOLERANCE, DEFAULT_BUDGET = 0.2, 3000


def prune(
    pool: StoredPool, settings: Settings, tolerance: float = DEFAULT_TOLERANCE, progress: Progress = SILENT
) -> Row:
    """A set of models fields a team only if it holds all its members, so the smallest such set is the
    smallest team within ``tolerance`` of the best. All is chosen on selection images, without tuning."""
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise InputError(f"--tolerance is {tolerance}. It is in mAP points, and at least 0.")
    with open_contest(pool, replace(settings, tune=False).filled(), None, progress) as contest:
        ledger, rules = contest.ledger, contest.ledger.rules
        exact = _search(contest)
        singles = [(model,) for model in range(rules.models) if rules.allows((model,))]
        teams = [*ledger.ranking(), *singles] or [rules.required]
        maps = dict(zip(teams, ledger.maps(teams), strict=True))
        teams.sort(key=lambda team: (-maps[team], len(team)))
        best = teams[0]
        keep = min((team for team in teams if maps[team] >= maps[best] - tolerance), key=len)

        holdout, single = Holdout(contest), ledger.recipe(baselines.best_single(ledger))
        by_size = [ledger.recipe(team) for _, team in sorted({len(t): t for t in reversed(teams)}.items())]
        holdout.measure([single, *by_size])
        rows, loss = (
            Rows(contest, holdout, single),
            holdout.difference(ledger.recipe(best), ledger.recipe(keep)),
        )
        return provenance(contest) | {
            "keep": contest.arena.named(keep),
            "drop": _dropped(contest, keep, teams, maps),
            "map_before": maps[best],
            "map_after": maps[keep],
            "tolerance": tolerance,
            "exact": exact,
            "before": rows.one(ledger.recipe(best)),
            "after": rows.one(ledger.recipe(keep)),
            "holdout_loss": loss.value,
            "holdout_loss_low": loss.low,
            "holdout_loss_high": loss.high,
            "sizes": rows.many(by_size),
        }


def _search(contest: Contest) -> bool:
    """Score every team if the budget reaches; else search, with half of it kept for the smallest teams."""
    ledger, rules, budget = contest.ledger, contest.ledger.rules, contest.ledger.budget
    if sum(map(rules.count, rules.sizes)) <= budget:
        contest.search("exhaustive")
        return ledger.stop.reason is None
    ledger.budget = (budget + 1) // 2
    contest.search("optuna")
    ledger.budget = budget
    ledger.progress.start("Scoring small teams", ledger.left)
    exhaustive(ledger)
    contest.warnings.append(
        f"Only {len(ledger.listed):,} teams were scored, so a smaller set may exist. "
        "Raise --budget to look further."
    )
    return False


def _dropped(contest: Contest, keep: Members, teams: list[Members], maps: dict[Members, float]) -> list[Row]:
    """``teams`` are best first."""
    arena, ledger = contest.arena, contest.ledger
    copies = pool_near_copies(arena.pool, arena.names, contest.split.selection)
    result = []
    for model, name in enumerate(arena.names):
        if model in keep:
            continue
        twins = [
            (pair.b if pair.a == name else pair.a, pair.correlation) for pair in copies if name in pair[:2]
        ]
        rank = next((rank for rank, team in enumerate(teams) if model in team), None)
        adds = None if rank is None else maps[teams[rank]] - maps[keep]
        if adds is None:
            worth = "in no team that was scored within the constraints"
        elif adds > 0:
            worth = f"adds {adds:.2f} at most"
        elif rank is not None and rank < LEADERS:
            worth = f"adds nothing: its best team is {abs(adds):.2f} behind the kept one"
        else:
            worth = f"in no leading team: its best is {abs(adds):.2f} behind the kept one"
        alike = " and of ".join(f"{twin} (correlation {value:.2f})" for twin, value in twins[:3])
        result.append(
            {
                "name": name,
                "reason": f"a near-copy of {alike}; {worth}" if twins else worth,
                "near_copy_of": [twin for twin, _ in twins],
                "adds": adds,
                "best_team": None if rank is None else arena.named(teams[rank]),
                "map": float(ledger.singles[model]),
                "cost": ledger.rules.cost((model,)),
            }
        )
    for name in sorted(set(arena.pool.models) - set(arena.names)):
        reason = "excluded" if name in contest.settings.exclude else "could not be scored: see the warnings"
        blank = dict.fromkeys(("adds", "best_team", "map", "cost"))
        result.append({"name": name, "reason": reason, "near_copy_of": [], **blank})
    return result
