"""What a table's columns mean is shown by the truth, said by --columns, or asked."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, Pool, describe_pool, fuse_files, import_files, select_team
from heterobust_select.data.progress import SILENT
from heterobust_select.pool.stored import stored_pool
from tests.classification.teams import team_of
from tests.helpers import zoo
from tests.helpers.replies import refused
from tests.helpers.zoo import IDS, NAMES, TRUE

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

P = zoo.probabilities(0)
TOP, SURE = P.argmax(axis=1), P.max(axis=1)
RANKS = np.argsort(-P, axis=1)
FALLING = np.take_along_axis(P, RANKS, axis=1)
#: Two classes, and the probability of the second.
Y = TRUE % 2
P1 = zoo.probabilities(1, true=Y, classes=2)[:, 1]
SAID = (P1 > 0.5).astype(int)


def stored(pool, name="m"):
    pool = stored_pool(pool)
    return pool.outputs(name).take(pool.truth.image)


def deployed(pool, file, tmp_path):
    fuse_files(team_of(stored_pool(pool), ["m"]), {"m": file}, tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as fused:
        return dict(fused)


BINARY = {
    "truth and prob": {"label": Y, "prob": P1},
    "truth and any heading": {"label": Y, "fold": TRUE, "oof": P1},
    "truth under any heading": {"grade": Y, "oof": P1},
    "truth and a logit": {"label": Y, "logit": np.log(P1 / (1 - P1))},
    "prediction and probability": {"prediction": SAID, "probability": P1},
    "prediction and percent": {"pred": SAID, "score": 100 * P1},
    "prediction and the first class": {"pred": SAID, "prob": 1 - P1},
    "all three": {"y_true": Y, "y_prob": P1, "y_pred": SAID},
    "a fold under any heading": {"site": np.arange(300) % 2, "y_prob": P1},
    "named after the first class": {"prob_0": 1 - P1},
    "percent alone": {"prob": 100 * P1},
}


@pytest.mark.parametrize("form", BINARY)
@pytest.mark.parametrize("images", [30, 300])
def test_the_probability_of_one_class_is_read_so_and_deployed_so(tmp_path, form, images):
    pool, file = Pool.create(None, Y[:images]), tmp_path / "m.csv"
    pd.DataFrame(BINARY[form])[:images].to_csv(file, index=False)
    pool.add("m", file)
    np.testing.assert_allclose(stored(pool).probabilities[:, 1], P1[:images])
    np.testing.assert_allclose(deployed(pool, file, tmp_path)["probs"][:, 1], P1[:images])


@pytest.mark.parametrize("labels", [{"labels": Y}, {"pred": SAID}])
def test_arrays_get_the_same_evidence(tmp_path, labels):
    pool = Pool.create(None, Y)
    np.savez(tmp_path / "m.npz", **labels, prob=P1)
    pool.add("m", tmp_path / "m.npz")
    np.testing.assert_allclose(deployed(pool, tmp_path / "m.npz", tmp_path)["probs"][:, 1], P1)


def test_a_damaged_probability_does_not_leave_the_truth_as_the_prediction():
    with pytest.raises(InputError, match="row 300, column 'oof'"):
        Pool.create(None, Y).add("m", pd.DataFrame({"label": Y, "oof": [*P1[:-1], np.nan]}))


def test_a_real_confidence_in_one_of_two_classes_stays_one():
    pool, sure = Pool.create(None, Y), np.maximum(P1, 1 - P1)
    assert "top-1" in pool.add("m", pd.DataFrame({"label": SAID, "prob": sure})).models[0].read_as
    np.testing.assert_allclose(stored(pool).confidence, sure)


def test_a_column_named_after_a_class_is_that_of_the_class_also_under_a_condition_and_in_fuse():
    pool = Pool.create(None, pd.DataFrame({"label": np.array(["cat", "dog"])[Y]}))
    pool.add("m", pd.DataFrame({"prob_cat": 1 - P1}))
    pool.add("m", pd.DataFrame({"prob_cat": P1}), condition="attack", progress=SILENT)
    attacked = stored_pool(pool).outputs("m", "attack").take(stored_pool(pool).truth.image)
    np.testing.assert_allclose(attacked.probabilities[:, 0], P1)
    team = team_of(stored_pool(pool), ["m"])
    for output in (1 - P1, pd.DataFrame({"prob_cat": 1 - P1}), pd.DataFrame({"prob_dog": P1})):
        np.testing.assert_allclose(team.fuse({"m": output}).probabilities[:, 1], P1)
    pool.add("n", negated := pd.DataFrame({"not_cat": P1}), progress=SILENT)
    np.testing.assert_allclose(team_of(stored_pool(pool), ["n"]).fuse({"n": negated}).probabilities[:, 1], P1)


@pytest.mark.parametrize(
    ("truth", "table", "columns", "expected"),
    [
        (Y, {"pred": P1 > 0.3, "prob": P1}, "probability=prob", SAID),
        (Y, {"label": Y, "oof_a": P1, "oof_b": P1**2}, "probability=oof_a", SAID),
        (Y, {"target": SAID, "confidence": np.maximum(P1, 1 - P1)}, "prediction=target", SAID),
        (Y, {"oof": P1, "seconds": 3 * SURE}, "skip=seconds", SAID),
        (TRUE, {"label": TOP, "guess": zoo.probabilities(1).argmax(axis=1)}, "prediction=label", TOP),
    ],
)
def test_two_readings_that_fit_are_refused_and_columns_chooses(truth, table, columns, expected):
    pool, table = Pool.create(None, truth), pd.DataFrame(table) * 1
    with pytest.raises(InputError) as refusal:
        pool.add("m", table)
    assert "--columns" in refusal.value.command_line_message
    pool.add("m", table, columns=columns)
    assert stored(pool).label.tolist() == expected.tolist()


@pytest.mark.parametrize("images", [10, 300])
@pytest.mark.parametrize("more", [{}, {"confidence": SURE}])
def test_labels_that_equal_the_truth_get_a_word_at_any_size(images, more):
    pool = Pool.create(None, TRUE[:images], class_names=NAMES)
    imported = pool.add("m", pd.DataFrame({"label": TRUE, **more})[:images], progress=SILENT)
    (notice,) = imported.notices
    assert "every label equals the truth's" in notice and "--columns" in notice
    assert describe_pool(pool).problems == [notice]


def test_a_notice_about_the_reading_stays_with_the_model():
    pool = Pool.create(None, TRUE)
    pool.add("other", zoo.probabilities(1))
    (notice,) = pool.add("m", pd.DataFrame({"pred": TOP, "sureness": SURE}), progress=SILENT).notices
    assert "not sureness" in notice
    assert notice in describe_pool(pool).problems
    assert notice in select_team(pool, tune=False, progress=SILENT).details.warnings
    pool.add("m", pd.DataFrame({"pred": TOP, "sureness": SURE}), columns="confidence=sureness", replace=True)
    assert describe_pool(pool).problems == []


def test_an_impossible_confidence_among_more_classes_gets_a_notice():
    table = pd.DataFrame({"pred": TOP, "prob": P[:, 1]})
    (notice,) = Pool.create(None, TRUE).add("m", table, progress=SILENT).notices
    assert "likeliest of 5 classes cannot have" in notice


def timm(topk, index=True, label=False, separate=False, output="prob"):
    """As timm's inference.py lays out its results."""
    values = (FALLING if output == "prob" else np.log(FALLING) + 9)[:, :topk] if topk else P
    parts = {"index": RANKS[:, :topk]} if index and topk else {}
    parts |= {"label": np.array(NAMES, object)[RANKS[:, :topk]]} if label else {}
    cells = {"filename": IDS}
    for heading, part in (parts | {output: values.astype(np.float32)}).items():
        if separate:
            cells |= {f"{heading}_{i}": column for i, column in enumerate(part.T)}
        else:
            cells[heading] = part[:, 0] if topk == 1 else list(part)
    return pd.DataFrame(cells)


