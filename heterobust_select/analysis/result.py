"""The records of ``report.json`` and ``prune.json``. docs/report.md explains each field.

A field with ``value`` in its name holds the metric, whichever it is. Its twin with ``map`` holds the same
under an AP metric, and None under any other.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from string import ascii_uppercase
from typing import Any, TypeVar

from msgspec import Struct, convert
from msgspec.structs import asdict

from ..diversity.agreement import PairMeasures, VoteMeasures
from ..scoring.task import OperatingPoint
from ..tasks import DEFAULT_TASK

#: The unit of cost where each model counts as 1.
MODELS_AS_COST = "models"
#: The recommendation is A, and its alternatives follow.
CHOICE_LETTERS = ascii_uppercase
REPORT_FORMAT_VERSION = 1
R = TypeVar("R", bound="Provenance")

Setting = bool | int | float | str | list[str] | dict[str, float] | None


class TeamRow(Struct, frozen=True, kw_only=True):
    """One team. ``value`` is on the selection images, and gains are over the best single model.

    Only a cascade has ``stages``, ``holdout_cost`` and ``worst_cost``. Its ``cost`` is the mean on the
    selection images, and ``fusion`` and ``weights`` are those of the images that go on.
    """

    members: list[str]
    map: float | None
    selection_gain: float
    holdout_map: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    cost: float | None
    fusion: str | None
    iou: float | None
    weights: list[float]
    calibrated: bool
    tuned: bool
    focal_pairwise: float | None
    focal_nonpairwise: float | None
    raw_pairwise: float | None
    raw_nonpairwise: float | None
    value: float
    holdout_value: float | None
    focal_graded: float | None = None
    search_score: float | None = None
    stages: list[list[str]] | None = None
    holdout_cost: float | None = None
    worst_cost: float | None = None

    @property
    def name(self) -> str:
        return team_name(self.members, self.stages)


def team_name(members: list[str], stages: list[list[str]] | None) -> str:
    """``a + b``, or for a cascade ``a, then b + c``."""
    return ", then ".join(" + ".join(stage) for stage in stages or [members])


def cost_text(cost: float | None, unit: str | None = None) -> str:
    """Rounded to three digits, or to a whole number."""
    if cost is None:
        return "-"
    unit = "model" if (cost, unit) == (1, MODELS_AS_COST) else unit
    return (f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}") + (f" {unit}" if unit else "")


def team_file_of(choice: int) -> str:
    """``team.json`` for the recommendation, then ``team-b.json`` and so on."""
    return f"team-{CHOICE_LETTERS[choice].lower()}.json" if choice else "team.json"


class OtherChoice(TeamRow, frozen=True, kw_only=True):
    """Another team to deploy, with the recommendation's held-out lead over it and its 95% interval."""

    lead: float | None
    lead_low: float | None
    lead_high: float | None
    operating_point: OperatingPoint | None


class Alternative(OtherChoice, frozen=True, kw_only=True):
    """A cheaper team to deploy instead. ``team_file`` is relative to the report's folder."""

    team_file: str


class TeamInUse(OtherChoice, frozen=True, kw_only=True):
    """The team of ``--against``, as its file fuses the pool's predictions.

    Attributes:
        joining, leaving: The members that come and go with a switch to the recommendation.
        meets_constraints: Whether its members, size and cost are such as the search allowed.
        is_recommended: Whether its file holds exactly what the new ``team.json`` does.
        fitted_on_holdout: How many of the held-out images it was fitted on. None if that is not known.
    """

    joining: list[str]
    leaving: list[str]
    meets_constraints: bool
    is_recommended: bool
    fitted_on_holdout: int | None


class RoutingPoint(Struct, frozen=True, kw_only=True):
    """The metric when a share of the images goes on: those with the most doubt, or as many at random."""

    share: float
    cost: float
    value: float
    random_value: float


