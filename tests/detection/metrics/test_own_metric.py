"""AP at other IoU thresholds, F scores, and graded diversity."""

import contextlib
import io
import json

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from heterobust_select import (
    InputError,
    Pool,
    Selection,
    plots,
    prune_pool,
    score_team,
    select_team,
    write_report,
)
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.matches import resampled_f_scores
from heterobust_select.detection.metrics.metric import get_metric
from heterobust_select.diversity.focal import NONPAIRWISE, FocalDiversity
from heterobust_select.scoring.bootstrap import Bootstrap
from tests.helpers import cases
from tests.helpers.backends import Recording, report_through

RANGE = np.linspace(0.3, 0.8, 11)


def evaluated(truth, results, thresholds, images=None):
    """pycocotools at these IoU thresholds, over all areas."""
    with contextlib.redirect_stdout(io.StringIO()):
        index = COCO()
        index.dataset = {"info": {}, **json.loads(json.dumps(truth))}
        index.createIndex()
        run = COCOeval(index, index.loadRes([dict(row) for row in results]), "bbox")
        run.params.iouThrs, run.params.areaRng = np.array(thresholds), run.params.areaRng[:1]
        run.params.imgIds = sorted(images or run.params.imgIds)
        run.evaluate()
        run.accumulate()
    return run


def slow_f(run, beta, cut):
    """From the definition, on pycocotools' matches."""
    cells, scores = [cell for cell in run.evalImgs if cell], []
    objects = sum(int((cell["gtIgnore"] == 0).sum()) for cell in cells)
    for t in range(len(run.params.iouThrs)):
        kept = [
            bool(match)
            for cell in cells
            for score, match, ignored in zip(
                cell["dtScores"], cell["dtMatches"][t], cell["dtIgnore"][t], strict=True
            )
            if score >= cut and not ignored
        ]
        precision, recall = sum(kept) / max(len(kept), 1), sum(kept) / objects
        scores.append((1 + beta**2) * precision * recall / (beta**2 * precision + recall) if any(kept) else 0)
    return 100 * np.mean(scores)


def scene(seed):
    truth = cases.coco_truth(seed, images=15, crowds=0.15)
    return truth, [
        {**row, "score": round(row["score"], 2)} for row in cases.coco_results(truth, seed, noise=0.15)
    ]


def matches_of(truth, results, name):
    return Evaluator(cases.as_truth(truth), get_metric(name)).match(cases.as_detections(results))[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "thresholds"),
    [
        ("ap75", [0.75]),
        ("ap@0.4", [0.4]),
        ("AP@.1", [0.1]),
        ("ap@0.5:0.75:0.05", np.linspace(0.5, 0.75, 6)),
        ("ap@0.2:0.95:0.05", np.linspace(0.2, 0.95, 16)),
    ],
)
def test_ap_at_any_iou_is_pycocotools(seed, name, thresholds):
    truth, results = scene(seed)
    precision = evaluated(truth, results, thresholds).eval["precision"][..., -1]
    assert matches_of(truth, results, name).value() == pytest.approx(
        100 * precision[precision > -1].mean(), abs=1e-9
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "beta", "thresholds"),
    [("f1", 1, [0.5]), ("f0.5@0.7", 0.5, [0.7]), ("f2@0.3:0.8:0.05", 2, RANGE)],
)
def test_an_f_score_and_its_best_cut_follow_the_definition(seed, name, beta, thresholds):
    truth, results = scene(seed)
    run, matches = evaluated(truth, results, thresholds), matches_of(truth, results, name)
    by_cut = {cut: slow_f(run, beta, cut) for cut in {row["score"] for row in results}}
    assert {cut: matches.value(cut) for cut in by_cut} == pytest.approx(by_cut, abs=1e-9)
    assert matches.value() == pytest.approx(max(by_cut.values())) == by_cut[matches.best_threshold()]


