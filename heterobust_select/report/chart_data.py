"""What each chart shows. ``charts`` draws it as SVG for the pages, and ``plots`` with matplotlib."""

from typing import NamedTuple

from ..analysis.figures import cost_or_size, deciding_loss
from ..analysis.result import Provenance, PruningReport, Report, ShortlistedTeam, SizeSummary, TeamRow
from ..scoring.metric import Metric, metric_named
from . import wording

KAPPA_TITLE = "kappa (lower is more diverse)"
MARGIN_TITLE = "margin: -1 is missed by all, 1 by none"


class Datum(NamedTuple):
    """One point or bar of a chart. Each function below says which of its data are marked."""

    x: float
    y: float
    name: str
    is_marked: bool


def deciding_metric(report: Report) -> Metric:
    """What the teams were chosen by, and so what the cost front is of."""
    return deciding_loss(report, report.recommended) or metric_named(report.metric)


def deciding_title(report: Report) -> str:
    metric = deciding_metric(report)
    return wording.on_selection(report, metric.label) + (" (lower is better)" if metric.sign < 0 else "")


def deciding_value(report: Provenance, row: TeamRow) -> float:
    loss = deciding_loss(report, row)
    return loss.sign * loss.point * (row.search_score or 0) if loss else row.value


def team_by_cost(report: Report, row: TeamRow) -> Datum:
    """A team as it would be deployed. It is marked if it is on the cost front."""
    is_on_front = isinstance(row, ShortlistedTeam) and row.pareto_cost
    return Datum(cost_or_size(report, row) or 0, deciding_value(report, row), row.name, is_on_front)


def teams_by_diversity(report: Report, size: SizeSummary) -> list[Datum]:
    """The teams of one size, best first. One is marked if none is better and more diverse."""
    return [
        Datum(team.focal_nonpairwise, team.value, team.name, team.pareto_diversity)
        for team in report.teams
        if len(team.members) == size.size and team.focal_nonpairwise is not None
    ]


def pairs_by_kappa(report: Report) -> list[Datum]:
    """Each pair's kappa and mean error. Those within the recommended team are marked."""
    members = set(report.recommended.members)
    return [
        Datum(pair.kappa, pair.error, f"{pair.a} and {pair.b}", {pair.a, pair.b} <= members)
        for pair in report.pairs
        if pair.kappa is not None and pair.error is not None
    ]


def shares_by_margin(report: Report) -> list[Datum]:
    """The recommended team's share at each voting margin. It is marked where the majority is right."""
    shares = report.votes["recommended"].shares
    members = len(shares) - 1
    return [
        Datum(2 * right / members - 1, share, f"{right} of {members} right", 2 * right > members)
        for right, share in enumerate(shares)
    ]


def pruned_teams(report: PruningReport) -> list[TeamRow]:
    """The choice at each size. With ``--keep``, the kept team may be none of those."""
    rows = report.sizes if report.after in report.sizes else [*report.sizes, report.after]
    return sorted(rows, key=lambda row: len(row.members))


def best_teams_by_size(report: PruningReport) -> list[Datum]:
    """The kept one is marked."""
    return [Datum(len(row.members), row.value, row.name, row == report.after) for row in pruned_teams(report)]


def tolerated_values(report: PruningReport) -> tuple[float, float]:
    """From the worst that is enough to be kept, to the best team's."""
    metric = metric_named(report.metric)
    return report.value_before - metric.sign * metric.point * report.tolerance, report.value_before


def miss_correlations(report: Report, most_models: int) -> tuple[list[str], list[tuple[int, int, float]]]:
    """A grid of the recommended team's members and the best other models: their names, best first, and its
    cells. A cell is the positions of two models, and the rho of their misses."""
    sign = metric_named(report.metric).sign
    ranked = [model.name for model in sorted(report.models, key=lambda model: -sign * model.value)]
    shown = sorted(ranked, key=lambda name: name not in report.recommended.members)[:most_models]
    names = [name for name in ranked if name in shown]
    cells = [
        (names.index(pair.a), names.index(pair.b), pair.rho)
        for pair in report.pairs
        if pair.rho is not None and pair.a in shown and pair.b in shown
    ]
    return names, cells
