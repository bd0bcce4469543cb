"""Plots for a paper or a notebook. Each takes a ``Selection``, or the content of ``report.json``, and
returns a matplotlib figure."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from ..analysis.result import ModelRow, Provenance, PruningReport, Report, from_json_content
from ..analysis.rows import TeamRow
from ..data.errors import InputError
from ..diversity.pairs import kappa_bound
from ..scoring.metric import metric_named
from . import canvas, wording
from .canvas import BLUE, GREY, INK, ORANGE, ROW, VERMILION, WIDTH, styled

__all__ = [
    "cost_front",
    "diversity_and_map",
    "failing_together",
    "gain_by_class",
    "kappa_error",
    "leave_one_out",
    "pruning",
    "voting_margins",
]


class _HasDetails(Protocol):
    @property
    def details(self) -> Provenance: ...


#: What ``select_team`` or ``prune_pool`` returned, its ``details``, or the content of its JSON file.
Result = _HasDetails | Provenance | Mapping[str, Any]
R = TypeVar("R", Report, PruningReport)

#: A plot of classes shows this many from each end; the page has a table of all.
CLASSES_AT_EACH_END = 10
_MOST_VECTOR_POINTS, _MOST_NAMED_MODELS = 1500, 100


def _typed(result: Result, kind: type[R]) -> R:
    details = getattr(result, "details", result)
    try:
        return details if isinstance(details, kind) else from_json_content(details, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"This plot takes a result, or the content of its JSON file: {error}.") from error


def _dots(
    axes: Axes, points: Sequence[tuple[float, float]], style: str, colour: str, label: str, size: float
) -> None:
    if points:
        x, y = zip(*points, strict=True)
        many = len(points) > _MOST_VECTOR_POINTS
        edge = {"mec": INK, "mew": 0.6} if style == "*" else {"mew": 0}
        axes.plot(x, y, style, color=colour, ms=size, label=label, rasterized=many, **edge)  # type: ignore[arg-type]


@styled()
def cost_front(result: Result) -> Figure:
    """Selection mAP against cost, or against size if some model has no cost."""
    report = _typed(result, Report)
    costs = all(model.cost is not None for model in report.models)

    def points(rows: Sequence[TeamRow | ModelRow]) -> list[tuple[float, float]]:
        sizes = [len(row.members) if isinstance(row, TeamRow) else 1 for row in rows]
        return [(row.cost or 0 if costs else size, row.value) for row, size in zip(rows, sizes, strict=True)]

    figure, axes = canvas.single(2.7, top=0.35)
    teams, models = points(report.teams), points(report.models)
    front = sorted(
        points([t for t in report.teams if t.pareto_cost])
        + points([m for m in report.models if m.pareto_cost])
    )
    _dots(axes, teams, "o", GREY, "team", 3.5)
    _dots(axes, models, "^", VERMILION, "one model", 6)
    axes.step([x for x, _ in front], [y for _, y in front], where="post", color=BLUE, lw=1.5, label="front")
    _dots(axes, points([report.recommended]), "*", ORANGE, "recommended", 14)
    low, high = min(x for x, _ in teams + models), max(x for x, _ in teams + models)
    if not costs:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif low > 0 and high > 20 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=8))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: wording.cost(value)))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel="cost" if costs else "members", ylabel=f"{wording.unit(report)} on selection images")
    canvas.legend_above(figure, axes, 4)
    return figure


@styled()
def diversity_and_map(result: Result) -> Figure:
    """Non-pairwise focal diversity against selection mAP: one panel per size, with Spearman's correlation."""
    report = _typed(result, Report)
    sizes = [size for size in report.sizes if size.best.focal_nonpairwise is not None]
    height = 2.7 if len(sizes) < 2 else 1.05 if len(sizes) > 2 else 1.3
    figure = Figure((WIDTH, 0.55 + max(len(sizes), 1) * (height + 0.3)))
    for i, size in enumerate(reversed(sizes)):
        axes = canvas.panel(figure, 0.65, 0.5 + i * (height + 0.3), WIDTH - 0.85, height)
        teams = [team for team in report.teams if len(team.members) == size.size]
        for on_front, style, colour in ((False, "o", GREY), (True, "D", BLUE)):
            points = [
                (t.focal_nonpairwise, t.value)
                for t in teams
                if t.focal_nonpairwise is not None and t.pareto_diversity == on_front
            ]
            _dots(axes, points, style, colour, "", 4.5 if on_front else 3.5)
        correlation = size.rank_correlation
        measured = "no rank correlation" if correlation is None else f"rank correlation {correlation:.2f}"
        axes.set_title(f"Teams of {size.size}: {measured} ({size.scored:,} scored)", y=1.0, pad=3)
        axes.locator_params(axis="y", nbins=3)
        axes.margins(y=0.1)
        axes.set(xlim=(-0.03, 1.03), ylabel=wording.unit(report))
        if i:
            axes.set_xticks([])
        else:
            axes.set_xlabel("focal diversity (non-pairwise, normalised)")
    if not sizes:
        figure.text(0.5, 0.5, "Too few teams to normalise focal diversity over", ha="center")
    return figure


