"""The recommendation against a team that is already in use, and which images that team was fitted on.

A team file does not name those images, but the report written with it does.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..data.errors import InputError, count, some
from ..diversity.focal import MEASURES, focal_fields
from ..scoring.comparison import Comparison
from ..scoring.deployed import deployed_class
from ..scoring.task import model_indices, model_names
from ..search.run import SearchOutcome
from ..teams.team import BaseTeam
from ..teams.teamfile import TeamRecord
from .holdout import HoldoutEvaluator, difference
from .provenance import cost_unit
from .ranking import value_fields
from .result import MODELS_AS_COST, TeamInUse

#: Within a report's folder, where a rerun keeps what it replaces.
PREVIOUS = "previous"
_FLATTERS = "which flatters it, so the recommendation's real lead may be larger"


def team_digest(record: TeamRecord) -> str:
    """The SHA-256 of the team's file, as it was written."""
    return hashlib.sha256(record.encode()).hexdigest()


class FittedImages(NamedTuple):
    """The ids of a team's images. An older report lists only those held out, and ``fitted`` is then None."""

    fitted: list[str] | None
    not_fitted: list[str]


class _Row(msgspec.Struct):
    members: list[str]
    fusion: str | None
    weights: list[float]


class _Settings(msgspec.Struct):
    refit: bool = False


class _Point(msgspec.Struct):
    threshold: float


class EarlierReport(msgspec.Struct):
    """As much of ``report.json`` as tells which teams were written with it, and what they were fitted on."""

    recommended: _Row
    settings: _Settings
    holdout_ids: list[str]
    operating_point: _Point | None = None
    selection_ids: list[str] | None = None
    team_digests: list[str] | None = None

    def describes(self, record: TeamRecord) -> bool:
        if self.team_digests:
            return team_digest(record) in self.team_digests
        row, point = self.recommended, self.operating_point
        threshold = getattr(record, "threshold", None)
        return (
            {member.name: member.weight for member in record.members}
            == dict(zip(row.members, row.weights, strict=False))
            and row.fusion in (None, record.fusion)
            and (self.settings.refit or threshold == (point.threshold if point else None))
        )

    def images(self) -> FittedImages:
        if not self.settings.refit:
            return FittedImages(self.selection_ids, self.holdout_ids)
        return FittedImages(self.selection_ids and [*self.selection_ids, *self.holdout_ids], [])


def fitted_images(record: TeamRecord, folder: str | None) -> FittedImages | None:
    """From the team's own report, in the folder of its file or kept there by a rerun. None without one."""
    if not folder:
        return None
    kept = sorted(Path(folder).glob(f"{PREVIOUS}/*/report.json"), reverse=True)
    reports = filter(None, map(earlier_report, [Path(folder, "report.json"), *kept]))
    return next((report.images() for report in reports if report.describes(record)), None)


def earlier_report(path: Path) -> EarlierReport | None:
    """None if it is missing or damaged. Nothing is then known of its teams."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=EarlierReport)
    except (OSError, msgspec.DecodeError):
        return None


class Incumbent(NamedTuple):
    """The team in use, and the images that it was fitted on if those are known."""

    team: BaseTeam
    images: FittedImages | None


def check_comparable(team: BaseTeam, comparison: Comparison) -> None:
    """Refuse a team that cannot be scored as the search's teams are. Excluded models may be in it."""
    pool = comparison.pool
    pool.require_task(team.task.name, "The team of --against")
    if gone := [name for name in team.members if name not in pool.models]:
        raise InputError(
            f"The team of --against has {some(map(repr, gone))}, which pool '{pool.name}' does not hold, so "
            f"that team cannot be scored. Import the {pool.task.predictions} again under the same name: "
            f"select-team import --pool {pool.argument} NAME=FILE. To keep a model out of the new team, use "
            "--exclude."
        )
    for name in team.members:
        for condition in comparison.conditions:
            if damage := pool.damage(name, condition):
                raise InputError(f"The team of --against cannot be scored. {damage}")
        if lacking := int((comparison.images & ~pool.covered([name], comparison.conditions)).sum()):
            raise InputError(
                f"'{name}', of the team of --against, was not run on {count(lacking, 'image')} that the "
                "other models are compared on. Run it on those too, or take it out of --exclude."
            )
    if len(_unserved(team, comparison)) == comparison.classes.sum():
        raise InputError(
            f"The team of --against is for {some(team.only or team.classes.values(), 4)}, and none of "
            "its classes is compared here. Give a team for the same classes."
        )


def _unserved(team: BaseTeam, comparison: Comparison) -> list[str]:
    """The classes that count in the comparison, but of which the team never finds an object."""
    if not team.task.has_objects:
        return []
    truth = comparison.pool.truth
    served = set(truth.classes.find_all(team.only or list(team.classes.values())).tolist())
    return [truth.class_names[c] for c in np.flatnonzero(comparison.classes).tolist() if c not in served]


