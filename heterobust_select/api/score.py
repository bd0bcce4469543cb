"""Scoring one team or model, through the same code that a deployed team runs."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..data.errors import InputError, some
from ..data.keywords import checked
from ..data.limits import MAX_TEAM_SIZE
from ..data.options import ComparisonOptions, FusionOptions
from ..data.progress import Progress
from ..files.arguments import Floors, ImageIds, Names, as_floors, as_image_ids, as_names, as_numbers, as_path
from ..files.guard import Inputs
from ..files.paths import PathLike
from ..pool.stored import PoolLike, StoredPool, stored_pool
from ..report.progress import reporting
from ..report.scores import TeamScore
from ..scoring.deployed import Changes, changed_team, comparison_of, deployed_class, fitted_as_asked
from ..teams.team import BaseTeam
from .team import Team


@checked
def score_team(
    pool: PoolLike,
    team: Team | Iterable[str] | PathLike,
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
    save: PathLike | None = None,
    progress: bool | Progress = False,
) -> TeamScore:
    """Score one team, or one model, on all the images that its members cover.

    Args:
        team: Models by name, a ``Team``, or the path of a team file. The fusion's keywords override its own.
        weights: In the order of ``team``. 0 removes a member.
        calibrate: Fit calibration on the scored images. By default only a team file brings one.
        only: Score on these images.
        official: Add pycocotools' 12 figures.
        save: Write the team's output there, in the format that ``fuse_files`` gives a file of that name.

    Example:
        >>> round(score_team("zoo", ["a", "b"], fusion="wbf").map, 1)
        100.0
    """
    stored = stored_pool(pool)
    compared = ComparisonOptions(metric, max_dets, as_names("classes", classes), condition=condition)
    options = FusionOptions(fusion, iou, FusionOptions.quorum, as_floors(floors), calibrate)
    changes = Changes(options, quorum, None if weights is None else as_numbers("weights", weights))
    with reporting(progress) as shown:
        shown.start("Scoring")
        given, team_file = _team_to_score(stored, team)
        if save is not None:
            Inputs(*stored.files, team_file, only).refuse_overwriting([as_path("save", save)])
        changed = changed_team(given, stored, changes)
        comparison = comparison_of(changed, stored, compared, as_image_ids("only", only))
        scored, out_of_fold, fitting_warnings = fitted_as_asked(changed, comparison, options)
        deployed = deployed_class(stored)(scored, comparison)
        values, per_class, *_ = out_of_fold or deployed.measure(comparison.images)
        if official:
            shown.start("Running the reference evaluator")
        official_figures = deployed.official_figures() if official else None
        if save is not None:
            deployed.save(Path(save))

    warnings = list(comparison.warnings)
    if given.is_learned and not scored.is_learned:
        warnings.append(
            f"The learned fusion holds only for the team as it was. This is {scored.record.fusion}."
        )
    warnings += fitting_warnings
    if deployed.metric_threshold is not None and scored.threshold is None:
        warnings.append("The threshold was chosen on the scored images, so this figure is in-sample.")
    sign = comparison.metric.sign
    is_fused = len(scored.members) > 1
    by_class = zip(stored.truth.class_names, per_class[0].tolist(), strict=True)
    return TeamScore(
        members=list(scored.members),
        value=sign * float(values[0]),
        map=comparison.metric.as_map(float(values[0])),
        threshold=deployed.metric_threshold,
        per_class={name: sign * figure for name, figure in by_class if not math.isnan(figure)},
        metric=comparison.metric.name,
        images=deployed.scored_images,
        condition=condition,
        fusion=scored.record.fusion if is_fused else None,
        iou=scored.iou,
        weights=list(scored.weights),
        calibrated=is_fused and scored.is_calibrated,
        warnings=warnings,
        official=official_figures,
    )


def _team_to_score(pool: StoredPool, team: Team | Iterable[str] | PathLike) -> tuple[BaseTeam, str | None]:
    """The team, and its file if it has one."""
    if isinstance(team, os.PathLike) or (
        isinstance(team, str) and team not in pool.models and (team.endswith(".json") or os.path.isfile(team))
    ):
        team = Team.load(team)
    if isinstance(team, Team):
        pool.require_task(team._deployed.task.name, "The team")
        return team._deployed, team._file
    names = as_names("team", team)
    if not 0 < len(names) <= MAX_TEAM_SIZE or len(set(names)) < len(names):
        raise InputError(f"--team is '{some(names)}'. It takes 1 to {MAX_TEAM_SIZE} different models.")
    return deployed_class(pool).plain_team(pool, names), None
