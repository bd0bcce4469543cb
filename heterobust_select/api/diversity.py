"""Measuring how differently models fail: those of a pool, or any classifiers."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..analysis.diversity import DiversityReport, survey_oracle, survey_pool
from ..data.display import data_frame, summary_html
from ..data.errors import InputError
from ..data.keywords import checked
from ..data.options import ComparisonOptions, ConstraintOptions, DiversityOptions, SearchOptions
from ..data.progress import Progress
from ..files.arguments import Names, TableLike, is_table, settings_of
from ..files.table import Table
from ..pool.stored import PoolLike, stored_pool
from ..report.progress import reporting
from ..report.terminal import diversity_headline, diversity_tables

if TYPE_CHECKING:
    import pandas as pd

_ROWS_DISPLAYED = 5


class Diversity:
    """The diversity of every team and pair. ``details`` has what ``diversity --json`` prints, as records.

    Example:
        >>> len(measure_diversity("coco", max_size=2).pairs)
        66
    """

    def __init__(self, details: DiversityReport) -> None:
        self.details = details

    @cached_property
    def teams(self) -> "pd.DataFrame":
        """Focal diversity and the vote measures, size by size, the most diverse team first."""
        return data_frame(self.details.teams)

    @cached_property
    def pairs(self) -> "pd.DataFrame":
        """Kuncheva's measures of every pair."""
        return data_frame(self.details.pairs)

    def __repr__(self) -> str:
        return f"<Diversity of {diversity_headline(self.details)}>"

    def _repr_html_(self) -> str:
        tables = [summary_html("", (), *table) for table in diversity_tables(self.details, _ROWS_DISPLAYED)]
        return summary_html(diversity_headline(self.details), self.details.warnings) + "".join(tables)


@checked
def measure_diversity(
    pool: "PoolLike | Table | None" = None,
    *,
    oracle: TableLike | None = None,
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

    Example:
        >>> measure_diversity("zoo").teams.members[0]
        ['a', 'b']
    """
    if (pool is None) == (oracle is None):
        raise InputError("Give either --pool or --oracle.")
    if max_size == 1:
        raise InputError("Diversity needs teams of at least two. Raise --max-size.")
    settings = settings_of(locals())
    source: Any = oracle if pool is None else pool
    is_path = isinstance(pool, str | os.PathLike)
    is_oracle = pool is None or (os.path.isfile(source) if is_path else is_table(pool))

    with reporting(progress) as shown:
        shown.start("Scoring diversity")
        if is_oracle:
            return Diversity(survey_oracle(source, settings))
        return Diversity(survey_pool(stored_pool(source), settings, calibrate))
