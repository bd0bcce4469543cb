"""Matching one list of class names to another, such as ImageNet's, which has synonyms and repeats."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping

from .names import class_key

_NUMBER_ADDED = re.compile(r" \(-?[0-9]+\)$")


def distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """A name that several classes share gets each one's number: ``crane (134)`` and ``crane (517)``."""
    times = Counter(names.values())
    return {number: name if times[name] == 1 else f"{name} ({number})" for number, name in names.items()}


def _synonyms(name: str) -> list[str]:
    return [class_key(part) for part in _NUMBER_ADDED.sub("", name).split(",") if part.strip()]


#: What two classes must have in common, from the surest evidence to the weakest.
_EVIDENCE: tuple[Callable[[int, str], Iterable[Hashable]], ...] = (
    lambda number, name: [name],
    lambda number, name: [class_key(name)],
    lambda number, name: [(number, synonym) for synonym in _synonyms(name)],
    lambda number, name: _synonyms(name)[:1],
    lambda number, name: _synonyms(name),
)


def match_names(own: Mapping[int, str], others: Mapping[int, str]) -> dict[int, int]:
    """The number among ``others`` of each own class that has exactly one counterpart there."""
    matched: dict[int, int] = {}
    for marks in _EVIDENCE:
        taken, holders = set(matched.values()), defaultdict(set)
        for number in others.keys() - taken:
            for mark in marks(number, others[number]):
                holders[mark].add(number)
        fitting = {
            number: set[int]().union(*(holders.get(mark, ()) for mark in marks(number, name)))
            for number, name in own.items()
            if number not in matched
        }
        claims = Counter(other for found in fitting.values() for other in found)
        matched |= {
            number: min(found) for number, found in fitting.items() if len(found) == 1 == claims[min(found)]
        }
    return matched
