"""Teams of classifiers: metrics, fusions, the search and its report."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn import metrics as sklearn

from heterobust_select import InputError, Pool, Team, measure_diversity, prune_pool, score_team, select_team
from heterobust_select.classification.data import ClassOutputs
from heterobust_select.classification.fusion.calibration import ClassCalibration, fit_coefficients
from heterobust_select.classification.metrics import CLASS_METRICS, ImageResults
from heterobust_select.classification.team.team import fuse_classifiers
from heterobust_select.scoring.bootstrap import Bootstrap

IMAGES, CLASSES = 900, 7
COSTS = dict(zip("abcde", [50, 30, 20, 10, 5], strict=True))
SKLEARN = {
    "accuracy": lambda y, p, **w: 100 * sklearn.accuracy_score(y, p.argmax(axis=1), **w),
    "balanced-accuracy": lambda y, p, **w: 100 * sklearn.balanced_accuracy_score(y, p.argmax(axis=1), **w),
    "macro-f1": lambda y, p, **w: 100 * sklearn.f1_score(y, p.argmax(axis=1), average="macro", **w),
    "log-loss": lambda y, p, **w: sklearn.log_loss(y, p.astype(float), labels=range(CLASSES), **w),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")


def simulate(seed=0, noise=1.0):
    """Long-tailed classes, and models that share some mistakes. Each has its own temperature."""
    random = np.random.default_rng(seed)
    truth = random.choice(CLASSES, IMAGES, p=softmax(-np.arange(CLASSES) / 3))
    shared = 2.6 * np.eye(CLASSES)[truth] + 0.6 * np.random.default_rng([seed, 1]).normal(
        size=(IMAGES, CLASSES)
    )
    logits = [shared + noise * (1 + i / 8) * random.normal(size=shared.shape) for i in range(5)]
    return truth, {name: softmax(logits[i] * (0.6 + i / 2), axis=1) for i, name in enumerate(COSTS)}


def make_pool(path, truth, models):
    pool = Pool.create(path, truth=pd.DataFrame({"image_id": range(IMAGES), "label": truth}))
    for name, output in models.items():
        pool.add(name, output, cost=COSTS[name])
    return pool


def in_form(probabilities, form):
    label = probabilities.argmax(axis=1).astype(np.int32)
    return ClassOutputs(
        *(label, probabilities.max(axis=1), probabilities)[: {"labels": 1, "top-1": 2, "table": 3}[form]]
    )


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    truth, models = simulate()
    return truth, models, make_pool(tmp_path_factory.mktemp("classifiers") / "zoo", truth, models)


@pytest.mark.parametrize("metric", SKLEARN)
def test_each_metric_is_scikit_learns(zoo, metric):
    truth, models, pool = zoo
    assert score_team(pool, "e", metric=metric).value == pytest.approx(
        SKLEARN[metric](truth, models["e"]), abs=1e-9
    )
    few = np.flatnonzero(truth != 2)[
        :25
    ]  # a class that is predicted but absent, and rare ones that are neither
    score = score_team(pool, "e", metric=metric, only=few)
    assert score.value == pytest.approx(SKLEARN[metric](truth[few], models["e"][few]), abs=1e-9)


@pytest.mark.parametrize("name", SKLEARN)
def test_resampling_is_scikit_learn_with_sample_weights(zoo, name):
    truth, models, _ = zoo
    metric, weights = CLASS_METRICS[name], np.random.default_rng(0).exponential(size=(IMAGES, 5))
    results = ImageResults.of(in_form(models["a"], "table"), truth, CLASSES)
    errors = metric.errors(results, truth, np.arange(IMAGES), CLASSES, Bootstrap(weights, np.arange(IMAGES)))
    expected = metric.sign * np.array([SKLEARN[name](truth, models["a"], sample_weight=w) for w in weights.T])
    # What is left of the difference is the correction for small classes: 2% for one of 50 images.
    assert errors == pytest.approx(expected - expected.mean(), abs=0.03 * np.abs(errors).max())


def slow_distribution(output, calibration):
    """One member's probabilities, from the definition."""
    if output.probabilities is not None:
        return softmax(calibration.slope * np.log(output.probabilities), axis=1)
    odds = (
        np.ones(len(output.label))
        if output.confidence is None
        else output.confidence / (1 - output.confidence)
    )
    confidence = np.maximum(1 / (1 + np.exp(-calibration.bias) * odds**-calibration.slope), 1 / CLASSES)[
        :, None
    ]
    return np.where(np.eye(CLASSES)[output.label], confidence, (1 - confidence) / (CLASSES - 1))


