"""Masks and rotated boxes: exactness, gains and speed, against pycocotools, shapely and supervision.

python benchmarks/shapes.py [exact] [gains] [speed] [running] [upright]

`running` needs HETEROBUST_WEIGHTS, the folder of the two segment exports. `upright` needs
HETEROBUST_BASELINE, another checkout to compare with.
"""

import contextlib
import csv
import gzip
import io
import json
import os
import tempfile
import time
import warnings
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from common import SEEDS, WORK, best_time, command, data, real_pool, run_parts, search_on, show
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from heterobust_select import fuse_files, import_files, predict_files, run_models, score_team, select_team
from heterobust_select.analysis.result import Report
from heterobust_select.detection.data import Detections, from_xyxy
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_metric
from heterobust_select.detection.shapes.kinds import OUTLINES
from heterobust_select.detection.storage import DetectorPool
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool
from heterobust_select.scoring.candidate import Candidate

os.environ["RAYON_NUM_THREADS"] = "1"  # the evaluators are written in Rust, and would use every core
warnings.simplefilter("ignore")

ZOOS = {
    "masks": ("coco/truth-1000.json", "coco/masks/zoo/{}.json.gz"),
    "rotated": ("kitti/rotated/labelTxt.tar.gz", "kitti/rotated/zoo/{}.tar.gz"),
}
Rows = list[dict[str, Any]]


def pool_of(shape: str) -> DetectorPool:
    truth, models = ZOOS[shape]
    if not is_pool(WORK / shape):
        import_files(WORK / shape, data() / truth, sorted(data().glob(models.format("*"))), shape=shape)
    return DetectorPool.require(StoredPool.open(WORK / shape))


def groups_of(shape: str) -> dict[str, str]:
    return {"groups": str(data() / "kitti/groups.csv")} if shape == "rotated" else {}


def file_of(shape: str, model: str) -> Path:
    return data() / ZOOS[shape][1].format(model)


class ShapelyEval(COCOeval):
    """pycocotools' matching and AP, on shapely's IoU of the polygons."""

    def computeIoU(self, image: int, category: int) -> Any:
        found = sorted(self._dts[image, category], key=lambda row: -row["score"])[: self.params.maxDets[-1]]
        if not found or not self._gts[image, category]:
            return []
        a, b = (
            shapely.polygons(np.reshape([row["segmentation"] for row in rows], (-1, 4, 2)))
            for rows in (found, self._gts[image, category])
        )
        shared = shapely.area(shapely.intersection(a[:, None], b))
        return shared / (shapely.area(a)[:, None] + shapely.area(b) - shared)


def _mean_precision(run: Any, images: Sequence[Any] | None) -> float:
    settings = run.params  # mAP needs one of the four ranges of area, and one of the three limits
    settings.areaRng, settings.areaRngLbl, settings.maxDets = [[0, 1e10]], ["all"], [100]
    if images is not None:
        settings.imgIds = list(images)
    run.params = settings
    run.evaluate()
    run.accumulate()
    precision = np.asarray(run.eval["precision"])
    return 100 * float(precision[precision > -1].mean())


@cache
def _truth(shape: str, library: str = "pycocotools.coco") -> Any:
    if shape == "masks":
        with contextlib.redirect_stdout(io.StringIO()):
            return import_module(library).COCO(str(data() / ZOOS[shape][0]))
    truth, index = pool_of(shape).truth, COCO()
    # To pycocotools, a negative area marks an object that is ignored and matches only once.
    objects = zip(truth.image.tolist(), truth.difficult, truth.outlines.segmentations(), strict=True)
    index.dataset = {
        "images": [{"id": image} for image in truth.image_ids],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": i, "image_id": truth.image_ids[image], "category_id": 1, "iscrowd": 0}
            | {"area": -1 if difficult else 1, "segmentation": polygon}
            for i, (image, difficult, polygon) in enumerate(objects, 1)
        ],
    }
    index.createIndex()
    return index


