"""Diversity alone, with no fusion: every measure, for the teams and pairs of a pool or an oracle table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ..data.errors import InputError, count
from ..data.options import ComparisonOptions, Settings
from ..diversity.agreement import PairMeasures, VoteMeasures, pair_measures, vote_measures
from ..diversity.focal import NONPAIRWISE, FocalDiversity, focal_fields, largest
from ..files.arguments import is_table
from ..files.metadata import read_oracle
from ..pool.stored import StoredPool
from ..scoring.comparison import compare
from ..scoring.task import task_class
from ..tasks import DEFAULT_TASK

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
    pairs: list[PairMeasures]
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


class ModelsCorrectness(NamedTuple):
    """``plain`` and ``graded`` are as ``Task.correctness`` gives them, with a row for each of ``names``."""

    names: list[str]
    plain: np.ndarray
    graded: np.ndarray
    warnings: list[str]


def oracle_correctness(table: Any, options: ComparisonOptions) -> ModelsCorrectness:
    if options.exclude or options.classes or options.condition != ComparisonOptions.condition:
        raise InputError("--exclude, --classes and --condition need --pool. Edit the oracle table instead.")
    if not is_table(table):
        raise InputError(f"oracle is a {type(table).__name__}. Give a DataFrame, an Arrow table or a file.")
    names, correct = read_oracle(table)
    correct = correct[sorted(range(len(names)), key=names.__getitem__)]
    return ModelsCorrectness(sorted(names), correct, correct, [])


def pool_correctness(pool: StoredPool, settings: Settings, calibrate: bool) -> ModelsCorrectness:
    comparison = compare(pool, settings.comparison)
    plain, graded = task_class(pool).stored_correctness(comparison, calibrate, settings.diversity.min_score)
    return ModelsCorrectness(comparison.models, plain, graded, comparison.warnings)


def survey_of(correctness: ModelsCorrectness, settings: Settings) -> DiversityReport:
    names, plain, graded, warnings = correctness
    if not plain.shape[1]:
        raise InputError("There is no object to measure diversity on. Check the truth.")
    how = settings.diversity.focal_weights, settings.search.seed, settings.compute.threads
    sizes = range(max(settings.constraints.min_size, 2), settings.constraints.largest_size(len(names)) + 1)
    return survey(names, plain, FocalDiversity(plain, *how), FocalDiversity(graded, *how), sizes, warnings)
