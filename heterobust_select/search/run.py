"""One search: getting it ready, running it from the single models to the recommendation, and its outcome."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..data.errors import InputError, count, unknown
from ..data.options import DEFAULT_STRATEGY, Settings
from ..data.progress import SILENT, Progress
from ..diversity.focal import MOST_TEAMS, FocalDiversity
from ..kernels.threads import Workers
from ..pool.stored import StoredPool, check_cost
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.comparison import Comparison, compare
from ..scoring.metric import Metric
from ..scoring.scorer import BackendWrapper, DaskBackend, ScoringBackend, TeamScorer, ThreadBackend, connect
from ..scoring.split import FEWEST_TO_HOLD_OUT, Split, split_images
from ..scoring.task import Task, task_class
from . import baselines
from .baselines import Greedy
from .cascades import Cascades, CascadeSearch, why_no_cascade
from .forms import FEWEST_IMAGES_TO_FIT, Forms
from .history import Objective, SearchHistory, SelectionScores, Stop
from .journal import journal_name, open_journal, quiet_optuna
from .recommendation import Shortlist
from .shortlist import screened
from .space import Constraints, DiversityRanking, SearchSpace
from .strategies import STRATEGIES, Strategy

#: The budget of an exhaustive search.
UNLIMITED = sys.maxsize
DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class SearchOutcome:
    """The choice, made on selection images alone. Analysis reads it, and cannot change it.

    Attributes:
        objective: Gives any team as the search fused it, and its value on the selection images.
        ranking: The teams that were screened, best first.
        baselines: ``best_single``, ``top_k``, ``greedy``, ``most_diverse`` and ``whole_pool``.
        shortlist: What the recommendation was chosen from, in the form that would be deployed.
        stopped: ``timeout`` or ``interrupt`` if the search ended early.
        cascades: None unless cascades were searched, and one fits the constraints.
    """

    settings: Settings
    space: SearchSpace
    objective: Objective
    ranking: Sequence[ModelIndices]
    baselines: Mapping[str, Candidate]
    shortlist: Shortlist
    recommended: Candidate
    stopped: str | None
    cascades: Cascades | None

    @property
    def constraints(self) -> Constraints:
        return self.space.constraints

    @property
    def split(self) -> Split:
        return self.objective.scores.split

    @property
    def scorer(self) -> TeamScorer:
        return self.objective.scores.scorer

    @property
    def task(self) -> Task:
        return self.scorer.task

    @property
    def comparison(self) -> Comparison:
        return self.task.comparison

    @property
    def metric(self) -> Metric:
        return self.comparison.metric

    @property
    def best_single(self) -> Candidate:
        """The model that gains are measured against."""
        return self.baselines["best_single"]

    @property
    def top_k(self) -> Candidate:
        """The k best single models, as they would be deployed."""
        return self.shortlist.forms.of([self.baselines["top_k"].members])[0]

    @cached_property
    def alternatives(self) -> list[Candidate]:
        """The cheaper teams to offer beside the recommendation: costliest first, then one model."""
        if self.constraints.need_a_cascade:
            return []  # No fixed team has the required models.
        preferred = [self.cascades.best, self.cascades.fixed] if self.cascades else []
        offered = self.shortlist.offered(self.recommended, preferred)
        # Even at the same mean cost, the fixed team is cheaper than a cascade at its worst.
        if self.cascades and self.recommended.first_stage and self.cascades.fixed not in offered:
            return [self.cascades.fixed, *offered]
        return offered

    def singles(self) -> list[Candidate]:
        return [self.objective.candidate((model,)) for model in range(self.constraints.models)]


def best_of_each_size(ranking: Sequence[ModelIndices]) -> list[ModelIndices]:
    """The smallest first."""
    return sorted({len(team): team for team in reversed(ranking)}.values(), key=len)


@dataclass(frozen=True)
class Search:
    """A search that is ready to run. ``open_search`` makes one.

    Attributes:
        may_fit: Whether fusions are learned and weights tuned unasked.
    """

    settings: Settings
    space: SearchSpace
    scores: SelectionScores
    stop: Stop
    progress: Progress
    may_fit: bool

    @property
    def folds(self) -> int:
        """Of the cross-validation. 0 if there is none."""
        if self.settings.split.cv is not None:
            return self.settings.split.cv
        return DEFAULT_FOLDS if self.scores.task.comparison.images.sum() < FEWEST_TO_HOLD_OUT else 0

    def without(self, images: np.ndarray) -> "Search":
        """The same search, with some of its selection images held out in place of the others. It fits what
        this one fits, however few images are left, since it is to stand for this one."""
        scorer, threads = self.scores.scorer, self.settings.compute.threads
        split = self.scores.split._replace(selection=self.scores.split.selection & ~images, holdout=images)
        task = scorer.task.on_split(split, threads)
        space = _search_space(task, self.space.constraints, self.settings)
        scorer = replace(scorer, task=task, backend=ThreadBackend(task.scorable, scorer.executor, threads))
        return replace(self, space=space, scores=SelectionScores(scorer, split), progress=SILENT)

    def run(
        self,
        stages: Sequence[tuple[Strategy, int]] = (),
        also_judged: Callable[[SearchHistory], list[ModelIndices]] = lambda history: [],
    ) -> SearchOutcome:
        """Run the strategy that the settings name, or else each of ``stages`` up to its budget.

        ``also_judged`` adds teams to the shortlist.
        """
        options, constraints = self.settings.search, self.space.constraints
        name = options.search or DEFAULT_STRATEGY
        stages = stages or [(STRATEGIES[name], UNLIMITED if name == "exhaustive" else options.budget)]
        first_budget, last_budget = stages[0][1], stages[-1][1]
        greedy_budget = first_budget if name == "greedy" else baselines.greedy_share(first_budget)

        self.progress.start("Building the greedy team")
        objective, greedy = self._greedy_start(greedy_budget)
        history = SearchHistory(self.settings, self.space, objective, self.stop, self.progress)
        self.progress.start("Scoring diversity")
        teams = sum(map(self.space.second_objective.count, self.stop.until_due(constraints.sizes)))
        self.progress.start("Scoring teams", min(teams, last_budget))
        for strategy, budget in stages:
            strategy(history, greedy, budget)

        picks = {
            "best_single": baselines.best_plain(constraints, objective),
            "top_k": baselines.top_k(constraints, objective),
            "greedy": greedy.team,
            "most_diverse": baselines.most_diverse(self.space, objective),
            "whole_pool": baselines.whole_pool(objective),
        }
        if self.stop.reason:
            objective.values([picks["top_k"]])
            history.add_already_scored(last_budget)
        self._score_what_the_report_shows(history, picks.values())
        forms = Forms(history, self.may_fit)
        shortlist = Shortlist(history, forms, [*screened(history), *also_judged(history)])
        recommended = shortlist.best(shortlist.candidates())
        cascades = None
        if self.settings.constraints.cascade:
            at_any_cost = self._search_at_any_cost(history, stages, greedy_budget)
            cascades = CascadeSearch(at_any_cost, shortlist).run(recommended)
        if cascades:
            shortlist.add_cascades(cascades.deployed, cascades.fixed)
            recommended = (
                cascades.best if constraints.need_a_cascade else shortlist.best(shortlist.candidates())
            )
        elif constraints.need_a_cascade:
            raise InputError(
                "No fixed team with the required models fits under --max-cost, and no cascade was found. "
                + why_no_cascade(self.stop.reason)
            )
        return SearchOutcome(
            settings=self.settings,
            space=self.space,
            objective=objective,
            ranking=history.ranking(),
            baselines={role: objective.candidate(team) for role, team in picks.items()},
            shortlist=shortlist,
            recommended=recommended,
            stopped=self.stop.reason,
            cascades=cascades,
        )

    def _search_at_any_cost(
        self, affordable: SearchHistory, stages: Sequence[tuple[Strategy, int]], greedy_budget: int
    ) -> SearchHistory:
        """The same search again without the limit, which a cascade's full team may be over."""
        if self.settings.constraints.max_cost is None:
            return affordable
        space, objective = self.space.at_any_cost(), affordable.objective
        history = SearchHistory(self.settings, space, objective, self.stop, self.progress)
        self.progress.start("Scoring costlier teams")
        greedy = baselines.greedy(space, objective, greedy_budget, self.stop)
        for strategy, budget in stages:
            strategy(history, greedy, budget)
        return history

    def _score_what_the_report_shows(self, history: SearchHistory, baselines: Iterable[ModelIndices]) -> None:
        """So that the recommendation can be one of these teams, should the strategy have missed it."""
        self.progress.start("Scoring the baselines")
        sizes = sorted(set(map(len, history.scored)))
        extremes = [team for size in sizes for team in self.space.focal.extremes(size)]
        history.objective.values([*baselines, *extremes])

    def _greedy_start(self, budget: int) -> tuple[Objective, Greedy]:
        """Build the greedy team. Unless the user has said, it also settles whether scores are calibrated."""
        options, task = self.settings.fusion, self.scores.task
        raw = Objective(self.scores, task.fusion, calibrated=False)
        calibrated = Objective(self.scores, task.fusion, calibrated=True)
        objective = raw if options.calibrate is False else calibrated
        greedy = baselines.greedy(self.space, objective, budget, self.stop)
        if options.calibrate is None and not task.need_calibration:
            probe = [greedy.team if len(greedy.team) > 1 else baselines.most_diverse(self.space, objective)]
            if calibrated.values(probe) < raw.values(probe) and not self.stop.due():
                return raw, baselines.greedy(self.space, raw, budget, self.stop)
        return objective, greedy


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
    stop = Stop(settings.search.timeout)
    seed, threads = settings.search.seed, settings.compute.threads
    comparison = compare(pool, settings.comparison, settings.constraints.require)
    constraints = Constraints(_costs(comparison, settings), settings.constraints, seed)
    _check_strategy(settings.search.search, constraints)
    split = split_images(pool.truth, comparison.images, settings.split, seed)

    with ExitStack() as stack:
        stack.enter_context(quiet_optuna())
        # The cluster is reached first, so that a wrong address fails before anything is loaded.
        address = settings.compute.scheduler
        client = None if address is None else stack.enter_context(connect(address))
        large_jobs = task_class(pool).large_jobs(comparison, constraints.max_size)
        executor = stack.enter_context(Workers(threads, large_jobs))

        task = task_class(pool)(comparison, split, settings.fusion, threads, progress)
        space = _search_space(task, constraints, settings)

        journal = None
        if journal_dir is not None:
            path = journal_dir / journal_name(task, settings)
            journal = stack.enter_context(open_journal(path, task, space.second_objective.of))
            if journal.recalled:
                recalled = count(len(journal.recalled), "score")
                progress.status(f"Reusing {recalled} from the journal in {journal_dir}.")

        backend: ScoringBackend = (
            DaskBackend(task.scorable, client) if client else ThreadBackend(task.scorable, executor, threads)
        )
        scorer = TeamScorer(task, wrap_backend(backend), executor, settings.comparison.robust)
        stack.enter_context(stop.on_interrupt())
        may_fit = settings.search.tune is not False and split.selection.sum() >= FEWEST_IMAGES_TO_FIT
        yield Search(settings, space, SelectionScores(scorer, split, journal), stop, progress, bool(may_fit))