def outside_map(shape: str, rows: Rows, images: Sequence[str] | None = None) -> float:
    """By pycocotools, and for rotated boxes shapely."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = _truth(shape)
        if shape == "rotated":
            return _mean_precision(ShapelyEval(truth, truth.loadRes(rows), "bbox"), images)
        return _mean_precision(
            COCOeval(truth, truth.loadRes(rows), "segm"), images and list(map(int, images))
        )


def exact() -> None:
    pool, rows = pool_of("masks"), []
    for name in pool.models:
        theirs = outside_map("masks", json.loads(gzip.decompress(file_of("masks", name).read_bytes())))
        ours = pool.predictions_record(name).map
        rows.append([name, ours, f"{abs(ours - theirs):.1e}"])
    with tempfile.TemporaryDirectory() as folder:
        for fusion in ("consensus", "strongest"):
            saved = Path(folder, "fused.json")
            ours = score_team(pool.path, four_best(pool), fusion=fusion, calibrate=True, save=saved).map
            theirs = outside_map("masks", json.loads(saved.read_bytes()))
            rows.append([f"the four best, by {fusion}", ours, f"{abs(ours - theirs):.1e}"])
    show("Mask mAP on all images", ["Model", "Ours", "Difference from pycocotools"], rows)

    with (data() / "kitti/rotated/expected.csv").open() as file:
        expected = {row["model"]: float(row["AP50"]) for row in csv.DictReader(file)}
    pool = pool_of("rotated")
    rows = [[name, score_team(pool.path, [name], metric="voc12").map, ap] for name, ap in expected.items()]
    show("Rotated AP50, by --metric voc12", ["Model", "Ours", "Expected"], rows)


def four_best(pool: DetectorPool) -> list[str]:
    return sorted(sorted(pool.models, key=lambda name: -pool.predictions_record(name).map)[:4])


@cache
def by_supervision(shape: str, names: tuple[str, ...]) -> tuple[Detections, float]:
    """On all images, with its defaults. Logits go through a sigmoid. Only its own call is timed."""
    import supervision

    pool, parts, seconds = pool_of(shape), [], 0.0
    truth, members = pool.truth, [pool.detections(name) for name in names]
    places = [truth.locate(found) for found in members]
    for image, image_id in enumerate(truth.image_ids):
        inputs = []
        for found, (images, labels) in zip(members, places, strict=True):
            rows = np.flatnonzero((images == image) & (found.outlines.areas > 0))
            if not len(rows):
                inputs.append(supervision.Detections.empty())
                continue
            scores, outlines = found.scores[rows], found.outlines.take(rows).as_array()
            if shape == "masks":
                inputs.append(supervision.Detections(found.boxes[rows], outlines, scores, labels[rows]))
            else:
                scores, corners = 1 / (1 + np.exp(-scores)), {"xyxyxyxy": outlines}
                inputs.append(
                    supervision.Detections(found.boxes[rows], None, scores, labels[rows], data=corners)
                )
        start = time.process_time()
        fused = supervision.Detections.fuse(*inputs)
        seconds += time.process_time() - start
        if len(fused):
            own = OUTLINES[shape].from_array(fused.mask if shape == "masks" else fused.data["xyxyxyxy"])
            columns = (np.zeros(len(fused)), fused.class_id, *from_xyxy(own.boxes), fused.confidence)
            parts.append(Detections([image_id], truth.class_names, *columns, own))
    return Detections.join(parts), seconds


def gains() -> None:
    headers = [
        "Seed",
        "Team",
        "Fusion",
        "Held out",
        "Over the best model",
        "Over supervision",
        "`fuse` differs by",
    ]
    for shape in ZOOS:
        pool, rows = pool_of(shape), []
        for seed in SEEDS:
            result = select_team(pool.path, seed=seed, jobs=1, **groups_of(shape))
            report = msgspec.convert(result.report, Report)
            team, held_out = report.recommended, report.holdout_ids
            best = sorted(model.name for model in sorted(report.models, key=lambda model: -model.value)[:4])
            matches = Evaluator(pool.truth, get_metric("coco")).match(by_supervision(shape, tuple(best))[0])[
                0
            ]
            peer = matches.on(pool.truth.image_mask(held_out)).map()
            with tempfile.TemporaryDirectory() as folder:
                out = Path(folder, "fused.json")
                fuse_files(result.team, {name: file_of(shape, name) for name in team.members}, out)
                outside = outside_map(shape, json.loads(out.read_bytes()), held_out)
            figures = [team.holdout_map, team.gain, team.holdout_map - peer]
            rows.append(
                [seed, " + ".join(team.members), team.fusion, *figures, f"{abs(outside - figures[0]):.1e}"]
            )
        means = np.mean([row[3:6] for row in rows], axis=0).tolist()
        show(f"The default search on {shape}", headers, [*rows, ["Mean", "", "", *means, ""]])


def _evaluator_seconds(shape: str, fused: Detections) -> dict[str, float]:
    """Of each outside evaluator that has the shape, with the truth loaded and the rows ready."""
    truth = pool_of(shape).truth
    image, label = truth.locate(fused)
    ids = [int(i) if shape == "masks" else i for i in truth.image_ids]
    boxes = np.hstack([fused.boxes[:, :2], fused.sizes]).tolist()
    columns = (
        image,
        truth.class_ids[label].tolist(),
        boxes,
        fused.scores.tolist(),
        fused.outlines.segmentations(),
    )
    rows = [
        {"image_id": ids[i], "category_id": c, "bbox": box, "score": score, "segmentation": outline}
        for i, c, box, score, outline in zip(*columns, strict=True)
    ]
    if shape == "masks":
        jobs = {
            name: _coco_job(name, _truth(shape, name), rows, "segm")
            for name in ("hotcoco", "ultrafast_pycocotools")
        }
    else:
        jobs = {"pycocotools with shapely": lambda: outside_map(shape, rows), "hotcoco": _hotcoco_obb(rows)}
    with contextlib.redirect_stdout(io.StringIO()):
        return {name: best_time(job, 2, time.process_time) for name, job in jobs.items()}


def _coco_job(library: str, truth: Any, rows: Rows, kind: str) -> Any:
    return lambda: _mean_precision(import_module(library).COCOeval(truth, truth.loadRes(rows), kind), None)


def _hotcoco_obb(rows: Rows) -> Any:
    dataset = _truth("rotated").dataset
    numbers = {image["id"]: i for i, image in enumerate(dataset["images"], 1)}

    def with_angle(row: dict[str, Any]) -> dict[str, Any]:
        a, b, c, _ = np.reshape(row["segmentation"], (4, 2)) @ (1, 1j)
        obb = [(a + c).real / 2, (a + c).imag / 2, abs(b - a), abs(c - b), np.angle(b - a)]
        kept = {key: row[key] for key in ("id", "category_id", "score", "area", "iscrowd") if key in row}
        return kept | {"image_id": numbers[row["image_id"]], "obb": list(map(float, obb))}

    images = [{"id": i, "width": 1000, "height": 1000} for i in numbers.values()]
    objects = list(map(with_angle, dataset["annotations"]))
    truth = import_module("hotcoco").COCO(
        {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": objects}
    )
    return _coco_job("hotcoco", truth, list(map(with_angle, rows)), "obb")


def speed() -> None:
    rows = []
    for shape in ZOOS:
        pool = pool_of(shape)
        names = four_best(pool)
        fused, fusing = by_supervision(shape, tuple(names))
        evaluator, scoring = min(_evaluator_seconds(shape, fused).items(), key=lambda entry: entry[1])
        with search_on(pool, jobs=1) as search:
            task, everywhere = search.scores.task, np.ones(len(pool.truth.image_ids), bool)
            team = Candidate(tuple(map(pool.models.index, names)), task.fusion, calibrated=True)
            ours = best_time(partial(task.scorable.terms, [team], everywhere, 0, 1), 20, time.process_time)
        options = [text for key, value in groups_of(shape).items() for text in (f"--{key}", value)]
        _, run = (command("--pool", pool.path, *options) for _ in range(2))  # the first may compile
        peer = fusing + scoring
        rows.append(
            [shape, fusing, f"{scoring:.2f} ({evaluator})", 1000 * ours, round(peer / ours), 2 * peer]
        )
        rows[-1] += [run.cpu_seconds, round(run.megabytes)]
    headers = ["Shape", "supervision (s)", "Evaluator (s)", "Screening (ms)", "Times faster", "Two teams (s)"]
    show("CPU time for the four best on all images", [*headers, "The default run (s)", "Its peak (MB)"], rows)


def running() -> None:
    weights, images = Path(os.environ["HETEROBUST_WEIGHTS"]), data() / "coco/images"
    expected = {"yolo11n-seg": 35.9, "yolov8n-seg": 35.5}
    with tempfile.TemporaryDirectory() as folder:
        pool, out = Path(folder, "pool"), Path(folder, "predicted.json")
        specs = [f"ultralytics:{weights / name}.tflite" for name in expected]
        results = run_models(pool, specs, images=images, truth=data() / ZOOS["masks"][0], shape="masks")
        stored, rows = DetectorPool.require(StoredPool.open(pool)), []
        for name, result in zip(expected, results, strict=True):
            own = stored.detections(name)
            matches = Evaluator(stored.truth, get_metric("coco")).match(own.take(own.scores >= 0.05))[0]
            rows.append([f"{name}, as `run` cuts it at 0.01", result.map, ""])
            rows.append([f"{name}, cut at 0.05", matches.on(stored.covered([name])).map(), expected[name]])
        team = select_team(pool, min_size=2, fusion="learned").team
        predict_files(team, images, out, threshold=0)
        ids = [str(int(path.stem)) for path in images.iterdir()]
        found = [
            row | {"image_id": int(Path(str(row["image_id"])).stem)} for row in json.loads(out.read_bytes())
        ]
        predicted, scored = outside_map("masks", found, ids), score_team(pool, team).map
        rows.append(["`predict` by pycocotools, and `score`", f"{predicted:.6f}", f"{scored:.6f}"])
    show("Mask mAP on 100 images", ["Run", "Measured", "Expected"], rows)


def upright() -> None:
    """The default search on upright boxes, in this checkout and another, in turns."""
    here = {"PYTHONPATH": str(Path(__file__).parents[1])}
    there = {"PYTHONPATH": os.environ["HETEROBUST_BASELINE"]}
    arguments = ("--pool", real_pool("coco").path, "--jobs", 1, "--json")
    runs = [[command(*arguments, **place) for place in (here, there)] for _ in range(3)]
    ours, theirs = (json.loads(run.stdout) for run in runs[0])
    differing = [key for key in theirs if ours[key] != theirs[key]]
    seconds = [min(run.cpu_seconds for run in own) for own in zip(*runs, strict=True)]
    row = [*seconds, f"{seconds[0] / seconds[1] - 1:+.1%}", ", ".join(differing) or "none"]
    show("The default run on COCO's boxes", ["Here (s)", "There (s)", "Change", "Fields that differ"], [row])


if __name__ == "__main__":
    run_parts([exact, gains, speed, running, upright])
