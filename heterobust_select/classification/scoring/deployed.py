"""From a pool's classifiers to a ``ClassifierTeam``, and such a team run on a pool's outputs."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ...data.errors import InputError, some, unknown
from ...data.names import match_names
from ...data.options import LEARNED, FusionOptions
from ...scoring.bootstrap import Bootstrap
from ...scoring.candidate import FirstStage
from ...scoring.comparison import Comparison
from ...scoring.deployed import Changes, Deployed
from ...scoring.task import Measurement
from ...teams.cascade import Cascade
from ...teams.team import Fusion
from ...teams.teamfile import FORMAT_VERSION, class_records, with_each, without_home
from ..data import ClassOutputs, ClassTruth, among_classes
from ..formats.writers import class_format, write_classes
from ..fusion.averaging import AVERAGE, FIXED_FUSIONS, VOTE
from ..fusion.calibration import ClassCalibration
from ..metrics import ClassMetric, ImageResults, get_metric, tallies_of
from ..storage import ClassifierPool
from ..team.team import ClassifierTeam
from ..team.teamfile import ClassifierCascadeSection, ClassifierRecord, ClassifierTeamRecord


def build_classifier_team(
    pool: ClassifierPool,
    names: Sequence[str],
    fusion: str,
    calibrations: Sequence[ClassCalibration | None],
    weights: Sequence[float] | None,
    pooling: Sequence[float] | None,
) -> ClassifierTeam:
    """``calibrations``, ``weights`` and all but the last of ``pooling`` go in the order of ``names``."""
    members = []
    for name, calibration, weight in zip(names, calibrations, weights or [1.0] * len(names), strict=True):
        model = pool.record(name)
        members.append(
            ClassifierRecord(
                name=name,
                weight=float(weight),
                calibration=calibration,
                runner=None if model.runner is None else without_home(model.runner),
                reading=model.own_run.classifier,
            )
        )
    order = [*sorted(range(len(names)), key=names.__getitem__), len(names)]
    coefficients = None if pooling is None else [float(pooling[i]) for i in order]
    classes = class_records(pool.truth)
    return ClassifierTeam(
        ClassifierTeamRecord(
            format_version=FORMAT_VERSION,
            fusion=fusion,
            pooling=coefficients,
            members=members,
            classes=classes,
        )
    )


def as_cascade(full: ClassifierTeam, first: ClassifierTeam, stage: FirstStage) -> ClassifierTeam:
    section = ClassifierCascadeSection(
        weights=dict(zip(first.members, first.weights, strict=True)),
        fusion=first.record.fusion,
        pooling=first.record.pooling,
        cut=stage.cut,
        share=stage.share,
    )
    return ClassifierTeam.of(replace(full.record, cascade=section))


def _team_classes(team: ClassifierTeam, pool: ClassifierPool) -> np.ndarray:
    """The team's position of each of the pool's classes, or -1. By id, if one of the two has no names."""
    truth, ids = pool.truth, list(team.classes)
    if truth.has_class_names and any(name != str(number) for number, name in team.classes.items()):
        matched = match_names(truth.names_by_id, team.classes)
    else:
        matched = {number: number for number in ids}
    position = {number: i for i, number in enumerate(ids)}
    found = np.array([position[matched[n]] if n in matched else -1 for n in truth.class_ids.tolist()])
    if lacking := [truth.class_names[i] for i in np.unique(truth.label).tolist() if found[i] < 0]:
        raise InputError(
            f"Pool '{pool.name}' has classes that the team lacks ({some(lacking, 4)}); the team's are "
            f"{some(team.classes.values(), 4)}. Score it on a pool with its classes."
        )
    return found


def fuse_classifier_pool(team: ClassifierTeam, pool: ClassifierPool, condition: str) -> ClassOutputs:
    """What the deployed team gives on the pool's outputs, aligned to its truth."""
    to_team = _team_classes(team, pool)
    to_pool = np.full(len(team.classes), -1)
    to_pool[to_team[to_team >= 0]] = np.flatnonzero(to_team >= 0)
    fused = team.combine(team_outputs(team, team.members, pool, condition))
    return among_classes(fused, to_pool, len(to_team))


def team_outputs(
    team: ClassifierTeam, names: Sequence[str], pool: ClassifierPool, condition: str
) -> dict[str, ClassOutputs]:
    """Some members' outputs in the pool, over the team's classes."""
    to_team = _team_classes(team, pool)
    outputs = {}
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


