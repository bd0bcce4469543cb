"""``select-team info``."""

from typing import Annotated

import typer

from ..report.text import console
from .console import JsonOption, print_json


def command(
    pool: Annotated[str | None, typer.Option(help="A pool's name or path. Default: list the pools.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the pools, or check the health of one."""
    from ..pool.stored import StoredPool
    from ..report.summaries import show_pool, show_pools
    from ..search.overview import describe_pool, list_pools

    result = {"pools": list_pools()} if pool is None else describe_pool(StoredPool.open(pool))
    if as_json:
        print_json(result)
    else:
        (show_pools if pool is None else show_pool)(console(), result)