@pytest.mark.parametrize(
    "forms", [["table"] * 3, ["top-1"] * 3, ["labels"] * 3, ["table", "top-1", "labels"]]
)
def test_the_fusions_follow_their_definitions(zoo, forms):
    outputs = [in_form(zoo[1][name], form) for name, form in zip("abc", forms, strict=True)]
    calibrations, weights = [ClassCalibration(0.5 + i / 3, 0.4 * i) for i in range(3)], [1, 0.6, 0.3]
    members = np.array([slow_distribution(*pair) for pair in zip(outputs, calibrations, strict=True)])

    fused = fuse_classifiers(outputs, CLASSES, "average", calibrations, weights)
    assert fused.probabilities == pytest.approx(np.average(members, axis=0, weights=weights), abs=1e-6)
    assert (fused.label == fused.probabilities.argmax(axis=1)).all()

    voted = fuse_classifiers(outputs, CLASSES, "vote", calibrations).label
    for i, votes in enumerate(zip(*(output.label for output in outputs), strict=True)):
        label, times = Counter(votes).most_common(1)[0]
        surest = members[:, i].max(axis=1)
        assert voted[i] == label if times > 1 else surest[votes.index(voted[i])] > surest.max() - 1e-3

    pooling = [0.3, 0.2, -0.1, 0.5]
    fused = fuse_classifiers(outputs, CLASSES, "average", calibrations, pooling=pooling)
    for i in range(0, IMAGES, 9):
        tops = [
            np.argsort(-members[m, i])[:3] if forms[m] == "table" else [outputs[m].label[i]] for m in range(3)
        ]
        others, chances = np.setdiff1d(range(CLASSES), np.concatenate(tops)), members[:, i].copy()
        chances[:, others] = chances[:, others].mean(axis=1, keepdims=True) if len(others) else 0
        expected = softmax(pooling @ np.log([*chances, chances.mean(axis=0)]))
        assert fused.probabilities[i] == pytest.approx(expected, abs=1e-5)


def test_newtons_method_finds_what_scipy_finds():
    random = np.random.default_rng(0)
    features, weights, prior = 20 * random.normal(size=(3, 200, 4)), random.random(200), np.array([1.0, 0, 0])
    target = (features[1] + 20 * random.gumbel(size=(200, 4))).argmax(axis=1)

    def loss(x):
        return (
            -weights @ log_softmax(np.tensordot(x, features, 1), axis=1)[range(200), target]
            + ((x - prior) ** 2).sum()
        )

    found = fit_coefficients(features, target, prior, row_weights=weights, stiffness=2)
    assert found == pytest.approx(minimize(loss, np.zeros(3)).x, abs=1e-4)