TIMM_FILES = {
    "m.csv": lambda table, path: table.to_csv(path, index=False),
    "m.parquet": lambda table, path: table.set_index("filename").to_parquet(path),
    "m.json": lambda table, path: table.set_index("filename").to_json(path, orient="index"),
    "m.jsonl": lambda table, path: table.to_json(path, lines=True, orient="records"),
    "split.json": lambda table, path: table.to_json(path, orient="split", index=False),
}


@pytest.mark.parametrize("file", TIMM_FILES)
@pytest.mark.parametrize(
    "options",
    [
        {"topk": 0},
        {"topk": 1},
        {"topk": 1, "label": True},
        {"topk": 2},
        {"topk": 5},
        {"topk": 5, "separate": True},
        {"topk": 3, "separate": True, "label": True},
        {"topk": 3, "index": False, "label": True},
        {"topk": 3, "output": "logit"},
    ],
    ids=str,
)
def test_what_timm_writes_is_read(tmp_path, file, options):
    with np.printoptions(threshold=sys.maxsize):
        TIMM_FILES[file](timm(**options), tmp_path / file)
    pool = Pool.create(None, zoo.truth())
    pool.add("m", tmp_path / file)
    assert (
        stored(pool).label.tolist()
        == deployed(pool, tmp_path / file, tmp_path)["pred"].tolist()
        == TOP.tolist()
    )
    if "output" in options:
        assert stored(pool).confidence is None
    else:
        np.testing.assert_allclose(stored(pool).confidence, SURE, atol=1e-6)


