"""When teams are tuned and learned, and learning them. Finalists and the stages of cascades go alike."""

from collections.abc import Sequence

from ..data.options import LEARNED, Settings
from ..data.progress import Progress
from ..scoring.candidate import Candidate, ModelIndices
from .history import SearchHistory

#: With fewer selection images than this, nothing is tuned, and a fusion is learned only on request.
FEWEST_IMAGES_TO_FIT = 50


def may_fit(history: SearchHistory, settings: Settings) -> bool:
    images = int(history.objective.scores.split.selection.sum())
    return settings.search.tune is not False and images >= FEWEST_IMAGES_TO_FIT


def learned_forms(
    teams: Sequence[ModelIndices], history: SearchHistory, settings: Settings, progress: Progress, title: str
) -> list[Candidate]:
    """The teams with a learned fusion: none if the settings rule that out, and fewer after a stop."""
    options, objective = settings.fusion, history.objective
    if not (options.fusion == LEARNED or (may_fit(history, settings) and options.leaves_the_rule_open)):
        return []
    scorer, learned = objective.scores.scorer, []

    def learn(team: ModelIndices) -> Candidate | None:
        fixed = Candidate(team, objective.fusion, options.calibrate is not False)
        return scorer.task.learn(fixed, history.stop.due)

    progress.start(title, len(teams))
    for candidate in scorer.executor.map(learn, teams):
        learned += [candidate] if candidate else []
        progress.advance()
    return learned
