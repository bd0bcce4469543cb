"""The majority vote's error, split into good and bad diversity (Brown and Kuncheva, MCS 2010)."""

import msgspec
import numpy as np


class VoteMeasures(msgspec.Struct, frozen=True, kw_only=True):
    majority_error: float | None
    mean_error: float | None
    good: float | None
    bad: float | None
    margin: float | None
    abs_margin: float | None
    sq_margin: float | None
    oracle_recall: float | None


VOTE_MEASURES = VoteMeasures.__struct_fields__


def vote_shares(correct: np.ndarray) -> np.ndarray:
    """(members + 1,) the share of objects that exactly 0, 1, ... of the members get right."""
    counts = np.bincount(correct.sum(axis=0, dtype=np.int16), minlength=len(correct) + 1)
    return counts / max(correct.shape[1], 1)


def vote_measures(correct: np.ndarray) -> dict[str, float | None]:
    """``VOTE_MEASURES`` of the team whose (members, objects) matrix this is. None without objects.

    ``majority_error = mean_error - good + bad``, and a tied vote is wrong. The margin runs from -1
    (all wrong) to 1 (all right). The oracle is right wherever any member is.
    """
    if not correct.shape[1]:
        return dict.fromkeys(VOTE_MEASURES)
    right = np.arange(len(correct) + 1) / len(correct)
    wins, margin = right > 0.5, 2 * right - 1
    per_object = [
        ~wins,
        1 - right,
        wins * (1 - right),
        ~wins * right,
        margin,
        abs(margin),
        margin**2,
        right > 0,
    ]
    return dict(zip(VOTE_MEASURES, (np.array(per_object) @ vote_shares(correct)).tolist(), strict=True))