def test_resampling_an_f_score_equals_repeating_the_images():
    truth, results = scene(0)
    ids = sorted(image["id"] for image in truth["images"])
    times = np.random.default_rng(0).integers(1, 4, (len(ids), 1))
    run = evaluated(truth, results, RANGE)
    run.evalImgs = [
        cell for cell in run.evalImgs if cell for _ in range(times[ids.index(cell["image_id"]), 0])
    ]
    bootstrap = Bootstrap(times.astype(float), np.arange(len(ids)))
    resampled = resampled_f_scores(bootstrap, matches_of(truth, results, "f2@0.3:0.8:0.05"), 2, 0.3)
    assert resampled == pytest.approx([slow_f(run, 2, 0.3)])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *(
            ("ap", "Unknown metric"),
            ("f", "Unknown metric"),
            ("ap@0.5:0.9", "Unknown metric"),
            ("f0", "above 0"),
        ),
        *(("ap@50", "at most 1"), ("ap@0", "above 0"), ("ap@0.9:0.5:0.1", "FIRST:LAST:STEP")),
        *(
            ("ap@0.5:0.9:0.15", "do not lead"),
            ("ap@0.5:0.9:0", "do not lead"),
            ("f2@0.1:0.9:0.01", "at most 16"),
        ),
    ],
)
def test_a_metric_that_cannot_be_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        get_metric(name)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_a_search_by_f_score_deploys_the_cut_behind_its_figures(world, tmp_path, jobs):
    result = select_team(world.pool, metric="f2@0.3:0.8:0.05", budget=6, jobs=jobs, fusion="consensus")
    row, held_out = result.recommended, set(map(int, result.details.holdout_ids))
    score = score_team(world.pool, result.team, metric="f2@0.3:0.8:0.05", save=tmp_path / "fused.json")
    fused, cut = json.loads((tmp_path / "fused.json").read_text()), result.team.threshold
    selection = {image["id"] for image in world.truth["images"]} - held_out
    for images, value in ((held_out, row.holdout_value), (selection, row.value), (None, score.value)):
        assert slow_f(evaluated(world.truth, fused, RANGE, images), 2, cut) == pytest.approx(value, abs=1e-9)
    assert (row.map, row.holdout_map, score.map, result.details.models[0].map) == (None,) * 4
    assert 0 < row.gain_low < row.gain < row.gain_high


def test_no_output_calls_an_f_score_map(cli, world, tmp_path):
    for command in (
        ["search", "--budget", 4, "--no-tune"],
        ["prune", "--max-size", 2],
        ["score", "--team", "a,b"],
    ):
        out = cli(*command, "--pool", world.path, "--metric", "f2").out
        assert "F2" in out and "AP" not in out
    for page in (tmp_path / "reports/zoo").glob("*.html"):
        text = "".join(line for line in page.read_text().splitlines() if "base64" not in line)
        assert "F2" in text and "mAP" not in text


def test_values_equal_map_under_ap_and_a_report_without_them_still_plots(world, tmp_path):
    def without_new_fields(content):
        if isinstance(content, dict):
            return {
                k: without_new_fields(v) for k, v in content.items() if "value" not in k and "graded" not in k
            }
        return list(map(without_new_fields, content)) if isinstance(content, list) else content

    result = select_team(world.pool, metric="ap75", budget=4, tune=False)
    assert (result.recommended.value, result.operating_point.iou) == (result.recommended.map, 0.75)
    older = Selection(result.team, without_new_fields(result.report))
    assert older.recommended.holdout_value == result.recommended.holdout_map
    write_report(older, tmp_path)
    assert plots.pruning(without_new_fields(prune_pool(world.pool, max_size=2).report)).axes


def test_graded_diversity_is_focal_diversity_with_a_column_per_threshold(world):
    result = select_team(world.pool, search="exhaustive", max_size=3, holdout=0, calibrate=False, tune=False)
    objects = Pool.open(world.path).correctness().query("not ignored")
    correct = np.array(
        [
            [
                score >= 0.2 and iou >= t
                for score, iou in zip(rows.score, rows.iou, strict=True)
                for t in np.linspace(0.5, 0.95, 10)
            ]
            for _, rows in objects.groupby("model")
        ]
    )
    teams = [["abcdef".index(name) for name in team.members] for team in result.details.teams]
    assert result.teams.focal_graded.tolist() == pytest.approx(
        FocalDiversity(correct).of(teams)[:, NONPAIRWISE]
    )
    assert not np.allclose(result.teams.focal_graded, result.teams.focal_nonpairwise)
    at_half = select_team(world.pool, metric="ap50", budget=5, tune=False).teams
    assert at_half.focal_graded.equals(at_half.focal_nonpairwise)


@pytest.mark.parametrize(("paper", "field"), [(False, "focal_graded"), (True, "focal_nonpairwise")])
def test_the_second_objective_is_graded_except_in_the_papers_protocol(world, tmp_path, paper, field):
    report = report_through(Recording(), world.pool, tmp_path, paper=paper, max_size=2, tune=False)
    storage = JournalStorage(JournalFileBackend(str(next(tmp_path.glob("*.log")))))
    logged = {
        tuple(t.params.values()): t.values[1]
        for t in optuna.load_study(study_name=None, storage=storage).trials
    }
    assert [logged[tuple(team.members)] for team in report.teams] == [
        getattr(team, field) for team in report.teams
    ]
