"""The self-contained HTML pages."""

from collections.abc import Callable
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..analysis.result import Provenance, PruningReport, Report
from ..data.errors import count
from ..metrics.by_name import metric_named
from . import canvas, plots, wording
from .text import number

if TYPE_CHECKING:
    from .photos import Pictures

#: Longer tables are cut, so that a page stays under 5 MB. teams.csv and report.json are whole.
MOST_ROWS = 2000
_PIXELS_PER_INCH = 96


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


class _Chart(NamedTuple):
    url: str
    width: int
    height: int


def _plotter(result: Provenance) -> Callable[[str], _Chart]:
    def plot(name: str) -> _Chart:
        figure = getattr(plots, name)(result)
        width, height = (round(_PIXELS_PER_INCH * side) for side in figure.get_size_inches())
        return _Chart(canvas.data_url(figure), width, height)

    return plot


def _about(report: Provenance) -> dict[str, object]:
    """What every template may use: the report, and the words and number formats of its metric."""
    metric = metric_named(report.metric)
    formats = {
        "plain": f".{metric.digits}f",
        "signed": f"+.{metric.digits}f",
        "higher_is_better": metric.sign > 0,
    }
    return {
        "r": report,
        "unit": metric.label,
        "case": wording.case(report),
        "boxes": wording.is_about_boxes(report),
        **formats,
    }


def report_page(report: Report, pictures: "Pictures | None" = None) -> str:
    command = wording.deploy_command(report, PurePath("team.json"))
    page = _templates().get_template("report.html")
    return page.render(**_about(report), plot=_plotter(report), pictures=pictures, command=command)


def pruning_page(report: PruningReport) -> str:
    return _templates().get_template("prune.html").render(**_about(report), plot=_plotter(report))
