"""Placing names beside a chart's points, so that none covers another, a labelled point or a line."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup

from . import svg
from .svg import CHARACTER, FONT, Point
from .text import printable

_LINE = FONT + 3
#: Left, top, right and bottom, in pixels.
Box = tuple[float, float, float, float]


class Label(NamedTuple):
    """``radius`` is that of its point's marker, and ``kind`` its CSS class."""

    at: Point
    radius: float
    text: str
    kind: str


def place_labels(labels: Sequence[Label], edges: Box, line: Sequence[Point]) -> list[Markup]:
    """Earlier labels have first pick. One that finds no room is left out: its point still has a tip."""
    taken = [(x - radius, y - radius, x + radius, y + radius) for (x, y), radius, _, _ in labels]
    taken += [(min(a, c), min(b, d), max(a, c), max(b, d)) for (a, b), (c, d) in pairwise(line)]
    parts = []
    for label in filter(lambda label: label.text, labels):
        for lines, box, anchor in _places(label):
            if _within(box, edges) and not any(_overlap(box, other) for other in taken):
                taken.append(box)
                x = {"start": box[0], "middle": (box[0] + box[2]) / 2, "end": box[2]}[anchor]
                for i, words in enumerate(lines):
                    parts.append(
                        svg.text((x, box[1] + (i + 0.5) * _LINE), words, anchor, f"label {label.kind}")
                    )
                break
    return parts


def _places(label: Label) -> Iterator[tuple[list[str], Box, str]]:
    """Around the point: on one line, then on two, then with a line for each member. Up and to the left
    comes first, since nothing lies beyond a front."""
    names = printable(label.text).replace("\n", " ").replace(" + ", "\n+ ").replace(", then ", ",\nthen ")
    words, (x, y), gap = names.split("\n"), label.at, label.radius + 3
    half = (len(words) + 1) // 2
    for groups in ([words], [words[:half], words[half:]], [[word] for word in words]):
        lines = [" ".join(group) for group in groups if group]
        width, height = CHARACTER * max(map(len, lines)), _LINE * len(lines)
        before, after = (x - gap - width, "end"), (x + gap, "start")
        above, level, below = y - gap - height, y - height / 2, y + gap
        for (left, anchor), top in (
            (before, level),
            (before, y - 1 - height),
            ((x + label.radius - width, "end"), above),
            ((x - width / 2, "middle"), above),
            ((x - label.radius, "start"), above),
            (after, level),
            (after, y + 2),
            ((x - label.radius, "start"), below),
            ((x + label.radius - width, "end"), below),
        ):
            yield lines, (left, top, left + width, top + height), anchor


def _within(box: Box, edges: Box) -> bool:
    return edges[0] <= box[0] and edges[1] - _LINE / 2 <= box[1] and box[2] <= edges[2] and box[3] <= edges[3]


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
