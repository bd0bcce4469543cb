"""The one yardstick: any team in the form that would be deployed. The fixed rule only screens."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..data.options import LEARNED, SearchOptions
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.learning import Learner, teams_to_learn_from
from . import baselines
from .history import SearchHistory
from .tuning import tune

#: With fewer selection images than this, nothing is tuned, and a fusion is learned only on request.
FEWEST_IMAGES_TO_FIT = 50


class Forms:
    """A team is deployed with its learned fusion if that scores higher, out of fold, than the fixed rule.
    Otherwise it keeps the rule, with tuned weights if those have earned their place.

    Args:
        may_fit: Whether fusions are learned and weights tuned unasked.
    """

    def __init__(self, history: SearchHistory, may_fit: bool) -> None:
        self._history, self._may_fit = history, may_fit
        self._options = options = history.settings.fusion
        self._forms: dict[ModelIndices, Candidate] = {}
        self._tried_tuning: set[ModelIndices] = set()
        is_wanted = options.fusion == LEARNED or (may_fit and options.leaves_the_rule_open)
        self._learn = self._learner() if is_wanted else None

    def of(self, teams: Sequence[ModelIndices], title: str = "Judging the shortlist") -> list[Candidate]:
        """A stop during the first call leaves every team under the fixed rule, so that none is favoured."""
        history, is_first = self._history, not self._forms
        new = [team for team in dict.fromkeys(teams) if team not in self._forms]
        fixed = list(map(history.objective.candidate, new))
        in_full = list(map(self._under_full_rule, fixed))
        history.scores.values(list(dict.fromkeys([*fixed, *in_full])))
        fixed = [max(both, key=history.scores.value) for both in zip(in_full, fixed, strict=True)]
        self._forms.update(zip(new, fixed, strict=True))
        if self._learn:
            fused = [team for team in fixed if team.is_fused]
            size = history.settings.compute.threads
            batches = [fused[start : start + size] for start in range(0, len(fused), size)]
            history.progress.start(title, len(fused))
            for batch in history.stop.until_due(batches) if is_first else batches:
                self._try_learned(batch, self._learn)
            if is_first and history.stop.reason:
                self._learn = None
                self._forms.update(zip(new, fixed, strict=True))
        return [self._forms[team] for team in teams]

    def _try_learned(self, teams: Sequence[Candidate], learn: Learner) -> None:
        scores = self._history.scores
        to_learn = [self._to_learn(team.members) for team in teams]
        learned = list(filter(None, scores.scorer.executor.map(learn, to_learn)))
        for form, value in zip(learned, scores.values(learned), strict=True):
            if self._options.fusion == LEARNED or value > scores.value(self._forms[form.members]):
                self._forms[form.members] = form
        self._history.progress.advance(len(teams))

    def tune(self, teams: Iterable[Candidate]) -> None:
        """Try, once for each of these that has the fixed rule. A learned fusion weighs its members itself."""
        history = self._history
        waiting = [t for t in teams if t.is_fused and not t.learned and t.members not in self._tried_tuning]
        if self._may_fit and history.scores.task.weights_can_be_tuned:
            self._tried_tuning.update(team.members for team in waiting)
            for tuned in tune(waiting, history):
                self._forms[tuned.members] = history.scores.best([self._forms[tuned.members], tuned])

    def _under_full_rule(self, team: Candidate) -> Candidate:
        return replace(team, fusion=self._history.scores.task.full_rule) if team.is_fused else team

    def _to_learn(self, team: ModelIndices) -> Candidate:
        candidate = self._under_full_rule(self._history.objective.candidate(team))
        return replace(candidate, calibrated=self._options.calibrate is not False)

    def _learner(self) -> Learner | None:
        """What is learned from does not depend on the strategy, nor on a budget above the default. So the
        search and ``prune`` have one figure for one team."""
        history, settings = self._history, self._history.settings
        spaces = [history.space, *([history.space.at_any_cost()] if settings.constraints.cascade else [])]
        budget = baselines.greedy_share(min(settings.search.budget, SearchOptions.budget))
        leading, tried = [], []
        for space in spaces:
            greedy = baselines.greedy(space, history.objective, budget, history.stop)
            leading += [baselines.top_k(space.constraints, history.objective), greedy.team]
            tried += greedy.tried
        fused = [self._to_learn(team) for team in dict.fromkeys(leading) if len(team) > 1]
        if not fused or history.stop.due():
            return None
        others = [model for team in history.best_first(tried) for model in team]
        teams = teams_to_learn_from(fused, others, history.constraints.max_size, history.scores.split.seed)
        history.progress.start("Learning the fusion")
        job = history.scores.scorer.executor.submit(history.scores.task.learner, teams, history.stop.due)
        return job.result()
