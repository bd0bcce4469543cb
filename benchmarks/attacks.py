"""DETR under attack, alone and in teams: the figures in docs/robustness.md.

    HETEROBUST_TEST_DATA=DATA python benchmarks/attacks.py WORK --zoo-python PYTHON

DATA/coco holds the truth, 100 images and the zoo's clean detections. The other members are run by
DATA/../zoo/predict.py, under a PYTHON that has its runtimes. Finished steps in WORK are not repeated.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask

from heterobust_select.detection.storage import DetectorPool
from heterobust_select.pool.stored import StoredPool

VICTIM = "detr"
OTHERS = ["yolo26n", "yolo11n", "yolov8n", "yolov5n", "picodet_s", "nanodet_plus_m", "yolox_nano"]
TEAMS = [
    [VICTIM, "yolo26n"],
    [VICTIM, "picodet_s", "nanodet_plus_m"],
    [VICTIM, "yolo26n", "yolo11n"],
    [VICTIM, "yolo26n", "yolo11n", "picodet_s"],
]
ATTACKS = {
    f"vanishing-8-{VICTIM}": ["--kind", "vanishing"],
    f"mislabeling-8-{VICTIM}": ["--kind", "mislabeling"],
}
FUSIONS = ["nms", "consensus", "consensus --calibrate"]
NOISE = "noise-8"
CLI = Path(__file__).resolve().parents[1] / "cli.py"


class Study:
    def __init__(self, data: Path, work: Path, zoo_python: str, images: int) -> None:
        self.coco, self.work, self.zoo_python, self.images = data / "coco", work, zoo_python, images
        self.predict, self.pool, self.ids = data.parent / "zoo/predict.py", work / "pool", work / "ids.txt"

    def cli(self, command: str, *arguments: object, pool: Path | None = None) -> Any:
        words = [sys.executable, CLI, command, "--pool", pool or self.pool, *arguments, "--json"]
        return json.loads(subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE).stdout)

    def has(self, model: str, condition: str) -> bool:
        pool = DetectorPool.require(StoredPool.open(self.pool))
        return condition in pool.conditions and model in pool.models_under(condition)

    def run_victim(self) -> None:
        images = self.coco / "images"
        if not self.pool.exists():
            model = ["--model", f"{VICTIM}=hf:facebook/detr-resnet-50", "--size", "480:800"]
            self.cli("run", "--truth", self.coco / "truth-1000.json", "--images", images, *model)
        for condition, flags in ATTACKS.items():
            if not self.has(VICTIM, condition):
                sample = ["--limit", self.images, "--save-images", self.work / condition]
                self.cli("attack", "--victim", VICTIM, "--images", images, *flags, *sample)
        attacked = sorted((self.work / next(iter(ATTACKS))).iterdir())
        self.ids.write_text("".join(f"{path.stem}\n" for path in attacked))
        if not self.has(VICTIM, NOISE):
            (self.work / "clean").mkdir(exist_ok=True)
            for path in attacked:
                shutil.copyfile(images / f"{path.stem}.jpg", self.work / "clean" / f"{path.stem}.jpg")
            noise = ["--corrupt", "noise:8", "--save-images", self.work / NOISE]
            self.cli("run", "--model", VICTIM, "--images", self.work / "clean", *noise)

    def run_others(self) -> None:
        for name in OTHERS:
            if not self.has(name, "clean"):
                self.cli("import", self.coco / f"zoo/{name}.json.gz")
            for condition in (*ATTACKS, NOISE):
                if not self.has(name, condition):
                    out = self.work / "results" / condition / f"{name}.json"
                    words = [self.zoo_python, self.predict, name, self.work / condition, out]
                    subprocess.run(list(map(str, words)), check=True, capture_output=True)
                    self.cli("import", "--condition", condition, "--ran-on", self.ids, out)

    def print_parity(self) -> None:
        pool, ids = DetectorPool.require(StoredPool.open(self.pool)), self.work / "all-ids.txt"
        ids.write_text("\n".join(pool.coverage(VICTIM)))
        files = ["--truth", self.coco / "truth-1000.json", self.coco / "zoo/detr_r50.json.gz", "--replace"]
        self.cli("import", *files, pool=self.work / "reference")
        theirs = self.cli("score", "--team", "detr_r50", "--only", ids, pool=self.work / "reference")["map"]
        ours = self.cli("score", "--team", VICTIM)["map"]
        print(f"On {len(pool.coverage(VICTIM))} images: run {ours:.2f} mAP, the zoo's file {theirs:.2f}")

    def print_changes(self) -> None:
        def pixels(path: Path) -> np.ndarray:
            return np.array(Image.open(path).convert("RGB"), int)

        for condition in (NOISE, *ATTACKS):
            changes = [
                np.abs(pixels(path) - pixels(self.coco / f"images/{path.stem}.jpg")).max()
                for path in (self.work / condition).iterdir()
            ]
            print(f"{condition}: {len(changes)} images, largest change {max(changes)} of 255")

    def print_boxes(self) -> None:
        """Tells the attacks apart: vanishing should remove the victim's boxes, and mislabeling keep them."""
        pool = DetectorPool.require(StoredPool.open(self.pool))
        images = pool.truth.image_mask(self.ids.read_text().split())

        def confident(condition: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            found = pool.detections(VICTIM, condition)
            image, label = pool.truth.locate(found)
            rows = images[image] & (found.scores >= 0.5)
            return image[rows], label[rows], np.hstack([found.boxes[rows, :2], found.sizes[rows]])

        image, label, boxes = confident("clean")
        for condition in (NOISE, *ATTACKS):
            image_after, label_after, after = confident(condition)
            kept = (mask.iou(boxes, after, [0] * len(after)) >= 0.5) & (image[:, None] == image_after)
            same = kept & (label[:, None] == label_after)
            print(
                f"{condition}: {len(after)} boxes score 0.5 or more. Of the {len(boxes)} clean ones, "
                f"{kept.any(1).mean():.0%} are still there, and {same.any(1).mean():.0%} with their class"
            )

    def print_table(self) -> None:
        conditions = ["clean", NOISE, *ATTACKS]
        print(
            "\n| Members | Fusion | " + " | ".join(conditions) + " |\n" + "|---" * (2 + len(conditions)) + "|"
        )
        rows = [([name], "consensus") for name in (VICTIM, OTHERS[0])]
        for team, fusion in rows + [(team, fusion) for team in TEAMS for fusion in FUSIONS]:
            flags = ["--team", ",".join(team), "--fusion", *fusion.split(), "--only", self.ids]
            clean, *rest = (self.cli("score", *flags, "--condition", name)["map"] for name in conditions)
            cells = [f"{clean:.1f}", *(f"{value:.1f} ({value / clean:.0%})" for value in rest)]
            print(f"| {', '.join(team)} | {fusion if team[1:] else '-'} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--zoo-python", default=sys.executable)
    parser.add_argument("--images", type=int, default=30)
    arguments = parser.parse_args()
    if not (data := os.environ.get("HETEROBUST_TEST_DATA")):
        parser.error("set HETEROBUST_TEST_DATA to the folder of real data")
    study = Study(Path(data).resolve(), arguments.work.resolve(), arguments.zoo_python, arguments.images)
    study.run_victim()
    study.run_others()
    study.print_parity()
    study.print_changes()
    study.print_boxes()
    study.print_table()


if __name__ == "__main__":
    main()
