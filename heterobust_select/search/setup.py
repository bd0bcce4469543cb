"""Getting a search ready: checking the request, splitting the images and loading the models."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ..data.errors import InputError, count, unknown
from ..data.options import Settings
from ..data.progress import SILENT, Progress
from ..diversity.focal import FocalDiversity
from ..diversity.teams import MOST_TEAMS
from ..kernels.threads import Workers
from ..pool.stored import StoredPool
from ..scoring.backends import BackendWrapper, DaskBackend, ScoringBackend, ThreadBackend, connect
from ..scoring.comparison import Comparison, compare
from ..scoring.scorer import TeamScorer
from ..scoring.split import split_images
from ..scoring.task import Task, task_class
from .constraints import Constraints
from .journal import journal_name, open_journal, quiet_optuna
from .objective import SelectionScores
from .run import Search
from .space import DiversityRanking, SearchSpace
from .stopping import Stop
from .strategies import STRATEGIES


@contextmanager
def open_search(
    pool: StoredPool,
    settings: Settings,
    progress: Progress = SILENT,
    journal_dir: Path | None = None,
    wrap_backend: BackendWrapper = lambda backend: backend,
) -> Iterator[Search]:
    """Within the block the threads, cluster and journal are open, and Ctrl-C stops the search early."""
    settings = settings.with_paper_applied()
    stop, seed, threads = Stop(settings.search.timeout), settings.search.seed, settings.compute.threads
    comparison = compare(pool, settings.comparison, settings.constraints.require)
    constraints = Constraints(
        _costs(comparison, settings.constraints.costs or {}), settings.constraints, seed
    )
    _check_strategy(settings.search.search, constraints)
    split = split_images(pool.truth, comparison.images, settings.split, seed)

    with ExitStack() as stack:
        stack.enter_context(quiet_optuna())
        # The cluster is reached first, so that a wrong address fails before anything is loaded.
        address = settings.compute.scheduler
        client = None if address is None else stack.enter_context(connect(address))
        executor = stack.enter_context(
            Workers(threads, task_class(pool).large_jobs(comparison, constraints.max_size))
        )

        task = task_class(pool)(comparison, split, settings.fusion, threads, progress)
        if not task.can_score(split.selection):
            raise InputError(
                f"The {count(int(split.selection.sum()), 'selection image')} hold nothing to score, so no "
                "team can be scored. Check the truth and --classes."
            )
        space = _search_space(task, split.selection, constraints, settings)

        journal = None
        if journal_dir is not None:
            name = journal_name(
                task.fingerprint(),
                task.fusion,
                settings.comparison.robust,
                settings.diversity,
                settings.search.paper,
                seed,
            )
            journal = stack.enter_context(
                open_journal(journal_dir / name, comparison.models, task.fusion, space.second_objective.of)
            )
            if journal.recalled:
                progress.status(
                    f"Reusing {count(len(journal.recalled), 'score')} from the journal in {journal_dir}."
                )

        backend: ScoringBackend = (
            DaskBackend(task.scorable, client) if client else ThreadBackend(task.scorable, executor, threads)
        )
        scorer = TeamScorer(task, wrap_backend(backend), executor, settings.comparison.robust)
        stack.enter_context(stop.on_interrupt())
        yield Search(settings, space, SelectionScores(scorer, split, journal), stop, progress)


def _search_space(
    task: Task, images: np.ndarray, constraints: Constraints, settings: Settings
) -> SearchSpace:
    options, seed, threads = settings.diversity, settings.search.seed, settings.compute.threads

    def ranking(matrix: np.ndarray) -> DiversityRanking:
        return DiversityRanking(constraints, FocalDiversity(matrix, options.focal_weights, seed, threads))

    correct = task.correctness(images, options.min_score)
    graded_correct, focal = task.correctness(images, options.min_score, graded=True), ranking(correct)
    graded = focal if np.array_equal(graded_correct, correct) else ranking(graded_correct)
    return SearchSpace(constraints, correct, focal, graded, focal if settings.search.paper else graded)


def _costs(comparison: Comparison, given: Mapping[str, float]) -> dict[str, float | None]:
    for name, cost in given.items():
        comparison.pool.record(name)
        if not (math.isfinite(cost) and cost >= 0):
            raise InputError(f"The cost of '{name}' is {cost}. A cost is a number of at least 0.")
    return {name: given.get(name, comparison.pool.record(name).cost) for name in comparison.models}


def _check_strategy(name: str | None, constraints: Constraints) -> None:
    if name is not None and name not in STRATEGIES:
        raise unknown("--search", name, STRATEGIES)
    most = max(map(constraints.count, constraints.sizes), default=0)
    if name == "exhaustive" and most > MOST_TEAMS:
        raise InputError(f"{most:,} teams of one size are too many for --search exhaustive. Use optuna.")
