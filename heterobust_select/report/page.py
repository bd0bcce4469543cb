"""The self-contained HTML pages."""

from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..analysis.result import PruningReport, Report, cost_text
from ..data.display import number
from ..data.errors import count
from ..scoring.metric import metric_named
from ..tasks import TASKS
from . import charts, svg, wording
from .charts import CostFront
from .choices import Headlines, choices, notices

if TYPE_CHECKING:
    from .photos import Crops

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
    environment.globals.update(charts=charts, svg=svg, cost_text=cost_text)
    return environment


def _about(report: Report | PruningReport) -> dict[str, object]:
    """What every template may use: the report, and the words and number formats of its metric."""
    metric = metric_named(report.metric)
    return {
        "r": report,
        "unit": metric.label,
        "case": TASKS[report.task].case,
        "has_objects": TASKS[report.task].has_objects,
        "plain": f".{metric.digits}f",
        "signed": f"+.{metric.digits}f",
        "higher_is_better": metric.sign > 0,
        "notices": notices(report),
    }


def report_page(report: Report, pictures: "Crops | None" = None) -> str:
    page = _templates().get_template("report.html")
    return page.render(
        **_about(report),
        choices=choices(report),
        headlines=Headlines(report),
        front=CostFront(report),
        held_out=wording.is_held_out(report),
        costs=wording.shows_costs(report),
        pictures=pictures,
        command=wording.deploy_command(report, PurePath("team.json")),
    )


def pruning_page(report: PruningReport) -> str:
    return _templates().get_template("prune.html").render(**_about(report))
