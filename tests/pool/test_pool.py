import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, Pool, Team, select_team
from heterobust_select.detection.data import Detections, Reading, from_xywh, from_xyxy
from heterobust_select.detection.storage import NewDetections
from heterobust_select.pool.location import bundled_folder, is_pool, user_folder
from heterobust_select.pool.stored import StoredPool
from heterobust_select.pool.writing import changing
from tests.helpers import cases, naive
from tests.helpers.paths import ROOT, STORED

TRUTH = cases.coco_truth(0, images=10)
MODELS = cases.zoo(TRUTH, "abcd")


@pytest.fixture
def pool(tmp_path):
    return cases.make_pool(tmp_path / "pool", TRUTH, {name: MODELS[name] for name in "abc"})


def content(path):
    """All that a pool holds, read from its files."""
    pool = StoredPool.open(path)
    assert not any(map(pool.damage, pool.models))
    assert all((pool.path / name).exists() for name in pool.manifest.files())
    return pool.truth.boxes.tolist(), {name: pool.detections(name).scores.tolist() for name in pool.models}


def test_correctness_equals_pycocotools_and_follows_the_truth(pool):
    fewer = {**TRUTH, "annotations": TRUTH["annotations"][::2]}
    for truth in (TRUTH, fewer):
        with changing(pool.path) as change:
            change.set_truth(cases.as_truth(truth), "test")
        table = Pool.open(pool.path).correctness()
        assert len(table) == 3 * len(truth["annotations"])
        found = table.query("model == 'b' and not ignored").dropna()
        assert dict(zip(found.object_id, found.score, strict=True)) == naive.coco_matches(
            naive.pycocotools(truth, MODELS["b"])
        )
        assert found.iou.between(0.5, 1).all()


@pytest.mark.parametrize("layout", [from_xywh, from_xyxy])
def test_stored_values_lose_no_bit_and_pandas_reads_them(pool, layout):
    random = np.random.default_rng(0)
    boxes, sizes = layout(random.normal(size=(500, 4)) * 100)
    given = Detections(
        ["elsewhere"], ["cow"], np.zeros(500), np.zeros(500), boxes, sizes, random.normal(size=500)
    )
    with changing(pool.path) as change:
        change.add(
            NewDetections(
                model="../x", detections=given, coverage=[], exact=True, source="", reading=Reading()
            )
        )
    stored = StoredPool.open(pool.path).detections("../x")
    for column in ("boxes", "sizes", "scores"):
        np.testing.assert_array_equal(getattr(stored, column), getattr(given, column))
    table = pd.read_parquet(pool.path / change.pool.predictions_record("../x").detections)
    assert (table.w == sizes[:, 0]).all() and set(table.label) == {"cow"}


WRITES = {
    "add": lambda change: change.add(cases.new_predictions("d", MODELS["d"], TRUTH)),
    "replace": lambda change: change.add(cases.new_predictions("a", MODELS["d"], TRUTH), overwrite=True),
    "remove": lambda change: change.remove(["b"]),
    "truth": lambda change: change.set_truth(cases.as_truth(cases.coco_truth(1, images=10)), "test"),
}

