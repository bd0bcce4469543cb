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
    from ..api.pool import Pool

    opened = Pool.open(pool)
    opened.remove(*names)
    removed, left = sorted(set(names)), opened.models
    if as_json:
        print_json({"removed": removed, "models": left})
    else:
        say(console(), f"Removed {', '.join(removed)}. The pool has {count(len(left), 'model')} left.")
