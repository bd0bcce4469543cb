"""Teams of classifiers made by hand."""

from heterobust_select import Team
from heterobust_select.classification.scoring.deployed import build_classifier_team


def team_of(pool, names, fusion="average", weights=None, pooling=None, calibration=None):
    return Team(
        build_classifier_team(pool, list(names), fusion, [calibration] * len(names), weights, pooling).record
    )
