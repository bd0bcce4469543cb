"""The figures that explain a recommendation."""

from dataclasses import replace

import numpy as np

from ..diversity.copies import rank_correlation
from ..diversity.focal import NONPAIRWISE
from ..diversity.pairs import pair_measures
from ..diversity.votes import vote_measures, vote_shares
from .contest import Contest
from .field import Members, Recipe
from .holdout import Holdout
from .rows import Row, Rows, nullable


def best_of_each_size(ranking: list[Members]) -> dict[int, Members]:
    return dict(sorted({len(team): team for team in reversed(ranking)}.items()))


def sizes(contest: Contest, rows: Rows) -> list[Row]:
    """Tables II and III of the paper, and how well diversity ordered the teams that were scored."""
    ledger, result = contest.ledger, []
    for size, best in best_of_each_size(ledger.ranking()).items():
        extremes = ledger.extremes.get(size)
        picks = [best, *((extremes.most[0], extremes.least) if extremes else (best, best))]
        ledger.maps(picks)
        teams = [team for team in ledger.listed if len(team) == size]
        diversity = ledger.diversity.scores(np.array(teams))[:, NONPAIRWISE]
        maps, known = np.array(ledger.maps(teams)), ~np.isnan(diversity)
        named = zip(
            ("best", "most_diverse", "least_diverse"), rows.many(list(map(ledger.recipe, picks))), strict=True
        )
        result.append(
            {
                "size": size,
                "scored": len(teams),
                "possible": ledger.rules.count(size),
                "rank_correlation": rank_correlation(diversity[known].tolist(), maps[known].tolist()),
                **dict(named),
            }
        )
    return result


def gain_by_class(contest: Contest, holdout: Holdout, team: Recipe, single: Recipe) -> list[Row]:
    """Largest gain first. Under several conditions, a class's AP is its mean over them."""
    evaluator = contest.arena.evaluator
    ours, theirs = (
        aps.mean(axis=0) for aps in contest.ledger.scorer.class_aps([team, single], holdout.images)
    )
    objects = np.bincount(evaluator.object_label[holdout.images[evaluator.object_image]], minlength=len(ours))
    return [
        {
            "name": evaluator.truth.class_names[c],
            "objects": int(objects[c]),
            "team": float(ours[c]),
            "single": float(theirs[c]),
            "gain": float(ours[c] - theirs[c]),
        }
        for c in np.argsort(theirs - ours, kind="stable")
        if objects[c]
    ]


def without(recipe: Recipe, seat: int) -> Recipe:
    """The recipe less one member. The others keep their weights."""
    members = recipe.members[:seat] + recipe.members[seat + 1 :]
    weights = recipe.weights and recipe.weights[:seat] + recipe.weights[seat + 1 :]
    return replace(recipe, members=members, weights=weights)


def leave_one_out(contest: Contest, holdout: Holdout, team: Recipe) -> list[Row]:
    """What the team loses without each member."""
    if len(team.members) < 2:
        return []
    smaller = [without(team, seat) for seat in range(len(team.members))]
    holdout.measure(smaller)
    whole, *parts = contest.ledger.scorer.maps([team, *smaller], holdout.images)
    result = []
    for model, recipe, value in zip(team.members, smaller, parts, strict=True):
        _, low, high = holdout.difference(team, recipe)
        result.append(
            {
                "name": contest.arena.names[model],
                "map": value,
                "loss": whole - value,
                "loss_low": low,
                "loss_high": high,
                "cost": nullable(contest.ledger.rules.costs[model]),
            }
        )
    return result


def votes(contest: Contest, teams: dict[str, Recipe]) -> dict[str, Row]:
    result = {}
    for name, recipe in teams.items():
        correct = contest.correct[list(recipe.members)]
        members, shares = contest.arena.named(recipe.members), vote_shares(correct).tolist()
        result[name] = {"members": members, **vote_measures(correct), "shares": shares}
    return result


def pairs(contest: Contest) -> list[Row]:
    return pair_measures(contest.correct, contest.arena.names)
