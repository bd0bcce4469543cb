"""A team as a teacher: whether ``--precision`` holds, what ``--doubts`` finds, and its training sets.

``training`` needs ultralytics and supervision.
"""

import shutil
import warnings
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import classifiers
import numpy as np
import pandas as pd
from common import REAL_POOLS, SEEDS, WORK, command, data, real_pool, run_parts, show
from pycocotools.coco import COCO

from heterobust_select import Pool, fuse_files, import_files, select_team
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_ap_metric
from heterobust_select.detection.storage import DetectorPool
from heterobust_select.pool.stored import StoredPool

POOLS = ("coco", "voc", "imagenet-top1")


def _pool(name: str) -> StoredPool:
    return real_pool(name) if name in REAL_POOLS else classifiers.zoo(name)


@cache
def _result(name: str, seed: int, **options: Any) -> Any:
    return select_team(_pool(name), seed=seed, **options)


def precision() -> None:
    """The report's held-out figures, which tests/test_labelling.py holds against what ``fuse`` writes."""
    rows = []
    for name in POOLS:
        for own in zip(*(_result(name, seed).details.precisions for seed in SEEDS), strict=True):
            figures = np.array([[row.team.precision, row.team.recall, row.single.recall] for row in own])
            reached, *recalls = (f"{mean:.3f}" for mean in figures.mean(axis=0))
            error = np.abs(figures[:, 0] - own[0].asked).mean()
            rows.append([name, own[0].asked, reached, f"{error:.3f}", *recalls])
    headers = ["pool", "asked", "precision", "mean absolute error", "recall", "the best single model's"]
    show("On held-out images", headers, rows)


def _box_mistakes(pool: DetectorPool, path: Path, threshold: float) -> pd.DataFrame:
    """By image: false alarms and misses at IoU 0.5, and two other signs of them."""
    check = Pool.create(None, data() / REAL_POOLS[pool.name][0])
    check.add("team", path)
    stored = DetectorPool.require(check._stored.reopened())
    found, _ = Evaluator(stored.truth, get_ap_metric(stored.truth.metric)).match(stored.detections("team"))
    ids = stored.truth.image_ids
    is_kept = found.scores >= threshold
    kept, counted, hits, variance = (
        np.bincount(found.image, weights, len(ids))
        for weights in (
            is_kept,
            is_kept & (found.ignored & 1 == 0),
            is_kept & (found.hit & ~found.ignored & 1 == 1),
            found.scores * (1 - found.scores),
        )
    )
    mistakes = counted + np.bincount(found.object_image, minlength=len(ids)) - 2 * hits
    return pd.DataFrame({"mistakes": mistakes, "boxes": kept, "variance": variance}, ids)


def _ranked(name: str, seed: int, **options: Any) -> pd.DataFrame:
    """The held-out images' mistakes and doubts."""
    result, pool = _result(name, seed, **options), _pool(name)
    zoo = data().glob(REAL_POOLS[name][1] if name in REAL_POOLS else f"classifiers/{name}/zoo/*")
    files = {path.name.removesuffix(".gz").rpartition(".")[0]: path for path in zoo}
    out, ranking = WORK / "fused.parquet", WORK / "doubts.csv"
    fuse_files(result.team, {member: files[member] for member in result.team.members}, out, doubts=ranking)
    doubt = pd.read_csv(ranking, dtype={"image_id": str}, index_col="image_id").doubt
    if isinstance(pool, DetectorPool):
        table = _box_mistakes(pool, out, result.team.threshold)
    else:
        labels = pd.read_parquet(out).class_id.to_numpy()
        is_wrong = labels != pool.truth.class_ids[pool.truth.by_image]
        table = pd.DataFrame({"mistakes": is_wrong.astype(int)}, pool.truth.image_ids)
    return table.assign(doubt=doubt).loc[result.details.holdout_ids]


