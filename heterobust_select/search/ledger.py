"""The state of a search: which teams have been scored on the selection images, and what may still be."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..data.progress import Progress
from ..diversity.focal import NONPAIRWISE, FocalDiversity
from ..diversity.teams import largest
from ..fusion.methods import Fusion
from .field import Members, Recipe
from .journal import Journal
from .rules import Rules, rows_as_teams
from .scorer import Scorer
from .stopping import Stop


class Extremes(NamedTuple):
    most: list[Members]  # the most diverse teams of a size, best first
    least: Members


class Ledger:
    """No team is fused twice in the same way.

    Attributes:
        calibrated: Whether teams are fused with calibrated scores. Settled before the search proper.
        singles: Each model's mAP.
        listed: The mAP of the teams that count towards the budget, which the report ranks.
    """

    def __init__(
        self,
        scorer: Scorer,
        images: np.ndarray,
        fusion: Fusion,
        rules: Rules,
        diversity: FocalDiversity,
        budget: int,
        stop: Stop,
        journal: Journal | None,
        progress: Progress,
    ) -> None:
        self.scorer, self.images, self.fusion, self.rules = scorer, images, fusion, rules
        self.diversity, self.budget, self.stop, self.progress = diversity, budget, stop, progress
        self._journal, self.calibrated = journal, False
        self.singles = np.array(scorer.maps([self.recipe((m,)) for m in range(rules.models)], images))
        self.listed: dict[Members, float] = {}
        self._known: dict[tuple[Members, bool], float] = {}

    def recipe(self, members: Members) -> Recipe:
        return Recipe(members, self.fusion, self.calibrated and len(members) > 1)

    @property
    def left(self) -> int:
        """How many more teams may be listed."""
        room = self.budget - len(self.listed)
        return 0 if room <= 0 or self.stop.due() else room

    def maps(self, teams: Sequence[Members]) -> list[float]:
        """Score teams without listing them."""
        new = [t for t in dict.fromkeys(teams) if len(t) > 1 and (t, self.calibrated) not in self._known]
        recalled = self._journal.recalled if self._journal else {}
        fresh = [team for team in new if (team, self.calibrated) not in recalled]
        scores = dict(zip(fresh, self.scorer.maps([self.recipe(t) for t in fresh], self.images), strict=True))
        if self._journal and fresh:
            values = list(zip(scores.values(), self.diverse(fresh).tolist(), strict=True))
            self._journal.record(fresh, self.calibrated, values)
        for team in new:
            key = team, self.calibrated
            self._known[key] = scores[team] if team in scores else recalled[key]
        return [self._known[t, self.calibrated] if len(t) > 1 else float(self.singles[t[0]]) for t in teams]

    def score(self, teams: Iterable[Members]) -> None:
        """Score and list teams in order, until they end, the budget does, or the search is stopped."""
        waiting = (team for team in teams if team not in self.listed and len(team) in self.rules.sizes)
        while chunk := list(islice(waiting, min(self.scorer.chunk, self.budget - len(self.listed)))):
            if self.stop.due():
                return
            self._list(chunk)

    def list_what_is_known(self) -> None:
        """After an early stop, also list the teams that were scored on the way to a baseline."""
        known = [team for team, calibrated in self._known if calibrated == self.calibrated]
        teams = [
            t for t in known if t not in self.listed and len(t) in self.rules.sizes and self.rules.allows(t)
        ]
        self._list(teams[: self.budget - len(self.listed)])

    def _list(self, teams: Sequence[Members]) -> None:
        before = len(self.listed)
        self.listed.update(zip(teams, self.maps(teams), strict=True))
        self.progress.advance(len(self.listed) - before)

    def ranking(self) -> list[Members]:
        """The listed teams, best first. Among equals the smaller comes first, then the cheaper."""
        return sorted(self.listed, key=lambda t: (-self.listed[t], len(t), self.rules.price(t), t))

    def diverse(self, teams: Sequence[Members]) -> np.ndarray:
        """The search's second objective: normalised non-pairwise focal diversity, with null as 0."""
        return np.nan_to_num(self.diversity.of(teams)[:, NONPAIRWISE])

    @cached_property
    def extremes(self) -> dict[int, Extremes]:
        """Per size that has an allowed team."""
        result = {}
        for size in self.rules.sizes:
            if len(teams := self.rules.teams(size)):
                scores = np.nan_to_num(self.diversity.scores(teams)[:, NONPAIRWISE])
                least = tuple(teams[np.argmin(scores)].tolist())
                result[size] = Extremes(rows_as_teams(teams[largest(scores, min(self.budget, 10**5))]), least)
        return result