def fixed_rule(options: FusionOptions) -> Fusion:
    """Under a learned fusion, the rule that teams are searched by."""
    if options.iou is not None or options.floors is not None or options.quorum != 1:
        raise InputError("--iou, --floors and --quorum are for boxes, and this pool holds classifiers.")
    if options.fusion == "consensus-paper":
        raise InputError("--paper and its fusion are for boxes, and this pool holds classifiers.")
    if options.fusion not in (None, LEARNED, *FIXED_FUSIONS):
        raise unknown("fusion for classifiers", str(options.fusion), [*FIXED_FUSIONS, LEARNED])
    return Fusion(VOTE if options.fusion == VOTE else AVERAGE)


def measurement(
    results: Sequence[ImageResults],
    truth: ClassTruth,
    image: np.ndarray,
    metric: ClassMetric,
    bootstrap: Bootstrap | None,
) -> Measurement:
    """From each condition's results, which have a row for each of the truth's images in ``image``."""
    true, classes = truth.by_image[image], len(truth.class_names)
    tallies = tallies_of(results, true, classes)
    values = np.nanmean(metric.terms(tallies), axis=1)
    resampled = None
    if bootstrap:
        resampled = values[:, None] + [metric.errors(one, true, image, classes, bootstrap) for one in results]
    return Measurement(values, metric.per_class(tallies), np.bincount(true, minlength=classes), resampled)


def counted_images(comparison: Comparison, images: np.ndarray) -> np.ndarray:
    """The rising positions of those of ``images`` whose class counts."""
    return np.sort(comparison.pool.truth.image[comparison.objects_on(images)])


class DeployedClassifiers(Deployed):
    learns_with_weights = False
    team: ClassifierTeam
    pool: ClassifierPool

    @staticmethod
    def plain_team(pool: ClassifierPool, names: Sequence[str]) -> ClassifierTeam:
        return build_classifier_team(pool, names, AVERAGE, [None] * len(names), None, None)

    @staticmethod
    def changed(team: ClassifierTeam, pool: ClassifierPool, changes: Changes) -> ClassifierTeam:
        options, quorum, weights = changes
        record = team.record
        rule = fixed_rule(FusionOptions(options.fusion, options.iou, quorum or 1, options.floors))
        undoes_pooling = team.is_learned and (weights is not None or options.calibrate is False)
        if options.fusion not in (None, LEARNED) or undoes_pooling:
            record = replace(record, fusion=rule.name, pooling=None)
        members = record.members if weights is None else with_each(record.members, "weight", weights)
        if options.calibrate is False:
            members = [replace(member, calibration=None) for member in members]
        changed = replace(record, members=members)
        return ClassifierTeam(changed if changed == team.record else replace(changed, precision=None))

    def calibrated(self) -> ClassifierTeam:
        team, pool, rows = self.team, self.pool, self._rows
        truth = pool.truth.by_image[rows]
        fitted = {name: ClassCalibration.fit(pool.outputs(name).take(rows), truth) for name in team.members}
        members = [replace(member, calibration=fitted.get(member.name)) for member in team.record.members]
        return ClassifierTeam(replace(team.record, members=members, precision=None))

    @property
    def scored_images(self) -> int:
        return len(self._rows)

    def measure(self, images: np.ndarray, bootstrap: Bootstrap | None = None) -> Measurement:
        rows = counted_images(self.comparison, images)
        results = [one.take(rows) for one in self._results]
        return measurement(results, self.pool.truth, rows, get_metric(self.comparison.metric.name), bootstrap)

    def share_going_on(self, images: np.ndarray) -> float:
        assert isinstance(self.team, Cascade)
        outputs = team_outputs(self.team, self.team.stages[0], self.pool, self.comparison.conditions[0])
        return float(self.team.route(outputs)[1][counted_images(self.comparison, images)].mean())

    def save(self, path: Path) -> None:
        rows, truth = self._rows, self.pool.truth
        output = fuse_classifier_pool(self.team, self.pool, self.comparison.conditions[0]).take(rows)
        class_format(path, has_probabilities=output.probabilities is not None)
        write_classes(path, [truth.image_ids[row] for row in rows.tolist()], output, truth.names_by_id)

    def official_figures(self) -> dict[str, float | None]:
        raise InputError("--official gives pycocotools' figures for boxes, and this pool holds classifiers.")

    @property
    def _rows(self) -> np.ndarray:
        return counted_images(self.comparison, self.comparison.images)

    @cached_property
    def _results(self) -> list[ImageResults]:
        truth, classes = self.pool.truth.by_image, len(self.comparison.classes)
        return [
            ImageResults.of(fuse_classifier_pool(self.team, self.pool, condition), truth, classes)
            for condition in self.comparison.conditions
        ]
