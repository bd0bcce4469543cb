"""The pages' charts, as inline SVG with tips, so that writing a page does not load matplotlib."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from ..analysis.result import CascadeSummary, PruningReport, Report, SizeSummary, TeamRow
from ..diversity.agreement import kappa_bound
from ..scoring.metric import metric_named
from ..search.space import pareto_front
from ..tasks import TASKS
from . import chart_data, svg, wording
from .chart_data import Datum
from .choices import Headlines, choices, identity
from .svg import Axis, Chart

#: The grid of pairs shows this many models, and a scatter plot this many points. The tables have more.
MOST_MODELS_IN_GRID, MOST_POINTS = 16, 1000
_LONGEST_NAME_IN_GRID = 20
_LIGHT, _DARK = np.array([240, 246, 251]), np.array([0, 62, 104])
_CHOICE_RADIUS, _FRONT_RADIUS = 10, 4.5
# In characters. Longer names would crowd the chart, and are left to the tips.
_LONGEST_CHOICE_NAME, _LONGEST_NAME = 80, 50
# With fewer choices than this, the best points of the front make up the range that is shown.
_FEWEST_IN_VIEW = 3
# More room below and above the choices, as a share of their range. Labels go above.
_BELOW, _ABOVE = 0.12, 0.04
_LEGEND = (("other", "team"), ("single", "one model"), ("cascade square", "cascade"))


def draw_diversity(report: Report, size: SizeSummary) -> Markup:
    """Focal diversity against the metric, for the teams of one size."""
    teams = chart_data.teams_by_diversity(report, size)[:MOST_POINTS]
    values = Axis.around(f"{wording.unit(report)}, fixed rule", [size.best.value, *(t.y for t in teams)])
    chart = Chart(Axis("focal diversity", -0.04, 1.04), values, height=230)
    parts = svg.legend([("other", "team"), ("marked square", "none is better and more diverse")])
    parts += _scatter(chart, _marked_last(teams))
    return chart.draw(f"Focal diversity against {wording.unit(report)}, for teams of {size.size}", parts)


def _marked_last(data: Sequence[Datum]) -> list[Datum]:
    return sorted(data, key=lambda datum: datum.is_marked)


def _scatter(chart: Chart, data: Sequence[Datum]) -> Iterator[Markup]:
    for x, y, name, is_marked in data:
        at = chart.at(x, y)
        yield svg.square(at, "marked", name) if is_marked else svg.dot(at, "other", name)


def draw_failing_together(report: Report) -> Markup:
    """The correlation of each pair's misses, for the recommended team's members and the best other models."""
    names, cells = chart_data.miss_correlations(report, MOST_MODELS_IN_GRID)
    labels = [f"{svg.shortened(name, _LONGEST_NAME_IN_GRID)} {i + 1}" for i, name in enumerate(names)]
    left, top = svg.CHARACTER * max(map(len, labels)) + 14, 18
    side = min((svg.NARROW - left) / len(names), 40)
    parts = []
    for i, label in enumerate(labels):
        middle = (i + 0.5) * side
        parts.append(svg.text((left - 5, top + middle), label, "end"))
        parts.append(svg.text((left + middle, 8), str(i + 1), "middle", "small"))
    for a, b, rho in cells[:MOST_POINTS]:
        tip = f"{names[a]} and {names[b]}\nrho {rho:.2f}"
        for row, column in ((a, b), (b, a)):
            x, y = left + column * side, top + row * side
            parts.append(svg.box((x, y), (x + side - 1, y + side - 1), "", tip, _shade(rho)))
    foot = top + len(names) * side + 10
    parts.append(svg.text((left - 5, foot + 6), "rho ≤ 0", "end", "tick"))
    for step, rho in enumerate(np.linspace(0, 1, 6)):
        x = left + 20 * step
        parts.append(svg.box((x, foot), (x + 20, foot + 12), "", fill=_shade(rho)))
    parts.append(svg.text((left + 125, foot + 6), "1", kind="tick"))
    return svg.picture(svg.NARROW, foot + 18, "The correlation of each pair's misses", parts)


def _shade(rho: float) -> str:
    return "#" + bytes((_LIGHT + max(rho, 0) * (_DARK - _LIGHT)).round().astype(int).tolist()).hex()


def draw_kappa_error(report: Report) -> Markup:
    """Each pair's agreement against its mean error, with the bound that no pair can pass."""
    pairs = _marked_last(chart_data.pairs_by_kappa(report))[-MOST_POINTS:]
    top = min(1.2 * max((pair.y for pair in pairs), default=0.5) + 0.02, 1.0)
    chart = Chart(Axis(chart_data.KAPPA_TITLE, -1, 1.04), Axis("mean error", 0, top))
    errors = np.linspace(0, top, 41)
    bound = list(map(chart.at, kappa_bound(errors).tolist(), errors.tolist()))
    parts = svg.legend([("other", "pair"), ("marked square", "pair in the team"), ("axis line", "bound")])
    parts += [svg.line([chart.at(-1, 0), *bound, chart.at(-1, top)], "band"), svg.line(bound, "axis")]
    parts += _scatter(chart, pairs)
    return chart.draw("Kappa against mean error, for each pair", parts)


