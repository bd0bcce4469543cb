"""``run`` with several models, with ``--flip``, and on the images of a ``data.yaml``."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from heterobust_select import run_model
from heterobust_select.inference.model import load_model
from heterobust_select.inference.spec import Spec
from tests.helpers.cells import CLASSES, Shaky


def names(done):
    return [model["name"] for model in done.json["models"]]


def test_several_models_are_checked_first_and_carry_on_after_a_failure(cli, scenes):
    broken = scenes.factory("def load(): raise RuntimeError('no')")
    arguments = scenes.run_arguments(
        "a=plain", "--model", f"b={broken}", "--model", scenes.code.name + ":Shaky"
    )
    assert "absent.py" in cli(*arguments, "--model", "absent.py:load").err and not scenes.pool.exists()
    assert "2 models would be named 'a'" in cli(*arguments, "--model", f"a={broken}").err
    assert "one model" in cli(*arguments, "--weights", scenes.truth).err
    assert "RuntimeError" in cli(*arguments).err
    scenes.factory("load = plain")
    done = cli(*arguments, "--json")
    assert names(done) == ["b", "cells"] and "already has a" in done.err
    assert scenes.rows("a") == scenes.rows("b") != scenes.rows("cells")
    assert cli(*arguments).code == 2 and names(cli(*arguments, "--replace", "--json")) == ["a", "b", "cells"]


def test_a_flipped_run_is_a_model_of_its_own(cli, scenes):
    assert names(cli(*scenes.run_arguments("a=Shaky", "--flip", "--json"))) == ["a", "a-flip"]
    pixels = scenes.pixels("0001.png")
    ((boxes, scores, _),) = Shaky().detect([pixels[:, ::-1]])
    expected = [[80 - x2, y1, 80 - x1, y2] for x1, y1, x2, y2 in boxes]
    assert [(box, score) for image, _, box, score in scenes.rows("a-flip") if image == "1"] == list(
        zip(expected, scores, strict=True)
    )
    assert names(cli(*scenes.run_arguments("mirror=Shaky", "--flip", "--json"))) == ["mirror"]
    assert scenes.rows("mirror") == scenes.rows("a-flip") != scenes.rows("a")

    run_model(scenes.pool, "maps", f"{scenes.code}:segmenter", images=scenes.images, min_pixels=9)
    flipped = run_model(scenes.pool, "maps", images=scenes.images, flip=True, trust_code=True)
    assert (flipped.name, flipped.map) == ("maps-flip", pytest.approx(100))
    run_model(scenes.pool, "a-flip", images=scenes.images, condition="again", trust_code=True)
    assert scenes.rows("a-flip", "again") == scenes.rows("a-flip")


@pytest.mark.torch
def test_a_flipped_models_gradient_is_the_mirror_image(scenes):
    from heterobust_select.detection.robustness.attack import gradient

    plain, flipped = (
        load_model(Spec(kind="factory", target=str(scenes.code), function="attackable", flip=flip))
        for flip in (False, True)
    )
    pixels, labels = scenes.pixels("0001.png").astype(np.uint8), np.array([1])
    theirs = gradient(plain, pixels[:, ::-1].copy(), "", np.array([[64.0, 0, 80, 16]]), labels)
    assert gradient(flipped, pixels, "", np.array([[0.0, 0, 16, 16]]), labels) == pytest.approx(
        theirs[:, ::-1]
    )


@pytest.mark.parametrize("val", ["images/val", "val.txt"])
def test_images_come_from_a_data_yaml(cli, scenes, val):
    for split in ("train", "val"):  # The splits have the same file names.
        shutil.copytree(scenes.images, f"set/images/{split}")
        Path(f"set/labels/{split}").mkdir(parents=True)
    for found in json.loads(scenes.truth.read_text())["annotations"]:
        x, y, w, h = found["bbox"]
        with open(f"set/labels/val/{found['image_id']:04}.txt", "a") as file:
            print(9 - found["category_id"], (x + w / 2) / 80, (y + h / 2) / 48, w / 80, h / 48, file=file)
    Path("set/val.txt").write_text("".join(f"./images/val/{n:04}.png\n" for n in range(1, 21)))
    Path("data.yaml").write_text(f"path: set\ntrain: images/train\nval: {val}\nnames: {CLASSES}\n")
    for name, option in (("a", "--truth"), ("b", "--images")):
        done = cli(
            "run", "--pool", "p", option, "data.yaml", "--model", f"{name}={scenes.code}:plain", "--json"
        )
        (row,) = done.json["models"]
        assert (row["images"], row["detections"], row["map"]) == (20, 60, pytest.approx(100))
    assert "Give --images" in cli("run", "--pool", "p", "--model", f"c={scenes.code}:plain").err
