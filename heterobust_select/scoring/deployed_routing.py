"""The share of a pool's images that a deployed cascade sends on."""

import numpy as np

from ..deployment.cascade import DetectorCascade
from ..deployment.classifier_cascade import ClassifierCascade
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.team import DetectorTeam
from ..pool.stored import StoredPool
from .classifier_teams import team_outputs
from .teams import detections_on


def deployed_share(
    team: DetectorTeam | ClassifierTeam, pool: StoredPool, condition: str, images: np.ndarray
) -> float | None:
    """Of the images of a mask. None for a fixed team."""
    if isinstance(team, DetectorCascade):
        outputs = {name: detections_on(pool, name, condition, images) for name in team.stages[0]}
        return len(team.images_going_on(outputs)) / int(images.sum())
    if isinstance(team, ClassifierCascade):
        return float(team.goes_on(team_outputs(team, team.stages[0], pool, condition))[images].mean())
    return None
