"""A deployed team of classifiers: its file, ``Team.fuse`` and ``fuse``."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, Team, fuse_files, import_files, score_team
from heterobust_select.classification.fusion.calibration import ClassCalibration
from heterobust_select.classification.scoring.deployed import fuse_classifier_pool
from heterobust_select.pool.stored import stored_pool
from tests.classification.teams import team_of
from tests.helpers import zoo
from tests.helpers.paths import STORED
from tests.helpers.zoo import IDS, NAMES, TRUE

A, B, C, D = map(zoo.probabilities, range(4))
ORDER = [2, 0, 4, 3, 1]
#: Each model in another form: logits, columns in an order of its own, top-1 from 1, and names.
GIVEN = {
    "a": zoo.logits(0),
    "b": B[:, ORDER],
    "c": (C.argmax(axis=1) + 1, C.max(axis=1)),
    "d": np.array(NAMES)[D.argmax(axis=1)],
}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team") / "pool"
    b = pd.DataFrame(GIVEN["b"], columns=[NAMES[i] for i in ORDER])
    import_files(folder, zoo.truth().assign(label=TRUE), GIVEN | {"b": b})
    return stored_pool(folder)


def given(names):
    return {name: GIVEN[name] for name in names}


def test_the_average_is_that_of_the_members_probabilities(pool):
    spread = np.repeat((1 - C.max(axis=1, keepdims=True)) / 4, 5, axis=1)
    spread[np.arange(len(C)), C.argmax(axis=1)] = C.max(axis=1)
    expected = (3 * A + 2 * B + spread) / 6
    team = team_of(pool, "cba", weights=[1, 2, 3])
    fused = team.fuse(given("abc"))
    np.testing.assert_allclose(fused.probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(fused.confidence, expected.max(axis=1), atol=1e-6)
    assert fused.labels.tolist() == expected.argmax(axis=1).tolist()
    assert fused.names == [NAMES[i] for i in fused.labels]
    one = team.fuse({"a": GIVEN["a"][7], "b": GIVEN["b"][7].tolist(), "c": tuple(c[7] for c in GIVEN["c"])})
    np.testing.assert_array_equal(one.probabilities, fused.probabilities[7:8])


@pytest.mark.parametrize("fusion", ["average", "vote", "learned"])
def test_a_saved_team_fuses_arrays_and_files_as_it_fuses_the_pool(pool, tmp_path, cli, fusion):
    pooling = [0.5, 0.4, 0.3, 0.2, 0.1] if fusion == "learned" else None
    built = team_of(pool, "dcba", fusion, None, pooling, ClassCalibration(0.8, 0.3))
    built.save("team.json")
    team = pickle.loads(pickle.dumps(Team.load("team.json")))
    assert team._deployed.record.pooling == (pooling and [0.2, 0.3, 0.4, 0.5, 0.1])
    expected = fuse_classifier_pool(built._deployed, pool, "clean").take(pool.truth.image)
    np.testing.assert_array_equal(team.fuse(GIVEN).probabilities, expected.probabilities)

    np.savez("a.npz", ids=IDS, logits=GIVEN["a"])
    pd.DataFrame(B, IDS, NAMES).iloc[::-1].to_csv("b.csv")
    pd.DataFrame({"id": IDS, "pred": GIVEN["c"][0], "conf": GIVEN["c"][1]}).to_parquet("c.parquet")
    pd.DataFrame({"id": IDS, "d": GIVEN["d"], "other": "cat"}).to_csv("wide.csv")
    for out in ("out.csv", "out.npy", "out.npz", "out.json", "out.parquet"):
        result = cli(
            "fuse", "--team", "team.json", "--out", out, "a.npz", "b.csv", "c.parquet", "wide.csv", "--json"
        )
        assert (result.json["images"], result.json["members"]) == (len(IDS), list("abcd"))
        value = import_files(tmp_path / "again", zoo.truth(), {out: out}).models[0].value
        assert value == pytest.approx(zoo.accuracy(expected.label))
    table = pd.read_csv("out.csv")
    assert (table["image_id"].tolist(), table["class_id"].tolist()) == (IDS, expected.label.tolist())
    np.testing.assert_allclose(np.load("out.npy"), expected.probabilities, atol=1e-6)


def test_files_without_ids_go_by_position_and_fill_a_submission(pool, tmp_path):
    team, files = team_of(pool, "ab"), {name: tmp_path / f"{name}.npy" for name in "ab"}
    for name, path in files.items():
        np.save(path, GIVEN[name])
    pd.DataFrame({"Id": IDS, "Species": "cat"}).to_csv(tmp_path / "sample.csv", index=False)
    fuse_files(team, files, tmp_path / "out.csv", format="kaggle", ids=tmp_path / "sample.csv")
    expected = {"Id": IDS, "Species": [NAMES[i] for i in (A + B).argmax(axis=1)]}
    assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == expected
    np.save(files["b"], GIVEN["b"][1:])
    with pytest.raises(InputError, match="299 rows"):
        fuse_files(team, files, tmp_path / "out.csv")
    with pytest.raises(InputError, match="does not apply"):
        fuse_files(team, files, tmp_path / "out.csv", threshold=0.5)


def test_a_renamed_member_is_refused_until_its_coefficient_moves_with_it(pool, tmp_path):
    team, path = team_of(pool, "ab", "learned", pooling=[0.9, 0.2, 0.1]), tmp_path / "team.json"
    team.save(path)
    path.write_text(path.read_text().replace('"a"', '"z"'))
    with pytest.raises(InputError, match="another's coefficient"):
        Team.load(path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"members": content["members"][::-1], "pooling": [0.2, 0.9, 0.1]}))
    fused = Team.load(path).fuse({"z": GIVEN["a"], "b": GIVEN["b"]})
    np.testing.assert_allclose(fused.probabilities, team.fuse(given("ab")).probabilities, atol=1e-6)


def test_a_team_of_one_passes_its_output_through(pool):
    sharpen = ClassCalibration(2.0)
    np.testing.assert_array_equal(team_of(pool, "b", calibration=sharpen).fuse(given("b")).probabilities, B)
    alone = team_of(pool, "d").fuse(given("d"))
    assert (alone.names, alone.confidence, alone.probabilities) == (GIVEN["d"].tolist(), None, None)


def test_without_a_member_the_learned_fusion_gives_way_to_the_average(pool):
    team = team_of(pool, "abc", "learned", pooling=[1, 2, 3, 0])
    assert team.needs(given("ab")) == ["c"]
    with pytest.raises(InputError, match="No output was given for c"):
        team.fuse(given("ab"))
    with pytest.warns(UserWarning, match="average takes its place"):
        fused = team.fuse(given("ab"), allow_missing=True)
    np.testing.assert_allclose(fused.probabilities, (A + B) / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": A}, "imported as logits"),
        ({"b": zoo.logits(1)}, "gives probabilities"),
        ({"b": B[:, :4]}, r"\(images, 5\) probabilities"),
        ({"b": B[1:]}, "different numbers of rows"),
        ({"b": B * np.nan}, "NaN"),
        ({"b": B.argmax(axis=1)}, "as it was imported"),
        ({"b": object()}, "neither plain numbers"),
        ({"c": C}, r"\(labels, confidence\)"),
        ({"c": GIVEN["c"][0]}, "lacks a confidence"),
        ({"c": (C.argmax(axis=1), C.max(axis=1))}, "not imported with: 0"),
        ({"d": ["zebra"] * len(D)}, "zebra"),
        ({"e": A}, "Unknown member 'e'"),
    ],
)
def test_output_in_another_form_is_refused(pool, change, message):
    with pytest.raises(InputError, match=message):
        team_of(pool, "abcd").fuse(GIVEN | change)


@pytest.mark.parametrize(
    "damage",
    [
        lambda team: team.update(fusion="wbf"),
        lambda team: team.update(format_version=1),
        lambda team: team.update(pooling=None),
        lambda team: team.update(pooling=[1, 1]),
        lambda team: team.update(pooling=[1e300, 0, 0]),
        lambda team: team["classes"][0].update(name="jet"),
        lambda team: team["classes"][0].update(id=1),
        lambda team: team["members"][0].update(name="b"),
        lambda team: team["members"][0].update(weight=-1),
        lambda team: team["members"][0].update(calibration={"slope": 1e30}),
        lambda team: team["members"][0]["reading"].update(scale=0),
        lambda team: team["members"][0]["reading"].update(classes=["cat"] * 5),
        lambda team: team["members"][0]["reading"]["labels"].pop(),
    ],
)
def test_a_damaged_team_file_is_refused(pool, tmp_path, damage):
    content = json.loads(team_of(pool, "ab", "learned", pooling=[0, 0, 1])._deployed.record.encode())
    damage(content)
    (tmp_path / "team.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match="damaged"):
        Team.load(tmp_path / "team.json")


def test_a_team_is_scored_only_on_a_pool_with_its_classes(pool, tmp_path, world):
    team = team_of(pool, "ab")._deployed
    import_files(tmp_path / "sorted", zoo.truth().drop(columns="label"), {"a": A, "b": B}, class_names=NAMES)
    other = stored_pool(tmp_path / "sorted")
    fused = fuse_classifier_pool(team, other, "clean").take(other.truth.image)
    np.testing.assert_allclose(fused.probabilities, (A + B)[:, np.argsort(NAMES)] / 2, atol=1e-6)
    import_files(tmp_path / "other", TRUE, {"a": A, "b": B}, class_names=list("vwxyz"))
    with pytest.raises(InputError, match="classes that the team lacks"):
        fuse_classifier_pool(team, stored_pool(tmp_path / "other"), "clean")
    with pytest.raises(InputError, match="is for detectors"):
        score_team(world.pool, team_of(pool, "ab"))


def test_the_stored_version_2_team_opens_whole():
    fused = Team.load(STORED / "version-2/classifier-team.json").fuse(given("ab"))
    sharpened = [p**2 / (p**2).sum(axis=1, keepdims=True) for p in (A, B)]
    np.testing.assert_allclose(fused.probabilities, (sharpened[0] + 3 * sharpened[1]) / 4, atol=1e-6)


def test_score_says_when_weights_do_not_change_a_learned_figure(pool):
    def idle(score):
        return [text for text in score.warnings if "do not change its figure" in text]

    plain, equal, unequal = (
        score_team(pool, ["a", "b"], fusion="learned", weights=weights) for weights in (None, [2, 2], [9, 1])
    )
    assert plain.value == equal.value == unequal.value
    assert len(idle(unequal)) == 1 and "weights" in idle(unequal)[0]
    assert idle(plain) == idle(equal) == []

    averaged = score_team(pool, ["a", "b"], weights=[9, 1])
    assert averaged.value == pytest.approx(zoo.accuracy(9 * A + B)) and idle(averaged) == []
