"""From a pool's classifiers to a ``ClassifierTeam``, and such a team run on a pool's outputs."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ..classification.calibration import ClassCalibration
from ..data.class_matching import match_names
from ..data.class_outputs import ClassOutputs
from ..data.class_scores import among_classes
from ..data.errors import InputError, some
from ..data.labels import CLASSIFICATION, DETECTION, Labels
from ..deployment.classifier_cascade import classifier_team
from ..deployment.classifier_file import ClassifierCascadeSection, ClassifierRecord, ClassifierTeamRecord
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.sections import CASCADE_VERSION
from ..deployment.team import DetectorTeam
from ..deployment.teamfile import ClassRecord
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .candidate import FirstStage
from .teams import without_home


def classes_by_image(labels: Labels) -> np.ndarray:
    return labels.label[np.argsort(labels.image)].astype(np.int32)


def build_classifier_team(
    pool: StoredPool,
    names: Sequence[str],
    fusion: str,
    calibrations: Sequence[ClassCalibration | None],
    weights: Sequence[float] | None,
    pooling: Sequence[float] | None,
) -> ClassifierTeam:
    """``calibrations``, ``weights`` and all but the last of ``pooling`` go in the order of ``names``."""
    members = []
    for name, calibration, weight in zip(names, calibrations, weights or [1.0] * len(names), strict=True):
        record = pool.record(name)
        members.append(
            ClassifierRecord(
                name=name,
                weight=float(weight),
                calibration=calibration,
                runner=None if record.runner is None else without_home(record.runner),
                reading=pool.class_reading(name, CLEAN if CLEAN in record.runs else min(record.runs)),
            )
        )
    order = [*sorted(range(len(names)), key=names.__getitem__), len(names)]
    return ClassifierTeam(
        ClassifierTeamRecord(
            fusion=fusion,
            pooling=None if pooling is None else [float(pooling[i]) for i in order],
            members=members,
            classes=[ClassRecord(*entry) for entry in pool.labels.names_by_id.items()],
        )
    )


def as_cascade(full: ClassifierTeam, first: ClassifierTeam, stage: FirstStage) -> ClassifierTeam:
    section = ClassifierCascadeSection(
        weights=dict(zip(first.members, first.weights, strict=True)),
        fusion=first.fusion,
        pooling=first.pooling,
        cut=stage.cut,
        share=stage.share,
    )
    return classifier_team(replace(full.record, format_version=CASCADE_VERSION, cascade=section))


def _team_classes(team: ClassifierTeam, pool: StoredPool) -> np.ndarray:
    """The team's position of each of the pool's classes, or -1. By id, if one of the two has no names."""
    labels, ids = pool.labels, list(team.classes)
    if labels.has_class_names and any(name != str(number) for number, name in team.classes.items()):
        matched = match_names(labels.names_by_id, team.classes)
    else:
        matched = {number: number for number in ids}
    position = {number: i for i, number in enumerate(ids)}
    found = np.array([position[matched[n]] if n in matched else -1 for n in labels.class_ids.tolist()])
    if lacking := [labels.class_names[i] for i in np.unique(labels.label).tolist() if found[i] < 0]:
        raise InputError(
            f"Pool '{pool.name}' has classes that the team lacks ({some(lacking, 4)}); the team's are "
            f"{some(team.classes.values(), 4)}. Score it on a pool with its classes."
        )
    return found


def fuse_classifier_pool(
    team: ClassifierTeam | DetectorTeam, pool: StoredPool, condition: str
) -> ClassOutputs:
    """What the deployed team gives on the pool's outputs, aligned to ``pool.labels``."""
    if not isinstance(team, ClassifierTeam):
        pool.require_task(DETECTION, "The team")
        raise InputError("This needs a team and a pool of classifiers, and both are for detection.")
    pool.require_task(CLASSIFICATION, "The team")
    to_team, to_pool = _team_classes(team, pool), np.full(len(team.classes), -1)
    to_pool[to_team[to_team >= 0]] = np.flatnonzero(to_team >= 0)
    fused = team.fuse_outputs(team_outputs(team, team.members, pool, condition))
    return among_classes(fused, to_pool, len(to_team))


def team_outputs(
    team: ClassifierTeam, names: Sequence[str], pool: StoredPool, condition: str
) -> dict[str, ClassOutputs]:
    """Some members' outputs in the pool, over the team's classes."""
    to_team, outputs = _team_classes(team, pool), {}
    for name in names:
        given, imported = pool.class_reading(name, condition), team.member(name).reading
        # A calibration is fitted to one kind of output, and means something else for another.
        if team.member(name).record.calibration and given.kind != imported.kind:
            raise InputError(
                f"'{name}' gives {given.kind} in pool '{pool.name}' under '{condition}', but the team was "
                f"calibrated on its {imported.kind}. Import it in the same form."
            )
        outputs[name] = among_classes(pool.outputs(name, condition), to_team, len(team.classes))
    return outputs