def draw_voting_margins(report: Report) -> Markup:
    """The share of objects at each voting margin of the recommended team."""
    bars = chart_data.shares_by_margin(report)
    cases = f"{TASKS[report.task].case}s"
    half = 0.7 / (len(bars) - 1)
    chart = Chart(
        Axis(chart_data.MARGIN_TITLE, -1.05 - half, 1.05 + half),
        Axis(cases, 0, 1.08 * max(bar.y for bar in bars) or 1, form=".0%"),
    )
    parts = svg.legend([("single square", "majority misses"), ("marked square", "majority is right")])
    for margin, share, name, is_right in bars:
        corners = chart.at(margin - half, 0), chart.at(margin + half, share)
        parts.append(svg.box(*corners, "marked" if is_right else "single", f"{name}\n{share:.1%} of {cases}"))
    return chart.draw("The share at each voting margin", parts)


def draw_pruning(report: PruningReport) -> Markup:
    """The best value with each number of models, and the tolerance."""
    teams = chart_data.best_teams_by_size(report)
    enough, best = chart_data.tolerated_values(report)
    chart = Chart(
        Axis("models kept", teams[0].x - 0.3, teams[-1].x + 0.3, is_whole=True),
        Axis.around(wording.selection_title(report), [*(team.y for team in teams), enough, best]),
    )
    parts = svg.legend([("marked", "best team"), ("recommended", "kept"), ("band square", "tolerance")])
    parts.append(svg.box(chart.at(chart.x.low, enough), chart.at(chart.x.high, best), "band"))
    parts.append(svg.line((chart.at(team.x, team.y) for team in teams), "front"))
    for size, value, name, is_kept in teams:
        kind, radius = ("recommended", 7) if is_kept else ("marked", 4)
        parts.append(svg.dot(chart.at(size, value), kind, name, radius))
    return chart.draw(f"The best {wording.unit(report)} with each number of models", parts)


