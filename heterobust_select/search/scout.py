"""Picks the unscored teams that are most worth a fusion.

Diversity and the members' own mAP cost nothing, and with the teams scored so far they predict fused mAP
well. The prediction only orders the candidates: every reported figure is measured.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ..diversity.teams import largest
from .field import Members
from .ledger import Ledger
from .rules import on_front, rows_as_teams

_SAMPLE = 5000  # candidates of each size to start from; all teams, if there are no more than that
_LEADERS = 3
_MOST_TO_FIT = 400
_NOISE = 1e-3


class Scout:
    def __init__(self, ledger: Ledger, seed: int) -> None:
        self._ledger, rules = ledger, ledger.rules
        self._teams: list[Members] = []
        self._row: dict[Members, int] = {}
        self._visited: set[Members] = set()
        self._features, self._prices = np.empty((0, 8)), np.empty(0)
        self._members = np.empty((0, rules.max_size), np.int64)  # padded with the number of models
        random = np.random.default_rng([seed, 1])
        for size, extremes in ledger.extremes.items():
            teams = rules.teams(size)
            sample = random.choice(len(teams), min(len(teams), _SAMPLE), replace=False)
            self._add([*extremes.most, *rows_as_teams(teams[np.sort(sample)])])

    def _add(self, teams: Iterable[Members]) -> None:
        ledger, rules = self._ledger, self._ledger.rules
        new = [team for team in dict.fromkeys(teams) if team not in self._row]
        if not new:
            return
        self._row.update({team: len(self._teams) + i for i, team in enumerate(new)})
        self._teams += new
        members = np.array([team + (rules.models,) * (rules.max_size - len(team)) for team in new])
        own = np.sort(np.append(ledger.singles, np.nan)[members], axis=1)
        size, rows = (members < rules.models).sum(axis=1), np.arange(len(new))
        strength = [own[rows, size - 1], own[rows, size - 2], np.nanmean(own, axis=1), own[:, 0]]
        diversity = np.nan_to_num(ledger.diversity.of(new))
        features = np.column_stack([*strength, 1 / size, diversity[:, 1:]])
        self._features = np.vstack([self._features, features])
        self._members = np.vstack([self._members, members])
        self._prices = np.append(self._prices, [rules.price(team) for team in new])

    def _predict(self, scored: Sequence[Members]) -> np.ndarray:
        """Ridge regression on the features and on who is in the team, with more weight on good teams."""
        rows, models = [self._row[team] for team in scored], self._ledger.rules.models
        maps = np.array([self._ledger.listed[team] for team in scored])
        features = (self._features - self._features[rows].mean(axis=0)) / (self._features.std(axis=0) + 1e-9)
        present = np.zeros((len(rows), models + 1))
        np.put_along_axis(present, self._members[rows], 1.0, axis=1)
        design = np.hstack([features[rows], 0.3 * present[:, :models], np.full((len(rows), 1), 10.0)])
        trusted = design.T / (_NOISE * (1 + 9 * np.arange(len(rows)) / len(rows)))
        fitted = np.linalg.solve(trusted @ design + np.eye(design.shape[1]), trusted @ (maps - maps.mean()))
        slopes, effects = fitted[: features.shape[1]], np.append(0.3 * fitted[features.shape[1] : -1], 0.0)
        return maps.mean() + 10 * fitted[-1] + features @ slopes + effects[self._members].sum(axis=1)

    def propose(self, for_best: int, for_front: int) -> list[Members]:
        """The teams most likely to be the best of all, and to be the best at their price."""
        ledger, rules = self._ledger, self._ledger.rules
        ranking = ledger.ranking()
        known = [*ranking, *((m,) for m in range(rules.models) if rules.allows((m,)))]
        maps, prices = np.array(ledger.maps(known)), np.array([rules.price(team) for team in known])
        front = np.flatnonzero(on_front(maps.tolist(), prices.tolist()))
        front = front[np.argsort(prices[front], kind="stable")]
        anchors = [
            team for team in (*ranking[:_LEADERS], *(known[i] for i in front)) if team not in self._visited
        ]
        self._visited.update(anchors)
        self._add([*ranking, *(near for team in anchors for near in rules.neighbours(team))])

        open_rows = np.setdiff1d(np.arange(len(self._teams)), [self._row[team] for team in ranking])
        if not ranking or not len(open_rows):
            return [self._teams[row] for row in open_rows[: for_best + for_front]]
        predicted = self._predict(ranking[:_MOST_TO_FIT])[open_rows]
        to_beat = np.append(maps.min(), maps[front])[
            np.searchsorted(prices[front], self._prices[open_rows], "right")
        ]
        best = largest(predicted, for_best)
        lead = predicted - to_beat
        lead[best] = -np.inf
        picks = dict.fromkeys([*best, *largest(lead, for_front)])
        return [self._teams[open_rows[i]] for i in picks]
