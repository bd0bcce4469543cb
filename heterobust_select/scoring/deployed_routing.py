"""The share of a pool's images that a deployed cascade sends on."""

import numpy as np

from ..deployment.cascade import DetectorCascade
from ..deployment.classifier_cascade import ClassifierCascade
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.team import DetectorTeam
from .classifier_teams import classes_by_image, team_outputs
from .comparison import Comparison
from .teams import detections_on


def deployed_share(
    team: DetectorTeam | ClassifierTeam, comparison: Comparison, images: np.ndarray
) -> float | None:
    """Of the images of a mask that are scored, under the first condition. None for a fixed team."""
    pool, condition = comparison.pool, comparison.conditions[0]
    if isinstance(team, DetectorCascade):
        outputs = {name: detections_on(pool, name, condition, images) for name in team.stages[0]}
        return len(team.images_going_on(outputs)) / int(images.sum())
    if isinstance(team, ClassifierCascade):
        scored = images & comparison.classes[classes_by_image(pool.labels)]
        return float(team.goes_on(team_outputs(team, team.stages[0], pool, condition))[scored].mean())
    return None
