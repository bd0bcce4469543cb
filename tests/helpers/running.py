"""Images for the models of ``cells.py``, and ``predict`` on them."""

import json
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from heterobust_select.pool.stored import StoredPool
from tests.helpers.cells import CELL, CLASSES, CONTRAST, GREY


@dataclass
class Scenes:
    """A folder of 20 images, their truth, and the factories of ``cells.py``."""

    images: Path
    truth: Path
    code: Path
    pool: Path

    def run_arguments(self, model, *more):
        """``model`` is a spec, or NAME=FUNCTION of ``cells.py``."""
        model = model if ":" in model or "=" not in model else model.replace("=", f"={self.code}:")
        truth = [] if (self.pool / "manifest.json").exists() else ["--truth", self.truth]
        return ["run", "--pool", self.pool, *truth, "--images", self.images, "--model", model, *more]

    def attack_arguments(self, victim, kind, *more):
        return [
            "attack",
            "--pool",
            self.pool,
            "--images",
            self.images,
            "--victim",
            victim,
            "--kind",
            kind,
            *more,
        ]

    def factory(self, source):
        """The spec of the function ``load`` in ``source``, which may use all of ``cells.py``."""
        path = self.code.with_name("mine.py")
        path.write_text(self.code.read_text() + "\n\n" + textwrap.dedent(source))
        return f"{path}:load"

    def rows(self, model, condition="clean"):
        found = StoredPool.open(self.pool).detections(model, condition)
        columns = found.image, found.label, found.boxes.tolist(), found.scores.tolist()
        return [
            (found.image_ids[i], found.class_names[c], box, s) for i, c, box, s in zip(*columns, strict=True)
        ]

    def pixels(self, name, folder=None):
        with Image.open((folder or self.images) / name) as image:
            return np.array(image).astype(int)


def write_scenes(folder, truth, total):
    random = np.random.default_rng(0)
    images, objects = [], []
    for number in range(1, total + 1):
        pixels = np.full((3 * CELL, 5 * CELL, 3), GREY, np.uint8)
        # No two objects touch, so that a segmenter can tell them apart.
        for cell in random.choice([0, 2, 4, 10, 12, 14], 3, replace=False).tolist():
            (y, x), label = CELL * np.array(divmod(cell, 5)), int(random.integers(3))
            pixels[y : y + CELL, x : x + CELL, label] += CONTRAST
            box = [int(x), int(y), CELL, CELL]
            objects.append(
                {"id": len(objects) + 1, "image_id": number, "category_id": 9 - label, "bbox": box}
                | {"iscrowd": 0, "area": CELL * CELL}
            )
        images.append({"id": number, "file_name": f"{number:04}.png", "width": 5 * CELL, "height": 3 * CELL})
        Image.fromarray(pixels).save(folder / images[-1]["file_name"])
    categories = [{"id": 9 - label, "name": name.title()} for label, name in enumerate(CLASSES)]
    truth.write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))


def predict(cli, source, *more, team="team.json"):
    return cli("predict", "--team", team, source, "--out", "boxes.json", *more)


@contextmanager
def file_size_limit(size):
    """As a full disk: no file grows past this many bytes. Python ignores the signal that comes with it."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def written(path="boxes.json"):
    return json.loads(Path(path).read_text())
