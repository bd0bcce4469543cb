"""Measuring how differently models fail: those of a pool, or any classifiers."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError
from ..data.labels import CLASSIFICATION
from ..data.notebook import summary_html
from ..data.options import (
    ComparisonOptions,
    ComputeOptions,
    ConstraintOptions,
    DiversityOptions,
    SearchOptions,
)
from ..data.progress import Progress
from ..diversity.focal import FocalDiversity
from ..diversity.survey import DiversityReport, survey
from ..formats.metadata import read_oracle
from ..pool.stored import StoredPool
from ..report.diversity import diversity_headline, diversity_tables
from ..report.progress import reporting
from ..scoring.comparison import compare
from ..scoring.correctness import correctness_on_all_images
from .arguments import Names, Table, as_names, is_table
from .keywords import checked
from .pool import PoolLike, stored_pool

if TYPE_CHECKING:
    import pandas as pd

_ROWS_DISPLAYED = 5


class Diversity:
    """
    Attributes:
        details: What ``diversity --json`` prints, as typed records.
    """

    def __init__(self, details: DiversityReport) -> None:
        self.details = details

    @cached_property
    def teams(self) -> "pd.DataFrame":
        """Focal diversity and the vote measures, size by size, the most diverse team first."""
        return _frame(self.details.teams)

    @cached_property
    def pairs(self) -> "pd.DataFrame":
        """Kuncheva's measures of every pair."""
        return _frame(self.details.pairs)

    def __repr__(self) -> str:
        return f"<Diversity of {diversity_headline(self.details)}>"

    def _repr_html_(self) -> str:
        tables = [summary_html("", (), *table) for table in diversity_tables(self.details, _ROWS_DISPLAYED)]
        return summary_html(diversity_headline(self.details), self.details.warnings) + "".join(tables)


def _frame(rows: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(msgspec.to_builtins(rows))


@checked
def measure_diversity(
    pool: "PoolLike | Table | None" = None,
    *,
    oracle: Table | None = None,
    min_size: int = ConstraintOptions.min_size,
    max_size: int | None = None,
    min_score: float = DiversityOptions.min_score,
    calibrate: bool = True,
    focal_weights: str = DiversityOptions.focal_weights,
    metric: str | None = None,
    classes: Names = (),
    exclude: Names = (),
    condition: str = ComparisonOptions.condition,
    seed: int = SearchOptions.seed,
    jobs: int | None = None,
    progress: bool | Progress = False,
) -> Diversity:
    """Measure the diversity of every team and pair. Nothing is fused.

    Args:
        pool: A pool, or else what ``oracle`` takes.
        oracle: A DataFrame, Arrow table or file with a column for each classifier: 1 where it is right.
        calibrate: Compare ``min_score`` with calibrated scores.
    """
    if (pool is None) == (oracle is None):
        raise InputError("Give either --pool or --oracle.")
    if max_size == 1:
        raise InputError("Diversity needs teams of at least two. Raise --max-size.")
    sizes, options = ConstraintOptions(min_size, max_size), DiversityOptions(min_score, focal_weights)
    seed, threads = SearchOptions(seed=seed).seed, ComputeOptions(jobs).threads
    compared = ComparisonOptions(
        metric,
        classes=as_names("classes", classes),
        exclude=as_names("exclude", exclude),
        condition=condition,
    )
    source: Any = oracle if pool is None else pool
    is_oracle = pool is None or (
        os.path.isfile(pool) if isinstance(pool, str | os.PathLike) else is_table(pool)
    )

    with reporting(progress) as shown:
        shown.start("Scoring diversity")
        names, correct, graded_correct, warnings = (
            _from_oracle(source, compared)
            if is_oracle
            else _from_pool(stored_pool(source), compared, calibrate, min_score)
        )
        if not correct.shape[1]:
            raise InputError("There is no object to measure diversity on. Check the truth.")
        focal, graded = (
            FocalDiversity(m, options.focal_weights, seed, threads) for m in (correct, graded_correct)
        )
        team_sizes = range(max(min_size, 2), sizes.largest_size(len(names)) + 1)
        task = CLASSIFICATION if is_oracle else stored_pool(source).task
        return Diversity(replace(survey(names, correct, focal, graded, team_sizes, warnings), task=task))


class _Correctness(NamedTuple):
    names: list[str]
    plain: np.ndarray
    graded: np.ndarray
    warnings: list[str]


def _from_oracle(table: Any, options: ComparisonOptions) -> _Correctness:
    if options.exclude or options.classes or options.condition != ComparisonOptions.condition:
        raise InputError("--exclude, --classes and --condition need --pool. Edit the oracle table instead.")
    if not is_table(table):
        raise InputError(f"oracle is a {type(table).__name__}. Give a DataFrame, an Arrow table or a file.")
    names, correct = read_oracle(table)
    correct = correct[sorted(range(len(names)), key=names.__getitem__)]
    return _Correctness(sorted(names), correct, correct, [])


def _from_pool(
    pool: StoredPool, options: ComparisonOptions, calibrate: bool, min_score: float
) -> _Correctness:
    comparison = compare(pool, options)
    return _Correctness(
        comparison.models, *correctness_on_all_images(comparison, calibrate, min_score), comparison.warnings
    )
