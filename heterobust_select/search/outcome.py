"""What a search returns."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.metric import Metric
from ..scoring.scorer import TeamScorer
from ..scoring.split import Split
from ..scoring.task import Task
from .history import Objective
from .recommendation import Alternatives
from .space import Constraints, SearchSpace


@dataclass(frozen=True)
class Cascades:
    """What the search for cascades found.

    Attributes:
        best: The best cascade, with the tuning and learning of a finalist. It may not be the recommendation.
        fixed: The best fixed team that is allowed the same cost, tuned and learned alike.
        front: The best cascades at several costs, with their stages fused as the search fuses teams.
    """

    best: Candidate
    fixed: Candidate
    front: tuple[Candidate, ...]


@dataclass(frozen=True)
class SearchOutcome:
    """The choice, made on selection images alone. Analysis reads it, and cannot change it.

    Attributes:
        objective: Gives any team as the search fused it, and its value on the selection images.
        ranking: The teams that were scored, best first.
        baselines: ``best_single``, ``top_k``, ``greedy``, ``most_diverse`` and ``whole_pool``.
        finalists: Every form of a team that the recommendation was chosen from, best first.
        stopped: ``timeout`` or ``interrupt`` if the search ended early.
        cascades: None unless cascades were searched, and one fits the self.constraints.
        fully_fitted: The form to deploy, of each team that had every step of tuning and learning.
    """

    space: SearchSpace
    objective: Objective
    ranking: tuple[ModelIndices, ...]
    baselines: Mapping[str, Candidate]
    finalists: tuple[Candidate, ...]
    recommended: Candidate
    stopped: str | None
    cascades: Cascades | None = None
    fully_fitted: tuple[Candidate, ...] = ()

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
    def metric(self) -> Metric:
        return self.task.comparison.metric

    @property
    def best_single(self) -> Candidate:
        """The model that gains are measured against."""
        return self.baselines["best_single"]

    def cost(self, team: Candidate) -> float | None:
        """For a cascade, the mean on the selection images. None if a member has no cost."""
        return self.constraints.mean_cost(team) if team.first_stage else self.constraints.cost(team.members)

    def alternatives(self) -> list[Candidate]:
        """The cheaper teams to offer beside the recommendation: costliest first, then one model."""
        if self.constraints.need_a_cascade:
            return []  # No fixed team has the required models.
        teams = [*self.fully_fitted, *map(self.objective.candidate, self.constraints.allowed_singles())]
        preferred = [self.cascades.best, self.cascades.fixed] if self.cascades else []
        picker = Alternatives(self.constraints, self.objective.scores)
        offered = picker.to_offer(self.recommended, teams, preferred)
        # Even at the same mean cost, the fixed team is cheaper than a cascade at its worst.
        if self.cascades and self.recommended.first_stage and self.cascades.fixed not in offered:
            return [self.cascades.fixed, *offered]
        return offered

    def singles(self) -> list[Candidate]:
        return [self.objective.candidate((model,)) for model in range(self.constraints.models)]

    def best_of_each_size(self) -> dict[int, ModelIndices]:
        return dict(sorted({len(team): team for team in reversed(self.ranking)}.items()))
