"""Running a team: ``predict`` and ``Team.predict``."""

import inspect
import json
import pickle
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from heterobust_select import InputError, Pool, Team, predict_files, run_models, score_team, select_team
from heterobust_select.inference.sources import Picture
from heterobust_select.inference.team_runner import LoadedMember, Members
from tests.helpers import naive
from tests.helpers.cells import Cells, Shaky
from tests.helpers.detector_teams import assert_same
from tests.helpers.running import predict, write_scenes, written


def edit_member(change, path="team.json"):
    content = written(path)
    change(content["members"][0])
    Path(path).write_text(json.dumps(content))


@pytest.mark.slow
@pytest.mark.parametrize("fusion", ["consensus", "wbf", "learned"])
def test_predict_scores_what_the_pool_does(cli, scenes, fusion):
    write_scenes(scenes.images, scenes.truth, 150 if fusion == "learned" else 20)
    models = [f"a={scenes.code}:Shaky", f"maps={scenes.code}:segmenter"]
    run_models(scenes.pool, models, images=scenes.images, truth=scenes.truth, flip=True, min_pixels=9)
    select_team(scenes.pool, require=["a", "a-flip", "maps-flip"], max_size=3, fusion=fusion).team.save(
        "team.json"
    )
    assert Team.load("team.json")._deployed.record.fusion == fusion
    result = predict(cli, scenes.images, "--threshold", 0, "--trust-code", "--json").json
    truth, rows = written(scenes.truth), written()
    assert (result["images"], result["detections"]) == (len(truth["images"]), len(rows))
    assert result["calls"] == dict.fromkeys(["a", "a-flip", "maps-flip"], len(truth["images"]))
    expected = score_team(scenes.pool, "team.json", save="scored.json")
    assert naive.coco_map(naive.pycocotools(truth, rows)) == pytest.approx(expected.map)
    assert [row["score"] for row in rows] == pytest.approx([row["score"] for row in written("scored.json")])


