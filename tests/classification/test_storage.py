"""A pool of classifiers does what a pool of detectors does, and refuses what needs boxes."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, Pool, describe_pool, import_files
from heterobust_select.classification import storage as class_tables
from heterobust_select.pool.stored import stored_pool
from heterobust_select.pool.writing import changing
from tests.helpers import cases, zoo
from tests.helpers.paths import STORED
from tests.helpers.zoo import IDS, NAMES, TRUE

A, B, C = map(zoo.probabilities, range(3))


@pytest.fixture
def pool(tmp_path):
    models = {"a": A, "b": (B.argmax(axis=1), B.max(axis=1)), "c": C.argmax(axis=1)}
    import_files(tmp_path / "pool", zoo.truth(), models, costs={"a": 3, "b": 2, "c": 1})
    return Pool.open(tmp_path / "pool")


def values(pool):
    return {model.name: model.value for model in describe_pool(pool).models}


EXPECTED = pytest.approx({"a": zoo.accuracy(A), "b": zoo.accuracy(B), "c": zoo.accuracy(C)})


def test_correctness_is_the_confidence_where_the_model_is_right(pool):
    frame = pool.correctness().set_index("model")
    for name, given, confidence in (("a", A, A.max(axis=1)), ("b", B, B.max(axis=1)), ("c", C, 1.0)):
        right = given.argmax(axis=1) == TRUE
        np.testing.assert_array_equal(frame.loc[name, "score"], np.where(right, confidence, np.nan))
        assert frame.loc[name, "image_id"].tolist() == IDS
        assert frame.loc[name, "correct"].tolist() == right.tolist()
        assert frame.loc[name, "predicted"].tolist() == [NAMES[i] for i in given.argmax(axis=1)]
    for cache in pool.path.glob("correctness-*"):
        cache.write_bytes(b"damaged")
    pd.testing.assert_frame_equal(pool.correctness().set_index("model"), frame)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_probabilities_lose_no_bit_across_row_groups(pool, monkeypatch, dtype):
    monkeypatch.setattr(class_tables, "ROWS_PER_GROUP", 64)
    pool.add("a", A.astype(dtype), condition="blur")
    stored = stored_pool(pool)
    found = stored.outputs("a", "blur").probabilities
    assert found.dtype == dtype
    np.testing.assert_array_equal(found[stored.truth.image], A.astype(dtype))
    assert [stored.class_reading(name).has_probabilities for name in "abc"] == [True, False, False]
    assert (pool.conditions, stored.models_under("blur")) == (["clean", "blur"], ["a"])


def test_new_truth_in_another_order_or_spelling_scores_the_models_again(pool):
    for truth in (
        zoo.truth().iloc[::-1].drop(columns="name"),
        zoo.truth().assign(name=lambda frame: frame["name"].str.upper()),
        zoo.truth().replace({"name": {"plane": "jet"}}),
        zoo.truth(),
        zoo.truth().drop(columns="label").sample(frac=1, random_state=0),
    ):
        assert import_files(pool, truth).notices == []
        assert values(pool) == EXPECTED
        assert describe_pool(pool).classes == len(NAMES)
    import_files(pool, zoo.truth()[:100])
    assert values(pool)["a"] == pytest.approx(100 * np.mean(A.argmax(axis=1)[:100] == TRUE[:100]))
    import_files(pool, zoo.truth())
    assert values(pool) == EXPECTED


def test_a_condition_is_read_as_the_clean_outputs_were(pool):
    order, attacked = [2, 0, 4, 3, 1], zoo.probabilities(5, skill=0)
    pool.add("own", B[:, order], class_names=[NAMES[i] for i in order])
    pool.add("own", attacked[:, order], condition="attack")
    stored = stored_pool(pool)
    np.testing.assert_array_equal(stored.outputs("own", "attack").probabilities[stored.truth.image], attacked)
    with pytest.raises(InputError, match="holds labels, but 'a' gives probabilities"):
        pool.add("a", TRUE, condition="attack")


def test_info_says_accuracy_and_finds_copies_and_damage(pool, cli, tmp_path):
    with changing(tmp_path / "small") as change:
        change.copy(stored_pool(pool), ["a", "c"])
    shown = cli("info", "--pool", tmp_path / "small").out
    assert f"{zoo.accuracy(A):.2f}" in shown
    assert "accuracy" in shown and "mAP" not in shown and "object" not in shown
    with pytest.warns(UserWarning, match="a and twin hold the same predictions"):
        pool.add("twin", A.round(5))
    (pool.path / stored_pool(pool).predictions_record("b").detections).write_bytes(b"")
    info = cli("info", "--pool", pool.path, "--json").json
    assert [(m["damaged"], m["map"], m["outputs"]) for m in info["models"][:2]] == [
        (False, None, "probabilities"),
        (True, None, "top-1"),
    ]
    assert "--replace b=FILE" in info["problems"][0]


def test_the_two_tasks_do_not_mix(pool, cli, tmp_path):
    boxes = pd.DataFrame({"image_id": [1], "label": "cat", "x1": 0, "y1": 0, "x2": 5, "y2": 5})
    detectors = cases.make_pool(tmp_path / "boxes", truth := cases.coco_truth(0), cases.zoo(truth))
    with pytest.raises(InputError, match="holds boxes"):
        import_files(pool, boxes)
    with pytest.raises(InputError, match="is for detectors"):
        import_files(detectors.path, zoo.truth())
    with pytest.raises(InputError, match="box_format: this describes boxes"):
        pool.add("d", A, box_format="xyxy")
    for job in (["attack", "--victim", "a", "--kind", "vanishing"], ["vulnerability", "--team", "a,b"]):
        result = cli(*job, "--pool", pool.path, "--images", tmp_path)
        assert result.code == 2 and "does not apply" in result.err
    versions = [
        json.loads((p.path / "manifest.json").read_text())["format_version"] for p in (detectors, pool)
    ]
    assert versions == [1, 2]


def test_the_stored_version_2_pool_opens_whole():
    stored = stored_pool(STORED / "version-2/classifier-pool")
    assert values(stored) == EXPECTED
    assert describe_pool(stored).problems == []
    assert [stored.record(name).cost for name in stored.models] == [3, 2, 1]
    assert (stored.conditions, stored.truth.class_names) == (["clean", "blur"], NAMES)
    np.testing.assert_allclose(stored.outputs("a").probabilities[stored.truth.image], A, rtol=1e-6)


def test_the_manifest_is_that_of_the_release_but_for_its_task(tmp_path):
    """Release 0.3.0 wrote that file for these models. The digests, which follow pyarrow, are left out."""
    models = {"a": zoo.logits(0), "b": (B.argmax(axis=1), B.max(axis=1)), "c": C.argmax(axis=1)}
    import_files(tmp_path / "pool", zoo.truth(), models, costs={"a": 3, "b": 2, "c": 1})
    lines = re.sub(r"-[0-9a-f]{24}", "", (tmp_path / "pool/manifest.json").read_text()).splitlines()
    lines.remove(' "task": "classification",')
    assert lines == Path(__file__).with_name("manifest-of-0.3.0.json").read_text().splitlines()


def test_a_created_pool_takes_no_column_of_its_truth_for_a_model():
    truth = pd.DataFrame({"image_id": IDS, "label": TRUE, "a": A.argmax(axis=1), "b": B.argmax(axis=1)})
    pool = Pool.create(None, truth)
    assert pool.models == []
    assert [model.name for model in pool.add("a", A).models] == ["a"]
