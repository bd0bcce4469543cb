"""Inline SVG for the pages' charts: elements, axes, legends and labels. ``charts.css`` colours them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup, escape

from .text import one_line

#: In pixels: the type's size, and a mean character's width in the widest of the usual system fonts.
FONT, CHARACTER = 12, 7.0
#: A chart's width in one of the page's two columns or on a phone, and across the page.
NARROW, WIDE = 400, 1040
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 14, 30, 42
_PIXELS_PER_X_TICK, _PIXELS_PER_Y_TICK = 80, 50
# Costs that span more than this factor go on a logarithmic axis.
_WIDEST_LINEAR_SPAN = 5

Point = tuple[float, float]
_LINE_HEIGHT = FONT + 3
# How far a label keeps from the middle of another point.
_DOT = 5
#: Left, top, right and bottom, in pixels.
PixelArea = tuple[float, float, float, float]


def element(tag: str, *content: str, kind: str = "", tip: str = "", **attributes: str | float) -> Markup:
    """Text is escaped. ``kind`` is the CSS class, and ``tip`` what ``page.js`` shows on hover."""
    named = {name.replace("_", "-"): value for name, value in attributes.items()}
    written = "".join(
        f' {name}="{escape(value) if isinstance(value, str) else format(round(value, 1), "g")}"'
        for name, value in ({"class": kind, "data-tip": tip} | named).items()
        if value != ""
    )
    return Markup(f"<{tag}{written}>{''.join(map(escape, content))}</{tag}>")


def picture(width: float, height: float, description: str, parts: Iterable[Markup]) -> Markup:
    box = f"0 0 {width:g} {height:g}"
    return element("svg", *parts, kind="chart", viewBox=box, role="img", aria_label=description)


def text(at: Point, words: str, anchor: str = "start", kind: str = "") -> Markup:
    """One line, whose middle is at the height of ``at``."""
    return element("text", words, kind=kind, x=at[0], y=at[1] + FONT / 3, text_anchor=anchor)


def line(points: Iterable[Point], kind: str) -> Markup:
    return element("polyline", kind=kind, points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points))


def dot(at: Point, kind: str, tip: str = "", radius: float = 3) -> Markup:
    return element("circle", kind=kind, tip=tip, cx=at[0], cy=at[1], r=radius)


def box(corner: Point, opposite: Point, kind: str, tip: str = "", fill: str = "") -> Markup:
    (left, right), (top, bottom) = map(sorted, zip(corner, opposite, strict=True))
    size = {"width": right - left, "height": bottom - top}
    return element("rect", kind=kind, tip=tip, x=left, y=top, fill=fill, **size)


def square(at: Point, kind: str, tip: str = "", radius: float = 3.5) -> Markup:
    """A marker that differs from a dot in more than colour."""
    return box((at[0] - radius, at[1] - radius), (at[0] + radius, at[1] + radius), kind, tip)


def shortened(name: str, most: int) -> str:
    """On one line, and without its middle if it has more than ``most`` characters."""
    name = one_line(name)
    return name if len(name) <= most else f"{name[: (most - 1) // 2]}…{name[-(most // 2) :]}"


def legend(entries: Sequence[tuple[str, str]]) -> list[Markup]:
    """A row above the plot, of (CSS class, label). The class ends in the marker's shape."""
    parts, x = [], 10.0
    for kind, label in entries:
        if kind.endswith("line"):
            parts.append(line([(x - 6, 10), (x + 6, 10)], kind))
        else:
            parts.append((square if kind.endswith("square") else dot)((x, 10), kind, radius=4))
        parts.append(text((x + 10, 10), label))
        x += 26 + CHARACTER * len(label)
    return parts


