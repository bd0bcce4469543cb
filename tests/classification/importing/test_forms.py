"""Every form of a classifier's truth and outputs reads as the same numbers, or is refused clearly."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, Pool, describe_pool, import_files
from heterobust_select.pool.stored import stored_pool
from tests.helpers import zoo
from tests.helpers.zoo import IDS, NAMES, TRUE

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

P = zoo.probabilities(0)
TOP, SURE = P.argmax(axis=1), P.max(axis=1)
NAMED = np.array(NAMES)[TOP]


@pytest.fixture
def pool():
    return Pool.create(None, zoo.truth())


def in_row_order(pool, name="m"):
    stored = stored_pool(pool)
    return stored.outputs(name).take(stored.truth.image)


def notices_of(pool, outputs, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return " ".join(pool.add("m", outputs, **options).notices)


def table(values=P, columns=NAMES, **more):
    return pd.DataFrame(values, columns=columns).assign(**more)


def saved(write, name):
    def make(folder):
        write(folder / name)
        return folder / name

    return make


MATRICES = {
    "array": P,
    "lists": P.tolist(),
    "logits": zoo.logits(0),
    "log-probabilities": np.log(P),
    "percent": 100 * P,
    "unnamed frame": pd.DataFrame(P),
    "names shuffled": table(image_id=IDS).sample(frac=1, random_state=0)[["image_id", *sorted(NAMES)]],
    "ids as index": table().set_axis(IDS).iloc[::-1],
    "stems as ids": table(id=[i.removesuffix(".jpg") for i in IDS]).iloc[::-1],
    "prefixed names": table(columns=[f"prob_{n}" for n in NAMES], label=TRUE, pred=TOP, fold=TRUE % 2),
    "numbered from 1": table(columns=[f"p{i}" for i in range(1, 6)]).iloc[:, ::-1],
    "a measurement beside": table(latency=SURE * 7),
    "numbered, with a measurement beside": table(columns=range(5), latency=SURE * 7),
    "list column": pd.DataFrame({"file": IDS, "probs": list(P)}),
    "alphabetical": P[:, np.argsort(NAMES)],
    "npy": saved(lambda path: np.save(path, P), "m.npy"),
    "npz": saved(lambda path: np.savez(path, labels=TRUE, probs=P), "m.npz"),
    "npz with ids": saved(
        lambda p: np.savez(p, ids=IDS[::-1], classes=NAMES[::-1], logits=np.log(P)[::-1, ::-1]), "m.npz"
    ),
    "savetxt": saved(lambda path: np.savetxt(path, P), "m.txt"),
    "no header": saved(lambda path: np.savetxt(path, P, delimiter=","), "m.csv"),
    "pandas' defaults": saved(pd.DataFrame(P).to_csv, "m.csv"),
    "numbers as header": saved(lambda path: pd.DataFrame(P).to_csv(path, index=False), "m.csv"),
    "trailing commas": saved(
        lambda path: path.write_text(table().to_csv(index=False).replace("\n", ",\n")), "m.csv"
    ),
    "decimal commas": saved(lambda path: table(id=IDS).to_csv(path, sep=";", decimal=","), "m.csv"),
    "parquet": saved(table(image_id=IDS).iloc[::-1].to_parquet, "m.parquet"),
    "json": saved(
        lambda path: path.write_text(json.dumps(dict(zip(IDS, P.tolist(), strict=True)))), "m.json"
    ),
}


@pytest.mark.parametrize("form", MATRICES)
def test_every_form_of_probabilities_reads_alike(pool, tmp_path, form):
    given = MATRICES[form]
    (model,) = pool.add("m", given(tmp_path) if callable(given) else given).models
    np.testing.assert_allclose(in_row_order(pool).probabilities, P, rtol=1e-11)
    assert (model.value, model.map, model.images) == (pytest.approx(zoo.accuracy(P)), None, len(IDS))
    assert ("logits" in model.read_as) == (form in ("logits", "log-probabilities", "npz with ids"))


TOP_CLASSES = {
    "array": (TOP, None),
    "from 1": (TOP + 1, None),
    "floats": (TOP.astype(float), None),
    "names": (NAMED.tolist(), None),
    "two spellings": (np.where(np.arange(len(TOP)) % 7, NAMED, np.char.upper(NAMED)), None),
    "series": (pd.Series(NAMED, IDS).iloc[::-1], None),
    "dict": (dict(zip(IDS[::-1], NAMED[::-1], strict=True)), None),
    "beside the truth": (pd.DataFrame({"label": TRUE, "prediction": TOP}), None),
    "one to a line": (saved(lambda path: path.write_text("\n".join(NAMED)), "m.txt"), None),
    "ranks": (pd.DataFrame({"top1": TOP, "top2": TRUE, "prob1": SURE, "prob2": SURE / 9}), SURE),
    "pair": ((TOP, SURE), SURE),
    "table": (pd.DataFrame({"id": IDS, "label": np.char.upper(NAMED), "score": 100 * SURE}).iloc[::-1], SURE),
    "npz": (saved(lambda path: np.savez(path, pred=TOP, confidence=SURE), "m.npz"), SURE),
}


@pytest.mark.parametrize("form", TOP_CLASSES)
def test_every_form_of_labels_reads_alike(pool, tmp_path, form):
    given, confidence = TOP_CLASSES[form]
    pool.add("m", given(tmp_path) if callable(given) else given)
    outputs = in_row_order(pool)
    assert outputs.label.tolist() == TOP.tolist()
    assert outputs.probabilities is None
    assert outputs.confidence is None if confidence is None else np.allclose(outputs.confidence, confidence)


TRUTHS = {
    "array": TRUE,
    "from 1": TRUE + 1,
    "one-hot": np.eye(5)[TRUE],
    "names": pd.DataFrame({"file": IDS, "class": np.array(sorted(NAMES))[TRUE]}),
    "series": pd.Series(TRUE, IDS, name="species"),
    "npy": saved(lambda path: np.save(path, TRUE), "y.npy"),
    "csv": saved(zoo.truth().to_csv, "y.csv"),
}


@pytest.mark.parametrize("form", TRUTHS)
def test_a_truth_of_labels_settles_the_task(tmp_path, form):
    given = TRUTHS[form]
    imported = import_files(tmp_path / "pool", given(tmp_path) if callable(given) else given, {"m": P})
    assert (imported.task, imported.metric, imported.classes) == ("classification", "accuracy", 5)
    assert imported.models[0].value == pytest.approx(zoo.accuracy(P))


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (pd.DataFrame({"label": ["#DIV/0!", *map(str, TRUE)]}), "row 1: '#DIV/0!' is no class"),
        (pd.DataFrame({"label": [*map(str, TRUE), "about 3"]}), "row 301: 'about 3' is no class"),
        (zoo.truth().assign(name=["jet", *zoo.truth()["name"][1:]]), "is called both 'jet' and"),
        (zoo.truth().assign(image_id=[IDS[1], *IDS[1:]]), "more than one row"),
        (np.ones((4, 3)), "exactly one class"),
        (SURE, "is no class"),
    ],
)
def test_a_damaged_truth_is_refused(truth, message):
    with pytest.raises(InputError, match=message):
        Pool.create(None, truth)


def test_letters_are_classes_even_if_they_look_like_a_box_or_differ_in_case():
    letters = ["x", "y", "w", "h", "H"]
    pool = Pool.create(None, pd.DataFrame({"label": np.array(letters)[TRUE]}))
    assert pool.add("m", table(columns=letters)).models[0].value == pytest.approx(zoo.accuracy(P))


def test_task_settles_a_truth_without_usual_headings(cli, tmp_path):
    np.save("m.npy", P)
    pd.DataFrame({"image_id": IDS, "diagnosis": TRUE}).to_csv("y.csv", index=False)
    (tmp_path / "val.txt").write_text("".join(f"{i} {label}\n" for i, label in zip(IDS, TRUE, strict=True)))
    for truth in ("y.csv", "val.txt"):
        assert cli("import", "--pool", truth, "--truth", truth, "m.npy").code == 2
        result = cli(
            "import", "--pool", truth, "--truth", truth, "m.npy", "--task", "classification", "--json"
        )
        assert result.json["models"][0]["value"] == pytest.approx(zoo.accuracy(P))


def test_class_folders_go_in_the_order_of_torchvision(tmp_path):
    paths = sorted((NAMES[label], name) for label, name in zip(TRUE, IDS, strict=True))
    for folder, name in paths:
        (tmp_path / "val" / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / "val" / folder / name).touch()
    rows = [IDS.index(name) for _, name in paths]
    models = {"by position": P[rows][:, np.argsort(NAMES)], "by name": table(file=IDS)}
    imported = import_files(tmp_path / "pool", tmp_path / "val", models, progress=True)
    assert [model.value for model in imported.models] == [pytest.approx(zoo.accuracy(P))] * 2


@pytest.mark.parametrize(
    "steps", [["--truth F F"], ["--truth F"], ["--task classification F"], ["--truth F", "F"]]
)
def test_one_table_holds_the_truth_and_a_column_for_each_model(cli, steps):
    labels = {name: zoo.probabilities(seed).argmax(axis=1) for seed, name in enumerate("abc")}
    zoo.truth().assign(**labels, fold=TRUE % 2, note="x").to_csv("all.csv", index=False)
    for step in steps:
        result = cli("import", "--pool", "p", *step.replace("F", "all.csv").split(), "--json").json
    assert {m["name"]: m["value"] for m in result["models"]} == pytest.approx(
        {n: zoo.accuracy(v) for n, v in labels.items()}
    )


def test_columns_of_models_may_have_confidences(pool):
    other = zoo.probabilities(1)
    pool.add("all", pd.DataFrame({"a": TOP, "a_conf": SURE, "b": other.argmax(1), "b_conf": other.max(1)}))
    assert pool.models == ["a", "b"]
    assert in_row_order(pool, "b").confidence.tolist() == other.max(axis=1).tolist()


def test_folds_are_joined_and_ran_on_orders_rows(pool):
    whole = table(id=IDS)
    pool.add("m", [whole[100:], whole[:100]])
    np.testing.assert_array_equal(in_row_order(pool).probabilities, P)
    with pytest.raises(InputError, match="same image"):
        pool.add("twice", [whole[100:], whole[:101]])
    (model,) = pool.add("part", P[:100][::-1], ran_on=IDS[:100][::-1]).models
    assert (model.images, model.value) == (100, pytest.approx(100 * np.mean(TOP[:100] == TRUE[:100])))
    assert (in_row_order(pool, "part").label[100:] == -1).all()


def test_one_column_is_the_probability_of_the_second_of_two_classes():
    pool = Pool.create(None, np.array([0, 1, 1, 0]))
    pool.add("m", np.array([0.25, 0.75, 0.875, 0.625]))
    assert in_row_order(pool).probabilities[:, 0].tolist() == [0.75, 0.25, 0.125, 0.375]


def test_class_names_give_a_models_own_order_and_may_repeat(pool):
    order = [2, 0, 4, 3, 1]
    pool.add("m", P[:, order], class_names=[f"{NAMES[i]}, also known otherwise {i}" for i in order])
    np.testing.assert_array_equal(in_row_order(pool).probabilities, P)
    repeated = ["crane", "hen", "crane", "Cardigan", "cardigan"]
    other = Pool.create(None, TRUE, class_names=repeated)
    other.add("m", P, class_names=repeated)
    assert stored_pool(other).truth.class_names == ["crane (0)", "hen", "crane (2)", "Cardigan", "cardigan"]
    np.testing.assert_array_equal(in_row_order(other).probabilities, P)


def test_a_truth_with_some_classes_keeps_the_models_others():
    true = 3 * TRUE
    wide = zoo.probabilities(0, true=true, classes=20)
    pool = Pool.create(None, true)
    assert "lacks 15 of its classes" in notices_of(pool, wide)
    np.testing.assert_array_equal(in_row_order(pool).probabilities, wide)
    assert describe_pool(pool).models[0].value == pytest.approx(100 * np.mean(wide.argmax(axis=1) == true))
    pool.remove("m")
    assert describe_pool(pool).classes == 5


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        (np.roll(P, 1, axis=1), ["near chance", "classes were in another order", "'car' as 'plane'"]),
        (P[:, [1, 0, 2, 3, 4]], ["'plane' as 'car', 'car' as 'plane'."]),
        (np.roll(P, 1, axis=0), ["near chance", "moved up by 1", f"would be {zoo.accuracy(P):.2f}"]),
        (P[np.argsort(IDS)], ["near chance", "sorted by id"]),
        (P[np.argsort(TRUE, kind="stable")], ["sorted by class"]),
        (
            np.random.default_rng(0).permutation(P),
            ["near chance", "rows in another order", "classes in another"],
        ),
        (1 / (1 + np.exp(-zoo.logits(0))), ["do not sum to 1"]),
        (table(id=IDS)[:200], ["no output for 100 images"]),
    ],
)
def test_a_likely_misread_gets_a_notice_with_its_cause(pool, outputs, words):
    notices = notices_of(pool, outputs)
    assert [word for word in words if word not in notices] == []


def with_value(value, row=7):
    values = P.copy()
    values[row, 2] = value
    return values


BOXES = [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (with_value(np.nan), "row 8: NaN"),
        (with_value(np.inf), "row 8: NaN or infinity"),
        (with_value(-3.0), "row 8: the numbers run from -3"),
        (table(with_value(np.nan)), "row 8, column 'bird'"),
        (table(with_value(np.nan).astype(np.float32)), "row 8: NaN"),
        (np.where(np.arange(300) == 7, np.nan, TOP), "row 8: the label is NaN"),
        ((TOP, with_value(np.nan)[:, 2]), "row 8: the confidence is NaN"),
        ((TOP, with_value(3)[:, 2]), "row 8: the confidence is 3"),
        (pd.DataFrame({"pred": TOP, "confidence": np.nan}), "row 1, column 'confidence'"),
        ((SURE, TOP), "in that order"),
        ((P, P), "in that order"),
        (P[:-1], "299 rows, but the truth has 300"),
        (P.T, "transposed"),
        (P[:, :4], "4 columns of classes .* 5 classes"),
        (np.hstack([P, P[:, :1]]), "6 columns of classes .* 5 classes"),
        (SURE, "1 column of classes"),
        (np.zeros((300, 5, 2)), "shape"),
        (table(columns=["jet", *NAMES[1:]]), r"lacks 1 of the truth's classes \(plane\), and has jet"),
        (np.where(TOP == 4, 9, TOP), r"labels \(9\) are not among"),
        (table(id=[f"other{i}" for i in range(300)]), "none of its images"),
        (table(id=[IDS[0], *IDS[:-1]]), "more than one row"),
        (saved(lambda path: np.save(path, P.astype(object)), "m.npy"), "pickled"),
        (saved(lambda path: np.savez(path, probs=P.astype(object)), "m.npz"), "pickled"),
        (saved(lambda path: path.write_bytes(pickle.dumps(P)), "m.npy"), "pickled"),
        (saved(lambda path: path.write_text(json.dumps(BOXES)), "m.json"), "holds boxes"),
        (pd.DataFrame({"image_id": IDS, "label": TOP, "x1": 0, "y1": 0, "x2": 5, "y2": 5}), "holds boxes"),
    ],
)
def test_bad_outputs_are_refused_and_change_nothing(pool, tmp_path, outputs, message):
    before = sorted(pool.path.iterdir())
    with pytest.raises(InputError, match=message):
        import_files(pool, models={"good": P, "m": outputs(tmp_path) if callable(outputs) else outputs})
    assert (pool.models, sorted(pool.path.iterdir())) == ([], before)


@pytest.mark.parametrize("name", ["cifar10-probs", "imagenet-top1", "cifar10-hard"])
def test_the_real_zoos_meet_their_expected_accuracy(data, cli, name):
    folder = data / "classifiers" / name
    expected = pd.read_csv(folder / "expected.csv", index_col="model")
    jobs = {"accuracy": [folder / "truth.csv.gz", *folder.glob("zoo/*")]}
    if name == "cifar10-hard":
        jobs = {column: [folder / f"{column}.csv.gz"] * 2 for column in expected}
    for column, files in jobs.items():
        result = cli("import", "--pool", column, "--json", "--truth", *files).json
        values = {model["name"]: model["value"] for model in result["models"]}
        assert values == pytest.approx(expected[column].to_dict(), abs=0.0051)
        assert result["notices"] == []
