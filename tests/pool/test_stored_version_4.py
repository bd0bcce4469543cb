"""Team file 4 and pool 3. The files stand for those on users' disks. Never regenerate them."""

import json

import numpy as np
import pandas as pd
import pytest

from heterobust_select import Pool, Team, score_team, select_team
from tests.helpers.paths import STORED

FOLDER = STORED / "version-4"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def test_the_team_fuses_as_when_it_was_written_with_and_without_a_member():
    team, inputs = Team.load(FOLDER / "learned-team.json"), EXPECTED["inputs"]
    with pytest.warns(UserWarning, match="Fusing without a. The team's"):
        without_a = team.fuse({name: inputs[name] for name in "bc"}, allow_missing=True)
    for key, fused in {"fused": team.fuse(inputs), "without_a": without_a}.items():
        for column, wanted in zip(fused, EXPECTED[key], strict=True):
            np.testing.assert_allclose(column, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("task", "threshold"), [("detector", 0.2489761), ("classifier", 0.4420301)])
def test_a_team_keeps_its_threshold_for_a_precision(task, threshold):
    assert Team.load(FOLDER / f"{task}-precision-team.json").threshold_for(0.9) == pytest.approx(threshold)


def test_the_pool_opens_whole_and_its_team_remembers_the_columns(tmp_path):
    assert [score_team(FOLDER / "pool", [name]).value for name in "ab"] == [EXPECTED["a"], EXPECTED["b"]]
    select_team(FOLDER / "pool", cv=0).team.save(tmp_path / "team.json")
    written = json.loads((tmp_path / "team.json").read_text())
    assert written["format_version"] == 4
    assert written["members"][0]["reading"]["columns"] == {"case": "image", "guess": "prediction"}


def test_a_pool_takes_version_3_only_once_it_needs_it(tmp_path):
    ids, labels = ["w", "x", "y", "z"], ["cat", "dog", "cat", "dog"]
    pool = Pool.create(
        tmp_path / "p", pd.DataFrame({"image_id": ids, "label": labels}), task="classification"
    )

    def version():
        return json.loads((tmp_path / "p/manifest.json").read_text())["format_version"]

    assert version() == 2
    table = pd.DataFrame({"case": ids, "guess": ["cat", "dog", "dog", "dog"]})
    pool.add("a", table, columns={"image": "case", "prediction": "guess"})
    assert version() == 3