def test_a_segmenters_unknown_background_is_refused_before_any_image_is_run(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = [f"maps={scenes.code}:segmenter", f"other={scenes.code}:Shaky"]
    run_models(scenes.pool, models, images=scenes.images, truth=scenes.truth, min_pixels=9)
    select_team(scenes.pool, require=["maps", "other"], tune=False).team.save("team.json")
    edit_member(lambda member: member["runner"].update(background="sky"))
    with pytest.raises(InputError, match="sky"):
        Team.load("team.json", trust_code=True).predict([])


def test_boxes_count_from_one_where_the_truth_does(cli, scenes, tmp_path):
    truth, corners = written(scenes.truth), ("xmin", "ymin", "xmax", "ymax")
    (tmp_path / "voc").mkdir()
    for image in truth["images"]:
        objects = ""
        for x, y, w, h in (o["bbox"] for o in truth["annotations"] if o["image_id"] == image["id"]):
            box = "".join(
                f"<{k}>{v}</{k}>" for k, v in zip(corners, (x + 1, y + 1, x + w, y + h), strict=True)
            )
            objects += f"<object><name>red</name><bndbox>{box}</bndbox></object>"
        (tmp_path / f"voc/{image['id']}.xml").write_text(f"<annotation>{objects}</annotation>")
    run_models("p", [f"a={scenes.code}:Shaky"], images=scenes.images, truth="voc", flip=True)
    team = select_team("p").team
    predict_files(team, scenes.images, "boxes.json", threshold=0, trust_code=True)
    score_team("p", team, save="scored.json")
    assert team._deployed.record.members[0].reading.one_based
    assert np.allclose(
        *(sorted(row["bbox"] for row in written(path)) for path in ("boxes.json", "scored.json"))
    )


def test_every_kind_of_image_gives_the_same(scenes, team_file):
    team, path = Team.load(team_file, trust_code=True), scenes.images / "0001.png"
    pixels = np.array(Image.open(path))
    mirror = Shaky().detect([pixels[:, ::-1]])[0]
    back = [[80 - x2, y1, 80 - x1, y2] for x1, y1, x2, y2 in mirror[0]]
    expected = team.fuse({"a": Shaky().detect([pixels])[0], "a-flip": (back, *mirror[1:])}, threshold="auto")
    assert len(expected.scores) == 3
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save("turned.png", exif=exif)
    images = [path, str(path), Image.open(path), pixels, Image.open(path).convert("RGBA"), "turned.png"]
    images += [Image.open("turned.png"), np.array(Image.open(path).convert("RGBA"))]
    copy = pickle.loads(pickle.dumps(team))
    with ThreadPoolExecutor(3) as threads:
        results = [*threads.map(copy.predict, images), *team.predict(images, batch_size=3)]
    for result in (*results, team.predict(scenes.images)[0], team.predict(np.stack([pixels] * 2))[1]):
        assert_same(result, expected)
    assert team.predict([]) == [] and next(team.predict_each(scenes.images))[0] == "0001.png"
    assert_same(team.predict("turned.png", exif="ignore"), team.predict(np.rot90(pixels)))
    with pytest.raises(InputError, match=r"float64 of shape \(48, 80, 3\)"):
        team.predict(pixels / 255)


def test_a_member_may_be_a_spec_an_object_or_a_function_and_serves_its_flipped_run(scenes, team_file):
    def scribbling(image):
        found = Shaky().detect([image])[0]
        image[:] = 0
        return found

    expected = Team.load(team_file, trust_code=True).predict(scenes.images, threshold=0)
    for model in (f"{scenes.code}:Shaky", Shaky(), scribbling):
        with warnings.catch_warnings(action="error"):
            results = Team.load(team_file, models={"a": model}).predict(scenes.images, threshold=0)
        for result, wanted in zip(results, expected, strict=True):
            assert_same(result, wanted)


def test_an_imported_member_is_named_and_its_classes_go_by_name(cli, scenes):
    truth = written(scenes.truth)
    pool = Pool.create("p", scenes.truth)
    for name in "xy":  # in percent, with the truth's class ids
        Path("x.json").write_text(json.dumps([o | {"score": 90 + o["id"] % 9} for o in truth["annotations"]]))
        pool.add(name, "x.json")
    select_team(pool, require=["x", "y"], tune=False).team.save("team.json")
    assert "runner" not in Path("team.json").read_text()
    refused = predict(cli, scenes.images, "--model", f"x={scenes.code}:plain")
    assert refused.code == 2 and "how to run 'y'" in refused.err and "--model y=SPEC" in refused.err
    spec = scenes.factory("""
        class load(Cells):
            def detect(self, images):
                return [(boxes, 100 * scores, labels) for boxes, scores, labels in super().detect(images)]
    """)
    assert (
        predict(cli, scenes.images, "--model", f"x={spec}", "--model", f"y={spec}", "--threshold", 0).code
        == 0
    )
    assert naive.coco_map(naive.pycocotools(truth, written())) == pytest.approx(100)
    assert "Unknown member 'z'" in predict(cli, scenes.images, "--model", f"z={spec}").err


def test_stored_code_runs_only_with_consent_and_once_for_a_flipped_pair(cli, scenes, team_file):
    scenes.code.write_text(scenes.code.read_text() + "\nopen('ran', 'a').write('x')\n")
    Path("boxes.json").write_text("earlier")
    team = Team.load(team_file)
    refused = predict(cli, scenes.images)
    assert refused.code == 2 and "--trust-code" in refused.err and f"{scenes.code}:Shaky" in refused.err
    with pytest.raises(InputError, match="trust_code"):
        team.predict(scenes.images)
    assert not Path("ran").exists() and Path("boxes.json").read_text() == "earlier"

    named = predict(cli, scenes.images, "--model", f"a={scenes.code}:Shaky")
    assert named.code == 0 and "cells.py is not what the team was chosen with" in named.err
    assert Path("ran").read_text() == "x" and len(written()) > 0
    assert not list(Path().glob("*partial*"))
    with pytest.warns(UserWarning, match="not what the team was chosen with"):
        assert len(team.with_models(trust_code=True).predict(scenes.images)) == 20


def test_a_team_file_hides_the_home_folder_and_finds_files_that_moved(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    weights = tmp_path / "runs/first/best.txt"
    weights.parent.mkdir(parents=True)
    weights.write_text("red green blue")
    spec = scenes.factory("def load(weights): return Shaky()")
    run_models("p", {"a": spec}, images=scenes.images, truth=scenes.truth, weights=weights, flip=True)
    select_team("p").team.save("team.json")
    assert str(tmp_path) not in Path("team.json").read_text()

    def outcome(team):
        done = predict(cli, scenes.images, "--trust-code", team=team)
        return done.code, done.err

    (tmp_path / "shipped").mkdir()
    shutil.copy("team.json", "shipped")
    assert outcome("shipped/team.json") == (0, "")
    for path in ("mine.py", weights):
        shutil.move(path, "shipped")
    assert outcome("shipped/team.json") == (0, "")
    code, message = outcome("team.json")
    assert code == 2 and "mine.py, which does not exist. Put it beside the team file" in message
    weights.write_text("retrained")
    assert outcome("shipped/team.json") == (0, "")
    Path("shipped/best.txt").unlink()
    code, message = outcome("shipped/team.json")
    assert code == 0 and "first/best.txt is not what the team was chosen with" in message


@pytest.mark.parametrize(
    ("runner", "cause"),
    [
        ({"kind": "shell", "target": "ls"}, "'runner' of 'a' is damaged"),
        ({"kind": "hf", "target": "x/y", "tiles": 4}, "unknown option tiles"),
        ({"kind": "ultralytics", "target": "cells.py"}, "would execute any code that is in"),
        ({"kind": "ultralytics", "target": "absent.onnx"}, "absent.onnx, which does not exist"),
    ],
)
def test_a_runner_that_cannot_or_may_not_be_run_is_refused(cli, scenes, team_file, runner, cause):
    edit_member(lambda member: member.update(runner=runner))
    refused = predict(cli, scenes.images, "--model", f"a-flip={scenes.code}:Shaky")
    assert refused.code == 2 and cause in refused.err and not Path("boxes.json").exists()
    assert Team.load(team_file).members == ["a", "a-flip"]


def test_a_missing_library_names_its_remedy(cli, scenes, team_file, monkeypatch):
    for package in ("av", "ultralytics"):
        monkeypatch.setitem(sys.modules, package, None)
    Path("clip.mp4").touch()
    Path("a.onnx").touch()
    assert 'pip install ".[video]"' in predict(cli, "clip.mp4", "--trust-code").err
    assert "AGPL" in predict(cli, scenes.images, "--model", "a=ultralytics:a.onnx").err


def test_unreadable_images_are_named_and_skipped(cli, scenes, team_file):
    (scenes.images / "0002.png").write_bytes((scenes.images / "0002.png").read_bytes()[:60])
    done = predict(cli, scenes.images, "--trust-code", "--json")
    assert (done.json["images"], list(done.json["skipped"])) == (19, ["0002.png"]) and "0002.png" in done.err
    assert {row["image_id"] for row in written()} == {1, *range(3, 21)}
    assert "0002.png is damaged" in predict(cli, scenes.images / "0002.png", "--trust-code").err


@pytest.mark.slow
@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".csv", ".tsv", ".parquet"])
def test_a_failure_keeps_the_boxes_so_far_and_the_earlier_file(scenes, team_file, suffix, earlier):
    out, sizes = Path(f"boxes{suffix}"), []
    growing = Path(f"boxes.partial{suffix}") if earlier else out

    def failing(image):
        sizes.append(growing.stat().st_size if growing.exists() else 0)
        return Cells().detect([image])[0] if len(sizes) <= 10 else 1 / 0

    if earlier:
        out.write_text("earlier")
    with pytest.raises(InputError, match=rf"'a' failed on .*0006.png.*first 5 images are in {growing}"):
        predict_files(team_file, scenes.images, out, models={"a": failing}, threshold=0.3)
    assert suffix == ".parquet" or len(set(sizes)) == 6
    assert sorted(Path().glob("boxes*")) == sorted({out, growing})
    assert not earlier or out.read_text() == "earlier"
    pool = Pool.create(None, scenes.truth)
    with warnings.catch_warnings(action="ignore"):
        pool.add("kept", growing, ran_on="mentioned")
    assert (score_team(pool, "kept").map, score_team(pool, "kept").images) == (pytest.approx(100), 5)