class CascadeSummary(Struct, frozen=True, kw_only=True):
    """The best cascade, against the best fixed team that is allowed the same cost.

    Attributes:
        recommended: False unless it led on the selection images by more than chance.
        first_fusion: The first stage's fusion, or None if it has one member.
        share, holdout_share: Of the selection and of the held-out images, the share that goes on.
        lead, lead_low, lead_high: Its held-out lead over ``fixed``, and that lead's 95% interval.
        routing: From no image going on to all, on the held-out images if there are any.
    """

    team: TeamRow
    recommended: bool
    first_fusion: str | None
    share: float
    holdout_share: float | None
    fixed: TeamRow
    lead: float | None
    lead_low: float | None
    lead_high: float | None
    routing: list[RoutingPoint]

    @property
    def shown_share(self) -> float:
        """That of the held-out images, if there are any."""
        return self.share if self.holdout_share is None else self.holdout_share


class RankedTeam(TeamRow, frozen=True, kw_only=True):
    rank: int
    pareto_diversity: bool
    pareto_cost: bool


class ShortlistedTeam(TeamRow, frozen=True, kw_only=True):
    """A leading team, model or cascade, in the form that would be deployed.

    Attributes:
        pareto_cost: Whether it is on the cost front, as every choice is.
        is_top_k: Whether it is the team of the k best single models.
        within_chance: It scores above the recommendation, but by no more than chance gives.
    """

    rank: int
    pareto_cost: bool
    is_top_k: bool
    within_chance: bool


class Lead(Struct, frozen=True, kw_only=True):
    """The recommendation's lead over a team: on the selection images, and held out with its 95% interval."""

    members: list[str]
    selection_lead: float
    lead: float | None
    lead_low: float | None
    lead_high: float | None


class CrossValidatedGain(Struct, frozen=True, kw_only=True):
    """What the whole choice gains over choosing one model, on images that neither saw."""

    folds: int
    gain: float
    gain_low: float | None
    gain_high: float | None


class CheaperTeam(TeamRow, frozen=True, kw_only=True):
    """A team that may do as well, with the recommendation's held-out lead over it and its 95% interval."""

    lead: float
    lead_low: float
    lead_high: float


_ROW_FIELDS = TeamRow.__struct_fields__
# Programs may count columns, so those of the first release keep their places. The others start at ``value``.
_ADDED = _ROW_FIELDS.index("value")
#: The columns of ``teams.csv`` and of ``Selection.teams``.
TEAM_COLUMNS = ("rank", *_ROW_FIELDS[:_ADDED], "pareto_diversity", "pareto_cost", *_ROW_FIELDS[_ADDED:])


class ModelRow(Struct, frozen=True, kw_only=True):
    name: str
    value: float
    holdout_value: float | None
    map: float | None
    holdout_map: float | None
    cost: float | None
    pareto_cost: bool
    view: str | None = None
    base: str | None = None


class SizeSummary(Struct, frozen=True, kw_only=True):
    size: int
    scored: int
    possible: int
    rank_correlation: float | None
    graded_rank_correlation: float | None = None
    best: TeamRow
    most_diverse: TeamRow
    least_diverse: TeamRow


class ClassGain(Struct, frozen=True, kw_only=True):
    name: str
    objects: int
    team: float
    single: float
    gain: float


class MemberLoss(Struct, frozen=True, kw_only=True):
    """The recommended team without one member."""

    name: str
    value: float
    map: float | None
    loss: float
    loss_low: float | None
    loss_high: float | None
    cost: float | None


class AtPrecision(Struct, frozen=True, kw_only=True):
    """A team's threshold for a precision, and what it gives: on the held-out images, if there are any."""

    threshold: float
    precision: float | None
    recall: float | None


class PrecisionRow(Struct, frozen=True, kw_only=True):
    """The recommended team and the best single model. None for one that never reached what is ``asked``."""

    asked: float
    team: AtPrecision | None
    single: AtPrecision | None


class TeamVotes(VoteMeasures, frozen=True):
    members: list[str]
    shares: list[float]


class TeamUnderCondition(Struct, frozen=True, kw_only=True):
    role: str
    members: list[str]
    fusion: str | None
    clean_value: float
    value: float
    clean_map: float | None
    map: float | None
    kept: float | None
    stages: list[list[str]] | None = None

    @property
    def name(self) -> str:
        return team_name(self.members, self.stages)


class ConditionSummary(Struct, frozen=True):
    condition: str
    kind: str | None
    victim: str | None
    images: int
    rows: list[TeamUnderCondition]


