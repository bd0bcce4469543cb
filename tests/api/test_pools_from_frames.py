"""Pools built in Python, from DataFrames as people have them."""

import gc
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from heterobust_select import InputError, Pool, import_files
from heterobust_select.files.metadata import read_costs, read_groups, read_ids, read_oracle
from heterobust_select.pool.stored import stored_pool
from tests.helpers import scene

BOX = ["x", "y", "w", "h"]


def flat(frame):
    return frame.drop(columns="bbox").join(pd.DataFrame(frame.bbox.tolist(), columns=BOX))


def every_other(column, change):
    return pd.Series([change(v) if i % 2 else v for i, v in enumerate(column)], dtype=object)


SHAPES = {
    "lists": lambda f: f,
    "arrays": lambda f: f.assign(bbox=f.bbox.map(np.float32)),
    "mixed boxes": lambda f: f.assign(bbox=every_other(f.bbox.map(tuple), np.float32)),
    "columns": flat,
    "float32": lambda f: flat(f).astype(dict.fromkeys(BOX, "float32")),
    "nullable": lambda f: flat(f).convert_dtypes(),
    "arrow dtypes": lambda f: flat(f).convert_dtypes(dtype_backend="pyarrow"),
    "ints as floats": lambda f: f.astype({"image_id": float, "category_id": float}),
    "objects": lambda f: flat(f).astype(object),
    "mixed ids": lambda f: f.assign(image_id=every_other(f.image_id, str)),
    "paths": lambda f: f.assign(image_id=[Path(f"{i:012}.jpg") for i in f.image_id]),
    "categoricals": lambda f: f.assign(
        image_id=pd.Categorical(f.image_id, [5, *scene.SIZES]),
        label=pd.Categorical(f.category_id.map(scene.NAMES), ["unused", *scene.NAMES.values()]),
    ),
    "index": lambda f: f.set_index("image_id"),
    "index and column": lambda f: f.set_index("image_id", drop=False),
    "two levels": lambda f: f.set_index(["image_id", "category_id"]),
    "unnamed index": lambda f: f.drop(columns="image_id").set_axis([f"{i}.jpg" for i in f.image_id]),
    "concatenated": lambda f: pd.concat([f[:9], f[9:].reset_index(drop=True)]),
    "arrow": lambda f: pa.concat_tables([pa.table(f[:9]), pa.table(f[9:])]),
}


def labels():
    return pd.DataFrame(scene.truth()["annotations"]).drop(columns="id")


@pytest.fixture
def pool(put):
    return Pool.create(None, put("truth.json", scene.truth()))


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_predictions_score_as_in_pycocotools(pool, shape):
    (model,) = pool.add("m", SHAPES[shape](pd.DataFrame(scene.results()))).models
    assert model.map == pytest.approx(scene.expected(), abs=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:m. ")
@pytest.mark.parametrize("shape", SHAPES)
def test_truth_scores_as_in_pycocotools(put, shape):
    (model,) = Pool.create(None, SHAPES[shape](labels())).add("m", put("m.json", scene.results())).models
    assert model.map == pytest.approx(scene.official_map(scene.results(), list(scene.SIZES)[1:]), abs=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_real_zoo_from_frames_equals_that_from_files(data, real_coco):
    coco = json.loads((data / "coco/truth-1000.json").read_text())
    truth = pd.DataFrame({"image_id": [image["id"] for image in coco["images"]]}).merge(
        pd.DataFrame(coco["annotations"]), how="left"
    )
    pool = Pool.create(None, truth, class_names={c["id"]: c["name"] for c in coco["categories"]})
    for name in real_coco.models:
        frame = pd.DataFrame(json.loads(gzip.decompress((data / f"coco/zoo/{name}.json.gz").read_bytes())))
        (model,) = pool.add(name, frame).models
        assert model.map == pytest.approx(real_coco.predictions_record(name).derived.map, abs=1e-6)


def test_the_pool_is_up_to_date_wherever_the_working_folder_is(put, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pool, frame = Pool.create("./zoo", put("t.json", scene.truth())), pd.DataFrame(scene.results())
    monkeypatch.chdir(tmp_path.parent)
    pool.add("<b>", [frame[frame.image_id < 200], frame[frame.image_id >= 200]], cost=np.float32(2))
    assert pool.models == ["<b>"] and "&lt;b&gt;" in pool._repr_html_() and "<b>" not in pool._repr_html_()
    assert import_files(pool, costs={"<b>": 3}).models[0].cost == 3
    assert pool.correctness().score.count() > 0
    pool.remove("<b>")
    assert pool.models == Pool.open(tmp_path / "zoo").models == []


def test_a_bundled_pool_follows_its_copy():
    pool = Pool.open("coco")
    bundled = pool.path
    pool.remove("yolo11n")
    assert "yolo11n" not in pool.models and "yolo11n" in Pool.open(bundled).models


def test_creating_over_a_pool_needs_replace(put):
    truth = put("t.json", scene.truth())
    pool = Pool.create("zoo", truth)
    pool.add("m", pd.DataFrame(scene.results()))
    with pytest.raises(InputError, match="replace=True"):
        Pool.create("zoo", truth)
    with pytest.raises(InputError, match="needs a header"):
        Pool.create("zoo", pd.DataFrame({"a": [1]}), replace=True)
    assert pool.models == ["m"]
    assert Pool.create("zoo", truth, replace=True).models == []


@pytest.mark.slow
def test_a_temporary_pool_lasts_while_it_is_used():
    pool = Pool.create(None, labels())
    import_files(pool, labels()[:5])
    stored, path = stored_pool(pool), pool.path
    del pool
    gc.collect()
    assert len(stored.truth) == 5
    del stored
    gc.collect()
    assert not path.parent.exists()


def test_notices_are_warnings(pool):
    with pytest.warns(UserWarning, match="cut at 0.3"):
        pool.add("m", pd.DataFrame(scene.results()).query("score > 0.3"))


@pytest.mark.parametrize(
    ("change", "keywords", "words"),
    [
        (lambda f: f.assign(score=f.score.mask(f.index == 2)), {}, "model 'm', row 3, column 'score'"),
        (lambda f: f.drop(columns="image_id")[::2], {}, "lacks a column for the image"),
        (lambda f: f.to_numpy(), {}, "ndarray. Give a path, a DataFrame"),
        (lambda f: f, {"cots": 1}, "Did you mean 'cost'"),
        (lambda f: f, {"cost": "dear"}, "cost is 'dear'"),
        (lambda f: f, {"cost": -1}, "at least 0"),
        (lambda f: f, {"box_format": "ltrb"}, "Unknown box_format"),
        (lambda f: f, {"class_names": 7}, "class_names holds no list"),
        (lambda f: f, {"ran_on": [1, 2]}, "none of its images"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(pool, change, keywords, words):
    with pytest.raises(InputError, match=words):
        pool.add("m", change(pd.DataFrame(scene.results())), **keywords)
    assert pool.models == []


def test_the_small_tables():
    assert read_costs(pd.Series({"a": 1, "b": 2.5})) == {"a": 1, "b": 2.5}
    assert read_groups(pa.table({"image_id": [1.0, 2.0], "video": ["x", "y"]})) == {"1": "x", "2": "y"}
    assert read_ids(pd.DataFrame({"fold": 0}, pd.Index([7, 8], name="image_id"))) == ["7", "8"]
    names, right = read_oracle(pd.DataFrame([[1, True], [0, True]], pd.Index(["u", "v"], name="photo")))
    assert (names, right.tolist()) == (["0", "1"], [[True, False], [True, True]])