class Axis(NamedTuple):
    """``form`` is the ticks' format. By default they have the digits that they need."""

    title: str
    low: float
    high: float
    is_log: bool = False
    is_whole: bool = False
    form: str = ",.6g"

    @classmethod
    def around(cls, title: str, values: Sequence[float], margin: float = 0.08) -> "Axis":
        """A little wider than the values."""
        low, high = min(values), max(values)
        padding = margin * (high - low) or 0.05 * abs(high) or 1.0
        return cls(title, low - padding, high + padding)

    @classmethod
    def of_costs(cls, title: str, costs: Sequence[float]) -> "Axis":
        low, high = min(costs), max(costs)
        if low > 0 and high > _WIDEST_LINEAR_SPAN * low:
            padding = (high / low) ** 0.08
            return cls(f"{title}, on a log scale", low / padding, high * padding, is_log=True)
        return cls.around(title, costs)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def ticks(self, most: int) -> list[float]:
        """Round numbers."""
        if self.is_log:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            for digits in ((1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
                ticks = list(filter(self.holds, (d * 10.0**power for power in decades for d in digits)))
                if len(ticks) <= most:
                    break
            return ticks[:: math.ceil(len(ticks) / most) or 1]
        least = max((self.high - self.low) / most, 1 if self.is_whole else 0)
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(digit * decade for digit in (1, 2, 5, 10) if digit * decade >= least)
        return [i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


@dataclass(frozen=True)
class Chart:
    """Two axes in a chart of this size."""

    x: Axis
    y: Axis
    width: int = NARROW
    height: int = 290

    @property
    def edges(self) -> PixelArea:
        """Of the plotted area."""
        return _LEFT, _TOP, self.width - _RIGHT, self.height - _BOTTOM

    def holds(self, x: float, y: float) -> bool:
        return self.x.holds(x) and self.y.holds(y)

    def at(self, x: float, y: float) -> Point:
        """In pixels. What lies beyond an edge is put on it."""
        left, top, right, bottom = self.edges
        across = self.x.share(min(max(x, self.x.low), self.x.high))
        up = self.y.share(min(max(y, self.y.low), self.y.high))
        return left + across * (right - left), bottom - up * (bottom - top)

    def draw(self, description: str, parts: Iterable[Markup]) -> Markup:
        left, top, right, bottom = self.edges
        axes = [line([(left, bottom), (right, bottom)], "axis")]
        for tick in self.x.ticks(int(right - left) // _PIXELS_PER_X_TICK + 1):
            x, _ = self.at(tick, self.y.low)
            axes.append(line([(x, bottom), (x, bottom + 4)], "axis"))
            axes.append(text((x, bottom + 13), format(tick, self.x.form), "middle", "tick"))
        for tick in self.y.ticks(int(bottom - top) // _PIXELS_PER_Y_TICK + 2):
            _, y = self.at(self.x.low, tick)
            axes.append(line([(left, y), (right, y)], "grid"))
            axes.append(text((left - 5, y), format(tick, self.y.form), "end", "tick"))
        axes.append(text(((left + right) / 2, self.height - 9), self.x.title, "middle"))
        upright = text((-(top + bottom) / 2, 8), self.y.title, "middle")
        axes.append(element("g", upright, transform="rotate(-90)"))
        return picture(self.width, self.height, description, [*axes, *parts])


def bar(value: float, low: float | None, high: float | None, span: tuple[float, float]) -> Markup:
    """For a table's cell: a bar from 0 to ``value`` with its interval, on a scale that covers ``span``."""
    axis = Axis.around("", [0, *span], margin=0.02)

    def across(start: float, end: float, kind: str, top: int = 8, bottom: int = 8) -> Markup:
        x1, x2 = (f"{axis.share(x):.1%}" for x in (start, end))
        return element("line", kind=kind, x1=x1, x2=x2, y1=top, y2=bottom)

    parts = [across(0, value, "rise" if value >= 0 else "fall"), across(0, 0, "axis", 0, 16)]
    if low is not None and high is not None and low < high:
        parts += [across(low, high, "whisker"), *(across(x, x, "whisker", 4, 12) for x in (low, high))]
    return element("svg", *parts, kind="bar", aria_hidden="true")


class Label(NamedTuple):
    """``radius`` is that of its point's marker."""

    at: Point
    radius: float
    text: str


def place_labels(
    labels: Sequence[Label], edges: PixelArea, line: Sequence[Point], dots: Sequence[Point]
) -> list[Markup]:
    """Names beside their points, so that none covers another, a point or the line.

    Earlier labels have first pick. One that finds no room is left out: its point still has a tip.
    """
    taken = [(x - radius, y - radius, x + radius, y + radius) for (x, y), radius, _ in labels]
    taken += [(x - _DOT, y - _DOT, x + _DOT, y + _DOT) for x, y in dots]
    taken += [(min(a, c), min(b, d), max(a, c), max(b, d)) for (a, b), (c, d) in pairwise(line)]
    parts = []
    for label in labels:
        for place in _places(label):
            if _within(place.box, edges) and not any(_overlap(place.box, other) for other in taken):
                taken.append(place.box)
                parts += place.drawn()
                break
    return parts


class _Place(NamedTuple):
    lines: list[str]
    box: PixelArea
    anchor: str

    def drawn(self) -> list[Markup]:
        left, top, right, _ = self.box
        x = {"start": left, "middle": (left + right) / 2, "end": right}[self.anchor]
        return [
            text((x, top + (i + 0.5) * _LINE_HEIGHT), words, self.anchor, "label")
            for i, words in enumerate(self.lines)
        ]


def _places(label: Label) -> Iterator[_Place]:
    """Around the point: on one line, then on two. Up and left come first: a front is clear there."""
    names = one_line(label.text).replace(" + ", "\n+ ").replace(", then ", ",\nthen ")
    words = names.split("\n")
    x, y = label.at
    gap = label.radius + 3
    half = (len(words) + 1) // 2
    for groups in ([words], [words[:half], words[half:]]):
        lines = [" ".join(group) for group in groups if group]
        width, height = CHARACTER * max(map(len, lines)), _LINE_HEIGHT * len(lines)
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


def _within(box: PixelArea, edges: PixelArea) -> bool:
    left, top, right, bottom = edges
    return left <= box[0] and top - _LINE_HEIGHT / 2 <= box[1] and box[2] <= right and box[3] <= bottom


def _overlap(a: PixelArea, b: PixelArea) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