@styled()
def failing_together(result: Result) -> Figure:
    """The correlation (rho) of each pair's misses. Models are in order of mAP, the best first."""
    report = _typed(result, Report)
    names = [
        m.name for m in sorted(report.models, key=lambda m: -metric_named(report.metric).sign * m.value)
    ][:_MOST_NAMED_MODELS]
    position, grid = {name: i for i, name in enumerate(names)}, np.full((len(names), len(names)), np.nan)
    for pair in report.pairs:
        if pair.rho is not None and pair.a in position and pair.b in position:
            grid[position[pair.a], position[pair.b]] = grid[position[pair.b], position[pair.a]] = pair.rho
    texts, margin = canvas.labels(names)
    side = max(WIDTH - margin - 0.8, 0.15 * len(names))
    figure = Figure((margin + side + 0.8, margin + side + 0.1))
    axes = canvas.panel(figure, margin, margin, side, side)
    image = axes.imshow(grid, cmap="cividis_r", interpolation="none", aspect="auto")
    axes.set_xticks(range(len(names)), texts, rotation=90)
    axes.set_yticks(range(len(names)), texts)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    scale = canvas.panel(figure, margin + side + 0.1, margin + side - min(side, 2.5), 0.12, min(side, 2.5))
    bar = figure.colorbar(image, cax=scale, ticks=MaxNLocator(4))
    bar.outline.set_visible(False)  # type: ignore[operator]
    return figure


def _bars(names: Sequence[str], values: Sequence[float], label: str, row: float = ROW) -> tuple[Figure, Axes]:
    texts, margin = canvas.labels(names)
    figure, axes = canvas.single(max(row * len(names), 0.8), left=max(margin, 0.5), top=0.1)
    axes.barh(range(len(names)), values, 0.7, color=[BLUE if value >= 0 else VERMILION for value in values])
    axes.set_yticks(range(len(names)), texts)
    axes.axvline(0, color=INK, lw=0.8)
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    axes.set(ylim=(max(len(names), 1) - 0.4, -0.6), xlabel=label)
    return figure, axes


@styled()
def gain_by_class(result: Result) -> Figure:
    """The recommended team's AP less the best single model's, for the classes at both ends."""
    report = _typed(result, Report)
    classes, n = report.classes, CLASSES_AT_EACH_END
    names, gains = [f"{c.name} ({c.objects:,})" for c in classes], [c.gain for c in classes]
    if len(classes) > 2 * n + 1:
        names = [*names[:n], f"… {len(classes) - 2 * n:,} more …", *names[-n:]]
        gains = [*gains[:n], 0.0, *gains[-n:]]
    return _bars(names, gains, f"gain in {wording.unit(report).replace('mAP', 'AP')}")[0]


