from itertools import combinations

import numpy as np
import pytest
from msgspec.structs import asdict
from scipy.stats import spearmanr

from heterobust_select import Pool
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.diversity import focal
from heterobust_select.diversity.agreement import (
    kappa_bound,
    near_copies,
    pair_measures,
    rank_correlation,
    vote_measures,
)
from heterobust_select.diversity.focal import FocalDiversity
from tests.helpers import naive


def matrix(seed, models=6):
    random = np.random.default_rng(seed)
    correct = random.random((models, random.integers(3, 200))) < random.random((models, 1))
    if seed % 3 == 1:
        correct[0], correct[1] = True, correct[2]  # one misses nothing, and two are copies
    return correct


@pytest.mark.parametrize("weighting", ["equal", "rank"])
@pytest.mark.parametrize("seed", range(6))
def test_focal_diversity_equals_the_papers_equations(seed, weighting):
    correct = matrix(seed)
    diversity = FocalDiversity(correct, weighting)
    for size in range(2, 7):
        expected = naive.focal_diversity(correct, size, weighting == "rank")
        np.testing.assert_allclose(diversity.of(list(expected)), list(expected.values()), atol=1e-10)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(focal, "_TEAMS_PER_THREAD", 5)
    one, many = (FocalDiversity(matrix(0, 9), jobs=jobs).scores(focal.all_teams(9, 4)) for jobs in (1, 3))
    np.testing.assert_array_equal(one, many)


def test_nothing_to_tell_apart_gives_null():
    assert np.isnan(FocalDiversity(np.ones((4, 10), bool)).of([(0, 1)])).all()
    copies = FocalDiversity(np.tile(matrix(0)[0], (4, 1))).of([(0, 1)])[0]
    np.testing.assert_array_equal(copies, [np.nan, np.nan, 0, 0])


@pytest.mark.parametrize(("models", "size"), [(5, 1), (7, 3), (6, 6), (40, 39)])
def test_every_team_is_listed_once(models, size):
    assert sorted(map(tuple, focal.all_teams(models, size).tolist())) == list(
        combinations(range(models), size)
    )


def test_past_the_limit_a_seeded_even_sample_stands_in(monkeypatch):
    monkeypatch.setattr(focal, "SAMPLE", 20_000)
    sample = focal.teams_or_sample(60, 6, seed=1)
    assert (np.diff(sample) > 0).all()
    assert len(np.unique(sample, axis=0)) == len(sample) > 19_900
    assert np.bincount(sample.ravel()) == pytest.approx(2000, rel=0.1)
    assert np.array_equal(sample, focal.teams_or_sample(60, 6, seed=1))


def test_pair_measures_on_known_counts():
    first, second = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [5, 2, 1, 2], axis=1).astype(bool)
    (row,) = pair_measures(np.array([first, second]), ["x", "y"])
    rho = np.corrcoef(first, second)[0, 1]
    chance = 0.7 * 0.6 + 0.3 * 0.4
    expected = {"q": 8 / 12, "rho": rho, "kappa": (0.7 - chance) / (1 - chance), "disagreement": 0.3}
    assert asdict(row) == pytest.approx({"a": "x", "b": "y", **expected, "double_fault": 0.2, "error": 0.35})
    (perfect,) = pair_measures(np.ones((2, 5), bool), ["x", "y"])
    assert [getattr(perfect, name) for name in ("q", "rho", "kappa", "error")] == [None, None, None, 0]


@pytest.mark.parametrize("seed", range(30))
def test_the_vote_decomposes_and_no_pair_is_under_the_bound(seed):
    correct = matrix(seed, 2 + seed % 6)
    votes, right = vote_measures(correct), correct.sum(axis=0)
    assert votes["majority_error"] == pytest.approx(np.mean(2 * right <= len(correct)), abs=1e-12)
    assert votes["mean_error"] == pytest.approx(1 - correct.mean(), abs=1e-12)
    assert votes["majority_error"] == pytest.approx(
        votes["mean_error"] - votes["good"] + votes["bad"], abs=1e-12
    )
    margins = 2 * right / len(correct) - 1
    expected = [margins.mean(), abs(margins).mean(), (margins**2).mean(), correct.any(axis=0).mean()]
    assert [votes[name] for name in ("margin", "abs_margin", "sq_margin", "oracle_recall")] == pytest.approx(
        expected
    )
    for pair in pair_measures(np.vstack([correct, ~correct]), "abcdefghijklmn"[: 2 * len(correct)]):
        assert pair.kappa is None or pair.kappa >= kappa_bound(pair.error) - 1e-12


@pytest.mark.parametrize(
    ("votes", "right"),
    [
        ({"111": 4, "110": 3, "101": 2, "011": 2, "100": 1, "010": 1, "001": 2}, 11),
        ({"111": 10, "000": 5}, 10),
        ({"111": 8, "100": 2, "010": 2, "001": 2, "000": 1}, 8),
        ({"110": 5, "101": 5, "011": 5}, 15),
    ],
)
def test_the_talks_examples(cli, tmp_path, votes, right):
    rows = [",".join(pattern) for pattern, times in votes.items() for _ in range(times)]
    (tmp_path / "oracle.csv").write_text("\n".join(["A,B,C", *rows]))
    result = cli("diversity", "--oracle", "oracle.csv", "--json").json
    assert result["objects"] == 15
    assert [model["recall"] for model in result["models"]] == pytest.approx([10 / 15] * 3)
    assert result["teams"][-1]["members"] == ["A", "B", "C"]
    assert 1 - result["teams"][-1]["majority_error"] == pytest.approx(right / 15)


def test_a_pools_diversity_comes_from_its_stored_correctness(cli, world, monkeypatch):
    monkeypatch.setattr(Evaluator, "match", lambda *_: pytest.fail("matched again"))
    result = cli("diversity", "--pool", world.path, "--no-calibrate", "--min-score", 0.4, "--json").json
    table = (
        Pool.open(world.pool.path)
        .correctness()
        .query("not ignored")
        .pivot(index="model", columns="object_id", values="score")
    )
    expected = naive.focal_diversity((table >= 0.4).to_numpy(), 3)
    found = {tuple(map("abcdef".index, t["members"])): t for t in result["teams"] if len(t["members"]) == 3}
    assert len(found) == len(expected) == 20
    for team, values in expected.items():
        assert [found[team][name] for name in focal.MEASURES] == pytest.approx(values)


def test_near_copies_ignore_objects_that_both_miss():
    random = np.random.default_rng(0)
    base = random.random(2000)
    scores = np.array([base, base**2 + 0.02 * random.random(2000), random.random(2000)])
    scores[:, 200:] = np.nan
    assert [(pair.a, pair.b) for pair in near_copies(scores, "abc")] == [("a", "b")]
    a, b = random.integers(0, 5, (2, 50))
    assert rank_correlation(a, b) == pytest.approx(spearmanr(a, b).statistic)
    assert rank_correlation([1, 1, 1], [1, 2, 3]) is None