def test_names_stay_apart_and_stay_text(scenes, team_file):
    for name in ("x/1.png", "y/1.png", "=sum.png"):
        (Path("new") / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scenes.images / "0001.png", Path("new") / name)
    Image.new("RGB", (32, 32)).save("new/empty.tif")
    for _ in range(2):  # The second run must not read what the first one drew.
        predict_files(team_file, "new", "boxes.csv", draw="new/drawn", trust_code=True)
    table = pd.read_csv("boxes.csv")
    assert table.groupby("image_id").score.count().to_dict() == {
        "'=sum.png": 3,
        "empty.tif": 0,
        "x/1.png": 3,
        "y/1.png": 3,
    }
    drawn = {path.relative_to("new/drawn").as_posix() for path in Path("new/drawn").rglob("*.png")}
    assert drawn == {"=sum.png", "empty.tif.png", "x/1.png", "y/1.png"}


def test_each_image_gets_a_drawing_of_its_own(team_file):
    Path("new").mkdir()
    widths = {"x.tif": 32, "x.tif.png": 48, "x.tif.png.png": 64, "X.TIF": 80}
    for name, width in widths.items():
        Image.new("RGB", (width, 32)).save(f"new/{name}")
    predict_files(team_file, "new", "boxes.json", draw="drawn", trust_code=True)
    assert sorted(Image.open(path).width for path in Path("drawn").iterdir()) == [32, 48, 64, 80]
    assert Image.open("drawn/x.tif.png").width == 48


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_no_character_of_a_name_splits_a_row(team_file, suffix):
    names = [f"a{odd}b.png" for odd in ("\r", "\n", "\r\n", "\t", ",", '"')]
    Path("new").mkdir()
    for name in names:
        Image.new("RGB", (32, 32)).save(f"new/{name}")
    predict_files(team_file, "new", f"boxes{suffix}", threshold=2, trust_code=True)
    table = pd.read_csv(f"boxes{suffix}", sep="," if suffix == ".csv" else "\t")
    assert sorted(table.file_name) == sorted(names)
    assert b"file_name\n" in Path(f"boxes{suffix}").read_bytes()