class Panel(Struct, frozen=True, kw_only=True):
    """What one member sees in an example, or the team if ``name`` is None."""

    name: str | None
    found: bool
    boxes: list[list[float]]  # x1, y1, x2, y2, score
    found_by: list[float] | None = None  # the box that counted
    paths: list[str] | None = None  # for masks and rotated boxes, the SVG path of each of ``boxes``
    found_by_path: str | None = None


class Example(Struct, frozen=True, kw_only=True):
    image_id: str
    label: str
    box: list[float]
    panels: list[Panel]
    path: str | None = None  # as in ``Panel``


class Gallery(Struct, frozen=True, kw_only=True):
    against: str
    held_out: bool
    images: int
    rescued_objects: int
    rescued: list[Example]
    lost_objects: int
    lost: list[Example]


class Provenance(Struct, frozen=True, kw_only=True, dict=True):
    """How a result was made, and what its reader should be warned of."""

    format_version: int
    pool: str
    task: str = DEFAULT_TASK
    metric: str
    evaluations: int
    selection_images: int
    holdout_images: int
    conditions: list[str]
    stopped: str | None
    sample_note: str | None
    warnings: list[str]
    version: str
    pool_fingerprint: str
    settings: dict[str, Setting]
    grouped: bool
    holdout_ids: list[str]
    cost_unit: str | None = None
    shape: str | None = None

    @cached_property
    def models_by_warning(self) -> dict[str, Sequence[str]]:
        """The models that some of the ``warnings`` are about. It is no part of the JSON."""
        return {}

    def completed(self, kind: type[R], **fields: Any) -> R:
        """The report that starts with these fields."""
        report = kind(**asdict(self), **fields)
        report.models_by_warning.update(self.models_by_warning)
        return report


class Report(Provenance, frozen=True, kw_only=True):
    recommended: TeamRow
    baselines: dict[str, TeamRow]
    finalists: list[TeamRow] = []
    verdict: list[str]
    operating_point: OperatingPoint | None
    models: list[ModelRow]
    teams: list[RankedTeam]
    rivals: list[CheaperTeam]
    sizes: list[SizeSummary]
    classes: list[ClassGain]
    leave_one_out: list[MemberLoss]
    pairs: list[PairMeasures]
    votes: dict[str, TeamVotes]
    robustness: list[ConditionSummary]
    gallery: Gallery | None
    cascade: CascadeSummary | None = None
    alternatives: list[Alternative] = []
    against: TeamInUse | None = None
    team_digests: list[str] = []
    selection_ids: list[str] | None = None
    shortlist: list[ShortlistedTeam] = []
    over_top_k: Lead | None = None
    cv: CrossValidatedGain | None = None
    precisions: list[PrecisionRow] = []


class DroppedModel(Struct, frozen=True, kw_only=True):
    """A model to retire. ``adds`` is its best team's lead over the kept one. Unscored, it has no figures."""

    name: str
    reason: str
    near_copy_of: list[str] = []
    adds: float | None = None
    best_team: list[str] | None = None
    value: float | None = None
    map: float | None = None
    cost: float | None = None


class PruningReport(Provenance, frozen=True, kw_only=True):
    keep: list[str]
    drop: list[DroppedModel]
    value_before: float
    value_after: float
    map_before: float | None
    map_after: float | None
    tolerance: float
    exact: bool
    before: TeamRow
    after: TeamRow
    holdout_loss: float | None
    holdout_loss_low: float | None
    holdout_loss_high: float | None
    sizes: list[TeamRow]
    kept_teams: list[str] = []
    views: dict[str, str] = {}  # the model behind each kept view


_MAP_FIELDS = ("map", "holdout_map", "clean_map", "map_before", "map_after")


def from_json_content(content: object, kind: type[R]) -> R:
    """The typed form of a JSON file's content. Where it has only ``map`` fields, they give the values."""
    return convert(_with_values(content), kind)


def _with_values(content: object) -> Any:
    if isinstance(content, list):
        return list(map(_with_values, content))
    if not isinstance(content, Mapping):
        return content
    values = {name.replace("map", "value"): content[name] for name in _MAP_FIELDS if name in content}
    return values | {
        name: item if name == "settings" else _with_values(item) for name, item in content.items()
    }
