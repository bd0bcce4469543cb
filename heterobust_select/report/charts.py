"""The pages' smaller charts. ``plots`` has their matplotlib twins, for a paper or a notebook."""

import numpy as np
from markupsafe import Markup

from ..analysis.result import PruningReport, Report, SizeSummary
from ..analysis.rows import CascadeSummary
from ..diversity.pairs import kappa_bound
from ..scoring.metric import metric_named
from . import svg, wording
from .svg import Axis, Frame

#: The grid of pairs shows this many models, and a scatter plot this many points. The tables have more.
MOST_MODELS_IN_GRID, MOST_POINTS = 16, 1000
_LONGEST_NAME = 20
_LIGHT, _DARK = np.array([240, 246, 251]), np.array([0, 62, 104])


def diversity_and_value(report: Report, size: SizeSummary) -> Markup:
    """Focal diversity against the metric, for the teams of one size."""
    teams = [t for t in report.teams if len(t.members) == size.size and t.focal_nonpairwise is not None]
    teams = teams[:MOST_POINTS]
    values = Axis.around(f"{wording.unit(report)}, fixed rule", [size.best.value, *(t.value for t in teams)])
    frame = Frame(Axis("focal diversity", -0.04, 1.04), values, height=230)
    parts = svg.legend([("other", "team"), ("marked square", "none is better and more diverse")])
    for team in sorted(teams, key=lambda team: team.pareto_diversity):
        at, tip = frame.at(team.focal_nonpairwise or 0, team.value), team.name
        parts.append(svg.square(at, "marked", tip) if team.pareto_diversity else svg.dot(at, "other", tip))
    return frame.draw(f"Focal diversity against {wording.unit(report)}, for teams of {size.size}", parts)


def failing_together(report: Report) -> Markup:
    """The correlation of each pair's misses, for the recommended team's members and the best other models."""
    sign, members = metric_named(report.metric).sign, report.recommended.members
    ranked = [model.name for model in sorted(report.models, key=lambda model: -sign * model.value)]
    shown = sorted(ranked, key=lambda name: name not in members)[:MOST_MODELS_IN_GRID]
    place = {name: i for i, name in enumerate(name for name in ranked if name in shown)}
    labels = [f"{svg.shortened(name, _LONGEST_NAME)} {i + 1}" for name, i in place.items()]
    left, top = svg.CHARACTER * max(map(len, labels)) + 14, 18
    side = min((svg.NARROW - left) / len(place), 40)
    parts = []
    for i, label in enumerate(labels):
        middle = (i + 0.5) * side
        parts.append(svg.text((left - 5, top + middle), label, "end"))
        parts.append(svg.text((left + middle, 8), str(i + 1), "middle", "small"))
    pairs = [(p, p.rho) for p in report.pairs if p.rho is not None and p.a in place and p.b in place]
    for pair, rho in pairs[:MOST_POINTS]:
        tip = f"{pair.a} and {pair.b}\nrho {rho:.2f}"
        for row, column in ((place[pair.a], place[pair.b]), (place[pair.b], place[pair.a])):
            x, y = left + column * side, top + row * side
            parts.append(svg.box((x, y), (x + side - 1, y + side - 1), "", tip, _shade(rho)))
    foot = top + len(place) * side + 10
    parts.append(svg.text((left - 5, foot + 6), "rho ≤ 0", "end", "tick"))
    for step, rho in enumerate(np.linspace(0, 1, 6)):
        x = left + 20 * step
        parts.append(svg.box((x, foot), (x + 20, foot + 12), "", fill=_shade(rho)))
    parts.append(svg.text((left + 125, foot + 6), "1", kind="tick"))
    return svg.picture(svg.NARROW, foot + 18, "The correlation of each pair's misses", parts)


def _shade(rho: float) -> str:
    return "#" + bytes((_LIGHT + max(rho, 0) * (_DARK - _LIGHT)).round().astype(int).tolist()).hex()


