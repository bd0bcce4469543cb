import json
import os
import signal

import numpy as np
import pytest

from heterobust_select.pool.manifest import ConditionRecord
from heterobust_select.pool.stored import StoredPool
from tests.helpers.cells import CLASSES, Cells

pytest.importorskip("torch")

pytestmark = pytest.mark.torch


def test_vanishing_blinds_the_victim_where_noise_does_not(cli, scenes, tmp_path):
    cli(*scenes.run_arguments("v=attackable"))
    cli(*scenes.run_arguments("other=plain", "--limit", 5))
    result = cli(
        *scenes.attack_arguments("v", "vanishing", "--trust-code", "--save-images", "out", "--json")
    ).json
    assert result["condition"] == "vanishing-8-v"
    assert result["models"] == [
        {"name": "other", "clean_map": pytest.approx(100), "map": 0, "images": 5},
        {"name": "v", "clean_map": pytest.approx(100), "map": 0, "images": 20},
    ]
    pool = StoredPool.open(scenes.pool)
    record = ConditionRecord(kind="vanishing", victim="v", level=8, seed=0)
    assert pool.manifest.conditions == {"vanishing-8-v": record}
    assert pool.covered(["v", "other"], ["vanishing-8-v"]).all()
    assert not (scenes.pool / ".unfinished").exists()
    for name in os.listdir(scenes.images):
        assert np.abs(scenes.pixels(name, tmp_path / "out") - scenes.pixels(name)).max() == 8
    noise = cli(*scenes.run_arguments("v=attackable", "--corrupt", "noise:8", "--json"))
    assert noise.json["models"][0]["map"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("target", "condition", "becomes"),
    [
        ("runner-up", "mislabeling-runner-up-8-v", {"red": "green", "green": "red", "blue": "red"}),
        ("least-likely", "mislabeling-8-v", {"red": "blue", "green": "blue", "blue": "green"}),
    ],
)
def test_mislabeling_keeps_the_boxes_and_hits_its_class(cli, scenes, target, condition, becomes):
    cli(*scenes.run_arguments("v=ranking"))
    assert cli(*scenes.attack_arguments("v", "mislabeling", "--trust-code", "--target", target)).code == 0
    wanted = [(image, becomes[label], box) for image, label, box, _ in scenes.rows("v")]
    assert [row[:3] for row in scenes.rows("v", condition)] == wanted


def test_mislabeling_without_class_scores_draws_another_class(cli, scenes):
    cli(*scenes.run_arguments("v=attackable"))
    assert "at random" in cli(*scenes.attack_arguments("v", "mislabeling", "--trust-code")).err
    for clean, attacked in zip(scenes.rows("v"), scenes.rows("v", "mislabeling-8-v"), strict=True):
        assert clean[2] == attacked[2] and clean[1] != attacked[1]


def test_several_epsilons_share_a_seeded_sample(cli, scenes, tmp_path):
    cli(*scenes.run_arguments("a/b=attackable", "--limit", 12))
    arguments = scenes.attack_arguments("a/b", "vanishing", "--trust-code", "--limit", 5, "--json")
    weak, strong = cli(*arguments, "--epsilon", "2,16", "--save-images", "out").json["conditions"]
    assert (weak["models"][0]["map"], strong["models"][0]["map"]) == (pytest.approx(100), 0)
    pool = StoredPool.open(scenes.pool)
    chosen = pool.coverage("a/b", "vanishing-2-a/b")
    assert chosen == pool.coverage("a/b", "vanishing-16-a/b")
    assert len(chosen) == 5 and chosen != list("12345") and max(map(int, chosen)) <= 12
    name = f"{int(chosen[0]):04}.png"
    for level in (2, 16):
        saved = scenes.pixels(name, tmp_path / "out" / f"vanishing-{level}")
        assert np.abs(saved - scenes.pixels(name)).max() == level
    assert "--replace" in cli(*arguments, "--epsilon", 2).err
    assert cli(*arguments, "--epsilon", 2, "--seed", 1, "--replace").code == 0
    assert StoredPool.open(scenes.pool).coverage("a/b", "vanishing-2-a/b") != chosen


