"""Scoring one team or model, through the same code that a deployed team runs."""

import os
from collections.abc import Iterable, Sequence

from ..data.errors import InputError, some
from ..data.labels import CLASSIFICATION, DETECTION
from ..data.limits import MAX_TEAM_SIZE
from ..data.options import ComparisonOptions, FusionOptions
from ..data.progress import Progress
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.team import DetectorTeam
from ..pool.stored import StoredPool
from ..report.progress import reporting
from ..report.scores import TeamScore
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
from .score_classifiers import score_classifiers
from .score_detectors import score_detectors
from .score_request import ScoreRequest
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
        save: Write the team's output there: COCO results, or for classifiers a table.
    """
    request = ScoreRequest(
        stored_pool(pool),
        ComparisonOptions(metric, max_dets, as_names("classes", classes), condition=condition),
        FusionOptions(fusion, iou, FusionOptions.quorum, as_floors(floors), calibrate),
        quorum,
        None if weights is None else as_numbers("weights", weights),
        as_image_ids("only", only),
        official,
        None if save is None else as_path("save", save),
    )
    given = _team_or_names(request.pool, team)
    with reporting(progress) as shown:
        shown.start("Scoring")
        if isinstance(given, DetectorTeam) or (isinstance(given, list) and request.pool.task == DETECTION):
            request.pool.require_task(DETECTION, "The team")
            return score_detectors(given, request, shown)
        request.pool.require_task(CLASSIFICATION, "The team")
        return score_classifiers(given, request)


def _team_or_names(
    pool: StoredPool, team: Team | Iterable[str] | FilePath
) -> DetectorTeam | ClassifierTeam | list[str]:
    if isinstance(team, Team):
        return team.fuser
    if isinstance(team, os.PathLike) or (
        isinstance(team, str) and team not in pool.models and (team.endswith(".json") or os.path.isfile(team))
    ):
        return Team.load(team).fuser
    names = as_names("team", team)
    if not 0 < len(names) <= MAX_TEAM_SIZE or len(set(names)) < len(names):
        raise InputError(f"--team is '{some(names)}'. It takes 1 to {MAX_TEAM_SIZE} different models.")
    return names
