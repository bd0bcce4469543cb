"""The pages' charts, as inline SVG with tips, so that writing a page does not load matplotlib."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from ..analysis import figures
from ..analysis.result import CascadeSummary, PruningReport, Report, ShortlistedTeam, SizeSummary
from ..analysis.verdict import instruction, is_best_single
from ..diversity.agreement import kappa_bound
from ..tasks import TASKS
from . import chart_data, svg, wording
from .chart_data import Datum
from .choices import is_passed_over, is_same_team, letter, shortlist
from .svg import Axis, Chart

#: The grid of pairs shows this many models, and a scatter plot this many points. The tables have more.
MOST_MODELS_IN_GRID, MOST_POINTS = 16, 1000
_LONGEST_NAME_IN_GRID = 20
_LIGHT, _DARK = np.array([240, 246, 251]), np.array([0, 62, 104])
_CHOICE_RADIUS, _TEAM_RADIUS = 10, 4
_LEGEND = {"other": "team", "single": "one model", "cascade square": "cascade", "passed": "passed over"}


def draw_diversity(report: Report, size: SizeSummary) -> Markup:
    """Focal diversity against the metric, for the teams of one size."""
    teams = chart_data.teams_by_diversity(report, size)[:MOST_POINTS]
    values = Axis.around(f"{figures.unit(report)}, fixed rule", [size.best.value, *(t.y for t in teams)])
    chart = Chart(Axis("focal diversity", -0.04, 1.04), values, height=230)
    parts = svg.legend([("other", "team"), ("marked square", "none is better and more diverse")])
    parts += _scatter(chart, _marked_last(teams))
    return chart.draw(f"Focal diversity against {figures.unit(report)}, for teams of {size.size}", parts)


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
    parts = svg.legend([("other", "pair"), ("marked square", "pair in A"), ("axis line", "bound")])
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
        Axis.around(wording.on_selection(report), [*(team.y for team in teams), enough, best]),
    )
    parts = svg.legend([("marked", "team"), ("recommended", "kept"), ("band square", "tolerance")])
    parts.append(svg.box(chart.at(chart.x.low, enough), chart.at(chart.x.high, best), "band"))
    parts.append(svg.line((chart.at(team.x, team.y) for team in teams), "front"))
    for size, value, name, is_kept in teams:
        kind, radius = ("recommended", 7) if is_kept else ("marked", 4)
        tip = f"{name}\n{figures.figure(report, value)} {wording.on_selection(report)}"
        parts.append(svg.dot(chart.at(size, value), kind, tip, radius))
    return chart.draw(f"The best {figures.unit(report)} with each number of models", parts)


def draw_routing(report: Report, cascade: CascadeSummary) -> Markup:
    """The metric as more images go on: those that the first stage doubts most, or as many at random."""
    points = cascade.routing
    values = [value for point in points for value in (point.value, point.random_value)]
    chart = Chart(
        Axis("images that go on to the second stage", -0.03, 1.03, form=".0%"),
        Axis.around(f"{figures.unit(report)} on {wording.shown_on(report)}", values),
    )
    parts = svg.legend([("front line", "by doubt"), ("dashed line", "at random"), ("recommended", "its cut")])
    parts.append(svg.line((chart.at(point.share, point.random_value) for point in points), "dashed"))
    parts.append(svg.line((chart.at(point.share, point.value) for point in points), "front"))
    own = min(points, key=lambda point: abs(point.share - cascade.shown_share))
    for point in points:
        tip = (
            f"{point.share:.0%} go on, at a mean cost of {figures.price(report, point.cost)}\n"
            f"{figures.figure(report, point.value)} by doubt, "
            f"{figures.figure(report, point.random_value)} at random"
        )
        kind, radius = ("recommended", 7) if point is own else ("marked", 3.5)
        parts.append(svg.dot(chart.at(point.share, point.random_value), "other", tip))
        parts.append(svg.dot(chart.at(point.share, point.value), kind, tip, radius))
    return chart.draw("Routing by doubt against routing at random", parts)


class _Mark(NamedTuple):
    """A team of the shortlist. ``label`` is that of its ``Choice``, or empty."""

    cost: float
    value: float
    row: ShortlistedTeam
    label: str
    is_passed_over: bool

    @property
    def kind(self) -> str:
        if self.is_passed_over:
            return "passed"
        return "cascade square" if self.row.stages else "other" if self.row.fusion else "single"


class CostFront:
    """The chart of what more cost can buy: the shortlist by the figure that decided, with its front.

    Only teams that are worse than every choice and than the best single model are left out, and the team in
    use: it may have been fitted on the selection images, which would flatter it here.
    """

    def __init__(self, report: Report) -> None:
        self._report, self._to_run = report, instruction(report).choice.row
        sign = chart_data.deciding_metric(report).sign
        marks = [
            _Mark(
                *chart_data.team_by_cost(report, row)[:2],
                row,
                letter(report, row),
                is_passed_over(report, row),
            )
            for row in shortlist(report)
        ]
        needed = [mark for mark in marks if mark.label or is_best_single(report, mark.row)]
        worst = min(sign * mark.value for mark in (needed if len(needed) > 1 else marks))
        self._marks = [mark for mark in marks if sign * mark.value >= worst]
        self.left_out = len(marks) - len(self._marks)
        self._x = Axis.of_costs(wording.cost_title(report), [mark.cost for mark in self._marks])
        self._x = self._x._replace(is_whole=not figures.has_costs(report))
        self._y = Axis.around(chart_data.deciding_title(report), [m.value for m in self._marks], margin=0.12)

    def draw(self, width: int) -> Markup:
        chart = Chart(self._x, self._y, width, height=330)
        front = sorted((mark for mark in self._marks if mark.row.pareto_cost), key=lambda mark: mark.cost)
        chosen = [mark for mark in self._marks if mark.label]
        others = [mark for mark in self._marks if not mark.label]
        kinds = [kind for kind in _LEGEND if any(mark.kind == kind for mark in others)]
        parts = svg.legend([("front line", "front"), *((kind, _LEGEND[kind]) for kind in kinds)])
        steps = [
            chart.at(*corner)
            for a, b in pairwise(front)
            for corner in ((a.cost, a.value), (b.cost, a.value), (b.cost, b.value))
        ]
        parts.append(svg.line(steps, "front"))
        for mark in others:
            draw = svg.square if mark.kind.endswith("square") else svg.dot
            parts.append(draw(chart.at(mark.cost, mark.value), mark.kind, self._tip(mark), _TEAM_RADIUS))
        for mark in sorted(chosen, key=self._is_to_run):
            at, kind = (
                chart.at(mark.cost, mark.value),
                "recommended" if self._is_to_run(mark) else "alternative",
            )
            parts.append(svg.dot(at, kind, self._tip(mark), _CHOICE_RADIUS))
            parts.append(svg.text(at, mark.label, "middle", f"letter on-{kind}"))
        if width > svg.NARROW:  # On a phone, a name would reach across several points.
            labels = [
                svg.Label(chart.at(mark.cost, mark.value), _CHOICE_RADIUS, f"{mark.label}: {mark.row.name}")
                for mark in chosen
            ]
            dots = [chart.at(mark.cost, mark.value) for mark in others]
            parts += svg.place_labels(labels, chart.edges, steps, dots)
        return chart.draw(f"{self._y.title} against {self._x.title}", parts)

    def _is_to_run(self, mark: _Mark) -> bool:
        return is_same_team(mark.row, self._to_run)

    def _tip(self, mark: _Mark) -> str:
        report, row = self._report, mark.row
        lines = [row.name, f"{figures.team_cost(report, row)}; {wording.form(row)}"]
        if loss := figures.deciding_loss(report, row):
            lines.append(f"{mark.value:.{loss.digits}f} {wording.on_selection(report, loss.label)}")
        lines.append(f"{figures.figure(report, row.value)} {wording.on_selection(report)}")
        if row.holdout_value is not None:
            lines.append(f"{figures.figure(report, row.holdout_value)} held-out {figures.unit(report)}")
        return "\n".join(lines)
