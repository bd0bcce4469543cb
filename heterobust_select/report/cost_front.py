"""The page's chart of what more cost can buy, zoomed to the choices and with its points labelled."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup

from ..analysis.result import Report
from ..analysis.rows import TeamRow
from ..scoring.metric import metric_named
from ..search.constraints import pareto_front
from . import svg, wording
from .charts import MOST_POINTS
from .choices import Headlines, choices, identity
from .labels import Label, place_labels
from .svg import Axis, Frame

_CHOICE_RADIUS, _FRONT_RADIUS = 10, 4.5
# In characters. Longer names would crowd the chart, and are left to the tips.
_LONGEST_CHOICE_NAME, _LONGEST_NAME = 80, 50
# With fewer choices than this, the best points of the front make up the range that is shown.
_FEWEST_IN_VIEW = 3
# More room below and above the choices, as a share of their range. Labels go above.
_BELOW, _ABOVE = 0.12, 0.04
_LEGEND = (("other", "team"), ("single", "one model"), ("cascade square", "cascade"))


class _Mark(NamedTuple):
    """A team or a model. ``label`` is that of its ``Choice``, or empty."""

    cost: float
    value: float
    members: list[str]
    name: str
    tip: str
    is_cascade: bool = False
    label: str = ""

    @property
    def kind(self) -> str:
        return "cascade square" if self.is_cascade else "single" if len(self.members) == 1 else "other"


class CostFront:
    """Each team is drawn once, as its headline row. The team in use is left out: it may have been fitted on
    the selection images, which would flatter it here."""

    def __init__(self, report: Report) -> None:
        self._report, self._sign, headlines = report, metric_named(report.metric).sign, Headlines(report)
        marks: dict[Hashable, _Mark] = {}
        for model in report.models:
            cost = (model.cost or 0) if wording.has_costs(report) else 1
            tip = f"{model.name}\n{wording.price(report, cost)}; alone"
            marks[model.name,] = _Mark(cost, model.value, [model.name], model.name, tip)
        leading = [*(row for row in report.teams if row.pareto_cost), *headlines.rows()]
        for row in (*report.teams[:MOST_POINTS], *leading):
            marks[identity(row)] = self._mark(headlines.of(row), headlines.letter(row))
        keys = [*map(identity, leading), *((model.name,) for model in report.models if model.pareto_cost)]
        allowed = [marks[key] for key in dict.fromkeys(keys)]
        on_front = pareto_front([self._sign * m.value for m in allowed], [m.cost for m in allowed])
        self._front = sorted(mark for mark, is_on in zip(allowed, on_front, strict=True) if is_on)
        self._choices = [self._mark(choice.row, choice.label) for choice in choices(report) if choice.file]
        self._marks = list(marks.values())
        self._x, self._y = self._zoomed_axes()
        #: How many teams and models lie beyond the axes.
        self.out_of_view = sum(not (self._x.holds(m.cost) and self._y.holds(m.value)) for m in self._marks)

    def _mark(self, row: TeamRow, label: str) -> _Mark:
        cost, tip = wording.cost_or_size(self._report, row) or 0, wording.about_team(self._report, row)
        return _Mark(cost, row.value, row.members, row.name, tip, bool(row.stages), label)

    def _zoomed_axes(self) -> tuple[Axis, Axis]:
        report, shown = self._report, list(self._choices)
        shown += [m for m in self._marks if m.members == report.baselines["best_single"].members]
        if report.cascade:
            shown += [self._mark(report.cascade.team, ""), self._mark(report.cascade.fixed, "")]
        if len(self._choices) < _FEWEST_IN_VIEW:
            shown += self._front[-_FEWEST_IN_VIEW:]
        if len({mark.name for mark in shown}) == 1:
            shown = self._marks
        x = Axis.of_costs(wording.cost_title(report), [mark.cost for mark in shown])
        y = Axis.around(f"{wording.unit(report)} on selection images", [mark.value for mark in shown])
        worse, better = _BELOW * (y.high - y.low), _ABOVE * (y.high - y.low)
        below, above = (worse, better) if self._sign > 0 else (better, worse)
        if not wording.has_costs(report):
            x = x._replace(is_whole=True)
        return x, y._replace(low=y.low - below, high=y.high + above)

    def draw(self, width: int) -> Markup:
        frame = Frame(self._x, self._y, width, height=330)
        front = [mark for mark in self._front if frame.holds(mark.cost, mark.value) and not mark.label]
        others = [m for m in self._marks if frame.holds(m.cost, m.value) and not m.label and m not in front]
        kinds = {mark.kind for mark in (*front, *others)}
        parts = svg.legend([("front line", "front"), *(entry for entry in _LEGEND if entry[0] in kinds)])
        steps = list(self._steps(frame))
        parts.append(svg.line(steps, "front"))
        parts += [_marker(frame, mark, on_front=False) for mark in others]
        parts += [_marker(frame, mark, on_front=True) for mark in front]
        for mark in reversed(self._choices):
            at = frame.at(mark.cost, mark.value)
            kind = "recommended" if mark is self._choices[0] else "alternative"
            parts.append(svg.dot(at, kind, mark.tip, _CHOICE_RADIUS))
            parts.append(svg.text(at, mark.label, "middle", f"letter on-{kind}"))
        if width > svg.NARROW:  # On a phone, a name would reach across several points.
            dots = [frame.at(mark.cost, mark.value) for mark in others]
            parts += place_labels(list(self._labels(frame, front)), frame.edges, steps, dots)
        return frame.draw(f"{self._y.title} against {self._x.title}", parts)

    def _steps(self, frame: Frame) -> Iterator[svg.Point]:
        """The best that each cost can buy, from where the front comes into view."""
        for before, mark in pairwise(self._front):
            if frame.holds(mark.cost, mark.value):
                if frame.y.holds(before.value):
                    yield frame.at(before.cost, before.value)
                yield frame.at(mark.cost, before.value)
                yield frame.at(mark.cost, mark.value)

    def _labels(self, frame: Frame, front: Sequence[_Mark]) -> Iterator[Label]:
        """A choice with a long name has only its letter. The table above names it."""
        for mark in self._choices:
            text = f"{mark.label}: {mark.name}" if len(mark.name) <= _LONGEST_CHOICE_NAME else ""
            yield Label(frame.at(mark.cost, mark.value), _CHOICE_RADIUS, text, is_essential=True)
        for mark in reversed(front):
            name = self._short_name(mark)
            text = name if len(name) <= _LONGEST_NAME else ""
            yield Label(frame.at(mark.cost, mark.value), _FRONT_RADIUS, text, is_essential=False)

    def _short_name(self, mark: _Mark) -> str:
        """Such as ``B + yolo``, where it is a choice with one more member."""
        for choice in self._choices:
            added = set(mark.members) - set(choice.members)
            are_fixed_teams = len(choice.members) > 1 and not (mark.is_cascade or choice.is_cascade)
            has_one_more = len(added) == 1 and len(mark.members) == len(choice.members) + 1
            if are_fixed_teams and has_one_more:
                return f"{choice.label} + {added.pop()}"
        return mark.name


def _marker(frame: Frame, mark: _Mark, on_front: bool) -> Markup:
    at = frame.at(mark.cost, mark.value)
    if mark.is_cascade:
        return svg.square(at, mark.kind, mark.tip)
    if mark.kind == "single":
        return svg.dot(at, mark.kind, mark.tip, _FRONT_RADIUS)
    return svg.dot(at, "marked", mark.tip, _FRONT_RADIUS) if on_front else svg.dot(at, mark.kind, mark.tip)
