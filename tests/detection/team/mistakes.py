"""A team that knows how its members were read, and the ways to give it something else."""

import numpy as np
from msgspec.structs import replace

from heterobust_select import Team
from heterobust_select.detection.data import Reading
from heterobust_select.detection.fusion.calibration import Calibration
from heterobust_select.detection.team.teamfile import DetectorRecord, DetectorTeamRecord
from heterobust_select.teams.teamfile import ClassRecord

CLASSES = {1: "cone", 2: "drum", 3: "sign"}
WIDTH, HEIGHT = 640, 360
FRAME = np.array([WIDTH, HEIGHT] * 2)
READING = Reading(
    format="coco",
    box_format="xywh",
    declared="xywh",
    numbering="the truth's class ids",
    labels={str(number): name for number, name in CLASSES.items()},
    min_score=0.01,
)


def make_team(names="abc", calibrated=True, **first):
    """``first`` changes the reading of the first member."""
    knots = Calibration([0.01, 0.99], [0.01, 0.9]) if calibrated else None
    members = [DetectorRecord(name=name, reading=READING, calibration=knots) for name in names]
    members[0] = replace(members[0], reading=replace(READING, **first))
    classes = [ClassRecord(*entry) for entry in CLASSES.items()]
    return Team(DetectorTeamRecord(fusion="consensus", threshold=0.4, members=members, classes=classes))


def output(member, image):
    """Three objects that every member finds, a little off, and seven faint boxes of its own."""
    objects, own = np.random.default_rng(image), np.random.default_rng([image, ord(member)])
    start = np.vstack([objects.uniform(0, [500, 240], (3, 2)), own.uniform(0, [500, 240], (7, 2))])
    size = np.vstack([objects.uniform(50, 110, (3, 2)), own.uniform(50, 110, (7, 2))])
    labels = np.r_[objects.integers(1, 4, 3), own.integers(1, 4, 7)]
    scores = np.r_[own.uniform(0.5, 0.99, 3), own.uniform(0.01, 0.2, 7)]
    return np.hstack([start, start + size]) + own.uniform(0, 3, (10, 4)), scores, labels


def boxes_as(change):
    return lambda boxes, scores, labels: (change(boxes[:, :2], boxes[:, 2:]), scores, labels)


MISTAKES = {
    "0-1": (boxes_as(lambda a, b: np.hstack([a, b]) / FRAME), "in 0-1"),
    "xywh": (boxes_as(lambda a, b: np.hstack([a, b - a])), "negative width"),
    "centres": (boxes_as(lambda a, b: np.hstack([(a + b) / 2, b - a])), "negative width"),
    "y first": (boxes_as(lambda a, b: np.hstack([a[:, ::-1], b[:, ::-1]])), "y first"),
    "stretched": (boxes_as(lambda a, b: np.hstack([a, b]) / FRAME * 640), "resized"),
    "letterboxed": (boxes_as(lambda a, b: np.hstack([a, b]) + np.array([0, 140] * 2)), "resized"),
    "percent": (lambda b, s, c: (b, 100 * s, c), "percentages"),
    "logits": (lambda b, s, c: (b, np.log(s / (1 - s)), c), "logits"),
    "other numbering": (lambda b, s, c: (b, s, c % 3 + 1), "labels do not fit"),
}
