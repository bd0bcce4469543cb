"""The self-contained HTML pages."""

from collections.abc import Callable
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..data.errors import count
from . import canvas, plots, wording
from .text import number
from .wording import Document

if TYPE_CHECKING:
    from .photos import Photos

#: Longer tables are cut, so that a page stays under 5 MB. teams.csv and report.json are whole.
MOST_ROWS = 2000


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, count=count, number=number, most_rows=MOST_ROWS)
    return environment


def _plotter(result: Document) -> Callable[[str], dict[str, Any]]:
    def plot(name: str) -> dict[str, Any]:
        figure = getattr(plots, name)(result)
        width, height = (round(96 * side) for side in figure.get_size_inches())
        return {"url": canvas.data_url(figure), "width": width, "height": height}

    return plot


def report_page(report: Document, photos: "Photos | None" = None) -> str:
    pictures = {}
    if photos and report["gallery"]:
        for kind in ("rescued", "lost"):
            pictures[kind] = list(filter(None, map(photos.picture, report["gallery"][kind])))
    command = wording.deploy_command(report, PurePath("team.json"))
    page = _templates().get_template("report.html")
    return page.render(r=report, plot=_plotter(report), pictures=pictures, command=command)


def pruning_page(result: Document) -> str:
    return _templates().get_template("prune.html").render(r=result, plot=_plotter(result))
