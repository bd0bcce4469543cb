"""The self-contained HTML pages."""

from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from pickle import UnpicklingError
from typing import TYPE_CHECKING

import platformdirs
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from ..analysis.result import PruningReport, Report
from ..analysis.rows import cost_text
from ..data.display import number
from ..data.errors import count
from ..scoring.metric import metric_named
from . import charts, decision, pruning_wording, svg, wording
from .choices import Headlines, choices, notices
from .cost_front import CostFront
from .photos import Crops

if TYPE_CHECKING:
    pass

#: Longer tables are cut, so that a page stays under 5 MB. teams.csv and report.json are whole.
MOST_ROWS = 2000


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling takes longer than filling a page in. A cache that fails only means compiling again."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        bytecode_cache=_CompiledTemplates(
            str(platformdirs.user_cache_path("heterobust-select") / "templates")
        ),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, count=count, number=number, most_rows=MOST_ROWS)
    environment.globals.update(charts=charts, decision=decision, svg=svg, cost_text=cost_text)
    return environment


def _about(report: Report | PruningReport) -> dict[str, object]:
    """What every template may use: the report, and the words and number formats of its metric."""
    metric = metric_named(report.metric)
    return {
        "r": report,
        "unit": metric.label,
        "case": wording.case(report),
        "boxes": wording.is_about_boxes(report),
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
    return _templates().get_template("prune.html").render(**_about(report), pruning_wording=pruning_wording)
