"""A pool's manifest names its task. Those of earlier releases do not."""

import json
import shutil

import pytest

from heterobust_select import InputError, Pool, import_files
from heterobust_select.pool.stored import StoredPool
from tests.helpers.paths import STORED
from tests.helpers.scenarios import SCENARIOS

#: With the fingerprints that release 0.3.0 gives them. Journals and reports go by those.
EARLIER = {
    "detection": (STORED / "version-1/pool", "a876b2a68df7432e"),
    "classification": (STORED / "version-2/classifier-pool", "9ed868cef71dae31"),
}


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def with_task(source, folder, task):
    shutil.copytree(source, folder)
    (folder / "manifest.json").write_text(json.dumps(manifest_of(source) | {"task": task}))
    return folder


@pytest.mark.parametrize("task", SCENARIOS)
def test_a_new_pool_names_its_task(task, tmp_path):
    scenario = SCENARIOS[task]()
    import_files(tmp_path / "pool", scenario.write_truth(tmp_path), scenario.write_files(tmp_path, ["large"]))
    assert manifest_of(tmp_path / "pool")["task"] == task


@pytest.mark.parametrize("task", EARLIER)
def test_a_pool_that_names_no_task_opens_as_its_own_with_its_fingerprint(task):
    folder, fingerprint = EARLIER[task]
    assert "task" not in manifest_of(folder)
    assert Pool.open(folder).task == task
    assert StoredPool.open(folder).fingerprint == fingerprint


@pytest.mark.parametrize("task", EARLIER)
def test_naming_the_task_changes_no_fingerprint(task, tmp_path):
    folder, fingerprint = EARLIER[task]
    assert StoredPool.open(with_task(folder, tmp_path / "pool", task)).fingerprint == fingerprint


def test_an_unknown_task_is_refused_with_the_advice_to_upgrade(cli, tmp_path):
    folder = with_task(EARLIER["detection"][0], tmp_path / "pool", "keypoints")
    before = (folder / "manifest.json").read_bytes()
    with pytest.raises(InputError, match=r"'keypoints'\. Upgrade heterobust-select"):
        Pool.open(folder)
    result = cli("remove", "--pool", folder, "a")
    assert result.code == 2 and "Upgrade" in result.err
    assert (folder / "manifest.json").read_bytes() == before


def test_a_task_that_does_not_fit_the_truth_is_refused(tmp_path):
    with pytest.raises(InputError, match="'coco' is no metric of a truth for classification"):
        Pool.open(with_task(EARLIER["detection"][0], tmp_path / "pool", "classification"))
