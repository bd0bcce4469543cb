"""From a pool's models to a ``DetectorTeam``, and a ``DetectorTeam`` run on a pool's detections."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from ...data.errors import InputError
from ...data.names import lookup
from ...data.options import BOXES, DEFAULT_FUSION, LEARNED
from ...files.paths import TABLE_SUFFIXES, suffix
from ...pool.manifest import CLEAN
from ...scoring.bootstrap import Bootstrap
from ...scoring.comparison import Comparison
from ...scoring.deployed import Changes, Deployed
from ...scoring.task import Measurement, OperatingPoint
from ...teams.cascade import Cascade
from ...teams.team import BaseTeam
from ...teams.teamfile import FORMAT_VERSION, class_records, with_each, without_home
from ..data import Detections
from ..fusion.calibration import Calibration
from ..fusion.methods import box_fusion
from ..metrics.evaluator import Evaluator, official_figures
from ..metrics.matches import Matches, resampling_errors
from ..metrics.metric import BoxMetric
from ..shapes.kinds import plural
from ..storage import DetectorPool
from ..team.team import DetectorTeam
from ..team.teamfile import DetectorRecord, DetectorTeamRecord
from ..team.units import combine_on_truth


def evaluator_of(comparison: Comparison) -> Evaluator:
    assert isinstance(comparison.metric, BoxMetric)
    return Evaluator(DetectorPool.require(comparison.pool).truth, comparison.metric, comparison.classes)


def fit_calibration(pool: DetectorPool, name: str, evaluator: Evaluator, images: np.ndarray) -> Calibration:
    """Fitted on the model's clean detections on the images of a mask."""
    return Calibration.fit(evaluator.match(pool.detections(name))[0].on(images))


def floors_of(
    pool: DetectorPool, names: Sequence[str], floors: Mapping[str, float] | float | None
) -> np.ndarray:
    """(models,) from one floor for all, or floors by name. Minus infinity where there is none."""
    if floors is None:
        floors = {}
    given = floors if isinstance(floors, Mapping) else dict.fromkeys(names, floors)
    for name, floor in given.items():
        pool.record(name)
        if not np.isfinite(floor):
            raise InputError(f"The floor of '{name}' is {floor}. It must be a number.")
    return np.array([given.get(name, -np.inf) for name in names], np.float64)


def member_record(pool: DetectorPool, name: str) -> DetectorRecord:
    """With a weight of 1, and neither a floor nor a calibration."""
    record = pool.record(name)
    return DetectorRecord(
        name=name,
        classes=record.classes,
        reading=record.own_run.reading,
        runner=msgspec.UNSET if record.runner is None else without_home(record.runner),
        in_shares=pool.truth.is_normalized or msgspec.UNSET,
    )


def plain_record(pool: DetectorPool, names: Sequence[str]) -> DetectorTeamRecord:
    """Under the default rule, with nothing fitted."""
    return DetectorTeamRecord(
        format_version=FORMAT_VERSION,
        shape=None if pool.truth.shape == BOXES else pool.truth.shape,
        fusion=DEFAULT_FUSION,
        iou=box_fusion(DEFAULT_FUSION).iou,
        members=[member_record(pool, name) for name in names],
        classes=class_records(pool.truth),
    )


def with_floors(members: Sequence[DetectorRecord], floors: np.ndarray) -> list[DetectorRecord]:
    """``floors`` are as ``floors_of`` gives them."""
    return with_each(members, "floor", (None if floor == -np.inf else floor for floor in floors.tolist()))


def detections_on(pool: DetectorPool, name: str, condition: str, images: np.ndarray) -> Detections:
    """A model's detections on the images of a mask, which are numbered as the truth's."""
    found = pool.detections(name, condition)
    image = pool.truth.images.find_all(found.image_ids)[found.image]
    rows = np.flatnonzero(lookup(images, image, False))
    return found.renamed(rows, pool.truth.image_ids, image, found.class_names, found.label)


def fuse_pool(team: BaseTeam, pool: DetectorPool, condition: str, images: np.ndarray) -> Detections:
    """What the deployed team gives on the pool's detections."""
    if team.shape != pool.truth.shape:
        raise InputError(
            f"The team fuses {plural(str(team.shape))}, but pool '{pool.name}' has {plural(pool.shape)}. "
            f"Import the models into another pool, with --shape {team.shape}."
        )
    outputs = {name: detections_on(pool, name, condition, images) for name in team.members}
    return combine_on_truth(team, outputs, pool.truth)


def measurement(
    matches: Sequence[Matches], threshold: float | None, bootstrap: Bootstrap | None
) -> Measurement:
    """From each condition's matches. ``threshold`` is that of an F score."""
    values = np.array([one.value(threshold) for one in matches], float)
    per_class = np.array([one.per_class(threshold) for one in matches])
    cases = np.bincount(matches[0].object_label, minlength=per_class.shape[1])
    if bootstrap is None:
        return Measurement(values, per_class, cases, None)
    errors = [resampling_errors(bootstrap, one, threshold) for one in matches]
    return Measurement(values, per_class, cases, values[:, None] + errors)


