"""How the result of ``diversity`` is shown."""

from collections.abc import Iterator
from itertools import groupby
from math import inf

from rich.console import Console

from ..data.display import number
from ..data.errors import count
from ..diversity.survey import DiversityReport
from ..tasks import TASKS
from .text import paragraph, say, table

# The field behind each column, and its heading.
_TEAM_COLUMNS = {
    "focal_pairwise": "focal\npair",
    "focal_nonpairwise": "focal\nnon-pair",
    "raw_nonpairwise": "raw\nnon-pair",
    "majority_error": "vote\nerror",
    "good": "good",
    "bad": "bad",
}
_PAIR_COLUMNS = {
    "q": "Q",
    "rho": "rho",
    "kappa": "kappa",
    "disagreement": "dis-\nagree",
    "double_fault": "double\nfault",
    "error": "error",
}


def diversity_headline(report: DiversityReport) -> str:
    case = TASKS[report.task].case
    return f"{count(len(report.models), 'model')} on {count(report.objects, case)}"


def diversity_tables(report: DiversityReport, top: int) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The headings and rows of each size's most diverse teams, and of the most alike pairs."""

    def cells(names: list[str], row: object, columns: dict[str, str]) -> list[str]:
        return [", ".join(names), *(number(getattr(row, field), ".3f") for field in columns)]

    for size, teams in groupby(report.teams, key=lambda team: len(team.members)):
        rows = [cells(team.members, team, _TEAM_COLUMNS) for team in list(teams)[:top]]
        yield [f"most diverse teams of {size}", *_TEAM_COLUMNS.values()], rows
    pairs = sorted(report.pairs, key=lambda pair: inf if pair.kappa is None else -pair.kappa)
    yield (
        ["most alike pairs", *_PAIR_COLUMNS.values()],
        [cells([p.a, p.b], p, _PAIR_COLUMNS) for p in pairs[:top]],
    )


def show_diversity(out: Console, report: DiversityReport, top: int) -> None:
    paragraph(out, f"{diversity_headline(report)}.")
    for headers, rows in diversity_tables(report, top):
        say(out)
        out.print(table(headers, rows))
    say(out)
    paragraph(out, "Focal scores compare teams of one size only. --json has every team and pair.", "dim")
