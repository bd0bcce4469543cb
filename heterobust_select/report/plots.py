"""Plots for a paper or a notebook. Each takes a ``Selection``, or the content of ``report.json``, and
returns a matplotlib figure."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import matplotlib as mpl
import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from ..analysis.figures import has_costs, is_held_out, unit
from ..analysis.result import Provenance, PruningReport, Report, cost_text, from_json_content
from ..analysis.verdict import instruction
from ..data.errors import InputError
from ..diversity.agreement import kappa_bound
from ..tasks import TASKS
from . import chart_data, wording
from .chart_data import Datum
from .choices import shortlist
from .svg import shortened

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

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shape repeats what colour says.
BLUE, ORANGE, VERMILION, GREY, INK = "#0072B2", "#E69F00", "#D55E00", "#9AA3AB", "#1F2933"
#: In inches.
WIDTH, ROW = 4.8, 0.19
FONT = 9
_LONGEST_LABEL = 26

_STYLE: dict[Any, Any] = {
    "font.size": FONT,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,  # a model called $x$ keeps its name
    "text.usetex": False,
    "text.color": INK,
    "axes.titlesize": FONT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "select-team",
}


@contextmanager
def _styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _axis_labels(names: Sequence[str]) -> tuple[list[str], float]:
    """Names short enough for an axis, and the margin in inches that they need."""
    texts = [shortened(name, _LONGEST_LABEL) for name in names]
    font = FontProperties(size=FONT)
    widths = [text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts]
    return texts, max(widths, default=0) / 72 + 0.2


def _panel(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Axes placed in inches. A layout engine would draw every plot several times."""
    w, h = figure.get_size_inches()
    axes = figure.add_axes((left / w, bottom / h, width / w, height / h))
    axes.locator_params(nbins=5)
    axes.set_title("", y=1.0)  # a fixed place spares a search for one
    return axes


def _figure_with_axes(height: float = 2.7, left: float = 0.65, top: float = 0.35) -> tuple[Figure, Axes]:
    """``height`` is that of the axes. By default a legend fits above them."""
    figure = Figure((WIDTH, 0.5 + height + top))
    return figure, _panel(figure, left, 0.5, WIDTH - left - 0.2, height)


def _with_legend_above(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="upper center", ncols=len(labels), borderaxespad=0.1)
    return figure


class _HasDetails(Protocol):
    @property
    def details(self) -> Provenance: ...


#: What ``select_team`` or ``prune_pool`` returned, its ``details``, or the content of its JSON file.
Plottable = _HasDetails | Provenance | Mapping[str, Any]
R = TypeVar("R", Report, PruningReport)

#: A plot of classes shows this many from each end; the page has a table of all.
CLASSES_AT_EACH_END = 10
_MOST_VECTOR_POINTS, _MOST_NAMED_MODELS = 1500, 100


def _typed(result: Plottable, kind: type[R]) -> R:
    details = getattr(result, "details", result)
    try:
        return details if isinstance(details, kind) else from_json_content(details, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"This plot takes a result, or the content of its JSON file: {error}.") from error


def _dots(axes: Axes, data: Sequence[Datum], style: str, colour: str, label: str, size: float) -> None:
    if data:
        x, y, *_ = zip(*data, strict=True)
        many = len(data) > _MOST_VECTOR_POINTS
        edge: dict[str, Any] = {"mec": INK, "mew": 0.6} if style == "*" else {"mew": 0}
        axes.plot(x, y, style, color=colour, ms=size, label=label, rasterized=many, **edge)


def _marked(data: Sequence[Datum], is_marked: bool = True) -> list[Datum]:
    return [datum for datum in data if datum.is_marked == is_marked]


@_styled()
def cost_front(result: Plottable) -> Figure:
    """Plot the shortlist as it would be deployed: the figure that decided, against cost or else size.

    Example:
        >>> plots.cost_front(result).savefig("cost_front.pdf")
    """
    report = _typed(result, Report)
    teams = [chart_data.team_by_cost(report, row) for row in shortlist(report) if row.fusion]
    models = [chart_data.team_by_cost(report, row) for row in shortlist(report) if not row.fusion]
    front = sorted(_marked(teams + models))
    figure, axes = _figure_with_axes()
    _dots(axes, teams, "o", GREY, "team", 3.5)
    _dots(axes, models, "^", VERMILION, "one model", 6)
    axes.step([d.x for d in front], [d.y for d in front], where="post", color=BLUE, lw=1.5, label="front")
    _dots(axes, [chart_data.team_by_cost(report, instruction(report).choice.row)], "*", ORANGE, "to run", 14)
    low, high = min(teams + models).x, max(teams + models).x
    axes.set(xlabel=wording.cost_title(report), ylabel=chart_data.deciding_title(report))
    if not has_costs(report):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif low > 0 and high > 20 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=8))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: cost_text(value)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlabel(f"{axes.get_xlabel()}, on a log scale")
    return _with_legend_above(figure)