def kappa_error(report: Report) -> Markup:
    """Each pair's agreement against its mean error, with the bound that no pair can pass."""
    members = set(report.recommended.members)
    pairs = [(p, p.kappa, p.error) for p in report.pairs if p.kappa is not None and p.error is not None]
    pairs = sorted(pairs, key=lambda entry: {entry[0].a, entry[0].b} <= members)[-MOST_POINTS:]
    top = min(1.2 * max((error for _, _, error in pairs), default=0.5) + 0.02, 1.0)
    frame = Frame(Axis("kappa (lower is more diverse)", -1, 1.04), Axis("mean error", 0, top))
    errors = np.linspace(0, top, 41)
    bound = list(map(frame.at, kappa_bound(errors).tolist(), errors.tolist()))
    parts = svg.legend([("other", "pair"), ("marked square", "pair in the team"), ("axis line", "bound")])
    parts += [svg.line([frame.at(-1, 0), *bound, frame.at(-1, top)], "band"), svg.line(bound, "axis")]
    for pair, kappa, error in pairs:
        at, tip = frame.at(kappa, error), f"{pair.a} and {pair.b}"
        inside = {pair.a, pair.b} <= members
        parts.append(svg.square(at, "marked", tip) if inside else svg.dot(at, "other", tip))
    return frame.draw("Kappa against mean error, for each pair", parts)


def voting_margins(report: Report) -> Markup:
    """The share of objects at each voting margin of the recommended team."""
    shares, case = report.votes["recommended"].shares, wording.case(report)
    members = len(shares) - 1
    half = 0.7 / members
    frame = Frame(
        Axis("margin: -1 is missed by all, 1 by none", -1.05 - half, 1.05 + half),
        Axis(f"{case}s", 0, 1.08 * max(shares) or 1, form=".0%"),
    )
    parts = svg.legend([("single square", "majority misses"), ("marked square", "majority is right")])
    for right, share in enumerate(shares):
        margin, kind = 2 * right / members - 1, "marked" if 2 * right > members else "single"
        tip = f"{right} of {members} right\n{share:.1%} of {case}s"
        parts.append(svg.box(frame.at(margin - half, 0), frame.at(margin + half, share), kind, tip))
    return frame.draw("The share at each voting margin", parts)


def pruning(report: PruningReport) -> Markup:
    """The best value with each number of models, and the tolerance."""
    metric = metric_named(report.metric)
    enough = report.value_before - metric.sign * metric.point * report.tolerance
    sizes, values = [len(row.members) for row in report.sizes], [row.value for row in report.sizes]
    frame = Frame(
        Axis("models kept", min(sizes) - 0.3, max(sizes) + 0.3, is_whole=True),
        Axis.around(f"{metric.label} on selection images", [*values, enough, report.value_before]),
    )
    parts = svg.legend([("marked", "best team"), ("recommended", "kept"), ("band square", "tolerance")])
    parts.append(svg.box(frame.at(frame.x.low, enough), frame.at(frame.x.high, report.value_before), "band"))
    points = list(map(frame.at, sizes, values))
    parts.append(svg.line(points, "front"))
    for row, at in zip(report.sizes, points, strict=True):
        kind, radius = ("recommended", 7) if row.members == report.keep else ("marked", 4)
        parts.append(svg.dot(at, kind, row.name, radius))
    return frame.draw(f"The best {metric.label} with each number of models", parts)


def routing(report: Report, cascade: CascadeSummary) -> Markup:
    """The metric as more images go on: those that the first stage doubts most, or as many at random."""
    points, where = cascade.routing, wording.shown_on(report)
    values = [value for point in points for value in (point.value, point.random_value)]
    frame = Frame(
        Axis("images that go on to the second stage", -0.03, 1.03, form=".0%"),
        Axis.around(f"{wording.unit(report)} on {where}", values),
    )
    parts = svg.legend([("front line", "by doubt"), ("dashed line", "at random"), ("recommended", "its cut")])
    parts.append(svg.line((frame.at(point.share, point.random_value) for point in points), "dashed"))
    parts.append(svg.line((frame.at(point.share, point.value) for point in points), "front"))
    share = cascade.share if cascade.holdout_share is None else cascade.holdout_share
    own = min(points, key=lambda point: abs(point.share - share))
    for point in points:
        tip = (
            f"{point.share:.0%} go on, at a mean cost of {wording.price(report, point.cost)}\n"
            f"{wording.figure(report, point.value)} by doubt, "
            f"{wording.figure(report, point.random_value)} at random"
        )
        kind, radius = ("recommended", 7) if point is own else ("marked", 3.5)
        parts.append(svg.dot(frame.at(point.share, point.random_value), "other", tip))
        parts.append(svg.dot(frame.at(point.share, point.value), kind, tip, radius))
    return frame.draw("Routing by doubt against routing at random", parts)
