"""The costs that come with an import or a run, and their unit."""

from collections.abc import Mapping
from numbers import Real
from typing import TypeAlias

from ..data.errors import InputError, some
from ..files.frames import Input, as_input, location_of
from ..formats.metadata import read_costs
from ..pool.writing import Change

Costs: TypeAlias = "Input | Mapping[str, float]"

#: The unit in which ``run`` times models.
MILLISECONDS = "ms"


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


def store_costs(change: Change, costs: Mapping[str, float], unit: str | None) -> list[str]:
    """Store imported costs, and return notices. Without ``unit``, the pool keeps its own."""
    before = change.pool
    earlier = {name: before.record(name).cost for name in before.models}
    kept = [name for name, cost in earlier.items() if cost is not None and name not in costs]
    change.set_costs(costs)
    if unit is not None:
        change.set_cost_unit(unit)
    if not before.cost_unit:
        return []
    if unit is None and any(earlier[name] not in (None, cost) for name, cost in costs.items()):
        return [
            f"The new costs are taken to be in {before.cost_unit}, like the old. --cost-unit changes that."
        ]
    if unit and unit != before.cost_unit and kept:
        return [
            f"The costs of {some(kept)} were in {before.cost_unit}. They now count as {unit}, unconverted."
        ]
    return []


def record_milliseconds(change: Change, timed: str) -> list[str]:
    """Record the unit of the cost that ``run`` measured, unless other models' costs have another."""
    pool = change.pool
    others = [name for name in pool.models if name != timed and pool.record(name).cost is not None]
    if pool.cost_unit in (None, MILLISECONDS) or not others:
        change.set_cost_unit(MILLISECONDS)
        return []
    return [
        f"The cost of {timed} is in {MILLISECONDS}, but the pool's costs are in {pool.cost_unit}. Give it in "
        f"that unit with: select-team import --pool {pool.argument} --costs FILE"
    ]