@_styled()
def diversity_and_map(result: Plottable) -> Figure:
    """Plot non-pairwise focal diversity against the metric, with a panel and a rank correlation per size.

    Example:
        >>> plots.diversity_and_map(result).savefig("diversity_and_map.pdf")
    """
    report = _typed(result, Report)
    sizes = [size for size in report.sizes if size.best.focal_nonpairwise is not None]
    height = 2.7 if len(sizes) < 2 else 1.05 if len(sizes) > 2 else 1.3
    figure = Figure((WIDTH, 0.55 + max(len(sizes), 1) * (height + 0.3)))
    for i, size in enumerate(reversed(sizes)):
        axes = _panel(figure, 0.65, 0.5 + i * (height + 0.3), WIDTH - 0.85, height)
        teams = chart_data.teams_by_diversity(report, size)
        _dots(axes, _marked(teams, False), "o", GREY, "", 3.5)
        _dots(axes, _marked(teams), "D", BLUE, "", 4.5)
        correlation = size.rank_correlation
        measured = "no rank correlation" if correlation is None else f"rank correlation {correlation:.2f}"
        axes.set_title(f"{size.scored:,} teams of {size.size}, fixed rule: {measured}", y=1.0, pad=3)
        axes.locator_params(axis="y", nbins=3)
        axes.margins(y=0.1)
        axes.set(xlim=(-0.03, 1.03), ylabel=unit(report))
        if i:
            axes.set_xticks([])
        else:
            axes.set_xlabel("focal diversity (non-pairwise, normalised)")
    if not sizes:
        figure.text(0.5, 0.5, "Too few teams to normalise focal diversity over", ha="center")
    return figure


@_styled()
def failing_together(result: Plottable) -> Figure:
    """Plot the correlation (rho) of each pair's misses as a grid of models, the best first.

    Example:
        >>> plots.failing_together(result).savefig("failing_together.pdf")
    """
    report = _typed(result, Report)
    names, cells = chart_data.miss_correlations(report, _MOST_NAMED_MODELS)
    grid = np.full((len(names), len(names)), np.nan)
    for a, b, rho in cells:
        grid[a, b] = grid[b, a] = rho
    texts, margin = _axis_labels(names)
    side = max(WIDTH - margin - 0.8, 0.15 * len(names))
    figure = Figure((margin + side + 0.8, margin + side + 0.1))
    axes = _panel(figure, margin, margin, side, side)
    image = axes.imshow(grid, cmap="cividis_r", interpolation="none", aspect="auto")
    axes.set_xticks(range(len(names)), texts, rotation=90)
    axes.set_yticks(range(len(names)), texts)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    scale = _panel(figure, margin + side + 0.1, margin + side - min(side, 2.5), 0.12, min(side, 2.5))
    bar = figure.colorbar(image, cax=scale, ticks=MaxNLocator(4))
    bar.outline.set_visible(False)  # type: ignore[operator]
    return figure


def _in_sample(report: Report) -> str:
    return "" if is_held_out(report) else ", in-sample"


def _bars(names: Sequence[str], values: Sequence[float], label: str, row: float = ROW) -> tuple[Figure, Axes]:
    texts, margin = _axis_labels(names)
    figure, axes = _figure_with_axes(max(row * len(names), 0.8), left=max(margin, 0.5), top=0.1)
    axes.barh(range(len(names)), values, 0.7, color=[BLUE if value >= 0 else VERMILION for value in values])
    axes.set_yticks(range(len(names)), texts)
    axes.axvline(0, color=INK, lw=0.8)
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    axes.set(ylim=(max(len(names), 1) - 0.4, -0.6), xlabel=label)
    return figure, axes


