"""``score_team`` for a team of detectors."""

from collections.abc import Sequence

from ..data.errors import InputError
from ..data.options import DEFAULT_FUSION, LEARNED
from ..data.progress import Progress
from ..deployment.team import DetectorTeam
from ..formats.writers import write_coco_results
from ..fusion.methods import Fusion
from ..metrics.official import official_figures
from ..report.scores import TeamScore
from ..scoring import adjusting
from ..scoring.teams import build_team, evaluator_of, fuse_pool, member_record
from .score_request import (
    CALIBRATED_IN_SAMPLE,
    LEARNED_OUT_OF_FOLD,
    NOTHING_TO_SCORE,
    ScoreRequest,
    fell_back,
    named_figures,
)


def score_detectors(
    given: DetectorTeam | Sequence[str], request: ScoreRequest, progress: Progress
) -> TeamScore:
    pool, options, condition = request.pool, request.fusion, request.comparison.condition
    if not isinstance(given, DetectorTeam):
        given = build_team(pool, [member_record(pool, name) for name in given], Fusion.of(DEFAULT_FUSION))
    request.refuse_changes_to(given.stages)
    deployed = _overridden(given, request)
    comparison = request.comparison_of(deployed.members, deployed.record.only)
    evaluator, images, warnings = evaluator_of(comparison), comparison.images, list(comparison.warnings)

    fused = len(deployed.members) > 1
    matches = None
    if fused and options.fusion == LEARNED and not deployed.record.learned:
        deployed, matches = adjusting.learned_on(deployed, comparison, options.calibrate is not False)
        warnings.append(LEARNED_OUT_OF_FOLD)
    elif given.record.learned and not deployed.record.learned:
        warnings.append(fell_back(deployed.record.fusion))
    if options.calibrate and fused and not adjusting.is_calibrated(deployed) and not deployed.record.learned:
        deployed = adjusting.calibrated_on(deployed, pool, evaluator, images)
        warnings.append(CALIBRATED_IN_SAMPLE)
    output = fuse_pool(deployed, pool, condition, images)
    matches = matches or evaluator.match(output)[0].on(images)
    cut = deployed.threshold if evaluator.metric.beta else None
    if evaluator.metric.beta and cut is None:
        cut = matches.best_threshold()
        warnings.append("The cut was chosen on the scored images, so this figure is in-sample.")
    if (value := matches.value(cut)) is None:
        raise InputError(NOTHING_TO_SCORE)
    if request.save is not None:
        truth = pool.truth
        write_coco_results(
            request.save, output, dict(zip(truth.class_names, truth.class_ids.tolist(), strict=True))
        )
    if request.official:
        progress.start("Running pycocotools")
    weight = {member.name: member.weight for member in deployed.record.members}
    return TeamScore(
        members=deployed.members,
        value=value,
        map=evaluator.metric.as_map(value),
        threshold=cut,
        per_class=named_figures(pool.truth.class_names, matches.per_class(cut)),
        metric=evaluator.metric.name,
        images=int(images.sum()),
        condition=condition,
        fusion=deployed.record.fusion if fused else None,
        iou=deployed.record.iou if fused and not deployed.record.learned else None,
        weights=[weight[name] for name in deployed.members],
        calibrated=fused and adjusting.is_calibrated(deployed),
        warnings=warnings,
        official=official_figures(evaluator, output, images) if request.official else None,
    )


def _overridden(team: DetectorTeam, request: ScoreRequest) -> DetectorTeam:
    """With what the user gave in place of the team's own. A learned fit holds only for the team as it was."""
    options, quorum, weights = request.fusion, request.quorum, request.weights
    rule = None if options.fusion == LEARNED else options.fusion
    changes_rule = any(given is not None for given in (rule, options.iou, quorum))
    if changes_rule or weights is not None or options.floors is not None or options.calibrate is False:
        team = DetectorTeam(team.record.with_fixed_rule())
    if weights is not None:
        team = adjusting.with_weights(team, weights)
    if changes_rule:
        team = adjusting.with_fusion(team, rule, options.iou, quorum)
    if options.floors is not None:
        team = adjusting.with_floors(team, request.pool, options.floors)
    return adjusting.uncalibrated(team) if options.calibrate is False else team
