"""The shortlist, and a choice that luck does not decide."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from heterobust_select import import_files, score_team, select_team
from heterobust_select.api.team import Team
from heterobust_select.scoring.bootstrap import gains_are_beyond_chance, unbiased_errors
from heterobust_select.search.run import open_search
from tests.helpers import cases, zoo
from tests.helpers.backends import settings_of


def test_the_shortlist_has_the_leaders_the_best_of_each_size_and_the_k_best(world):
    report = select_team(world.pool, tune=False).details
    listed, scores = [row.members for row in report.shortlist], [row.search_score for row in report.shortlist]
    by_size = {len(row.members): row for row in reversed(report.teams)}
    assert sum(len(members) > 1 for members in listed) >= 16 and scores == sorted(scores, reverse=True)
    assert all(row.members in listed for row in (*report.teams[:4], *by_size.values()))
    assert [row.members for row in report.shortlist if row.is_top_k] == [report.baselines["top_k"].members]
    assert report.over_top_k.selection_lead == report.recommended.value - report.baselines["top_k"].value


@pytest.mark.slow
@pytest.mark.parametrize("cascade", [False, True])
def test_every_shortlisted_team_gives_its_held_out_figure_when_deployed(world, cascade):
    with open_search(world.pool, settings_of(budget=20, cascade=cascade)) as search:
        outcome = search.run()
        teams, held_out = outcome.shortlist.candidates(), outcome.split.holdout
        assert any(team.learned for team in teams) and cascade == any(team.first_stage for team in teams)
        for team, value in zip(teams, outcome.scorer.values(teams, held_out), strict=True):
            deployed = Team(outcome.task.build_team(team).record)
            ids = world.pool.truth.ids_of(held_out)
            assert score_team(world.pool, deployed, only=ids).value == pytest.approx(value, abs=1e-3)


def test_among_equal_models_the_luckiest_team_seldom_displaces_the_four_best(tmp_path):
    luckiest_differs = displaced = 0
    for seed in range(8):
        truth = cases.coco_truth(seed, images=20)
        models = {f"m{i}": cases.coco_results(truth, 10 * seed + i) for i in range(7)}
        pool = cases.make_pool(tmp_path / str(seed), truth, models)
        report = select_team(pool, search="exhaustive", cv=0).details
        four_best = report.baselines["top_k"].members
        luckiest_differs += report.teams[0].members != four_best
        displaced += report.recommended.members != four_best
        assert [row.within_chance for row in report.shortlist] == [
            row.value > report.recommended.value for row in report.shortlist
        ]
    assert luckiest_differs >= 6 and displaced <= 2


def test_a_team_that_is_really_better_displaces_copies_of_the_best_model(tmp_path):
    truth = cases.coco_truth(0, images=100)
    best = cases.coco_results(truth, 1, recall=0.7, noise=0.02)
    models = {"best": best, "copy": best, "other": cases.coco_results(truth, 2, recall=0.6, noise=0.02)}
    report = select_team(cases.make_pool(tmp_path / "p", truth, models), max_size=2, tune=False, cv=0).details
    assert report.over_top_k.members == ["best", "copy"] and "other" in report.recommended.members
    assert report.over_top_k.selection_lead > 5


def test_a_lead_that_rests_on_one_group_is_not_trusted(tmp_path):
    """The model `local` finds all on the first 40 images, and nothing on the others."""
    truth = cases.coco_truth(0, images=120)
    ids = [image["id"] for image in truth["images"]]
    best = cases.coco_results(truth, 1, recall=0.6, noise=0.02)
    local = [row for row in cases.coco_results(truth, 2, recall=1, noise=0.0) if row["image_id"] in ids[:40]]
    pool = cases.make_pool(tmp_path / "p", truth, {"best": best, "copy": best, "local": local})
    one_video = {image: max(i, 39) for i, image in enumerate(ids)}
    options = {"max_size": 2, "tune": False, "cv": 0}
    assert "local" in select_team(pool, **options).team.members
    assert "local" not in select_team(pool, groups=one_video, **options).team.members


@pytest.mark.parametrize("seed", range(20))
def test_summed_gains_are_judged_by_a_t_test_over_groups(seed):
    random = np.random.default_rng(seed)
    gains, groups = random.normal(0.06, 1, 300), random.integers(0, 30, 300)
    sums = pd.Series(gains).groupby(groups).sum()
    assert gains_are_beyond_chance(gains, groups) == (
        ttest_1samp(sums, 0, alternative="greater").pvalue < 0.1587
    )
    assert not gains_are_beyond_chance(abs(gains), 0 * groups)


def test_classes_of_one_object_each_have_the_error_of_a_mean():
    terms = np.random.default_rng(0).normal(0, 10, 50)
    errors = unbiased_errors(np.tile(terms[:, None], 2000), np.ones(50))
    assert errors.std() == pytest.approx(terms.std() / 50**0.5, rel=0.05)


def test_the_plain_average_does_not_hide_the_best_large_team_of_classifiers(tmp_path):
    """Each model sees the class through noise of its own, so the average of many is far too unsure."""
    random = np.random.default_rng(0)
    logits = 3 * (random.normal(size=(8, zoo.IMAGES, len(zoo.NAMES))) + 3 * np.eye(len(zoo.NAMES))[zoo.TRUE])
    tables = np.exp(logits) / np.exp(logits).sum(axis=2, keepdims=True)
    import_files(tmp_path / "p", zoo.truth(), dict(zip("abcdefgh", tables, strict=True)))
    report = select_team(tmp_path / "p", metric="log-loss", max_size=6).details
    learned = {len(row.members) for row in report.shortlist if row.fusion == "learned"}
    assert learned == {2, 3, 4, 5, 6} and len(report.recommended.members) == 6


def test_a_vote_is_chosen_by_its_own_accuracy(tmp_path):
    outputs = {name: zoo.probabilities(i, skill=2 - i / 10) for i, name in enumerate("abcde")}
    import_files(tmp_path / "p", zoo.truth(), outputs)
    report = select_team(tmp_path / "p", fusion="vote").details
    assert all(row.search_score == row.value for row in (*report.shortlist, *report.teams))
    assert len(report.recommended.members) > 2
