from dataclasses import replace

import numpy as np
import pytest

from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.matches import resampled_aps, resampling_errors
from heterobust_select.detection.metrics.metric import METRICS, get_metric
from heterobust_select.detection.metrics.overlap import CROWDED
from heterobust_select.kernels.sorting import sort_falling, sorting_workspace
from heterobust_select.scoring.bootstrap import Bootstrap
from tests.helpers import cases, naive

CASES = {
    "plain": ({}, {}),
    "crowds": ({"crowds": 0.4, "span": 60}, {"alarms": 10}),
    "ties": ({"span": 8, "objects": 12, "images": 12}, {"digits": -1, "score_digits": 1}),
    "over 100 boxes": ({"images": 3, "objects": 40}, {"alarms": 400, "score_digits": 2}),
    "inverted boxes": ({}, {"noise": 0.6}),
    "one score": ({}, {"score_digits": 0}),
}


def generated(kind, seed):
    truth = cases.coco_truth(seed, **CASES[kind][0])
    if kind == "ties":  # round numbers give equal IoUs, and IoUs exactly on a threshold
        for entry in truth["annotations"]:
            entry["bbox"] = np.round(entry["bbox"], -1).tolist()
    return truth, cases.coco_results(truth, seed, **CASES[kind][1])


def match(truth, results, metric, **options):
    evaluator = Evaluator(cases.as_truth(truth, metric.startswith("voc")), get_metric(metric, **options))
    return evaluator.match(cases.as_detections(results))


def check_against_pycocotools(truth, results):
    run = naive.pycocotools(truth, results)
    matches, correctness = match(truth, results, "coco")
    assert matches.map() == pytest.approx(naive.coco_map(run), abs=1e-9)
    assert match(truth, results, "ap50")[0].map() == pytest.approx(naive.coco_map(run, 0), abs=1e-9)
    scores = zip(truth["annotations"], correctness.score, strict=True)
    assert {a["id"]: s for a, s in scores if not (np.isnan(s) or a["iscrowd"])} == naive.coco_matches(run)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", CASES)
def test_coco_metrics_and_matches_equal_pycocotools(kind, seed):
    check_against_pycocotools(*generated(kind, seed))


@pytest.mark.slow
def test_crowded_images_equal_pycocotools():
    truth = cases.coco_truth(0, images=1, objects=4 * CROWDED, span=900)
    assert sum(entry["category_id"] == 1 for entry in truth["annotations"]) > CROWDED
    check_against_pycocotools(truth, cases.coco_results(truth, 0))


def test_negative_scores_rank_as_given():
    truth, results = generated("plain", 0)
    check_against_pycocotools(truth, [{**row, "score": round(20 * row["score"] - 10)} for row in results])


@pytest.mark.parametrize("metric", ["voc07", "voc12"])
@pytest.mark.parametrize("kind", CASES)
def test_voc_metrics_equal_the_devkit_twin(kind, metric):
    truth, results = generated(kind, 5)

    def of_class(rows, label, key):
        rows = [row for row in rows if row["category_id"] == label]
        return [
            (r["image_id"], [*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:])], r[key]) for r in rows
        ]

    expected = [
        naive.voc_ap(
            of_class(truth["annotations"], c, "iscrowd"), of_class(results, c, "score"), metric == "voc07"
        )
        for c in cases.CLASSES
    ]
    assert match(truth, results, metric)[0].class_ap() == pytest.approx(expected, abs=1e-9)


def test_max_dets_cuts_per_image_and_class():
    truth, results = generated("plain", 1)
    strongest = {(r["image_id"], r["category_id"]): r for r in sorted(results, key=lambda r: r["score"])}
    expected = naive.coco_map(naive.pycocotools(truth, strongest.values()))
    assert match(truth, results, "coco", max_dets=1)[0].map() == pytest.approx(expected)


def test_a_class_without_objects_is_left_out_and_no_detections_score_zero():
    truth, results = generated("plain", 0)
    truth["annotations"] = [entry for entry in truth["annotations"] if entry["category_id"] != 3]
    assert np.isnan(match(truth, results, "coco")[0].class_ap()).tolist() == [False, True, False]
    assert match(truth, [], "coco")[0].map() == 0


@pytest.mark.parametrize("metric", METRICS)
def test_whole_number_weights_equal_repeating_the_images(metric):
    truth, results = generated("crowds", 2)
    results = [{**row, "score": row["score"] + 1e-9 * i} for i, row in enumerate(results)]
    ids = sorted(image["id"] for image in truth["images"])
    drawn = np.random.default_rng(0).integers(1, 4, (len(ids), 3)).astype(float)
    bootstrap = Bootstrap(drawn, np.arange(len(ids), dtype=np.int32))
    resampled = resampled_aps(bootstrap, match(truth, results, metric)[0])[0].mean(axis=0)

    for weights, value in zip(drawn.T.astype(int), resampled, strict=True):
        times = dict(zip(ids, weights.tolist(), strict=True))

        def repeated(rows, key, times=times):
            return [{**row, key: 10 * row[key] + k} for row in rows for k in range(times[row[key]])]

        objects = [{**row, "id": i + 1} for i, row in enumerate(repeated(truth["annotations"], "image_id"))]
        larger = {**truth, "images": repeated(truth["images"], "id"), "annotations": objects}
        matches = match(larger, repeated(results, "image_id"), metric)[0]
        # pycocotools' recall 0.35 is a last bit above 7/20. Only whole-number weights ever land on it.
        even = replace(matches.metric, recalls=matches.metric.recalls.round(2))
        assert value == pytest.approx(replace(matches, metric=even).map(), abs=1e-6)


def test_images_of_a_group_are_resampled_together():
    truth, results = generated("plain", 0)
    matches, images = match(truth, results, "coco")[0], np.ones(40, bool)
    aps, _ = resampled_aps(Bootstrap.draw(images, np.zeros(40), 0), matches)
    assert aps.std(axis=1) == pytest.approx(0, abs=1e-6)
    assert resampling_errors(Bootstrap.draw(images, np.arange(40), 0), matches).std() > 1


def test_the_operating_threshold_has_the_best_f1():
    matches = match(*generated("ties", 3), "coco")[0]

    def f1(threshold):
        precision, recall = matches.precision_recall(threshold)
        return 2 * precision * recall / (precision + recall)

    assert f1(matches.best_threshold()) == pytest.approx(max(map(f1, np.unique(matches.scores))))


@pytest.mark.parametrize("n", [0, 1, 5, 11, 300, 5000])
def test_the_sort_is_stable_on_any_keys(n):
    random = np.random.default_rng(n)
    bunched = np.append(1 + 1e-9 * random.random(max(n - 2, 0)), [1e300, -1e300])[:n]
    for values in (random.random(n), random.normal(size=n).round(1), np.zeros(n), bunched):
        keys, items = sorting_workspace(n)
        keys[:n], items[:n] = values, np.arange(n)
        sort_falling(keys, items, n)
        assert items[:n].tolist() == np.argsort(-values, kind="stable").tolist()
