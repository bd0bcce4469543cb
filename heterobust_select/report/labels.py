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
    """``radius`` is that of its point's marker. An essential label may take two lines and cover points."""

    at: Point
    radius: float
    text: str
    is_essential: bool


def place_labels(
    labels: Sequence[Label], edges: Box, line: Sequence[Point], dots: Sequence[Point]
) -> list[Markup]:
    """Earlier labels have first pick. One that finds no room is left out: its point still has a tip."""
    taken = [(x - radius, y - radius, x + radius, y + radius) for (x, y), radius, _, _ in labels]
    taken += [(min(a, c), min(b, d), max(a, c), max(b, d)) for (a, b), (c, d) in pairwise(line)]
    parts = []
    for label in filter(lambda label: label.text, labels):
        free = [
            place
            for place in _places(label)
            if _within(place.box, edges) and not any(_overlap(place.box, other) for other in taken)
        ]
        clear = (place for place in free if not any(_overlap(place.box, (*dot, *dot)) for dot in dots))
        if place := next(clear, free[0] if free and label.is_essential else None):
            taken.append(place.box)
            parts += place.drawn("label" if label.is_essential else "label tick")
    return parts


class _Place(NamedTuple):
    lines: list[str]
    box: Box
    anchor: str

    def drawn(self, kind: str) -> list[Markup]:
        left, top, right, _ = self.box
        x = {"start": left, "middle": (left + right) / 2, "end": right}[self.anchor]
        return [
            svg.text((x, top + (i + 0.5) * _LINE), words, self.anchor, kind)
            for i, words in enumerate(self.lines)
        ]


def _places(label: Label) -> Iterator[_Place]:
    """Around the point: on one line, then on two. Up and left come first: a front is clear there."""
    names = printable(label.text).replace("\n", " ").replace(" + ", "\n+ ").replace(", then ", ",\nthen ")
    words, (x, y), gap = names.split("\n"), label.at, label.radius + 3
    half = (len(words) + 1) // 2
    for groups in ([words], [words[:half], words[half:]]) if label.is_essential else ([words],):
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
            yield _Place(lines, (left, top, left + width, top + height), anchor)


def _within(box: Box, edges: Box) -> bool:
    return edges[0] <= box[0] and edges[1] - _LINE / 2 <= box[1] and box[2] <= edges[2] and box[3] <= edges[3]


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
