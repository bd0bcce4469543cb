"""The report's tables: every model, every team scored, and the recommended team's rivals."""

import numpy as np

from .analysis import best_of_each_size
from .contest import Contest
from .field import Members, Recipe
from .holdout import Holdout
from .rows import Row, Rows
from .rules import on_front

#: How many of the best teams get held-out figures, and how many of the mAP-against-cost front.
LEADERS, FRONT = 10, 8


def standings(contest: Contest, holdout: Holdout, rows: Rows, recommended: Recipe) -> dict[str, list[Row]]:
    """The report's ``models``, ``teams`` and ``rivals``."""
    ledger, rules = contest.ledger, contest.ledger.rules
    ranking, singles = ledger.ranking(), [(model,) for model in range(rules.models)]
    allowed = [*ranking, *filter(rules.allows, singles)]
    on_cost = on_front(ledger.maps(allowed), [rules.price(team) for team in allowed])
    front = [team for team, is_on in zip(allowed, on_cost, strict=True) if is_on]
    leading = dict.fromkeys([*ranking[:LEADERS], *best_of_each_size(ranking).values(), *front[:FRONT]])
    holdout.measure(map(ledger.recipe, leading))
    holdout.measure(map(ledger.recipe, singles), resample=False)

    listed = ranking
    if rules.min_size == 1:
        listed = sorted(allowed, key=lambda team: (-ledger.maps([team])[0], len(team)))
    teams = rows.many([ledger.recipe(team) for team in listed])
    sizes, maps = np.array([len(team) for team in listed]), np.array(ledger.maps(listed))
    diversity, on_diversity = ledger.diverse(listed), np.zeros(len(listed), bool)
    for size in np.unique(sizes):
        on_diversity[sizes == size] = on_front(
            maps[sizes == size].tolist(), (-diversity[sizes == size]).tolist()
        )
    for rank, (team, row, is_on) in enumerate(zip(listed, teams, on_diversity.tolist(), strict=True), 1):
        row.update(rank=rank, pareto_diversity=is_on, pareto_cost=team in front)

    models = [
        {
            "name": row["members"][0],
            **{key: row[key] for key in ("map", "holdout_map", "cost")},
            "pareto_cost": team in front,
        }
        for team, row in zip(singles, rows.many([ledger.recipe(team) for team in singles]), strict=True)
    ]
    return {
        "models": models,
        "teams": teams,
        "rivals": _rivals(contest, holdout, rows, recommended, list(leading)),
    }


def _rivals(
    contest: Contest, holdout: Holdout, rows: Rows, recommended: Recipe, leading: list[Members]
) -> list[Row]:
    """The smaller or cheaper leading teams that the recommended one does not clearly beat, cheapest first."""
    ledger, price, ours = contest.ledger, contest.ledger.rules.price, recommended.members
    result = []
    for team in sorted(leading, key=lambda team: (price(team), len(team))):
        if len(team) > 1 and (len(team) < len(ours) or price(team) < price(ours)):
            lead, low, high = holdout.difference(recommended, ledger.recipe(team))
            if low is not None and low <= 0:
                result.append(
                    {**rows.one(ledger.recipe(team)), "lead": lead, "lead_low": low, "lead_high": high}
                )
    return result
