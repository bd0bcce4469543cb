"""From a pool's models to a ``DetectorTeam``, and a ``DetectorTeam`` run on a pool's detections."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..data.detections import Detections
from ..data.errors import InputError
from ..data.names import lookup
from ..data.options import LEARNED
from ..deployment.sections import CalibrationRecord, LearnedSection
from ..deployment.team import DetectorTeam
from ..deployment.teamfile import (
    FIRST_VERSION,
    LEARNED_VERSION,
    ClassRecord,
    MemberRecord,
    TeamRecord,
)
from ..fusion.calibration import Calibration
from ..fusion.methods import Fusion
from ..metrics.evaluator import Evaluator
from ..metrics.metric import Metric
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .comparison import Comparison


def evaluator_of(comparison: Comparison) -> Evaluator:
    assert isinstance(comparison.metric, Metric)
    return Evaluator(comparison.pool.truth, comparison.metric, comparison.classes)


def fit_calibration(pool: StoredPool, name: str, evaluator: Evaluator, images: np.ndarray) -> Calibration:
    """Fitted on the model's clean detections on the images of a mask."""
    return Calibration.fit(evaluator.match(pool.detections(name))[0].on(images))


def floors_of(
    pool: StoredPool, names: Sequence[str], floors: Mapping[str, float] | float | None
) -> np.ndarray:
    """(models,) from one floor for all, or floors by name. Minus infinity where there is none."""
    given = floors if isinstance(floors, Mapping) else {} if floors is None else dict.fromkeys(names, floors)
    for name, floor in given.items():
        pool.record(name)
        if not np.isfinite(floor):
            raise InputError(f"The floor of '{name}' is {floor}. It must be a number.")
    return np.array([given.get(name, -np.inf) for name in names], np.float64)


def calibration_record(calibration: Calibration | None) -> CalibrationRecord | None:
    if calibration is None:
        return None
    return CalibrationRecord(calibration.scores.tolist(), calibration.values.tolist())


def member_record(
    pool: StoredPool,
    name: str,
    weight: float = 1.0,
    floor: float = -np.inf,
    calibration: Calibration | None = None,
) -> MemberRecord:
    record = pool.record(name)
    return MemberRecord(
        name=name,
        weight=float(weight),
        floor=float(floor) if floor > -np.inf else None,
        classes=record.classes,
        reading=record.runs[CLEAN if CLEAN in record.runs else min(record.runs)].reading,
        calibration=calibration_record(calibration),
        runner=msgspec.UNSET if record.runner is None else without_home(record.runner),
    )


def without_home(runner: Mapping[str, Any]) -> dict[str, Any]:
    """A team file is passed around, so its paths leave out the user's name."""
    home, shortened = os.path.expanduser("~"), dict(runner)
    for field in ("target", "weights"):
        path = Path(str(runner.get(field)))
        if path.is_relative_to(home):
            shortened[field] = f"~/{path.relative_to(home).as_posix()}"
    return shortened


def build_team(
    pool: StoredPool,
    members: Sequence[MemberRecord],
    fusion: Fusion,
    classes: np.ndarray | None = None,
    threshold: float | None = None,
    learned: LearnedSection | None = None,
) -> DetectorTeam:
    """``classes`` is a mask of the classes that the team is for."""
    names = pool.truth.class_names
    record = TeamRecord(
        format_version=LEARNED_VERSION if learned else FIRST_VERSION,
        fusion=LEARNED if learned else fusion.name,
        learned=learned,
        iou=fusion.iou,
        quorum=fusion.quorum,
        threshold=threshold,
        members=list(members),
        classes=[ClassRecord(*entry) for entry in zip(pool.truth.class_ids.tolist(), names, strict=True)],
        only=None
        if classes is None or classes.all()
        else [names[c] for c in np.flatnonzero(classes).tolist()],
    )
    return DetectorTeam(record)


def detections_on(pool: StoredPool, name: str, condition: str, images: np.ndarray) -> Detections:
    """A model's detections on the images of a mask, which are numbered as the truth's."""
    found = pool.detections(name, condition)
    image = pool.truth.images.find_all(found.image_ids)[found.image]
    rows = np.flatnonzero(lookup(images, image, False))
    columns = (image, found.label, found.boxes, found.sizes, found.scores)
    return Detections(pool.truth.image_ids, found.class_names, *(column[rows] for column in columns))


def fuse_pool(team: DetectorTeam, pool: StoredPool, condition: str, images: np.ndarray) -> Detections:
    """What the deployed team gives on the pool's detections."""
    return team.fuse_detections({name: detections_on(pool, name, condition, images) for name in team.members})