def against(
    incumbent: Incumbent, outcome: SearchOutcome, holdout: HoldoutEvaluator, digests: Sequence[str]
) -> tuple[TeamInUse, list[str]]:
    """The team's row, and warnings. ``digests`` are those of this run's team files, ``team.json`` first."""
    team, comparison = incumbent.team, outcome.comparison
    value, figures, point = holdout.measure_deployed(team)
    ours = model_names(outcome.task, outcome.recommended.members)
    digest = team_digest(team.record)

    overlap, warnings = None, list[str]()
    if holdout.exists:
        held_out_ids = comparison.pool.truth.ids_of(outcome.split.holdout)
        images = incumbent.images
        if digest in digests:  # This run has fitted the very same team.
            images = FittedImages(held_out_ids if outcome.settings.search.refit else [], [])
        overlap, warnings = _overlap(images, held_out_ids)
    if unserved := _unserved(team, comparison):
        warnings.append(f"The team in use is not for {some(unserved, 4)}. Those objects count as its misses.")

    fusion = team.record.fusion if len(team.members) > 1 else None
    cost = _mean_cost(team, outcome, outcome.split.selection)
    is_cascade = len(team.stages) > 1
    row = TeamInUse(
        members=list(team.members),
        **value_fields(outcome, holdout, value, figures),
        cost=cost,
        stages=team.stages if is_cascade else None,
        holdout_cost=_mean_cost(team, outcome, outcome.split.holdout) if is_cascade and figures else None,
        worst_cost=_mean_cost(team, outcome, None) if is_cascade else None,
        fusion=fusion,
        iou=team.iou,
        weights=list(team.weights),
        calibrated=fusion is not None and team.is_calibrated,
        tuned=len(set(team.weights)) > 1,
        **_diversity(team.members, outcome),
        **difference(holdout.figures.get(outcome.recommended), figures).fields("lead"),
        operating_point=point,
        joining=[name for name in ours if name not in team.members],
        leaving=[name for name in team.members if name not in ours],
        meets_constraints=_meets_constraints(team, cost, outcome),
        is_recommended=digest in digests[:1],
        fitted_on_holdout=overlap,
    )
    return row, warnings


def _meets_constraints(team: BaseTeam, cost: float | None, outcome: SearchOutcome) -> bool:
    """A single model is allowed at any ``min_size``, as the recommendation is."""
    options, members = outcome.settings.constraints, set(team.members)
    return (
        set(options.require) <= members <= set(outcome.comparison.models)
        and (len(members) == 1 or len(members) in outcome.constraints.sizes)
        and outcome.constraints.within_limit(cost or 0.0)
    )


def _overlap(images: FittedImages | None, held_out: Sequence[str]) -> tuple[int | None, list[str]]:
    """How many held-out images the team was fitted on, if that is known; and what to say about it."""
    of_all = f"of the {count(len(held_out), 'image')} that are now held out"
    if images is None:
        return None, [
            "It is not known which images the team in use was fitted on, since its own report.json does not "
            f"lie beside its file. Some may now be held out, {_FLATTERS}. Keep a team with its report."
        ]
    remedy = "To compare on the same images as before, give its report's holdout_ids as --holdout-ids."
    remedy = remedy if images.not_fitted else "Compare on images that it has not seen, with --holdout-ids."
    if images.fitted is not None:
        seen = len(set(held_out).intersection(images.fitted))
        warning = f"The team in use was fitted on {seen:,} {of_all}, {_FLATTERS}. {remedy}"
        return seen, [warning] if seen else []
    if unsure := len(set(held_out).difference(images.not_fitted)):
        return None, [
            f"The team in use may have been fitted on up to {unsure:,} {of_all}, {_FLATTERS}. Its report is "
            f"from an earlier release, and does not list them. {remedy}"
        ]
    return 0, []


def _mean_cost(team: BaseTeam, outcome: SearchOutcome, images: np.ndarray | None) -> float | None:
    """Per image of a mask, or with None when every member runs. None if a member has no cost.

    Where the search counts models in place of costs, so does this for a cascade.
    """
    comparison, constraints = outcome.comparison, outcome.constraints
    pool, given = comparison.pool, outcome.settings.constraints.costs or {}
    costs = {name: given.get(name, pool.record(name).cost) for name in team.members}
    if cost_unit(outcome) == MODELS_AS_COST or (len(team.stages) > 1 and constraints.without_cost):
        costs = dict.fromkeys(costs, 1.0)
    if None in costs.values():
        return None
    first, *later = (
        float(constraints.total(np.array([costs[name] for name in stage]))) for stage in team.stages
    )
    if not later or images is None:
        return first + sum(later)
    return first + sum(later) * deployed_class(pool)(team, comparison).share_going_on(images)


def _diversity(names: Sequence[str], outcome: SearchOutcome) -> dict[str, Any]:
    """Unknown for a team with a member that takes no part in the search."""
    if not set(names) <= set(outcome.comparison.models):
        return dict.fromkeys((*MEASURES, "focal_graded"))
    members = [model_indices(outcome.task, names)]
    space = outcome.space
    return focal_fields(space.focal.measures.of(members)[0], space.graded.measures.of(members)[0])
