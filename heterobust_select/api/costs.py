"""The costs that come with an import."""

from collections.abc import Mapping
from numbers import Real
from typing import TypeAlias

from ..data.errors import InputError, some
from ..files.frames import Input, as_input, location_of
from ..formats.metadata import read_costs

Costs: TypeAlias = "Input | Mapping[str, float]"


def given_costs(given: Costs, models: set[str]) -> tuple[dict[str, float], list[str]]:
    """The costs of these models, and notices."""
    if isinstance(given, Mapping):
        location, costs = "costs", dict(given)
        for name in (name for name, cost in costs.items() if not isinstance(cost, Real)):
            raise InputError(f"The cost of '{name}' is {costs[name]!r}. A cost is a number of at least 0.")
    else:
        location, costs = location_of(as_input(given, "costs")), read_costs(given)
    if not costs.keys() & models:
        raise InputError(
            f"{location} names none of the pool's models ({some(sorted(models)) or 'it has none'}). "
            f"It names: {some(costs) or 'nothing'}. Use the names that the models were imported under."
        )
    others = sorted(map(str, costs.keys() - models))
    notices = [f"{location} has costs for models that the pool lacks: {some(others)}."] if others else []
    return {name: cost for name, cost in costs.items() if name in models}, notices
