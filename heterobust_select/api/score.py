"""Scoring one team or model, through the same code that a deployed team runs."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from ..data.errors import InputError, count, some
from ..data.limits import MAX_TEAM_SIZE
from ..data.options import DEFAULT_FUSION, LEARNED, ComparisonOptions, FusionOptions
from ..data.progress import Progress
from ..formats.writers import write_coco_results
from ..fusion.methods import Fusion
from ..fusion.team import DetectorTeam
from ..metrics.official import official_figures
from ..pool.stored import StoredPool
from ..report.progress import reporting
from ..report.scores import TeamScore
from ..scoring import adjusting
from ..scoring.comparison import Comparison, evaluator_for, shared_images
from ..scoring.teams import (
    build_team,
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
from .team import Team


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
    given = _as_team(stored, team)
    deployed = _overridden(
        given, stored, weights, FusionOptions(fusion, iou, 1, as_floors(floors), calibrate), quorum
    )
    scored_classes = as_names("classes", classes) or deployed.record.only or ()
    evaluator = evaluator_for(stored.truth, ComparisonOptions(metric, max_dets, scored_classes))
    images, warnings = _images(stored, deployed, condition, ids)

    with reporting(progress) as shown:
        shown.start("Scoring")
        fused = len(deployed.members) > 1
        matches = None
        if fused and fusion == LEARNED and not deployed.record.learned:
            comparison = Comparison(stored, deployed.members, [condition], images, evaluator, [])
            deployed, matches = adjusting.learned_on(deployed, comparison, calibrate is not False)
            warnings.append(
                "The fusion was learned on the scored images. This figure is out of fold; what --save and "
                "--official give is in-sample."
            )
        elif given.record.learned and not deployed.record.learned:
            warnings.append(
                f"The learned fusion holds only for the team as it was. This is {deployed.record.fusion}."
            )
        if calibrate and fused and not adjusting.is_calibrated(deployed) and not deployed.record.learned:
            deployed = adjusting.calibrated_on(deployed, stored, evaluator, images)
            warnings.append("Calibration was fitted on the scored images, so this figure is in-sample.")
        output = fuse_pool(deployed, stored, condition, images)
        matches = matches or evaluator.match(output)[0].on(images)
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
            iou=deployed.record.iou if fused and not deployed.record.learned else None,
            weights=[weight[name] for name in deployed.members],
            calibrated=fused and adjusting.is_calibrated(deployed),
            warnings=warnings,
            official=official_figures(evaluator, output, images) if official else None,
        )


def _as_team(pool: StoredPool, team: Team | Iterable[str] | FilePath) -> DetectorTeam:
    if isinstance(team, Team):
        return team.fuser  # type: ignore[return-value]
    if isinstance(team, os.PathLike) or (
        isinstance(team, str) and team not in pool.models and (team.endswith(".json") or os.path.isfile(team))
    ):
        return Team.load(team).fuser  # type: ignore[return-value]
    names = as_names("team", team)
    if not 0 < len(names) <= MAX_TEAM_SIZE or len(set(names)) < len(names):
        raise InputError(f"--team is '{some(names)}'. It takes 1 to {MAX_TEAM_SIZE} different models.")
    return build_team(pool, [member_record(pool, name) for name in names], Fusion.of(DEFAULT_FUSION))


def _overridden(
    team: DetectorTeam,
    pool: StoredPool,
    weights: Sequence[float] | None,
    options: FusionOptions,
    quorum: int | None,
) -> DetectorTeam:
    """With what the user gave in place of the team's own. A learned fit holds only for the team as it was."""
    rule = None if options.fusion == LEARNED else options.fusion
    changes_rule = any(given is not None for given in (rule, options.iou, quorum))
    if changes_rule or weights is not None or options.floors is not None or options.calibrate is False:
        team = DetectorTeam(team.record.with_fixed_rule())
    if weights is not None:
        team = adjusting.with_weights(team, as_numbers("weights", weights))
    if changes_rule:
        team = adjusting.with_fusion(team, rule, options.iou, quorum)
    if options.floors is not None:
        team = adjusting.with_floors(team, pool, options.floors)
    return adjusting.uncalibrated(team) if options.calibrate is False else team


def _images(
    pool: StoredPool, team: DetectorTeam, condition: str, only: list[str] | None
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
