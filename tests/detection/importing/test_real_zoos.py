"""Real files raise no false alarm, and a real model's resized boxes are noticed and undone."""

import gzip
import json

import pytest

from heterobust_select import import_files
from heterobust_select.data.progress import SILENT
from tests.helpers.replies import only_map, said


@pytest.mark.parametrize(
    ("truth", "models"),
    [
        ("coco/truth-1000.json", "coco/zoo/*.json.gz"),
        ("voc/Annotations.tar.gz", "voc/zoo/*.parquet"),
        ("kaist/truth-reasonable.json.gz", "kaist/zoo/*.json.gz"),
    ],
)
def test_no_false_alarms(data, tmp_path, truth, models):
    imported = import_files(tmp_path / "p", data / truth, [data / models], progress=SILENT)
    assert len(imported.models) >= 10
    assert not any(read.skipped for read in (imported.truth, *imported.models))
    for alarm in ("resized", "rotat", "not used", "The truth:", "parts of one"):
        assert alarm not in " ".join(imported.notices)


@pytest.mark.parametrize("kind", ["stretch", "letterbox", "longest"])
def test_yolo11n_in_the_pixels_of_its_input(add, put, data, kind):
    truth = data / "coco/truth-1000.json"
    sizes = {
        image["id"]: (image["width"], image["height"]) for image in json.loads(truth.read_text())["images"]
    }
    rows = json.loads(gzip.decompress((data / "coco/zoo/yolo11n.json.gz").read_bytes()))
    for row in rows:
        (width, height), (x, y, w, h) = sizes[row["image_id"]], row["bbox"]
        fx, fy = (640 / width, 640 / height) if kind == "stretch" else [640 / max(width, height)] * 2
        dx, dy = ((640 - width * fx) / 2, (640 - height * fy) / 2) if kind == "letterbox" else (0, 0)
        row["bbox"] = [x * fx + dx, y * fy + dy, w * fx, h * fy]
    assert said(add(put("m.json", rows), truth=truth), f"--resized {kind}:640")
    assert only_map(add("m.json", "--replace", "--resized", f"{kind}:640", truth=truth)) == pytest.approx(
        41.28, abs=0.005
    )