# Forks one writer per step. Each is killed just before its n-th call that changes the disk.
KILLER = """
import itertools, os, shutil, signal, sys
from tests.pool.test_pool import WRITES, changing
source, work, write = sys.argv[1:]
for step in itertools.count(-1):
    shutil.copytree(source, f"{work}/{step}")
    if step < 0 or not (child := os.fork()):
        calls = itertools.count()
        def deadly(real):
            def call(*a, **k):
                return os.kill(os.getpid(), signal.SIGKILL) if next(calls) == step else real(*a, **k)
            return call
        if step >= 0:
            os.fsync, os.replace, os.unlink = deadly(os.fsync), deadly(os.replace), deadly(os.unlink)
        with changing(f"{work}/{step}") as change:
            WRITES[write](change)
        if step >= 0:
            os._exit(0)
    elif os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
        break
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")
@pytest.mark.parametrize("write", WRITES)
def test_a_writer_killed_at_any_step_leaves_the_pool_as_before_or_as_after(pool, tmp_path, write):
    work = tmp_path / "killed"
    subprocess.run([sys.executable, "-c", KILLER, pool.path, work, write], check=True, cwd=ROOT)
    before, after = content(pool.path), content(work / "-1")
    folders = [work / str(step) for step in range(len(os.listdir(work)) - 1)]
    states = [[before, after].index(content(folder)) for folder in folders]
    assert states == sorted(states) and states.count(0) >= 3 and states.count(1) >= 3
    for folder in folders:  # the next writer is not locked out, and clears up
        with changing(folder) as change:
            change.set_costs({"a": 1})
        assert set(os.listdir(folder)) - {".lock", "manifest.json"} == change.manifest.files()


@pytest.mark.parametrize("write", WRITES)
def test_a_full_disk_at_any_step_loses_nothing(pool, monkeypatch, write):
    before, files, real = content(pool.path), set(os.listdir(pool.path)), os.replace
    for step in count():
        calls = count()

        def replace(source, target, calls=calls, step=step):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")
            real(source, target)

        monkeypatch.setattr(os, "replace", replace)
        try:
            with changing(pool.path) as change:
                WRITES[write](change)
            break
        except InputError as error:
            assert "No space left" in str(error)
        assert (content(pool.path), set(os.listdir(pool.path))) == (before, files)
    assert step > 0 and content(pool.path) != before


@pytest.mark.slow
def test_imports_at_the_same_time_all_land(tmp_path):
    truth = cases.write_json(tmp_path / "truth.json", TRUTH)
    command = [
        sys.executable,
        ROOT / "cli.py",
        "import",
        "--pool",
        tmp_path / "p",
        "--truth",
        truth,
    ]
    writers = [
        subprocess.Popen(
            [*command, cases.write_json(tmp_path / f"{name}.json", MODELS[name])], stdout=subprocess.DEVNULL
        )
        for name in "abc"
    ]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert list(content(tmp_path / "p")[1]) == ["a", "b", "c"]


def test_a_damaged_model_is_named_and_the_others_stay_usable(cli, pool, tmp_path):
    path = pool.path / pool.predictions_record("b").detections
    path.write_bytes(path.read_bytes()[:-9])
    failed = cli("score", "--pool", pool.path, "--team", "b")
    assert failed.code == 2 and path.name in failed.err and "--replace b=FILE" in failed.err
    assert [m["damaged"] for m in cli("info", "--pool", pool.path, "--json").json["models"]] == [
        False,
        True,
        False,
    ]
    report = select_team(pool.path).report
    assert [model["name"] for model in report["models"]] == ["a", "c"] and path.name in report["warnings"][0]
    assert (
        cli(
            "import", "--pool", pool.path, "--replace", cases.write_json(tmp_path / "b.json", MODELS["b"])
        ).code
        == 0
    )
    assert len(content(pool.path)[1]) == 3


def test_damaged_correctness_is_derived_again(pool):
    expected = Pool.open(pool.path).correctness()
    (pool.path / pool.predictions_record("a").derived.correctness).unlink()
    pd.testing.assert_frame_equal(Pool.open(pool.path).correctness(), expected)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (
            lambda text: text.replace('"format_version": 1', '"format_version": 99'),
            "format version 99.*Upgrade",
        ),
        (lambda text: text[:200], "manifest.json .*is damaged"),
        (lambda text: text.replace('"images": "', '"images": "../'), "manifest.json .*is damaged"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_refused_and_left_alone(pool, edit, cause):
    manifest = pool.path / "manifest.json"
    manifest.write_text(edit(manifest.read_text()))
    files = set(os.listdir(pool.path))
    with pytest.raises(InputError, match=cause):
        StoredPool.open(pool.path)
    with pytest.raises(InputError, match=cause), changing(pool.path):
        pass
    assert set(os.listdir(pool.path)) == files


def test_a_folder_of_other_files_does_not_become_a_pool(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a pool"), changing(tmp_path):
        pass
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.parametrize("place", ["zoo", "./new/deeper/zoo", "./empty"])
def test_a_refused_first_import_leaves_no_trace(cli, tmp_path, monkeypatch, place):
    monkeypatch.setenv("HETEROBUST_CACHE", str(tmp_path / "pools"))
    (tmp_path / "empty").mkdir()
    np.save("truth.npy", [0, 1, 1])
    np.save("short.npy", [0, 1])
    before = set(tmp_path.rglob("*"))
    refused = cli("import", "--pool", place, "--truth", "truth.npy", "short.npy")
    assert refused.code == 2 and "short.npy" in refused.err
    assert set(tmp_path.rglob("*")) == before


def test_a_refused_change_of_the_bundled_pool_leaves_no_copy():
    with pytest.raises(InputError, match="Unknown model"), changing("coco") as change:
        change.remove(["nobody"])
    assert not os.listdir(user_folder())


def test_writers_still_take_turns_after_the_first_one_was_refused(tmp_path):
    def write(name):
        with changing(tmp_path / "p") as change:
            if not is_pool(tmp_path / "p"):
                change.set_truth(cases.as_truth(TRUTH), "test")
            change.add(cases.new_predictions(name, MODELS[name], TRUTH))

    with ThreadPoolExecutor() as threads:
        with pytest.raises(InputError, match="does not exist yet"), changing(tmp_path / "p"):
            waiting = [threads.submit(write, name) for name in "abc"]
            assert not wait(waiting, timeout=0.2).done
        assert [writer.result() for writer in waiting] == [None] * 3
    assert list(content(tmp_path / "p")[1]) == ["a", "b", "c"]


def test_a_reader_is_told_when_a_writer_overtook_it(pool):
    with changing(pool.path) as change:
        change.remove(["a"])
    with pytest.raises(InputError, match="changed while it was being read"):
        pool.detections("a")


def test_writing_to_a_bundled_pool_copies_it_first(cli):
    assert sum(path.stat().st_size for path in (bundled_folder() / "coco").iterdir()) <= 12e6
    assert cli("remove", "--pool", "coco", "detr_r50").code == 0
    assert len(StoredPool.open("coco").models) == 11
    assert len(StoredPool.open(bundled_folder() / "coco").models) == 12


def test_the_stored_version_1_pool_and_team_open_whole(cli, tmp_path):
    """These files stand for those on users' disks. Never regenerate them."""
    expected = json.loads((STORED / "version-1/expected.json").read_text())
    pool = StoredPool.open(shutil.copytree(STORED / "version-1/pool", tmp_path / "pool"))
    assert (pool.models, pool.conditions) == (["a", "b", "c"], ["clean", "noise-1"])
    assert Pool.open(pool.path).correctness().score.sum() == pytest.approx(expected["matched_scores"])
    assert [m["cost"] for m in cli("info", "--pool", pool.path, "--json").json["models"]] == [3, 2, 1]
    for condition, team, value in expected["maps"]:
        team = STORED / "version-1" / team if team.endswith(".json") else team
        scored = cli("score", "--pool", pool.path, "--team", team, "--condition", condition, "--json")
        assert scored.json["map"] == pytest.approx(value, abs=1e-9)
    fused = Team.load(STORED / "version-1/team.json").fuse(expected["inputs"], threshold="auto")
    for column, wanted in zip(fused, expected["fused"], strict=True):
        np.testing.assert_allclose(column, wanted)
    assert cli("remove", "--pool", pool.path, "c").code == 0
