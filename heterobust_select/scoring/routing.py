"""Which of a pool's images a cascade sends on while it is being searched, and the cut that decides it."""

from dataclasses import replace

import numpy as np

from .candidate import Candidate, FirstStage
from .task import Task

#: A cut never parts two doubts that are closer than this, relatively: rounding could swap them in deployment.
_LEAST_GAP = 1e-5


def goes_on(task: Task, first: FirstStage, images: np.ndarray) -> np.ndarray:
    """(conditions, the truth's images) a mask of those of ``images`` that go on."""
    doubt = task.doubt(first.team, images)
    result = doubt > first.cut
    if first.shuffle is not None:
        rows = np.flatnonzero(~np.isnan(doubt[0]))
        result[:, rows] = result[:, np.random.default_rng(first.shuffle).permutation(rows)]
    return result


def share_going_on(task: Task, first: FirstStage, images: np.ndarray) -> float:
    return float((_doubts(task, first.team, images) > first.cut).mean())


def _doubts(task: Task, first: Candidate, images: np.ndarray) -> np.ndarray:
    """Of the images that are scored, under the first condition, which a cascade's cost is for."""
    doubt = task.doubt(first, images)[0]
    return doubt[~np.isnan(doubt)]


def cut_for_share(doubts: np.ndarray, share: float) -> float:
    """The cut that the most doubts are above, if they may be at most this share. It is midway between two."""
    falling = np.sort(doubts)[::-1]
    # Rounded, so that 0.3 of 10 images is 3 of them.
    most = int(round(share * len(falling), 9))
    if most >= len(falling):
        return -np.inf
    gaps = np.flatnonzero(falling[1 : most + 1] < falling[:most] * (1 - _LEAST_GAP))
    return float(falling[gaps[-1] : gaps[-1] + 2].mean()) if len(gaps) else np.inf


def cascade_of(task: Task, first: Candidate, full: Candidate, share: float, images: np.ndarray) -> Candidate:
    """The cascade that sends on at most this share of ``images``: those that ``first`` doubts most."""
    doubts = _doubts(task, first, images)
    cut = cut_for_share(doubts, share)
    return replace(full, first_stage=FirstStage(first, cut, float((doubts > cut).mean())))