def test_scores_by_rank_without_their_classes_are_refused():
    with pytest.raises(InputError, match="include-index"):
        Pool.create(None, zoo.truth()).add("m", timm(5, index=False))


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def with_ids(values):
    return [[image, *row] for image, row in zip(IDS, values.tolist(), strict=True)]


OTHER_TOOLS = {
    "ranks.csv": lines(with_ids(RANKS)),
    "falling-numbers.csv": lines([["image_id", 4, 3, 2, 1, 0], *with_ids(P[:, ::-1])]),
    "from-1.csv": lines([["patient", 1, 2, 3, 4, 5], *with_ids(P)]),
    "ranks-reversed.csv": timm(3, separate=True).iloc[:, ::-1].to_csv(index=False),
    "no-ids.csv": lines([[4, 3, 2, 1, 0], *P[:, ::-1]]),
    "whole-percent.csv": lines([["id", *NAMES], *with_ids(np.eye(5, dtype=int)[TOP] * 50 + 10)]),
    "mmcls.json": {"class_scores": P.tolist(), "pred_score": SURE.tolist(), "pred_label": TOP.tolist()}
    | {"pred_class": [NAMES[i] for i in TOP]},
    "mmpretrain.json": [
        {"img_path": image, "gt_label": [true], "pred_score": row, "pred_label": [top]}
        for image, true, row, top in zip(IDS, TRUE.tolist(), P.tolist(), TOP.tolist(), strict=True)
    ],
    "ultralytics": {
        image.replace("jpg", "txt"): "".join(f"{row[i]:.2f} {NAMES[i]}\n" for i in np.argsort(-row))
        for image, row in zip(IDS, P, strict=True)
    },
}


@pytest.mark.parametrize("file", OTHER_TOOLS)
def test_other_layouts_are_one_model(put, tmp_path, file):
    pool = Pool.create(None, zoo.truth())
    pool.add("m", put(file, OTHER_TOOLS[file]))
    assert pool.models == ["m"]
    assert stored(pool).label.tolist() == TOP.tolist()
    assert sorted(deployed(pool, tmp_path / file, tmp_path)["pred"]) == sorted(TOP)


@pytest.mark.parametrize("names", [["AA", "Aa", "bb"], ["01", "1", "2"]])
def test_classes_that_the_truth_tells_apart_stay_apart(names):
    true, spelled = np.repeat([0, 1, 2], [101, 100, 99]), np.array(names)
    pool = Pool.create(None, pd.DataFrame({"label": spelled[true]}), progress=SILENT)
    for name, said, accuracy in (("swapped", [1, 0, 2], 33), ("without the second", [0, 0, 2], 200 / 3)):
        imported = pool.add(name, spelled[said][true], progress=SILENT)
        assert (imported.classes, imported.models[0].value) == (3, pytest.approx(accuracy))


def test_a_class_number_keeps_its_zeros():
    assert stored_pool(Pool.create(None, ["01", "02", "10"])).truth.names_by_id == {
        1: "01",
        2: "02",
        10: "10",
    }