def operating_point_of(selection: Matches, threshold: float | None = None) -> OperatingPoint:
    """On the selection images alone. By default at the best threshold there."""
    threshold = selection.best_threshold() if threshold is None else threshold
    precision, recall = selection.precision_recall(threshold)
    return OperatingPoint(
        threshold=threshold,
        precision=precision,
        recall=recall,
        holdout_precision=None,
        holdout_recall=None,
        iou=round(float(selection.metric.thresholds[0]), 6),
    )


def with_held_out(point: OperatingPoint, held_out: Matches) -> OperatingPoint:
    precision, recall = held_out.precision_recall(point.threshold)
    return replace(point, holdout_precision=precision, holdout_recall=recall)


class DeployedDetectors(Deployed):
    team: DetectorTeam
    pool: DetectorPool

    @staticmethod
    def plain_team(pool: DetectorPool, names: Sequence[str]) -> DetectorTeam:
        return DetectorTeam(plain_record(pool, names))

    @staticmethod
    def changed(team: DetectorTeam, pool: DetectorPool, changes: Changes) -> DetectorTeam:
        """What is not given stays as the team has it, unless the method changes. The threshold is dropped."""
        options, quorum, weights = changes
        name = None if options.fusion == LEARNED else options.fusion
        given = (name, options.iou, quorum, weights, options.floors)
        if all(setting is None for setting in given) and options.calibrate is not False:
            return team
        record = replace(team.record.with_fixed_rule(), threshold=None, precision=None)
        members = record.members if weights is None else with_each(record.members, "weight", weights)
        if options.floors is not None:
            members = with_floors(members, floors_of(pool, [m.name for m in members], options.floors))
        if options.calibrate is False:
            members = [replace(member, calibration=None) for member in members]
        rule = (
            record.fixed_rule() if name in (None, record.fusion) else box_fusion(str(name), shape=team.shape)
        )
        iou = rule.iou if options.iou is None else options.iou
        rule = box_fusion(rule.name, iou, rule.quorum if quorum is None else quorum, team.shape)
        return DetectorTeam(
            replace(record, members=members, fusion=rule.name, iou=rule.iou, quorum=rule.quorum)
        )

    def calibrated(self) -> DetectorTeam:
        pool, images, record = self.pool, self.comparison.images, self.team.record
        fitted = {
            name: fit_calibration(pool, name, self._evaluator, images & pool.covered([name], [CLEAN]))
            for name in self.team.members
        }
        members = [replace(m, calibration=fitted.get(m.name)) for m in record.members]
        return DetectorTeam(replace(record, members=members, threshold=None, precision=None))

    @property
    def metric_threshold(self) -> float | None:
        return self._point.threshold if self._evaluator.metric.beta else None

    def measure(self, images: np.ndarray, bootstrap: Bootstrap | None = None) -> Measurement:
        return measurement([one.on(images) for one in self._matches], self.metric_threshold, bootstrap)

    def operating_point(self, held_out: np.ndarray | None) -> OperatingPoint:
        return self._point if held_out is None else with_held_out(self._point, self._matches[0].on(held_out))

    def share_going_on(self, images: np.ndarray) -> float:
        assert isinstance(self.team, Cascade)
        condition = self.comparison.conditions[0]
        outputs = {name: detections_on(self.pool, name, condition, images) for name in self.team.stages[0]}
        return int(self.team.route(outputs)[1].sum()) / int(images.sum())

    def save(self, path: Path) -> None:
        from ..formats import writers  # loads the table readers, which a search is spared

        class_ids = {name: number for number, name in self.pool.truth.names_by_id.items()}
        if suffix(path) in TABLE_SUFFIXES:
            images = self.pool.truth.ids_of(self.comparison.images)
            writers.write_box_table(path, self._first_output, class_ids, images)
        else:
            writers.write_coco_results(path, self._first_output, class_ids)

    def official_figures(self) -> dict[str, float | None]:
        return official_figures(self._evaluator, self._first_output, self.comparison.images)

    def _output(self, condition: str) -> Detections:
        return fuse_pool(self.team, self.pool, condition, self.comparison.images)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return evaluator_of(self.comparison)

    @cached_property
    def _first_output(self) -> Detections:
        return self._output(self.comparison.conditions[0])

    @cached_property
    def _matches(self) -> list[Matches]:
        outputs = chain([self._first_output], map(self._output, self.comparison.conditions[1:]))
        return [self._evaluator.match(output)[0] for output in outputs]

    @cached_property
    def _point(self) -> OperatingPoint:
        return operating_point_of(self._matches[0].on(self.selection), self.team.threshold)