def test_a_model_run_elsewhere_joins_through_the_saved_images(cli, scenes, tmp_path):
    cli(*scenes.run_arguments("v=attackable"))
    cli(*scenes.attack_arguments("v", "mislabeling", "--trust-code", "--limit", 6, "--save-images", "out"))
    results = []
    for name in os.listdir("out"):
        [(boxes, scores, labels)] = Cells().detect([scenes.pixels(name, tmp_path / "out")])
        for (x, y, _, _), score, label in zip(boxes.tolist(), scores.tolist(), labels.tolist(), strict=True):
            results.append(
                {"image_id": name, "category_id": CLASSES[label], "bbox": [x, y, 16, 16], "score": score}
            )
    (tmp_path / "far.json").write_text(json.dumps(results))
    result = cli("import", "--pool", scenes.pool, "--condition", "mislabeling-8-v", "far.json")
    assert result.code == 0, result.err
    ours, theirs = (
        [(i, c.lower(), *rest) for i, c, *rest in scenes.rows(m, "mislabeling-8-v")] for m in ("v", "far")
    )
    assert sorted(ours) == sorted(theirs)
    result = cli(*scenes.attack_arguments("v", "mislabeling", "--trust-code", "--limit", 1, "--replace"))
    assert "cannot be run here: far" in result.err and "come from the earlier images" in result.err
    assert "was imported" in cli(*scenes.attack_arguments("far", "vanishing")).err


def test_stored_code_runs_only_when_named_or_trusted(cli, scenes, log):
    cli(*scenes.run_arguments("v=attackable"))
    cli(*scenes.run_arguments("w=watched"))
    log.unlink()
    for result in (
        cli(*scenes.attack_arguments("w", "vanishing")),
        cli("vulnerability", "--pool", scenes.pool, "--images", scenes.images, "--team", "w"),
    ):
        assert result.code == 2 and "--trust-code" in result.err
    result = cli(
        *scenes.attack_arguments("v", "vanishing", "--model", f"v={scenes.code}:attackable", "--json")
    )
    assert [model["name"] for model in result.json["models"]] == ["v"]
    assert "'w' is left out" in result.err
    assert cli(*scenes.attack_arguments("v", "mislabeling", "--trust-code", "--exclude", "w")).code == 0
    assert not log.exists()


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_killed_attack_resumes_to_the_same_images(cli, process, scenes, log, monkeypatch, tmp_path):
    cli(*scenes.run_arguments("v=watched"))
    arguments = scenes.attack_arguments("v", "vanishing", "--trust-code", "--limit", 4, "--steps", 3)
    log.unlink()
    monkeypatch.setenv("CELLS_KILL", "9")
    assert process(*arguments).returncode == -signal.SIGKILL
    assert StoredPool.open(scenes.pool).conditions == ["clean"]
    assert "Resuming the attack after 2 images" in cli(*arguments, "--save-images", "resumed").err
    assert "Resuming" not in cli(*arguments, "--save-images", "whole", "--replace").err
    resumed, whole = (
        {p.name: p.read_bytes() for p in (tmp_path / d).iterdir()} for d in ("resumed", "whole")
    )
    assert resumed == whole and len(whole) == 4


def test_an_unreadable_image_is_skipped(cli, scenes):
    cli(*scenes.run_arguments("v=attackable", "--limit", 3))
    (scenes.images / "0001.png").write_text("")
    result = cli(*scenes.attack_arguments("v", "vanishing", "--trust-code", "--json"))
    assert result.json["models"][0]["images"] == 2 and "0001.png" in result.err


def losing(result):
    return f"class load(Cells):\n    def loss(self, image, boxes, labels):\n        return {result}"


@pytest.mark.parametrize(
    ("source", "more", "words"),
    [
        ("load = Cells", [], "has no loss"),
        ("load = Maps", [], "is a segmenter"),
        (losing("image.detach().sum()"), [], "has no gradient"),
        (losing("(-image).sqrt().sum()"), [], "NaN"),
        ("load = WithLoss", ["--kind", "vanish"], "Did you mean 'vanishing'"),
        ("load = WithLoss", ["--victim", "w"], "Unknown model"),
        ("load = WithLoss", ["--epsilon", "0.03"], "8 for 8/255"),
        ("load = WithLoss", ["--epsilon", "0"], "from 1 to 255"),
        ("load = WithLoss", ["--step-size", "nan"], "--step-size"),
        ("load = WithLoss", ["--model", "v"], "NAME=SPEC"),
        ("load = WithLoss", ["--save-images", "images"], "outside it"),
    ],
)
def test_what_cannot_be_attacked_is_explained(cli, scenes, source, more, words):
    assert cli(*scenes.run_arguments(f"v={scenes.factory(source)}", "--limit", 2)).code == 0
    before = StoredPool.open(scenes.pool).fingerprint
    result = cli(*scenes.attack_arguments("v", "vanishing", "--trust-code", *more))
    assert result.code == 2 and words in result.err
    assert StoredPool.open(scenes.pool).fingerprint == before
