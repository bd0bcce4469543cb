"""Scoring one team or model, through the same code that a deployed team runs."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError, count, some
from ..data.limits import MAX_TEAM_SIZE
from ..data.options import DEFAULT_FUSION, ComparisonOptions
from ..data.progress import Progress
from ..formats.writers import write_coco_results
from ..fusion.methods import Fusion
from ..fusion.team import Team
from ..fusion.teamfile import MemberRecord
from ..metrics.evaluator import Evaluator
from ..metrics.official import official_figures
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..report.progress import reporting
from ..report.scores import TeamScore
from ..scoring.comparison import evaluator_for, shared_images
from ..scoring.teams import (
    build_team,
    calibration_record,
    fit_calibration,
    floors_of,
    fuse_pool,
    member_record,
)
from .arguments import (
    FilePath,
    Floors,
    ImageIds,
    Names,
    as_floors,
    as_image_ids,
    as_names,
    as_numbers,
    as_path,
)
from .keywords import checked
from .pool import PoolLike, stored_pool


@checked
def score_team(
    pool: PoolLike,
    team: Team | Iterable[str] | FilePath,
    *,
    weights: Sequence[float] | None = None,
    fusion: str | None = None,
    iou: float | None = None,
    quorum: int | None = None,
    floors: Floors = None,
    calibrate: bool | None = None,
    metric: str | None = None,
    max_dets: int = ComparisonOptions.max_dets,
    classes: Names = (),
    condition: str = ComparisonOptions.condition,
    only: ImageIds = None,
    official: bool = False,
    save: FilePath | None = None,
    progress: bool | Progress = False,
) -> TeamScore:
    """Score one team, or one model, on all the images that its members cover.

    Args:
        team: Models by name, a ``Team``, or the path of a team file. The fusion's keywords override its own.
        weights: In the order of ``team``. 0 removes a member.
        calibrate: Fit calibration on the scored images. By default only a team file brings one.
        only: Score on these images.
        official: Add pycocotools' 12 figures.
        save: Write the team's output there, as COCO results.
    """
    stored, ids = stored_pool(pool), as_image_ids("only", only)
    destination = None if save is None else as_path("save", save)
    deployed = _as_team(stored, team)
    if weights is not None:
        deployed = _with_weights(deployed, as_numbers("weights", weights))
    deployed = _with_fusion(deployed, fusion, iou, quorum)
    if floors is not None:
        deployed = _with_floors(deployed, stored, floors)
    scored_classes = as_names("classes", classes) or deployed.record.only or ()
    evaluator = evaluator_for(stored.truth, ComparisonOptions(metric, max_dets, scored_classes))
    images, warnings = _images(stored, deployed, condition, ids)

    with reporting(progress) as shown:
        shown.start("Scoring")
        fused = len(deployed.members) > 1
        if calibrate is False:
            deployed = _with_members(
                deployed, [replace(m, calibration=None) for m in deployed.record.members]
            )
        elif calibrate and fused and not _is_calibrated(deployed):
            deployed = _calibrated_on(deployed, stored, evaluator, images)
            warnings.append("Calibration was fitted on the scored images, so this figure is in-sample.")
        output = fuse_pool(deployed, stored, condition, images)
        matches = evaluator.match(output)[0].on(images)
        cut = deployed.threshold if evaluator.metric.beta else None
        if evaluator.metric.beta and cut is None:
            cut = matches.best_threshold()
            warnings.append("The cut was chosen on the scored images, so this figure is in-sample.")
        if (value := matches.value(cut)) is None:
            raise InputError("These images hold no object to find. Check --only and --classes.")
        if destination is not None:
            truth = stored.truth
            write_coco_results(
                destination, output, dict(zip(truth.class_names, truth.class_ids.tolist(), strict=True))
            )
        if official:
            shown.start("Running pycocotools")
        weight = {member.name: member.weight for member in deployed.record.members}
        per_class = zip(stored.truth.class_names, matches.per_class(cut).tolist(), strict=True)
        return TeamScore(
            members=deployed.members,
            value=value,
            map=evaluator.metric.as_map(value),
            threshold=cut,
            per_class={name: figure for name, figure in per_class if not np.isnan(figure)},
            metric=evaluator.metric.name,
            images=int(images.sum()),
            condition=condition,
            fusion=deployed.record.fusion if fused else None,
            iou=deployed.record.iou if fused else None,
            weights=[weight[name] for name in deployed.members],
            calibrated=fused and _is_calibrated(deployed),
            warnings=warnings,
            official=official_figures(evaluator, output, images) if official else None,
        )


def _as_team(pool: StoredPool, team: Team | Iterable[str] | FilePath) -> Team:
    if isinstance(team, Team):
        return team
    if isinstance(team, os.PathLike) or (
        isinstance(team, str) and team not in pool.models and (team.endswith(".json") or os.path.isfile(team))
    ):
        return Team.load(team)
    names = as_names("team", team)
    if not 0 < len(names) <= MAX_TEAM_SIZE or len(set(names)) < len(names):
        raise InputError(f"--team is '{some(names)}'. It takes 1 to {MAX_TEAM_SIZE} different models.")
    return build_team(pool, [member_record(pool, name) for name in names], Fusion.of(DEFAULT_FUSION))


def _with_members(team: Team, members: list[MemberRecord]) -> Team:
    return Team(replace(team.record, members=members))


def _with_weights(team: Team, weights: list[float]) -> Team:
    members = team.record.members
    if len(weights) != len(members):
        raise InputError(
            f"--weights has {count(len(weights), 'number')} for {count(len(members), 'member')}."
        )
    if not (np.isfinite(weights).all() and min(weights) >= 0 and max(weights) > 0):
        raise InputError("--weights must be numbers of at least 0, and one of them above 0.")
    return _with_members(
        team, [replace(m, weight=weight) for m, weight in zip(members, weights, strict=True)]
    )


def _with_floors(team: Team, pool: StoredPool, floors: Floors) -> Team:
    members = team.record.members
    values = floors_of(pool, [member.name for member in members], as_floors(floors)).tolist()
    return _with_members(
        team, [replace(m, floor=None if f == -np.inf else f) for m, f in zip(members, values, strict=True)]
    )


def _with_fusion(team: Team, name: str | None, iou: float | None, quorum: int | None) -> Team:
    """What is not given stays as the team has it, unless the method changes."""
    record = team.record
    before = (
        Fusion.of(record.fusion, record.iou, record.quorum)
        if name in (None, record.fusion)
        else Fusion.of(str(name))
    )
    fusion = Fusion.of(
        before.name, before.iou if iou is None else iou, before.quorum if quorum is None else quorum
    )
    return Team(replace(record, fusion=fusion.name, iou=fusion.iou, quorum=fusion.quorum))


def _images(
    pool: StoredPool, team: Team, condition: str, only: list[str] | None
) -> tuple[np.ndarray, list[str]]:
    images, warnings = shared_images(pool, team.members, [condition])
    if only is not None:
        images &= pool.truth.image_mask(only)
        if not images.any():
            raise InputError("--only names no image that has truth and that every member covers.")
        if (others := len(set(only)) - int(images.sum())) > 0:
            warnings.append(
                f"--only has {count(others, 'id')} without truth or coverage, which are passed over."
            )
    return images, warnings


def _is_calibrated(team: Team) -> bool:
    return any(member.calibration for member in team.record.members)


def _calibrated_on(team: Team, pool: StoredPool, evaluator: Evaluator, images: np.ndarray) -> Team:
    fitted = {
        name: fit_calibration(pool, name, evaluator, images & pool.covered([name], [CLEAN]))
        for name in team.members
    }
    return _with_members(
        team, [replace(m, calibration=calibration_record(fitted.get(m.name))) for m in team.record.members]
    )
