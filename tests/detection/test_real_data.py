"""Against pycocotools and ensemble-boxes on real detectors. These need HETEROBUST_TEST_DATA."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from ensemble_boxes import weighted_boxes_fusion

from heterobust_select import Pool
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_metric
from tests.helpers import naive

MODELS = [
    *("deeplabv3_mnv2", "detr_r50", "fastestdet", "nanodet_plus_m", "picodet_s", "yolo11n", "yolo26n"),
    *("yolov5lite_s", "yolov5n", "yolov6lite_l", "yolov8n", "yolox_nano"),
]


@pytest.fixture(scope="module")
def truth(data):
    return json.loads((data / "coco/truth-1000.json").read_text())


def results(data, name):
    return json.loads(gzip.decompress((data / f"coco/zoo/{name}.json.gz").read_bytes()))


def map_of(pool, name, metric):
    return Evaluator(pool.truth, get_metric(metric)).match(pool.detections(name))[0].map()


def test_every_expected_value_is_met(data, real_coco, real_voc):
    expected = pd.read_csv(data / "expected.csv")
    pools = {"coco": real_coco, "voc": real_voc}
    found = [map_of(pools[row.dataset], row.model, row.metric) for row in expected.itertuples()]
    assert found == pytest.approx(expected["map"].tolist(), abs=5.1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_equals_pycocotools(data, truth, real_coco, name):
    run = naive.pycocotools(truth, results(data, name))
    assert map_of(real_coco, name, "coco") == pytest.approx(naive.coco_map(run), abs=1e-6)
    assert map_of(real_coco, name, "ap50") == pytest.approx(naive.coco_map(run, 0), abs=1e-6)
    found = Pool.open(real_coco.path).correctness().query("model == @name and not ignored").dropna()
    assert dict(zip(found.object_id, found.score, strict=True)) == naive.coco_matches(run)


def test_the_deployed_team_gives_the_reports_figures_under_pycocotools(cli, data, truth, real_coco, tmp_path):
    report = cli("--pool", real_coco.path, "--max-size", 4, "--json").json
    team, bases = report["recommended"], report["baselines"]
    assert team["gain"] >= 3 and team["holdout_map"] > bases["whole_pool"]["holdout_map"]
    files = [f"{name}={data}/coco/zoo/{name}.json.gz" for name in team["members"]]
    assert cli("fuse", "--team", "reports/coco/team.json", *files, "--out", "fused.json").code == 0
    fused = json.loads((tmp_path / "fused.json").read_text())
    run = naive.pycocotools(truth, fused, map(int, report["holdout_ids"]))
    assert naive.coco_map(run) == pytest.approx(team["holdout_map"], abs=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_wbf_scores_as_ensemble_boxes_does(cli, data, truth, real_coco):
    names, rows = ["yolo26n", "yolo11n", "detr_r50"], []
    tables = [dict(list(pd.DataFrame(results(data, name)).groupby("image_id"))) for name in names]
    for image in truth["images"]:
        size = np.tile([image["width"], image["height"]], 2)
        parts = [
            table.get(image["id"], pd.DataFrame(columns=["bbox", "score", "category_id"])) for table in tables
        ]
        xywh = [np.reshape(part.bbox.tolist(), (-1, 4)) for part in parts]
        corners = [np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]) / size for b in xywh]
        fused = weighted_boxes_fusion(
            corners, [p.score.tolist() for p in parts], [p.category_id.tolist() for p in parts]
        )
        for (x1, y1, x2, y2), score, label in zip((fused[0] * size).tolist(), *fused[1:], strict=True):
            rows.append(
                {
                    "image_id": image["id"],
                    "category_id": int(label),
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "score": score,
                }
            )
    ours = cli("score", "--pool", real_coco.path, "--team", ",".join(names), "--fusion", "wbf", "--json").json
    assert ours["map"] == pytest.approx(naive.coco_map(naive.pycocotools(truth, rows)), abs=0.05)


def test_the_bundled_pool_grows_to_its_1000_images_and_no_further(cli, data, real_coco):
    assert cli("import", "--pool", "coco", "--truth", data / "coco/truth-5000.json.gz").code == 0
    info = cli("info", "--pool", "coco", "--json").json
    assert (info["images"], info["shared_images"], info["sample_note"]) == (5000, 1000, None)
    assert [m["map"] for m in info["models"]] == pytest.approx(
        [map_of(real_coco, m, "coco") for m in MODELS], abs=1e-6
    )


def test_the_known_near_copies_are_found_and_no_others(cli, real_coco, real_voc):
    pairs = {(p["a"], p["b"]) for p in cli("info", "--pool", real_voc.path, "--json").json["near_copies"]}
    assert pairs >= {("ssd300_a", "ssd300_b"), ("yolov2_150ep", "yolov2_260ep")}
    assert all(a[:7] == b[:7] for a, b in pairs)
    assert cli("info", "--pool", real_coco.path, "--json").json["near_copies"] == []
