"""A team with one thing changed, for ``score``. Its operating threshold no longer holds, and is dropped."""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError, count
from ..data.options import DEFAULT_FUSION, FusionOptions, SplitOptions
from ..deployment.team import DetectorTeam
from ..deployment.teamfile import MemberRecord
from ..fusion.methods import Fusion
from ..metrics.evaluator import Evaluator
from ..metrics.matches import Matches
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .candidate import Candidate
from .comparison import Comparison
from .detection import DetectionTask
from .split import split_images
from .teams import calibration_record, fit_calibration, floors_of


def _with_members(team: DetectorTeam, members: list[MemberRecord]) -> DetectorTeam:
    return DetectorTeam(replace(team.record, members=members, threshold=None))


def checked_weights(weights: list[float], members: int) -> list[float]:
    if len(weights) != members:
        raise InputError(f"--weights has {count(len(weights), 'number')} for {count(members, 'member')}.")
    if not (np.isfinite(weights).all() and min(weights) >= 0 and max(weights) > 0):
        raise InputError("--weights must be numbers of at least 0, and one of them above 0.")
    return weights


def with_weights(team: DetectorTeam, weights: list[float]) -> DetectorTeam:
    members = team.record.members
    checked_weights(weights, len(members))
    return _with_members(
        team, [replace(m, weight=weight) for m, weight in zip(members, weights, strict=True)]
    )


def with_floors(team: DetectorTeam, pool: StoredPool, floors: Mapping[str, float] | float) -> DetectorTeam:
    members = team.record.members
    values = floors_of(pool, [member.name for member in members], floors).tolist()
    return _with_members(
        team, [replace(m, floor=None if f == -np.inf else f) for m, f in zip(members, values, strict=True)]
    )


def with_fusion(team: DetectorTeam, name: str | None, iou: float | None, quorum: int | None) -> DetectorTeam:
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
    return DetectorTeam(
        replace(record, fusion=fusion.name, iou=fusion.iou, quorum=fusion.quorum, threshold=None)
    )


def is_calibrated(team: DetectorTeam) -> bool:
    return any(member.calibration for member in team.record.members)


def calibrated_on(
    team: DetectorTeam, pool: StoredPool, evaluator: Evaluator, images: np.ndarray
) -> DetectorTeam:
    fitted = {
        name: fit_calibration(pool, name, evaluator, images & pool.covered([name], [CLEAN]))
        for name in team.members
    }
    return _with_members(
        team, [replace(m, calibration=calibration_record(fitted.get(m.name))) for m in team.record.members]
    )


def uncalibrated(team: DetectorTeam) -> DetectorTeam:
    return _with_members(team, [replace(member, calibration=None) for member in team.record.members])


def learned_on(team: DetectorTeam, comparison: Comparison, calibrate: bool) -> tuple[DetectorTeam, Matches]:
    """With a fusion learned on the comparison's images; and its out-of-fold matches there."""
    records = [team.member(name).record for name in team.members]
    floors = {member.name: member.floor for member in records if member.floor is not None}
    split = split_images(comparison.pool.truth, comparison.images, SplitOptions(holdout=0), seed=0)
    task = DetectionTask(comparison, split, FusionOptions(floors=floors, calibrate=calibrate))
    weights = tuple(member.weight for member in records)
    fixed = Candidate(tuple(range(len(records))), Fusion.of(DEFAULT_FUSION), calibrate, weights)
    learned = task.learn(fixed) or fixed
    return task.build_team(learned), task.match(learned, comparison.images)
