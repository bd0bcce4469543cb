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
    from ..api.info import describe_pool, list_pools
    from ..report.pools import show_pool, show_pools

    if as_json:
        print_json({"pools": list_pools()} if pool is None else describe_pool(pool))
    elif pool is None:
        show_pools(console(), list_pools())
    else:
        show_pool(console(), describe_pool(pool))