OOF = pd.DataFrame(P).add_prefix("prob_").assign(id_code=IDS)
TRUTHS = {
    "oof.csv": OOF.assign(true_label=TRUE).to_csv(index=False),
    "grade.csv": OOF.assign(grade=TRUE, fold=TRUE % 2).to_csv(index=False),
    "one-hot.csv": lines([["image_id", *NAMES], *with_ids(np.eye(5, dtype=int)[TRUE])]),
    "val.txt": lines(with_ids(TRUE[:, None])).replace(",", " "),
    "truth.json": dict(zip(IDS, TRUE.tolist(), strict=True)),
}


@pytest.mark.parametrize("file", TRUTHS)
def test_a_truth_of_classes_that_is_asked_for_boxes_is_told_the_flag(cli, put, file):
    command = (
        "import",
        "--pool",
        "p",
        "--truth",
        put(file, TRUTHS[file]),
        put("m.csv", OOF.to_csv()),
        "--json",
    )
    refused(cli(*command), "--task classification", "--columns")
    assert cli(*command, "--task", "classification").json["models"][0]["value"] == pytest.approx(
        zoo.accuracy(P)
    )


def test_a_prediction_string_of_one_word_is_a_class(put):
    truth = put("t.csv", lines([["ImageId", "PredictionString"], *with_ids(np.array(NAMES)[TRUE, None])]))
    assert stored_pool(Pool.create(None, truth)).truth.class_names == sorted(NAMES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "is empty"), ("image_id,label\n", "has no rows"), ("image_id,label\na,\nb,\n", "value is missing")],
)
def test_an_empty_truth_is_not_asked_for_boxes(put, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        Pool.create(None, put("t.csv", content))
    assert "box" not in str(refusal.value).rpartition("t.csv")[2]


@pytest.mark.parametrize("labels", [["a"] * 4, ["a", "null", "a", "c"]])
def test_class_names_beside_models_serve_a_truth_that_needs_them(tmp_path, labels):
    given = (tmp_path / "p", pd.DataFrame({"label": labels}), {"m": [[0.8, 0.1, 0.1]] * 4})
    with pytest.raises(InputError, match="class_names"):
        import_files(*given)
    imported = import_files(*given, class_names=["a", "null", "c"], progress=SILENT)
    assert imported.models[0].value == 25 * labels.count("a")


def test_columns_serve_the_truth_the_models_and_fuse(cli, tmp_path):
    cells = {"id": range(300), "patientId": IDS, "label": Y, "grade": TRUE}
    pd.DataFrame(cells).to_csv("t.csv", index=False)
    pd.DataFrame(cells | {"pred": Y, "best": TOP, "p": SURE})[::-1].to_csv("m.csv", index=False)
    columns = ("--columns", "image=patientId,label=grade", "--columns", "prediction=best,confidence=p")
    (model,) = cli("import", "--pool", "./p", "--truth", "t.csv", "m.csv", *columns, "--json").json["models"]
    assert model["value"] == pytest.approx(zoo.accuracy(P))
    team_of(stored_pool("./p"), ["m"]).save("team.json")
    assert (
        json.loads((tmp_path / "team.json").read_text())["members"][0]["reading"]["columns"]["p"]
        == "confidence"
    )
    assert cli("fuse", "--team", "team.json", "m.csv", "--out", "o.csv").code == 0
    fused = pd.read_csv("o.csv", index_col="image_id").loc[IDS]
    assert fused["class_id"].tolist() == TOP.tolist()
    np.testing.assert_allclose(fused["confidence"], SURE, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("imgae=id", "Did you mean 'image'"),
        ("confidence=suer", "heading .* 'suer'. Did you mean 'sure'"),
        ("pred", "ROLE=HEADING"),
        ("skip=", "ROLE=HEADING"),
        ({"skip": "pred", "prediction": "pred"}, "two roles"),
        ("x1=sure", "a box's parts"),
        ("skip=pred,sure", "no rows|header"),
    ],
)
def test_bad_columns_are_refused_and_change_nothing(columns, message):
    pool = Pool.create(None, TRUE)
    with pytest.raises(InputError, match=message):
        pool.add("m", pd.DataFrame({"pred": TOP, "sure": SURE}), columns=columns)
    assert pool.models == []
