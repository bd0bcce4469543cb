"""Which of a report's warnings bear on the decision."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..analysis.result import Provenance, PruningReport, Report
from .choices import choices


class Notices(NamedTuple):
    """``others`` are about models that are in none of the choices. ``first`` are all the rest."""

    first: list[str]
    others: list[str]


def notices(report: Report | PruningReport) -> Notices:
    if isinstance(report, PruningReport):
        return _divided(report, report.keep, [model.name for model in report.drop])
    members = {name for choice in choices(report) for name in choice.row.members}
    return _divided(report, members, [model.name for model in report.models if model.name not in members])


def _divided(report: Provenance, members: Iterable[str], others: Iterable[str]) -> Notices:
    """A warning about models starts with a list of their names. In doubt, a warning comes first."""
    after_a_name = (": ", ", ", " (", " and ")
    starts = tuple(name + after for name in others for after in after_a_name)
    listed = "|".join(map(re.escape, members))
    names_a_member = re.compile(rf"(?:^|, | and )(?:{listed})(?:[:,]| \(| and | hold | look )")
    result = Notices([report.sample_note] if report.sample_note else [], [])
    for text in report.warnings:
        is_about_others = text.startswith(starts) and not names_a_member.search(text)
        (result.others if is_about_others else result.first).append(text)
    return result
