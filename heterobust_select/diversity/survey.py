"""Diversity alone, with no fusion: every measure, for the teams and pairs of any models."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from ..data.errors import count
from ..tasks import DEFAULT_TASK
from .focal import NONPAIRWISE, FocalDiversity, focal_fields
from .pairs import Pair, pair_measures
from .teams import largest
from .votes import VoteMeasures, vote_measures

#: Of each size, at most this many teams are listed: the most diverse ones.
MOST_LISTED = 20_000


class ModelRecall(Struct, frozen=True):
    name: str
    recall: float


class TeamDiversity(VoteMeasures, frozen=True):
    members: list[str]
    focal_pairwise: float | None
    focal_nonpairwise: float | None
    raw_pairwise: float | None
    raw_nonpairwise: float | None
    focal_graded: float | None


class DiversityReport(Struct, frozen=True):
    """``teams`` go size by size, the most diverse first."""

    objects: int
    models: list[ModelRecall]
    teams: list[TeamDiversity]
    pairs: list[Pair]
    warnings: list[str]
    task: str = DEFAULT_TASK


def survey(
    names: Sequence[str],
    correct: np.ndarray,
    focal: FocalDiversity,
    graded: FocalDiversity,
    sizes: range,
    warnings: Sequence[str],
) -> DiversityReport:
    """``correct`` is the (models, objects) matrix that ``focal`` was made from."""
    teams, cut_short = [], []
    for size in sizes:
        rows = focal.teams(size)
        scores, graded_scores = focal.scores(rows), graded.scores(rows)
        if len(rows) > MOST_LISTED:
            cut_short.append(
                f"Of {count(len(rows), 'team')} of {size}, the {MOST_LISTED:,} most diverse are listed."
            )
        for i in largest(np.nan_to_num(scores[:, NONPAIRWISE], nan=-1), MOST_LISTED):
            members = [names[model] for model in rows[i]]
            teams.append(
                TeamDiversity(
                    members, **focal_fields(scores[i], graded_scores[i]), **vote_measures(correct[rows[i]])
                )
            )
    models = [ModelRecall(name, float(row.mean())) for name, row in zip(names, correct, strict=True)]
    return DiversityReport(
        correct.shape[1], models, teams, pair_measures(correct, names), [*cut_short, *warnings]
    )
