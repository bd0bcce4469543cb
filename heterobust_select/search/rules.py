"""Which teams are allowed: sizes, required members and cost."""

from collections.abc import Iterator, Mapping, Sequence
from math import comb

import numpy as np

from ..data.errors import InputError, some
from ..diversity.teams import teams_or_sample
from .field import Members
from .settings import Settings


class Rules:
    """``costs`` holds NaN for a model without one."""

    def __init__(self, names: Sequence[str], costs: Mapping[str, float | None], settings: Settings) -> None:
        self.models, self._seed = len(names), settings.seed
        self.costs = np.array([costs[name] for name in names], np.float64)
        self.has_costs = not np.isnan(self.costs).any()
        self._total = np.max if settings.cost_rule == "max" else np.sum
        self.required = tuple(sorted({names.index(name) for name in settings.require}))
        self.min_size = settings.min_size
        self.max_size = settings.largest_size(self.models)
        # A sum such as 0.1 + 0.2 must fit under 0.3.
        self._ceiling = None if settings.max_cost is None else settings.max_cost * (1 + 1e-12)

        if len(self.required) > self.max_size:
            raise InputError(f"{len(self.required)} models are required, but --max-size is {self.max_size}.")
        if self._ceiling is not None and not self.has_costs:
            raise InputError(
                f"--max-cost needs every model's cost, and there is none for "
                f"{some(name for name in names if costs[name] is None)}. "
                "Give them with --costs FILE, or leave those models out with --exclude."
            )
        cheapest = self.required or (int(np.argmin(self.costs)),)
        if not self.allows(cheapest):
            raise InputError(
                f"Nothing fits under --max-cost {settings.max_cost:g}: {some(names[m] for m in cheapest)} "
                f"alone costs {self.cost(cheapest):g}. Raise it."
            )

    @property
    def sizes(self) -> range:
        """The sizes of the teams that are fused."""
        return range(max(self.min_size, 2, len(self.required)), self.max_size + 1)

    def cost(self, members: Members) -> float | None:
        total = float(self._total(self.costs[list(members)]))
        return None if np.isnan(total) else total

    def price(self, members: Members) -> float:
        """The cost, or where the pool lacks costs the size."""
        return float(self._total(self.costs[list(members)])) if self.has_costs else len(members)

    def affordable(self, members: Members) -> bool:
        return self._ceiling is None or self.price(members) <= self._ceiling

    def allows(self, members: Members) -> bool:
        """Whether it has the required members and is affordable. Its size is not looked at."""
        return all(model in members for model in self.required) and self.affordable(members)

    def count(self, size: int) -> int:
        """The teams of this size with the required members, affordable or not."""
        return comb(self.models - len(self.required), size - len(self.required))

    def teams(self, size: int) -> np.ndarray:
        """(teams, size) every allowed team of a size, or a seeded sample if there are millions."""
        if self.required:
            free = np.setdiff1d(np.arange(self.models), self.required).astype(np.int16)
            teams = free[teams_or_sample(len(free), size - len(self.required), self._seed)]
            teams = np.sort(np.hstack([teams, np.tile(np.array(self.required, np.int16), (len(teams), 1))]))
        else:
            teams = teams_or_sample(self.models, size, self._seed)
        return (
            teams if self._ceiling is None else teams[self._total(self.costs[teams], axis=1) <= self._ceiling]
        )

    def additions(self, members: Members) -> list[Members]:
        """The allowed teams with one more member."""
        larger = (tuple(sorted((*members, new))) for new in range(self.models) if new not in members)
        return [team for team in larger if self.allows(team)]

    def neighbours(self, members: Members) -> Iterator[Members]:
        """The allowed teams that differ by one member added, dropped or swapped."""
        smaller = [members[:i] + members[i + 1 :] for i in range(len(members))]
        for base in (members, *smaller):
            if len(base) + 1 in self.sizes:
                yield from self.additions(base)
        yield from (team for team in smaller if len(team) in self.sizes and self.allows(team))


def rows_as_teams(rows: np.ndarray) -> list[Members]:
    return [tuple(row) for row in rows.tolist()]


def on_front(gains: Sequence[float], prices: Sequence[float]) -> np.ndarray:
    """True where no other entry has at least the gain at no higher price, and is better in one of them."""
    front, best, best_price = np.zeros(len(gains), bool), -np.inf, np.nan
    for i in np.lexsort((np.negative(gains), np.array(prices))):
        if gains[i] > best or (gains[i] == best and prices[i] == best_price):
            front[i], best, best_price = True, gains[i], prices[i]
    return front
