"""What a report shows: the choices, their commands, the shortlist, and which warnings come first."""

import re
import shlex
from math import inf
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from msgspec.structs import asdict

from ..analysis.figures import cost_or_size
from ..analysis.result import PruningReport, Report, ShortlistedTeam, TeamRow
from ..analysis.verdict import Choice, has_views, instruction, is_best_single, offered, verdict
from ..inference.spec import Spec
from ..tasks import TASKS
from ..teams.teamfile import TeamRecord


def choices(report: Report) -> list[Choice]:
    """Those that are offered, and the model to run if it is none of them."""
    return list({choice.label: choice for choice in (*offered(report), instruction(report).choice)}.values())


def reasons(report: Report) -> list[str]:
    """The verdict after its instruction. That of an earlier release is worded anew."""
    headline = f"{instruction(report).text}. "
    first, *others = report.verdict if report.verdict[0].startswith(headline) else verdict(report)
    return [first.removeprefix(headline), *others]


def is_same_team(row: TeamRow, other: TeamRow) -> bool:
    """A cascade at another mean cost is another team."""
    return (row.members, row.stages, row.cost) == (other.members, other.stages, other.cost)


def letter(report: Report, row: TeamRow) -> str:
    """Empty unless the team is one of the choices."""
    return next((c.label for c in offered(report) if c.file and is_same_team(c.row, row)), "")


def shortlist(report: Report) -> list[ShortlistedTeam]:
    """The report of an earlier release has only its choices in the form that would be deployed."""
    if report.shortlist:
        return report.shortlist
    rows = [choice.row for choice in offered(report) if choice.file]
    flags = {"pareto_cost": True, "is_top_k": False, "within_chance": False}
    ranked = ({**asdict(row), **flags, "rank": rank} for rank, row in enumerate(rows, 1))
    return [msgspec.convert(row, ShortlistedTeam) for row in ranked]


def is_passed_over(report: Report, row: ShortlistedTeam) -> bool:
    """Whether it scores above the recommendation, or above the front at its cost, by what may be luck."""
    cost = cost_or_size(report, row) or 0
    as_cheap = (other for other in report.shortlist if (cost_or_size(report, other) or 0) <= cost)
    front = [other.search_score or 0 for other in as_cheap if other.pareto_cost]
    return row.within_chance or (row.search_score or 0) > max(front, default=inf)


def without_a_search(report: Report) -> dict[str, TeamRow]:
    """What one would pick without it, by what that is called."""
    picks = {
        "best plain model" if has_views(report) else "best single model": report.baselines["best_single"]
    }
    for row in report.shortlist:
        if row.is_top_k and not is_best_single(report, row):
            picks[f"{len(row.members)} best {'views' if has_views(report) else 'models'}"] = row
    return picks


def fuse_command(report: Report, choice: Choice, team: TeamRecord | None) -> str:
    """To be run beside the team's file. No input or output is named like a file of the report."""
    ending = ".json" if TASKS[report.task].has_objects else ".csv"
    words = ["select-team", "fuse", "--team", str(choice.file), "--out", f"fused{ending}"]
    if team and team.needs_sizes:
        words += ["--sizes", "images"]
    if any(name.startswith("-") for name in choice.row.members):
        words.append("--")
    for name in choice.row.members:
        stem = re.sub(r"\W", lambda found: quote(found[0], safe=""), name)
        words.append(f"{name}=new_{stem}{ending}")
    return shlex.join(words)


def predict_command(choice: Choice, team: TeamRecord | None) -> str | None:
    """None unless the team's file says how to run every member."""
    if team is None or not all(member.runner for member in team.active_members):
        return None
    runs_code = any(msgspec.convert(member.runner, Spec).runs_code for member in team.active_members)
    trust = " --trust-code" if runs_code else ""
    return f"select-team predict --team {choice.file} --out predicted.csv{trust} images"


class Notices(NamedTuple):
    """A report's warnings. ``others`` are about models in none of the choices, and ``first`` is the rest."""

    first: list[str]
    others: list[str]


def notices(report: Report | PruningReport) -> Notices:
    """A warning that is not known to be about other models alone comes first."""
    if isinstance(report, PruningReport):
        members = set(report.keep)
    else:
        members = {name for choice in choices(report) for name in choice.row.members}
    result = Notices([report.sample_note] if report.sample_note else [], [])
    for text in report.warnings:
        about = report.models_by_warning.get(text)
        (result.others if about and members.isdisjoint(about) else result.first).append(text)
    return result
