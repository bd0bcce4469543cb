"""Getting a search ready: checking the request, splitting the images and loading the models."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from ..data.errors import InputError, count, unknown
from ..data.labels import CLASSIFICATION
from ..data.options import FusionOptions, Settings
from ..data.progress import SILENT, Progress
from ..diversity.focal import FocalDiversity
from ..diversity.teams import MOST_TEAMS
from ..kernels.threads import Workers
from ..pool.stored import StoredPool
from ..scoring.backends import BackendWrapper, DaskBackend, ScoringBackend, ThreadBackend
from ..scoring.cluster import connect
from ..scoring.comparison import Comparison, compare
from ..scoring.detection import DetectionTask
from ..scoring.scorer import TeamScorer
from ..scoring.split import Split, split_images
from ..scoring.task import Task
from ..search.constraints import Constraints
from ..search.journal import journal_name, open_journal, quiet_optuna
from ..search.objective import SelectionScores
from ..search.run import Search
from ..search.space import DiversityRanking, SearchSpace
from ..search.stopping import Stop
from ..search.strategies import STRATEGIES

# Fitting a team takes about 200 bytes for each of its boxes.
_BOXES_OF_A_LARGE_TEAM, _MOST_BOXES_AT_ONCE = 500_000, 5_000_000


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
    split = split_images(pool.labels, comparison.images, settings.split, seed)

    with ExitStack() as stack:
        stack.enter_context(quiet_optuna())
        # The cluster is reached first, so that a wrong address fails before anything is loaded.
        address = settings.compute.scheduler
        client = None if address is None else stack.enter_context(connect(address))
        executor = stack.enter_context(Workers(threads, _large_jobs(comparison, constraints)))

        task = task_for(pool)(comparison, split, settings.fusion, threads, progress)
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


def task_for(pool: StoredPool) -> Callable[[Comparison, Split, FusionOptions, int, Progress], Task]:
    """The one place where the search's code depends on the kind of model."""
    if pool.task == CLASSIFICATION:
        from ..scoring.classification import ClassificationTask

        return ClassificationTask
    return DetectionTask


def _large_jobs(comparison: Comparison, constraints: Constraints) -> int | None:
    """How many teams may be fitted or measured at a time. None if they are too small to matter."""
    pool = comparison.pool
    if pool.task == CLASSIFICATION:
        return None
    boxes = sorted(
        sum(pool.predictions_record(name, condition).rows for condition in comparison.conditions)
        for name in comparison.models
    )
    largest_team = sum(boxes[-constraints.max_size :])
    return None if largest_team < _BOXES_OF_A_LARGE_TEAM else max(_MOST_BOXES_AT_ONCE // largest_team, 2)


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