@styled()
def leave_one_out(result: Result) -> Figure:
    """The mAP that the recommended team loses without each member, with its 95% interval."""
    report = _typed(result, Report)
    rows = sorted(report.leave_one_out, key=lambda row: -row.loss)
    figure, axes = _bars(
        [r.name for r in rows], [r.loss for r in rows], f"{wording.unit(report)} lost without it", 2 * ROW
    )
    for i, row in enumerate(rows):
        if row.loss_low is not None and row.loss_high is not None:
            axes.plot([row.loss_low, row.loss_high], [i, i], "|-", color=INK, lw=1.2)
    axes.use_sticky_edges = False
    return figure


@styled()
def kappa_error(result: Result) -> Figure:
    """Each pair's agreement against its mean error, with the bound that no pair can pass."""
    report = _typed(result, Report)
    ours, pairs = (
        set(report.recommended.members),
        [(p.kappa, p.error, {p.a, p.b}) for p in report.pairs if p.kappa is not None and p.error is not None],
    )
    figure, axes = canvas.single(2.7, top=0.35)
    errors = np.linspace(0, 1, 101)
    axes.fill_betweenx(errors, -1, kappa_bound(errors), color="#E4E7EB", lw=0)
    axes.plot(kappa_bound(errors), errors, color=INK, lw=1, label="bound")
    for inside, style, colour, label in ((False, "o", GREY, "pair"), (True, "D", BLUE, "pair in the team")):
        points = [(kappa, error) for kappa, error, names in pairs if (names <= ours) == inside]
        _dots(axes, points, style, colour, label, 4)
    top = min(max((error for _, error, _ in pairs), default=0.5) + 0.1, 1.0)
    axes.set(xlim=(-1, 1.03), ylim=(0, top), xlabel="kappa (lower is more diverse)", ylabel="mean error")
    canvas.legend_above(figure, axes, 3)
    return figure


@styled()
def voting_margins(result: Result) -> Figure:
    """The share of objects at each voting margin of the recommended team."""
    report = _typed(result, Report)
    shares = report.votes["recommended"].shares
    members = len(shares) - 1
    margins = np.linspace(-1, 1, members + 1)
    figure, axes = canvas.single(2.7, top=0.35)
    for wins, colour, hatch, label in (
        (False, VERMILION, "//", "majority misses"),
        (True, BLUE, "", "majority is right"),
    ):
        rows = (2 * np.arange(members + 1) > members) == wins
        axes.bar(
            margins[rows],
            np.array(shares)[rows],
            1.4 / members,
            color=colour,
            hatch=hatch,
            ec="white",
            label=label,
        )
    if members <= 6:
        axes.set_xticks(margins, [f"{margin:.2g}" for margin in margins.round(9)])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="margin: -1 is missed by all, 1 by none", ylabel=f"{wording.case(report)}s")
    canvas.legend_above(figure, axes, 2)
    return figure


@styled()
def pruning(result: Result) -> Figure:
    """The best mAP with each number of models, and the tolerance. Takes a ``Pruning``, or ``prune.json``."""
    report = _typed(result, PruningReport)
    figure, axes = canvas.single(2.4, top=0.35)
    best, metric = report.value_before, metric_named(report.metric)
    axes.axhspan(
        best - metric.sign * metric.point * report.tolerance,
        best,
        color=GREY,
        alpha=0.4,
        lw=0,
        label="tolerance",
    )
    sizes = [len(row.members) for row in report.sizes]
    axes.plot(sizes, [row.value for row in report.sizes], "o-", color=BLUE, label="best team")
    _dots(axes, [(len(report.keep), report.value_after)], "*", ORANGE, "kept", 14)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.margins(0.08)
    axes.set(xlabel="models kept", ylabel=f"{wording.unit(report)} on selection images")
    canvas.legend_above(figure, axes, 3)
    return figure
