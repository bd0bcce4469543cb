import json
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from heterobust_select import run_model, select_team
from heterobust_select.pool.stored import StoredPool

from .cells import CELL, CLASSES, CONTRAST, GREY

ROOT = Path(__file__).resolve().parents[2]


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


@pytest.fixture
def scenes(tmp_path):
    (tmp_path / "images").mkdir()
    write_scenes(tmp_path / "images", truth := tmp_path / "truth.json", 20)
    code = Path(shutil.copy(Path(__file__).with_name("cells.py"), tmp_path / "cells.py"))
    return Scenes(tmp_path / "images", truth, code, tmp_path / "pool")


@pytest.fixture
def team_file(scenes, tmp_path, monkeypatch):
    """A team of ``cells.Shaky`` and its flipped run, in the working folder."""
    monkeypatch.chdir(tmp_path)
    run_model(scenes.pool, "a", f"{scenes.code}:Shaky", images=scenes.images, truth=scenes.truth, flip=True)
    select_team(scenes.pool, tune=False).team.save("team.json")
    return "team.json"


@pytest.fixture
def process():
    """Run select-team in a process of its own, in which the packages in ``without`` are missing."""

    def run(*arguments, without=()):
        script = (
            f"import sys; sys.path.insert(0, {str(ROOT)!r}); sys.modules.update(dict.fromkeys({without!r}))\n"
            "from heterobust_select.commands.main import main; main()"
        )
        command = [sys.executable, "-c", script, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The file in which ``cells.Watched`` notes each call."""
    monkeypatch.setenv("CELLS_LOG", str(tmp_path / "calls.log"))
    return tmp_path / "calls.log"
