"""Choosing the team to recommend, once the search has ranked the teams."""

from ..data.options import Settings
from ..data.progress import Progress
from ..scoring.candidate import Candidate
from .baselines import best_single
from .history import SearchHistory
from .tuning import tune

FINALISTS = 3
#: With fewer selection images than this, nothing is tuned.
FEWEST_IMAGES_TO_TUNE = 50


def recommend(history: SearchHistory, settings: Settings, progress: Progress) -> Candidate:
    """The best, on the selection images, of the best single model, the finalists and their tuned forms."""
    objective, constraints, scores = history.objective, history.space.constraints, history.objective.scores
    finalists = [objective.candidate(team) for team in history.best_first(history.all_scored())[:FINALISTS]]
    tuned = []
    if settings.search.tune is not False and scores.split.selection.sum() >= FEWEST_IMAGES_TO_TUNE:
        tune_iou, seed = settings.fusion.iou is None, settings.search.seed
        tuned = tune(finalists, scores.scorer, scores.split, tune_iou, seed, history.stop, progress)
    single = best_single(constraints, objective)
    alone = [objective.candidate(single)] if constraints.allows(single) else []
    choices = [*alone, *finalists, *tuned] or [objective.candidate(constraints.required)]
    values = scores.values(choices)
    return choices[values.index(max(values))]