def _search_space(task: Task, constraints: Constraints, settings: Settings) -> SearchSpace:
    images = task.split.selection
    if not task.can_score(images):
        raise InputError(
            f"The {count(int(images.sum()), 'selection image')} hold nothing to score, so no team can be "
            "scored. Check the truth and --classes."
        )
    options, seed, threads = settings.diversity, settings.search.seed, settings.compute.threads

    def ranking(matrix: np.ndarray) -> DiversityRanking:
        return DiversityRanking(constraints, FocalDiversity(matrix, options.focal_weights, seed, threads))

    correct = task.correctness(images, options.min_score)
    graded_correct = task.correctness(images, options.min_score, graded=True)
    focal = ranking(correct)
    graded = focal if np.array_equal(graded_correct, correct) else ranking(graded_correct)
    return SearchSpace(constraints, correct, focal, graded, focal if settings.search.paper else graded)


def _costs(comparison: Comparison, settings: Settings) -> dict[str, float | None]:
    given = settings.constraints.costs or {}
    for name, cost in given.items():
        comparison.pool.record(name)
        check_cost(name, cost)
    return {name: given.get(name, comparison.pool.record(name).cost) for name in comparison.models}


def _check_strategy(name: str | None, constraints: Constraints) -> None:
    if name is not None and name not in STRATEGIES:
        raise unknown("--search", name, STRATEGIES)
    most = max(map(constraints.count, constraints.sizes), default=0)
    if name == "exhaustive" and most > MOST_TEAMS:
        raise InputError(f"{most:,} teams of one size are too many for --search exhaustive. Use optuna.")
