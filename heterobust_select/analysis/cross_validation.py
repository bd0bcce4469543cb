"""What the whole choice gains on unseen images, where too few are labelled to hold some out."""

import numpy as np

from ..data.errors import InputError
from ..scoring.bootstrap import Bootstrap, interval
from ..scoring.split import deal_folds
from ..search.run import Search
from .holdout import FEWEST_TO_RESAMPLE, figures_of
from .result import CrossValidatedGain


def cross_validate(search: Search) -> tuple[CrossValidatedGain | None, list[str]]:
    """Repeat the search without each fold of the selection images, and apply its choice to that fold. The
    best single model is chosen anew as well. Also returns a warning, if the gain cannot be had.

    The folds' results are measured together: a fold's own mAP would rest on a few objects a class.
    """
    split, scorer = search.scores.split, search.scores.scorer
    bootstrap = Bootstrap.draw(split.selection, split.groups, split.seed)
    folds = min(search.folds, bootstrap.groups)
    if not folds:
        return None, []
    if folds < 2:
        return None, ["There is no cross-validated gain: the selection images form a single group."]

    fold_of = deal_folds(split, folds)
    search.progress.start("Repeating the choice without each fold", folds)
    of_team, of_single = [], []
    for fold in range(folds):
        unseen = np.equal(fold_of, fold)
        try:
            outcome = search.without(unseen).run()
        except InputError as error:
            return None, [f"There is no cross-validated gain: the search fails without one fold. {error}"]
        if outcome.stopped:
            return None, ["There is no cross-validated gain: the search was stopped before that was done."]
        of_team.append(outcome.task.results_on_one_scale(outcome.recommended, unseen))
        of_single.append(outcome.task.results_on_one_scale(outcome.best_single, unseen))
        search.progress.advance()

    resampled = bootstrap if bootstrap.groups >= FEWEST_TO_RESAMPLE else None
    team, single = (
        figures_of(scorer, scorer.task.measure_together(own, resampled)) for own in (of_team, of_single)
    )
    gain = team.value - single.value
    low = high = None
    if team.resampled is not None and single.resampled is not None:
        # The bootstrap takes each fold's choice as given, though other images would have led to another.
        low, high = interval(gain, (team.resampled - single.resampled) * folds / (folds - 1))
    return CrossValidatedGain(folds=folds, gain=gain, gain_low=low, gain_high=high), []
