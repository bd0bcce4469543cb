"""A team as a row of the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..diversity.focal import MEASURES
from .contest import Contest
from .field import Recipe
from .holdout import Holdout

Row = dict[str, Any]


def nullable(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


class Rows:
    """``single`` is the best single model, which gains are measured against."""

    def __init__(self, contest: Contest, holdout: Holdout, single: Recipe) -> None:
        self._contest, self._holdout, self._single = contest, holdout, single
        #: The selection mAP of tuned recipes, which the ledger does not know.
        self.tuned: dict[Recipe, float] = {}

    def map(self, recipe: Recipe) -> float:
        return self.tuned[recipe] if recipe in self.tuned else self._contest.ledger.maps([recipe.members])[0]

    def one(self, recipe: Recipe) -> Row:
        return self.many([recipe])[0]

    def many(self, recipes: Sequence[Recipe]) -> list[Row]:
        ledger, to_beat = self._contest.ledger, self.map(self._single)
        rows = []
        for recipe, diversity in zip(recipes, ledger.diversity.of([r.members for r in recipes]), strict=True):
            gain, fused = self._holdout.difference(recipe, self._single), len(recipe.members) > 1
            value = self.map(recipe)
            rows.append(
                {
                    "members": self._contest.arena.named(recipe.members),
                    "map": value,
                    "selection_gain": value - to_beat,
                    "holdout_map": self._holdout.map(recipe),
                    "gain": gain.value,
                    "gain_low": gain.low,
                    "gain_high": gain.high,
                    "cost": ledger.rules.cost(recipe.members),
                    "fusion": recipe.fusion.name if fused else None,
                    "iou": recipe.fusion.iou if fused else None,
                    "weights": list(recipe.weights or [1.0] * len(recipe.members)),
                    "calibrated": recipe.calibrated,
                    "tuned": recipe in self.tuned,
                    **dict(zip(MEASURES, map(nullable, diversity), strict=True)),
                }
            )
        return rows