def test_a_huge_image_is_not_called_damaged(scenes, team_file, monkeypatch):
    image = scenes.images / "0001.png"
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(InputError, match=r"^\S+ cannot be decoded: it has more than the 2,000 pixels"):
        predict_files(team_file, image, "boxes.json", trust_code=True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 4000)
    assert predict_files(team_file, image, "boxes.json", trust_code=True).images == 1


def test_a_box_is_drawn_where_it_is_with_a_label(scenes, team_file):
    Image.new("RGB", (400, 300), "white").save("white.png")
    models = dict.fromkeys(["a", "a-flip"], lambda image: ([[100, 100, 300, 200]], [0.99], ["Red"]))
    predict_files(team_file, "white.png", "boxes.json", draw="drawn.png", models=models, threshold=0.3)
    drawn = Image.open("drawn.png")
    left, top, right, bottom = ImageOps.invert(drawn).getbbox()
    assert (left, right, bottom) == (100, 301, 201) and 80 < top < 90
    assert drawn.getpixel((200, 150)) == (255, 255, 255) != drawn.getpixel((200, 200))
    assert np.array(drawn)[top:100].max(axis=2).min() < 50  # the dark text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["images", "--out", "team.json"], "one of the inputs"),
        (["images", "--draw", "images"], "one of the inputs"),
        (["images", "--draw", "one.jpg"], "give a folder"),
        (["images", "--out", "boxes.txt"], "ends in one of .json"),
        (["images", "--out", "truth.json/boxes.json"], "Cannot write"),
        (["images", "--exif", "maybe"], "apply, ignore"),
        (["nowhere"], "nowhere does not exist"),
        (["pool"], "holds no images"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_loaded(cli, team_file, arguments, cause):
    refused = predict(cli, *arguments)
    assert refused.code == 2 and cause in refused.err


@pytest.mark.parametrize("junk", [object(), [object()], {"a": object()}], ids=["object", "list", "dict"])
def test_junk_in_any_keyword_is_an_input_error(scenes, team_file, junk):
    team, image = Team.load(team_file, trust_code=True), scenes.images / "0001.png"
    for function, needed in [
        (predict_files, {"team": team, "source": image, "out": "boxes.json"}),
        (team.predict, {"images": image}),
        (team.predict_each, {"images": image}),
        (team.with_models, {}),
        (Team.load, {"path": team_file, "trust_code": True}),
        (run_models, {"pool": scenes.pool, "models": f"b={scenes.code}:plain", "images": scenes.images}),
    ]:
        for keyword in inspect.signature(function).parameters:
            with pytest.raises(InputError):
                result = function(**{**needed, keyword: junk})
                result.predict(image) if isinstance(result, Team) else next(result)


def test_members_run_in_batches_and_only_where_they_are_needed():
    batches = {"first": [], "second": []}

    def member(name):
        return LoadedMember(
            lambda images, _: batches[name].append(len(images)) or [int(i[0]) for i in images]
        )

    def needs(outputs):
        return ["first"] if not outputs else ["second"] if outputs["first"] % 2 and len(outputs) < 2 else []

    pictures = (Picture(str(i), "", np.array([i])) for i in range(7))
    results = list(Members({name: member(name) for name in batches}).run(pictures, needs, 4))
    assert [outputs.get("second") for _, outputs in results] == [None, 1, None, 3, None, 5, None]
    assert batches == {"first": [4, 3], "second": [2, 1]}
