"""Who is right about what in a pool or an oracle table, and the diversity of all its teams and pairs."""

from typing import Any, NamedTuple

import numpy as np

from ..data.errors import InputError
from ..data.options import ComparisonOptions, Settings
from ..diversity.focal import FocalDiversity
from ..diversity.survey import DiversityReport, survey
from ..files.arguments import is_table
from ..files.metadata import read_oracle
from ..pool.stored import StoredPool
from ..scoring.comparison import compare
from ..scoring.task import task_class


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