def doubts() -> None:
    signs, rows = ["doubt", "boxes", "variance", "mistakes"], []
    cascade = {"cascade": True, "max_cost": 1.5}
    for name, options in [*((name, {}) for name in POOLS), ("cifar10-probs", cascade)]:
        shares = pd.DataFrame(
            {
                sign: 10 * table.nlargest(len(table) // 10, sign).mistakes.sum() / table.mistakes.sum()
                for sign in table
            }
            for table in (_ranked(name, seed, **options) for seed in SEEDS)
        )
        rows.append([name + ", a cascade" * bool(options), *shares.reindex(columns=signs).mean()])
    headers = ["pool", "--doubts", "the number of boxes", "the sum of p (1 - p)", "the mistakes themselves"]
    show("The first tenth's share of the mistakes, over a tenth, when ranked by", headers, rows)


def training() -> None:
    """Three of the bundled models label 100 COCO images."""
    import supervision
    from ultralytics import YOLO

    folder, images = WORK / "training", data() / "coco/images"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    team = select_team(real_pool("coco"), require=["yolo11n", "yolo26n", "yolov8n"], max_size=3).team
    files = {name: folder / f"{name}.json" for name in team.members}
    for name, path in files.items():
        found = pd.read_json(data() / f"coco/zoo/{name}.json.gz")
        found[found.image_id.isin(int(file.stem) for file in images.iterdir())].to_json(
            path, orient="records"
        )
    fuse_files(team, files, folder / "output.json", precision=0.9)
    fuse_files(team, files, folder / "set", format="yolo", images=images, precision=0.9)
    fuse_files(team, files, folder / "set.json", format="coco-dataset", images=images, precision=0.9)
    rows = [
        [truth, import_files(folder / f"pool{i}", folder / truth, [folder / "output.json"]).models[0].map]
        for i, truth in enumerate(["set/data.yaml", "set.json"])
    ]
    loaded = supervision.DetectionDataset.from_coco(str(images), str(folder / "set.json"))
    rows.append(["boxes that supervision loads", sum(len(found) for _, _, found in loaded)])
    rows.append(["boxes that pycocotools loads", len(COCO(folder / "set.json").anns)])
    student = YOLO("yolo11n.yaml")
    student.train(
        data=folder / "set/data.yaml", epochs=1, imgsz=128, workers=0, plots=False, amp=False, project=folder
    )
    labels = student.trainer.train_loader.dataset.labels
    rows.append(["boxes that Ultralytics trains on", sum(len(image["cls"]) for image in labels)])
    show("Training sets: the mAP of the team's output against each, and who reads them", ["", ""], rows)


#: Models that cost nothing, so that only our own memory counts.
_MODELS = """
import numpy as np

random = np.random.default_rng(0)

class Detector:
    classes = ["thing"]

    def detect(self, images):
        corners = random.random((len(images), 100, 2)) * 100
        return [(np.hstack([own, own + 50]), random.random(100), [0] * 100) for own in corners]

class Classifier:
    classes = [f"class {i}" for i in range(1000)]

    def classify(self, images):
        return random.dirichlet(np.ones(1000), len(images))
"""


def memory(sizes: tuple[int, int] = (500, 5000)) -> None:
    folder, photos = WORK / "teachers", sorted((data() / "coco/images").iterdir())
    shutil.rmtree(folder, ignore_errors=True)
    for size in (20, *sizes):
        (folder / str(size)).mkdir(parents=True)
        for i, photo in enumerate(islice(cycle(photos), size)):
            (folder / f"{size}/{i}.jpg").symlink_to(photo)
    (folder / "models.py").write_text(_MODELS)
    ids, rows = range(20), []
    boxes = pd.DataFrame({"image_id": ids, "label": "thing", "x1": 50, "y1": 50, "x2": 100, "y2": 100})
    labels = pd.DataFrame({"image_id": range(1000), "label": [f"class {i}" for i in range(1000)]})
    for model, truth, forms in (
        ("Detector", boxes, {"yolo": "set", "coco-dataset": "set.json"}),
        ("Classifier", labels, {"folders": "set"}),
    ):
        pool = folder / model
        truth.to_csv(pool.with_suffix(".csv"), index=False)
        members = [f"--model={name}={folder}/models.py:{model}" for name in "ab"]
        command(
            "run", "--pool", pool, "--truth", pool.with_suffix(".csv"), "--images", folder / "20", *members
        )
        select_team(pool, min_size=2, cv=0).team.save(team := pool.with_suffix(".json"))
        for form, out in forms.items():
            job = (
                "predict",
                "--team",
                team,
                "--format",
                form,
                "--out",
                out,
                "--doubts",
                "d.csv",
                "--trust-code",
            )
            _, few, many = (command(*job, folder / str(size)).megabytes for size in (20, *sizes))
            rows.append([form, few, many, many / few])
    show("predict with --doubts: peak MB", ["format", *(f"{size:,} images" for size in sizes), "ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_parts([precision, doubts, training, memory])