def draw_routing(report: Report, cascade: CascadeSummary) -> Markup:
    """The metric as more images go on: those that the first stage doubts most, or as many at random."""
    points = cascade.routing
    values = [value for point in points for value in (point.value, point.random_value)]
    chart = Chart(
        Axis("images that go on to the second stage", -0.03, 1.03, form=".0%"),
        Axis.around(f"{wording.unit(report)} on {wording.shown_on(report)}", values),
    )
    parts = svg.legend([("front line", "by doubt"), ("dashed line", "at random"), ("recommended", "its cut")])
    parts.append(svg.line((chart.at(point.share, point.random_value) for point in points), "dashed"))
    parts.append(svg.line((chart.at(point.share, point.value) for point in points), "front"))
    own = min(points, key=lambda point: abs(point.share - cascade.shown_share))
    for point in points:
        tip = (
            f"{point.share:.0%} go on, at a mean cost of {wording.price(report, point.cost)}\n"
            f"{wording.figure(report, point.value)} by doubt, "
            f"{wording.figure(report, point.random_value)} at random"
        )
        kind, radius = ("recommended", 7) if point is own else ("marked", 3.5)
        parts.append(svg.dot(chart.at(point.share, point.random_value), "other", tip))
        parts.append(svg.dot(chart.at(point.share, point.value), kind, tip, radius))
    return chart.draw("Routing by doubt against routing at random", parts)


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
    """The chart of what more cost can buy, zoomed to the choices and with its points labelled.

    Each team is drawn once, as its headline row. The team in use is left out: it may have been fitted on the
    selection images, which would flatter it here.
    """

    def __init__(self, report: Report) -> None:
        self._report = report
        self._sign = metric_named(report.metric).sign
        headlines = Headlines(report)
        models = chart_data.models_by_cost(report)
        marks: dict[Hashable, _Mark] = {
            (name,): _Mark(cost, value, [name], name, f"{name}\n{wording.price(report, cost)}; alone")
            for cost, value, name, _ in models
        }
        leading = [*(row for row in report.teams if row.pareto_cost), *headlines.rows()]
        for row in (*report.teams[:MOST_POINTS], *leading):
            marks[identity(row)] = self._mark(headlines.of(row), headlines.letter(row))

        # The report's front is of teams under the fixed rule. Tuning and learning move some of them past it.
        keys = [*map(identity, leading), *((model.name,) for model in models if model.is_marked)]
        allowed = [marks[key] for key in dict.fromkeys(keys)]
        on_front = pareto_front([self._sign * m.value for m in allowed], [m.cost for m in allowed])
        self._front = sorted(compress(allowed, on_front))
        self._choices = [self._mark(choice.row, choice.label) for choice in choices(report) if choice.file]
        self._marks = list(marks.values())
        self._x, self._y = self._zoomed_axes()
        #: How many teams and models lie beyond the axes.
        self.out_of_view = sum(not (self._x.holds(m.cost) and self._y.holds(m.value)) for m in self._marks)

    def _mark(self, row: TeamRow, label: str = "") -> _Mark:
        cost, value, name, _ = chart_data.team_by_cost(self._report, row)
        tip = wording.about_team(self._report, row)
        return _Mark(cost, value, row.members, name, tip, bool(row.stages), label)

    def _zoomed_axes(self) -> tuple[Axis, Axis]:
        report = self._report
        shown = list(self._choices)
        shown += [m for m in self._marks if m.members == report.baselines["best_single"].members]
        if report.cascade:
            shown += [self._mark(report.cascade.team), self._mark(report.cascade.fixed)]
        if len(self._choices) < _FEWEST_IN_VIEW:
            shown += self._front[-_FEWEST_IN_VIEW:]
        if len({mark.name for mark in shown}) == 1:
            shown = self._marks
        x = Axis.of_costs(wording.cost_title(report), [mark.cost for mark in shown])
        y = Axis.around(wording.selection_title(report), [mark.value for mark in shown])
        worse, better = _BELOW * (y.high - y.low), _ABOVE * (y.high - y.low)
        below, above = (worse, better) if self._sign > 0 else (better, worse)
        if not wording.has_costs(report):
            x = x._replace(is_whole=True)
        return x, y._replace(low=y.low - below, high=y.high + above)

    def draw(self, width: int) -> Markup:
        chart = Chart(self._x, self._y, width, height=330)
        front = [mark for mark in self._front if chart.holds(mark.cost, mark.value) and not mark.label]
        others = [m for m in self._marks if chart.holds(m.cost, m.value) and not m.label and m not in front]
        kinds = {mark.kind for mark in (*front, *others)}
        parts = svg.legend([("front line", "front"), *(entry for entry in _LEGEND if entry[0] in kinds)])
        steps = list(self._steps(chart))
        parts.append(svg.line(steps, "front"))
        parts += [_marker(chart, mark, on_front=False) for mark in others]
        parts += [_marker(chart, mark, on_front=True) for mark in front]
        for mark in reversed(self._choices):
            at = chart.at(mark.cost, mark.value)
            kind = "recommended" if mark is self._choices[0] else "alternative"
            parts.append(svg.dot(at, kind, mark.tip, _CHOICE_RADIUS))
            parts.append(svg.text(at, mark.label, "middle", f"letter on-{kind}"))
        if width > svg.NARROW:  # On a phone, a name would reach across several points.
            dots = [chart.at(mark.cost, mark.value) for mark in others]
            parts += svg.place_labels(list(self._labels(chart, front)), chart.edges, steps, dots)
        return chart.draw(f"{self._y.title} against {self._x.title}", parts)

    def _steps(self, chart: Chart) -> Iterator[svg.Point]:
        """The best that each cost can buy, from where the front comes into view."""
        for before, mark in pairwise(self._front):
            if chart.holds(mark.cost, mark.value):
                if chart.y.holds(before.value):
                    yield chart.at(before.cost, before.value)
                yield chart.at(mark.cost, before.value)
                yield chart.at(mark.cost, mark.value)

    def _labels(self, chart: Chart, front: Sequence[_Mark]) -> Iterator[svg.Label]:
        """A choice with a long name has only its letter. The table above names it."""
        for mark in self._choices:
            text = f"{mark.label}: {mark.name}" if len(mark.name) <= _LONGEST_CHOICE_NAME else ""
            yield svg.Label(chart.at(mark.cost, mark.value), _CHOICE_RADIUS, text, is_essential=True)
        for mark in reversed(front):
            name = self._short_name(mark)
            text = name if len(name) <= _LONGEST_NAME else ""
            yield svg.Label(chart.at(mark.cost, mark.value), _FRONT_RADIUS, text, is_essential=False)

    def _short_name(self, mark: _Mark) -> str:
        """Such as ``B + yolo``, where it is a choice with one more member."""
        for choice in self._choices:
            added = set(mark.members) - set(choice.members)
            are_fixed_teams = len(choice.members) > 1 and not (mark.is_cascade or choice.is_cascade)
            has_one_more = len(added) == 1 and len(mark.members) == len(choice.members) + 1
            if are_fixed_teams and has_one_more:
                return f"{choice.label} + {added.pop()}"
        return mark.name


def _marker(chart: Chart, mark: _Mark, on_front: bool) -> Markup:
    at = chart.at(mark.cost, mark.value)
    if mark.is_cascade:
        return svg.square(at, mark.kind, mark.tip)
    if mark.kind == "single":
        return svg.dot(at, mark.kind, mark.tip, _FRONT_RADIUS)
    return svg.dot(at, "marked", mark.tip, _FRONT_RADIUS) if on_front else svg.dot(at, mark.kind, mark.tip)
