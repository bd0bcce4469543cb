"""Notices about models, worded once for all the models that share a cause."""

from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    """
    Attributes:
        text: What to say if it concerns this model alone.
        shared: What to say of several, without any one's figures. None if that is ``text`` too.
        figure: What then follows this model's name.
    """

    model: str
    text: str
    shared: str | None = None
    figure: str = ""


def merged(problems: Iterable[Problem]) -> list[str]:
    """One notice for each cause. It starts with the names of the models."""
    by_cause: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_cause.setdefault(problem.shared or problem.text, []).append(problem)
    notices = []
    for shared, (first, *rest) in by_cause.items():
        names = (f"{p.model} ({p.figure})" if p.figure else p.model for p in (first, *rest))
        notices.append(f"{', '.join(names)}: {shared}" if rest else f"{first.model}: {first.text}")
    return notices
