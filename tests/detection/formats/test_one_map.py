"""One set of predictions and of truth, in every format and with every ordinary oddity, gives one mAP."""

import pytest

from heterobust_select.detection.formats.truth import read_truth
from tests.helpers import scene
from tests.helpers.replies import only_map, refused
from tests.helpers.samples import DETECTIONS, OBJECTS, TASKS, TRUTHS, task_lines, yolo_set
from tests.helpers.scene import results, table


@pytest.mark.parametrize("file", DETECTIONS)
def test_detections(add, put, file):
    assert 20 < scene.expected() < 80
    assert only_map(add(put(file, DETECTIONS[file]()))) == pytest.approx(scene.expected(), abs=1e-6)


@pytest.mark.parametrize("file", TRUTHS)
def test_truth(add, put, file):
    result = add(put("m.json", results()), truth=put(file, TRUTHS[file]()))
    assert only_map(result) == pytest.approx(scene.expected(), abs=1e-6)
    assert (result.json["images"], result.json["objects"]) == (len(scene.SIZES), len(OBJECTS))


@pytest.mark.parametrize("inner", ["data.yaml", "labels/val"])
def test_yolo_truth_by_its_parts(add, put, inner):
    result = add(put("m.csv", table()), truth=put("set", yolo_set()) / inner)
    assert only_map(result) == pytest.approx(scene.expected(), abs=1e-6)


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_ultralytics_output_without_scores_is_refused(add, put, task, tracked):
    refused(add(put("m", task_lines(task, results(), scored=False, tracked=tracked))), "save_conf")


def test_a_submission_of_one_class(add, put):
    truth = put("t.csv", "image_id,x,y,w,h\na,10,10,20,30\nb,,,,\n")
    rows = put("m.csv", "image_id,PredictionString\na,0.9 10 10 20 30 0.1 1 1 5 5\nb,\n")
    assert only_map(add(rows, truth=truth)) == pytest.approx(100)


def test_named_text_truth_marks_difficult_objects(put):
    truth = read_truth(put("t", {"a.txt": "traffic light 1 2 30 40 difficult\ncat 5 6 70 80\n"}))
    assert (truth.class_names, truth.difficult.tolist()) == (["cat", "traffic light"], [True, False])


def test_yolo_truth_without_images(add, put):
    labels = put("set", {key: value for key, value in yolo_set().items() if not key.endswith(".jpg")})
    pixels = add(put("pixels.json", results()), truth=labels)
    assert pixels.code == 2 and "--sizes" in pixels.err
    official = scene.official_map(results(), list(scene.SIZES)[1:])
    assert only_map(add(put("shares", scene.yolo()), truth=labels)) == pytest.approx(official, abs=1e-6)
    sized = add("pixels.json", "--sizes", put("sizes.json", scene.truth()), truth=labels)
    assert only_map(sized) == pytest.approx(official, abs=1e-6)


def test_voc_truth_scores_as_coco_truth_does(add, put, tmp_path):
    from heterobust_select.detection.metrics.evaluator import Evaluator
    from heterobust_select.detection.metrics.metric import get_metric
    from heterobust_select.pool.stored import StoredPool

    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    part = f"<part><name>hand</name>{box}</part>"
    files = {f"Annotations/{i:012}.xml": scene.voc_xml(i, part) for i in scene.SIZES}
    result = add(put("m.json", results()), truth=put("voc.zip", scene.zipped(files)))
    assert (result.json["metric"], result.json["objects"]) == ("voc07", len(OBJECTS))
    pool = StoredPool.open(tmp_path / "p")
    matches, _ = Evaluator(pool.truth, get_metric("coco")).match(pool.detections("m"))
    assert matches.map() == pytest.approx(scene.expected(), abs=1e-6)
