"""A team that was chosen on boxes in 0-1, for want of image sizes, fuses as it did there."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from heterobust_select import (
    InputError,
    Team,
    fuse_files,
    import_files,
    predict_files,
    score_team,
    select_team,
)

CORNERS = ["x1", "y1", "x2", "y2"]
IMAGES = 220
EXTENT = np.array([800, 640] * 2)
SIZES = pd.DataFrame({"image_id": range(IMAGES), "width": EXTENT[0], "height": EXTENT[1]})

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def times(table, factors):
    return table.assign(**dict(zip(CORNERS, (table[CORNERS].to_numpy() * factors).T, strict=True)))


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("shares"), np.random.default_rng(0)
    start = random.uniform(0.03, 0.75, (3 * IMAGES, 2))
    boxes = np.hstack([start, start + random.uniform(0.08, 0.19, start.shape)])

    def table(values):
        return pd.DataFrame(values, columns=CORNERS).assign(image_id=np.arange(len(values)) // 3, label="a")

    models = {
        name: table(boxes + random.normal(0.003, 0.005, boxes.shape)).assign(score=random.random(len(boxes)))
        for name in "AB"
    }
    import_files(folder / "p", table(boxes), models)
    result = select_team(folder / "p", fusion="learned", tune=False)
    result.team.save(folder / "team.json")
    return SimpleNamespace(
        pool=folder / "p",
        truth=table(boxes),
        models=models,
        result=result,
        team=Team.load(folder / "team.json"),
    )


def files_of(zoo, folder, factors=1):
    for name, table in zoo.models.items():
        times(table, factors).to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in zoo.models}


def assert_as_reported(zoo, fused):
    held_out = zoo.result.details.holdout_ids
    value = import_files(zoo.pool, None, {"fused": fused}, ran_on=held_out, replace=True).models[0].value
    assert value == pytest.approx(zoo.result.recommended.holdout_value, abs=1e-3)


@pytest.mark.parametrize(("given", "sizes"), [(1, None), (1, SIZES), (EXTENT, SIZES)])
def test_files_give_the_reported_figure_in_pixels_where_sizes_are_known(zoo, tmp_path, given, sizes):
    fuse_files(zoo.team, files_of(zoo, tmp_path, given), tmp_path / "out.csv", sizes=sizes)
    assert_as_reported(zoo, times(pd.read_csv(tmp_path / "out.csv"), 1 if sizes is None else 1 / EXTENT))


def test_pixels_need_sizes_only_under_a_learned_fusion(zoo, tmp_path):
    with pytest.raises(InputError, match=r"learned its fusion on boxes in 0-1.*Pass sizes"):
        fuse_files(zoo.team, files_of(zoo, tmp_path, EXTENT), tmp_path / "out.csv")
    fixed, fused = select_team(zoo.pool, require=["A", "B"], max_size=2, fusion="wbf", tune=False).team, []
    for factors in (1, EXTENT):
        fuse_files(fixed, files_of(zoo, tmp_path, factors), tmp_path / "out.csv")
        fused.append(pd.read_csv(tmp_path / "out.csv")[CORNERS] / factors)
    np.testing.assert_allclose(*fused)


@pytest.mark.parametrize("given", [1, EXTENT], ids=["shares", "pixels"])
def test_predict_gives_the_reported_figure_in_the_members_units(zoo, tmp_path, given):
    def model(table):
        rows = table[[*CORNERS, "score"]].to_numpy().reshape(IMAGES, 3, 5)
        return lambda image: (rows[image[0, 0, 0], :, :4] * given, rows[image[0, 0, 0], :, 4], ["a"] * 3)

    for image in map(int, zoo.result.details.holdout_ids):
        Image.new("L", tuple(EXTENT[:2]), image).save(tmp_path / f"{image}.png")
    models = {name: model(table) for name, table in zoo.models.items()}
    predict_files(zoo.team, tmp_path, tmp_path / "out.csv", models=models, threshold=0)
    assert_as_reported(zoo, times(pd.read_csv(tmp_path / "out.csv").drop(columns="file_name"), 1 / given))


def test_it_scores_the_same_once_the_pool_has_sizes(zoo, tmp_path):
    import_files(tmp_path / "sized", zoo.truth, zoo.models, sizes=SIZES)
    score = score_team(tmp_path / "sized", zoo.team, only=zoo.result.details.holdout_ids)
    assert score.value == pytest.approx(zoo.result.recommended.holdout_value, abs=1e-3)


def test_one_image_in_pixels_draws_a_warning(zoo):
    with pytest.warns(UserWarning, match="learned its fusion on boxes in 0-1"):
        zoo.team.fuse(dict.fromkeys("AB", ([[10, 10, 90, 90]], [0.8], ["a"])))