def test_calibration_recovers_a_temperature():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(20_000, CLASSES))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert ClassCalibration.fit(
        in_form(softmax(2.5 * logits, axis=1), "table"), truth
    ).slope == pytest.approx(0.4, rel=0.03)
    labels = in_form(logits, "labels")
    assert ClassCalibration.fit(labels, truth).of_confidence(labels) == pytest.approx(
        (labels.label == truth).mean(), abs=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("metric", SKLEARN)
@pytest.mark.parametrize("fusion", ["average", "vote", "learned"])
def test_the_team_file_gives_the_held_out_figure(zoo, tmp_path, metric, fusion):
    truth, models, pool = zoo
    result = select_team(pool, metric=metric, fusion=fusion, budget=5, max_size=3)
    result.team.save(tmp_path / "team.json")
    team, row, rows = (
        Team.load(tmp_path / "team.json"),
        result.recommended,
        list(map(int, result.details.holdout_ids)),
    )
    fused = team.fuse({name: models[name][rows] for name in team.members})
    assert (row.fusion, row.map, row.holdout_map) == (fusion, None, None)
    assert SKLEARN[metric](truth[rows], fused.probabilities) == pytest.approx(row.holdout_value, abs=1e-9)
    assert score_team(pool, team, metric=metric, only=rows).value == pytest.approx(
        row.holdout_value, abs=1e-9
    )
    single = result.baselines["best_single"]
    assert row.gain == pytest.approx(CLASS_METRICS[metric].sign * (row.holdout_value - single.holdout_value))
    assert row.gain_low < row.gain < row.gain_high and (
        row.gain > 0 or (fusion, metric) == ("vote", "log-loss")
    )


@pytest.mark.slow
def test_teams_are_ranked_by_log_loss_and_reported_by_the_metric(zoo):
    by_accuracy, by_loss = (
        select_team(zoo[2], metric=m, search="exhaustive").teams for m in ("accuracy", "log-loss")
    )
    assert by_accuracy.members.equals(by_loss.members) and by_loss.value.is_monotonic_increasing
    assert not by_accuracy.value.is_monotonic_decreasing


@pytest.mark.slow
def test_members_without_a_table_are_scored_as_they_are_deployed(zoo, tmp_path):
    truth, models, _ = zoo
    top = {
        name: pd.DataFrame({"label": p.argmax(axis=1), "confidence": p.max(axis=1)})
        for name, p in models.items()
    }
    pool = make_pool(tmp_path / "p", truth, {"a": top["a"], "b": top["b"], "c": top["c"][["label"]]})
    for metric in ("accuracy", "log-loss"):
        result = select_team(pool, metric=metric, fusion="average", min_size=3)
        deployed = score_team(pool, result.team, metric=metric, only=result.details.holdout_ids)
        assert len(result.team.members) == 3 and deployed.value == pytest.approx(
            result.recommended.holdout_value, abs=1e-9
        )


@pytest.mark.slow
def test_neither_held_out_labels_nor_threads_nor_the_journal_change_what_is_chosen(zoo, tmp_path):
    truth, models, pool = zoo
    before = select_team(pool, jobs=1, journal_dir=tmp_path)
    assert (
        select_team(pool, jobs=4, journal_dir=tmp_path).report
        == before.report
        == select_team(pool, jobs=4).report
    )
    scrambled, rows = truth.copy(), list(map(int, before.details.holdout_ids))
    scrambled[rows] = np.random.default_rng(0).permutation(truth[rows])
    after = select_team(make_pool(tmp_path / "p", scrambled, models))
    assert after.teams[["members", "value"]].equals(before.teams[["members", "value"]])
    assert (
        after.team._deployed.record == before.team._deployed.record and after.recommended.holdout_value < 40
    )


@pytest.mark.slow
def test_constraints_groups_classes_and_refit(zoo):
    truth, models, pool = zoo
    groups = {image: image // 30 for image in range(IMAGES)}
    result = select_team(pool, max_cost=40, require="e", groups=groups, classes=[0, 1])
    assert all(team.cost <= 40 and "e" in team.members for team in result.details.teams)
    assert set(Counter(groups[int(image)] for image in result.details.holdout_ids).values()) == {30}
    rows = [row for row in map(int, result.details.holdout_ids) if truth[row] < 2]
    assert result.details.models[0].holdout_value == pytest.approx(
        SKLEARN["accuracy"](truth[rows], models["a"][rows])
    )
    same = {"require": ["a", "b"], "max_size": 2, "fusion": "learned", "tune": False}
    assert (
        select_team(pool, refit=True, **same).team._deployed.record
        == select_team(pool, holdout=0, **same).team._deployed.record
    )


@pytest.mark.slow
def test_conditions(zoo, tmp_path):
    truth, models, _ = zoo
    pool, noisy = make_pool(tmp_path / "p", truth, models), simulate(noise=2)[1]
    for name, output in noisy.items():
        pool.add(name, output, condition="noise")
    clean, under, worst = (
        select_team(pool, tune=False, **o) for o in ({}, {"condition": "noise"}, {"robust": "worst"})
    )
    assert worst.recommended.value == under.recommended.value < clean.recommended.value
    rows = clean.details.robustness[0].rows
    assert [row.fusion for row in rows] == [None, "average", "vote"]
    assert rows[0].value == pytest.approx(SKLEARN["accuracy"](truth, noisy[rows[0].members[0]]))
    assert select_team(pool, robust="mean", fusion="learned").recommended.gain > 0


def test_prune_and_diversity(zoo):
    truth, models, pool = zoo
    assert len(prune_pool(pool, tolerance=50).save(pool.path.with_name("small")).models) == 1
    for metric, sign, point in (("accuracy", 1, 1), ("log-loss", -1, 0.01)):
        report = prune_pool(pool, tolerance=4, metric=metric).details
        enough = [
            row.members for row in report.sizes if sign * (report.value_before - row.value) <= 4 * point
        ]
        assert report.keep == enough[0] and len(report.keep) > 1
    right = pd.DataFrame({name: output.argmax(axis=1) == truth for name, output in models.items()})
    assert measure_diversity(pool).details == measure_diversity(right).details


@pytest.mark.slow
def test_the_report_speaks_of_accuracy_and_images(cli, zoo, tmp_path):
    texts = [
        cli(*command, "--pool", zoo[2].path).out
        for command in (["search"], ["prune"], ["score", "--team", "a,b"])
    ]
    for page in (tmp_path / "reports/zoo").glob("*.html"):
        texts.append(
            "".join(
                line
                for line in page.read_text().split("<main>")[1].split("<script>")[0].splitlines()
                if "base64" not in line
            )
        )
    assert len(texts) == 5
    for text in texts:
        assert "accuracy" in text and not any(word in text for word in ("mAP", "object", "IoU", " box"))
    assert json.loads((tmp_path / "reports/zoo/report.json").read_text())["task"] == "classification"


@pytest.mark.parametrize(
    "option",
    [{"metric": "coco"}, {"fusion": "wbf"}, {"iou": 0.5}, {"quorum": 2}, {"floors": 0.1}, {"images": "."}],
)
def test_what_is_for_boxes_says_so(zoo, option):
    with pytest.raises(InputError, match="classifier"):
        select_team(zoo[2], **option)


@pytest.mark.slow
def test_a_cluster_gives_the_local_result(zoo):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as cluster:
        assert select_team(zoo[2], scheduler=cluster.scheduler_address).report == select_team(zoo[2]).report