@_styled()
def gain_by_class(result: Plottable) -> Figure:
    """Plot the recommended team's gain over the best single model, for the classes at both ends.

    Example:
        >>> plots.gain_by_class(result).savefig("gain_by_class.pdf")
    """
    report = _typed(result, Report)
    classes, n = report.classes, CLASSES_AT_EACH_END
    names = [f"{c.name} ({c.objects:,})" for c in classes]
    gains = [c.gain for c in classes]
    if len(classes) > 2 * n + 1:
        names = [*names[:n], f"… {len(classes) - 2 * n:,} more …", *names[-n:]]
        gains = [*gains[:n], 0.0, *gains[-n:]]
    return _bars(names, gains, f"gain in {unit(report).replace('mAP', 'AP')}{_in_sample(report)}")[0]


@_styled()
def leave_one_out(result: Plottable) -> Figure:
    """Plot what the recommended team loses without each member, with its 95% interval.

    Example:
        >>> plots.leave_one_out(result).savefig("leave_one_out.pdf")
    """
    report = _typed(result, Report)
    rows = sorted(report.leave_one_out, key=lambda row: -row.loss)
    label = f"{unit(report)} lost without it{_in_sample(report)}"
    figure, axes = _bars([row.name for row in rows], [row.loss for row in rows], label, 2 * ROW)
    for i, row in enumerate(rows):
        if row.loss_low is not None and row.loss_high is not None:
            axes.plot([row.loss_low, row.loss_high], [i, i], "|-", color=INK, lw=1.2)
    axes.use_sticky_edges = False
    return figure


@_styled()
def kappa_error(result: Plottable) -> Figure:
    """Plot each pair's agreement against its mean error, with the bound that no pair can pass.

    Example:
        >>> plots.kappa_error(result).savefig("kappa_error.pdf")
    """
    report = _typed(result, Report)
    pairs = chart_data.pairs_by_kappa(report)
    figure, axes = _figure_with_axes()
    errors = np.linspace(0, 1, 101)
    axes.fill_betweenx(errors, -1, kappa_bound(errors), color="#E4E7EB", lw=0)
    axes.plot(kappa_bound(errors), errors, color=INK, lw=1, label="bound")
    _dots(axes, _marked(pairs, False), "o", GREY, "pair", 4)
    _dots(axes, _marked(pairs), "D", BLUE, "pair in the team", 4)
    top = min(max((pair.y for pair in pairs), default=0.5) + 0.1, 1.0)
    axes.set(xlim=(-1, 1.03), ylim=(0, top), xlabel=chart_data.KAPPA_TITLE, ylabel="mean error")
    return _with_legend_above(figure)


@_styled()
def voting_margins(result: Plottable) -> Figure:
    """Plot the share of objects or images at each voting margin of the recommended team.

    Example:
        >>> plots.voting_margins(result).savefig("voting_margins.pdf")
    """
    report = _typed(result, Report)
    bars = chart_data.shares_by_margin(report)
    members = len(bars) - 1
    figure, axes = _figure_with_axes()
    for shown, colour, hatch, label in (
        (_marked(bars, False), VERMILION, "//", "majority misses"),
        (_marked(bars), BLUE, "", "majority is right"),
    ):
        margins, shares, *_ = zip(*shown, strict=True)
        axes.bar(margins, shares, 1.4 / members, color=colour, hatch=hatch, ec="white", label=label)
    if members <= 6:
        axes.set_xticks([bar.x for bar in bars], [f"{bar.x:.2g}" for bar in bars])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel=chart_data.MARGIN_TITLE, ylabel=f"{TASKS[report.task].case}s")
    return _with_legend_above(figure)


@_styled()
def pruning(result: Plottable) -> Figure:
    """Plot the best team of each size, and the tolerance, from a ``Pruning`` or ``prune.json``'s content.

    Example:
        >>> plots.pruning(pruning).savefig("pruning.pdf")
    """
    report = _typed(result, PruningReport)
    teams = chart_data.best_teams_by_size(report)
    figure, axes = _figure_with_axes(2.4)
    axes.axhspan(*chart_data.tolerated_values(report), color=GREY, alpha=0.4, lw=0, label="tolerance")
    axes.plot([team.x for team in teams], [team.y for team in teams], "o-", color=BLUE, label="team")
    _dots(axes, _marked(teams), "*", ORANGE, "kept", 14)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.margins(0.08)
    axes.set(xlabel="models kept", ylabel=wording.on_selection(report))
    return _with_legend_above(figure)
