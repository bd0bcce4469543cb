"""One team's score, and how it is shown."""

from msgspec import Struct
from rich.console import Console

from ..data.display import number, summary_html
from ..data.errors import count
from ..scoring.metric import metric_named
from . import wording
from .text import paragraph, say, table

_CLASSES_PER_ROW, _OFFICIAL_PER_LINE = 3, 6


class TeamScore(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What ``score_team`` measured of one team or model, overall and for each class.

    ``value`` and ``per_class`` are in points of the metric. ``map`` is the value under an AP metric.
    ``threshold`` is the cut of an F score, and ``official`` holds pycocotools' 12 figures if asked for.

    Example:
        >>> score = score_team("zoo", ["a", "b"], fusion="wbf")
        >>> score.members, round(score.per_class["car"], 1)
        (['a', 'b'], 100.0)
    """

    members: list[str]
    value: float
    map: float | None
    per_class: dict[str, float]
    metric: str
    images: int
    condition: str
    fusion: str | None
    iou: float | None
    weights: list[float]
    calibrated: bool
    warnings: list[str]
    threshold: float | None = None
    official: dict[str, float | None] | None = None

    def __repr__(self) -> str:
        return f"<TeamScore of {_headline(self)}>"

    def _repr_html_(self) -> str:
        return summary_html(
            _headline(self), [_method(self), *_official(self), *self.warnings], *_by_class(self)
        )


def _headline(score: TeamScore) -> str:
    metric = metric_named(score.metric)
    return f"{' + '.join(score.members)}: {score.value:.{metric.digits}f} {metric.label}"


def _method(score: TeamScore) -> str:
    fusion = wording.fusion(score.fusion, score.iou, score.calibrated, score.weights)
    cut = "" if score.threshold is None else f" at a threshold of {score.threshold:.3g}"
    return f"Metric {score.metric}{cut} on {count(score.images, 'image')} ({score.condition}); {fusion}."


def _official(score: TeamScore) -> list[str]:
    figures = [f"{name} {number(value, '.1f')}" for name, value in (score.official or {}).items()]
    starts = range(0, len(figures), _OFFICIAL_PER_LINE)
    return ["pycocotools: " + "  ".join(figures[i : i + _OFFICIAL_PER_LINE]) for i in starts]


def _by_class(score: TeamScore) -> tuple[list[str], list[list[str]]]:
    headers = ["class", metric_named(score.metric).label.replace("mAP", "AP")] * _CLASSES_PER_ROW
    cells = [text for name, value in score.per_class.items() for text in (name, number(value))]
    cells += [""] * (-len(cells) % len(headers))
    return headers, [cells[i : i + len(headers)] for i in range(0, len(cells), len(headers))]


def show_score(out: Console, score: TeamScore) -> None:
    out.print(table(*_by_class(score), left=range(0, 2 * _CLASSES_PER_ROW, 2)))
    if score.official:
        say(out)
        for line in _official(score):
            say(out, line)
    say(out)
    paragraph(out, _headline(score), "bold")
    paragraph(out, _method(score))
