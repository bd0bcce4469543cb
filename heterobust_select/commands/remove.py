"""``select-team remove``."""

from typing import Annotated

import typer

from ..data.errors import count
from ..report.text import console, say
from .console import JsonOption, PoolOption, print_json


def command(
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="The models to drop.")],
    pool: PoolOption,
    as_json: JsonOption = False,
) -> None:
    """Drop models from a pool."""
    from ..pool.stored import StoredPool
    from ..pool.writing import changing

    opened = StoredPool.open(pool)
    for name in names:
        opened.record(name)
    with changing(pool) as change:
        change.remove(names)
    removed, left = sorted(set(names)), change.pool.models
    if as_json:
        print_json({"removed": removed, "models": left})
    else:
        say(console(), f"Removed {', '.join(removed)}. The pool has {count(len(left), 'model')} left.")
