"""The ridge surrogate must steer the default search to good teams."""

from functools import partial

import numpy as np
import pytest

from heterobust_select.search.run import open_search
from heterobust_select.search.strategies import optuna_search
from heterobust_select.search.surrogate import RidgeSurrogate
from tests.helpers import cases
from tests.helpers.backends import Scripted, settings_of

MODELS, BUDGET = 16, 80  # of 1,820 teams of four


class Inverted(RidgeSurrogate):
    def predict(self, scored):
        return -super().predict(scored)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    truth = cases.coco_truth(3, images=20)
    models = cases.zoo(truth, [f"m{i:02d}" for i in range(MODELS)])
    return cases.make_pool(tmp_path_factory.mktemp("surrogate") / "p", truth, models)


def best_ten_found(pool, seed, strategy):
    """Each model has a hidden worth in a team, which neither its own mAP nor diversity gives away."""
    worth = np.random.default_rng(seed).normal(size=MODELS)
    backend = Scripted(lambda candidate, _: 90 + worth[list(candidate.members)].sum())
    settings = settings_of(min_size=4, max_size=4, calibrate=False, tune=False, seed=seed)
    with open_search(pool, settings, wrap_backend=backend.wrapping) as search:
        teams = search.space.constraints.teams(4)
        best = {tuple(team) for team in teams[np.argsort(-worth[teams].sum(axis=1))[:10]].tolist()}
        return len(best & set(search.run([(strategy, BUDGET)]).ranking))


@pytest.mark.slow
def test_the_search_finds_the_best_teams_and_would_not_with_the_surrogate_inverted(pool):
    assert min(best_ten_found(pool, seed, optuna_search) for seed in range(3)) >= 9
    inverted = partial(optuna_search, surrogate_type=Inverted)
    assert np.mean([best_ten_found(pool, seed, inverted) for seed in range(3)]) <= 5
