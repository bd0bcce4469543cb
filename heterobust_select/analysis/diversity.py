"""Diversity alone, with no fusion: every measure, for the teams and pairs of a pool or an oracle table."""

from typing import Any

import numpy as np
from msgspec import Struct

from ..data.errors import InputError
from ..data.options import ComparisonOptions, Settings
from ..diversity.agreement import PairMeasures, VoteMeasures, pair_measures, vote_measures
from ..diversity.focal import NONPAIRWISE, FocalDiversity, focal_fields, largest
from ..files.arguments import is_table
from ..pool.stored import StoredPool
from ..scoring.comparison import compare
from ..scoring.task import task_class
from ..tasks import DEFAULT_TASK, ORACLE_TASK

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
    """What ``diversity`` found. ``teams`` go size by size, the most diverse first."""

    objects: int
    models: list[ModelRecall]
    teams: list[TeamDiversity]
    pairs: list[PairMeasures]
    warnings: list[str]
    task: str = DEFAULT_TASK


def survey_oracle(table: Any, settings: Settings) -> DiversityReport:
    from ..files.metadata import read_oracle  # the table readers take 50 ms to load, which a search is spared

    options = settings.comparison
    if options.exclude or options.classes or options.condition != ComparisonOptions.condition:
        raise InputError("--exclude, --classes and --condition need --pool. Edit the oracle table instead.")
    if not is_table(table):
        raise InputError(f"oracle is a {type(table).__name__}. Give a DataFrame, an Arrow table or a file.")
    names, correct = read_oracle(table)
    correct = correct[sorted(range(len(names)), key=names.__getitem__)]
    return _survey(sorted(names), correct, correct, settings, ORACLE_TASK)


def survey_pool(pool: StoredPool, settings: Settings, calibrate: bool) -> DiversityReport:
    comparison = compare(pool, settings.comparison)
    plain, graded = task_class(pool).stored_correctness(comparison, calibrate, settings.diversity.min_score)
    report = _survey(comparison.models, plain, graded, settings, pool.task.name)
    report.warnings.extend(comparison.warnings)
    return report


def _survey(
    names: list[str], correct: np.ndarray, graded_correct: np.ndarray, settings: Settings, task: str
) -> DiversityReport:
    """The matrices are as ``Task.correctness`` gives them, with a row for each of ``names``."""
    objects = correct.shape[1]
    if not objects:
        raise InputError("There is no object to measure diversity on. Check the truth.")
    how = settings.diversity.focal_weights, settings.search.seed, settings.compute.threads
    focal, graded = FocalDiversity(correct, *how), FocalDiversity(graded_correct, *how)
    limits = settings.constraints
    teams, cut_short = [], []
    for size in range(max(limits.min_size, 2), limits.largest_size(len(names)) + 1):
        rows = focal.teams(size)
        scores, graded_scores = focal.scores(rows), graded.scores(rows)
        if len(rows) > MOST_LISTED:
            cut_short.append(
                f"Of {len(rows):,} teams of {size}, the {MOST_LISTED:,} most diverse are listed."
            )
        for i in largest(np.nan_to_num(scores[:, NONPAIRWISE], nan=-1), MOST_LISTED):
            measures = focal_fields(scores[i], graded_scores[i]) | vote_measures(correct[rows[i]])
            teams.append(TeamDiversity([names[model] for model in rows[i]], **measures))
    models = [ModelRecall(name, float(row.mean())) for name, row in zip(names, correct, strict=True)]
    return DiversityReport(objects, models, teams, pair_measures(correct, names), cut_short, task)
