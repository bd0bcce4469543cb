"""``score_team`` for a team of classifiers."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ..classification.averaging import AVERAGE
from ..classification.calibration import ClassCalibration
from ..data.errors import InputError
from ..data.options import LEARNED, FusionOptions, SplitOptions
from ..deployment.classifier_cascade import classifier_team
from ..deployment.classifier_team import ClassifierTeam
from ..formats.class_writers import class_format, write_classes
from ..metrics.classification import CLASS_METRICS, ImageResults
from ..pool.manifest import CLEAN
from ..report.scores import TeamScore
from ..scoring.adjusting import checked_weights
from ..scoring.candidate import Candidate
from ..scoring.classification import ClassificationTask, fixed_rule
from ..scoring.classifier_teams import build_classifier_team, classes_by_image, fuse_classifier_pool
from ..scoring.comparison import Comparison
from ..scoring.split import split_images
from .score_request import (
    CALIBRATED_IN_SAMPLE,
    LEARNED_OUT_OF_FOLD,
    NOTHING_TO_SCORE,
    ScoreRequest,
    fell_back,
    named_figures,
)


def score_classifiers(team: ClassifierTeam | Sequence[str], request: ScoreRequest) -> TeamScore:
    pool, options, condition = request.pool, request.fusion, request.comparison.condition
    if request.official:
        raise InputError("--official gives pycocotools' figures for boxes, and this pool holds classifiers.")
    if not isinstance(team, ClassifierTeam):
        team = build_classifier_team(pool, team, AVERAGE, [None] * len(team), None, None)
    request.refuse_changes_to(team.stages)
    given, team = team, _overridden(team, request)
    comparison, labels = request.comparison_of(team.members), pool.labels
    metric, truth, warnings = (
        CLASS_METRICS[comparison.metric.name],
        classes_by_image(labels),
        list(comparison.warnings),
    )
    rows = np.flatnonzero(comparison.images & comparison.classes[truth])
    if not len(rows):
        raise InputError(NOTHING_TO_SCORE)

    fused, out_of_fold = len(team.members) > 1, None
    if fused and options.fusion == LEARNED and not team.pooling:
        team, out_of_fold = _learned_on(team, comparison, options.calibrate is not False)
        warnings.append(LEARNED_OUT_OF_FOLD)
    elif given.pooling and not team.pooling:
        warnings.append(fell_back(team.fusion))
    if fused and options.calibrate and not (team.pooling or any(team.calibrations)):
        fitted = {
            name: ClassCalibration.fit(pool.outputs(name, CLEAN).take(rows), truth[rows])
            for name in team.members
        }
        members = [replace(member, calibration=fitted.get(member.name)) for member in team.record.members]
        team = ClassifierTeam(replace(team.record, members=members))
        warnings.append(CALIBRATED_IN_SAMPLE)

    output = fuse_classifier_pool(team, pool, condition).take(rows)
    if request.save is not None:
        class_format(request.save, has_probabilities=output.probabilities is not None)
        write_classes(
            request.save, [labels.image_ids[row] for row in rows.tolist()], output, labels.names_by_id
        )
    classes = len(labels.class_names)
    tallies = ImageResults.of(output, truth[rows], classes).tallies(
        truth[rows], np.arange(len(rows)), classes
    )
    value, per_class = out_of_fold or (float(np.nanmean(metric.terms(tallies))), metric.per_class(tallies))
    return TeamScore(
        members=team.members,
        value=metric.sign * value,
        map=None,
        per_class=named_figures(labels.class_names, metric.sign * per_class),
        metric=metric.name,
        images=len(rows),
        condition=condition,
        fusion=team.fusion if fused else None,
        iou=None,
        weights=team.weights,
        calibrated=fused and any(team.calibrations),
        warnings=warnings,
    )


def _overridden(team: ClassifierTeam, request: ScoreRequest) -> ClassifierTeam:
    """With what the user gave in place of the team's own. A learned fit holds only for the team as it was."""
    record, options = team.record, request.fusion
    rule = fixed_rule(FusionOptions(options.fusion, options.iou, request.quorum or 1, options.floors)).name
    names_a_rule = options.fusion not in (None, LEARNED)
    if names_a_rule or (record.pooling and (request.weights is not None or options.calibrate is False)):
        record = replace(record, fusion=rule, pooling=None)
    members = record.members
    if request.weights is not None:
        weights = checked_weights(request.weights, len(members))
        members = [replace(member, weight=weight) for member, weight in zip(members, weights, strict=True)]
    if options.calibrate is False:
        members = [replace(member, calibration=None) for member in members]
    return classifier_team(replace(record, members=members))


def _learned_on(
    team: ClassifierTeam, comparison: Comparison, calibrate: bool
) -> tuple[ClassifierTeam, tuple[float, np.ndarray]]:
    """With a pooling learned on the comparison's images; and its out-of-fold metric, in all and by class."""
    split = split_images(comparison.pool.labels, comparison.images, SplitOptions(holdout=0), seed=0)
    task = ClassificationTask(comparison, split, FusionOptions(calibrate=calibrate))
    fixed = Candidate(tuple(range(len(team.members))), task.fusion, calibrate)
    learned = task.learn(fixed) or fixed
    measured = task.measure(learned, comparison.images, None)
    return task.build_team(learned), (float(measured.values[0]), measured.per_class[0])
