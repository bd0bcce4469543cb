"""The fuse command, against ``Team.fuse`` on the clean predictions, one image at a time."""

import csv
import json

import numpy as np
import pytest

from heterobust_select import InputError, Team, fuse_files
from heterobust_select.detection.team.teamfile import DetectorRecord, DetectorTeamRecord
from heterobust_select.pool.stored import StoredPool
from heterobust_select.teams.teamfile import ClassRecord
from tests.helpers import samples, scene
from tests.helpers.replies import only_map, refused
from tests.helpers.samples import DETECTIONS
from tests.helpers.scene import POSITION, changed, corners, results

PARTNER = results(2)


@pytest.fixture
def fuse(add, cli, put, tmp_path):
    """Import ``file`` as member a beside a clean b, make a team of them, and give a function that fuses."""

    def prepare(file, *options, truth=None, partner=PARTNER):
        assert add(f"b={put('b.json', partner)}", truth=truth).code == 0
        assert add(f"a={file}", *options, truth=truth).code == 0
        pool = StoredPool.open("./p")
        members = [DetectorRecord(name=name, reading=pool.predictions_record(name).reading) for name in "ab"]
        classes = list(map(ClassRecord, pool.truth.class_ids.tolist(), pool.truth.class_names))
        Team(DetectorTeamRecord(fusion="consensus", threshold=0.4, members=members, classes=classes)).save(
            "team.json"
        )
        return lambda *arguments, out="out.json": cli("fuse", "--team", "team.json", "--out", out, *arguments)

    return prepare


def reference(threshold=None):
    team, rows = Team.load("team.json"), []
    for image in scene.SIZES:
        outputs = {}
        for member, found in (("a", results()), ("b", PARTNER)):
            own = [row for row in found if row["image_id"] == image]
            outputs[member] = (
                list(map(corners, own)),
                [r["score"] * team._deployed.record.members[member == "b"].reading.score_scale for r in own],
                list(map(scene.name, own)),
            )
        for box, score, label in zip(*team.fuse(outputs, threshold=threshold), strict=True):
            rows.append((image, label, *box, score))
    return ordered(rows)


def ordered(rows):
    return np.array(sorted(rows, key=lambda row: np.round(row, 5).tolist()))


def written(path="out.json"):
    with open(path) as stream:
        return ordered((r["image_id"], r["category_id"], *corners(r), r["score"]) for r in json.load(stream))


@pytest.mark.slow
@pytest.mark.parametrize(
    "file",
    [
        "coco.json",
        "from-0.json",
        "from-1.json",
        "corners.json",
        "all-at-once.json",
        "mixed-ids.json",
        "voc-names.json",
        "ultralytics.json",
        "wbf.csv",
        "centres-as-xy.csv",
        "yolo",
        "text-centres",
        "devkit-bare",
    ],
)
def test_a_member_is_read_as_it_was_imported(fuse, put, file):
    result = fuse(put(file, DETECTIONS[file]()))(f"a={file}", "b.json", "--sizes", "truth.json")
    assert result.code == 0 and "Note" not in result.err
    np.testing.assert_allclose(written(), reference(), atol=1e-9)


@pytest.mark.parametrize("file", ["plain.csv", "text", "windows-paths.json"])
def test_other_formats_and_spellings_at_deployment(fuse, put, file):
    run = fuse(put("a.json", results() if file.endswith("json") else changed(bbox=corners)))
    assert run(f"a={put(file, DETECTIONS[file]())}", "b.json").code == 0
    np.testing.assert_allclose(written(), reference(), atol=1e-9)


def test_the_table_reads_back_with_the_map_that_pycocotools_gives(fuse, add, put, tmp_path):
    run = fuse(put("a.json", results()))
    run("a.json", "b.json")
    official = scene.official_map(json.loads((tmp_path / "out.json").read_text()))
    for out in ("t.csv", "t.tsv", "t.parquet", "t.jsonl.gz"):
        assert (
            run("a.json", "b.json", "--sizes", put("s.csv", "image_id,width,height\n5,9,9\n"), out=out).code
            == 0
        )
        assert only_map(add(out, "--replace")) == pytest.approx(official, abs=1e-6)
    assert (tmp_path / "t.csv").read_text().endswith("\n5,,,,,,,\n")


def test_kaggle_has_a_row_for_every_image(fuse, put, tmp_path):
    run = fuse(put("a.json", results()))
    images = put(
        "images", {f"{i:012}.jpg": scene.picture(size) for i, size in (scene.SIZES | {5: (9, 9)}).items()}
    )
    summary = run(
        "a.json",
        "b.json",
        "--sizes",
        images,
        "--format",
        "kaggle",
        "--threshold",
        "auto",
        "--json",
        out="s.csv",
    ).json
    header, *rows = csv.reader((tmp_path / "s.csv").read_text().splitlines())
    assert header == ["image_id", "PredictionString"] and rows[0] == ["5", ""]
    assert [int(row[0]) for row in rows] == [5, *scene.SIZES]
    found = [
        (int(i), c, *box, s)
        for i, text in rows
        for c, s, *box in np.array(text.split(), float).reshape(-1, 6)
    ]
    np.testing.assert_allclose(ordered(found), reference(0.4))
    assert (summary["images"], summary["detections"], summary["threshold"]) == (25, len(found), 0.4)

    run("a.json", "b.json", "--fields", "score x y w h", out="s.csv")
    strongest = max((row for row in reference() if row[0] == 139), key=lambda row: row[-1])
    first = (tmp_path / "s.csv").read_text().splitlines()[1].removeprefix("139,").split()[:5]
    assert list(map(float, first)) == pytest.approx(
        [strongest[6], *strongest[2:4], *(strongest[4:6] - strongest[2:4])]
    )


@pytest.mark.slow
def test_folds(fuse, put):
    run = fuse(put("a.json", results()))
    halves = [put(f"{k}.json", [row for row in results() if row["image_id"] % 2 == k]) for k in (0, 1)]
    for folds in (halves, ["a.json", put("again.csv", scene.table())]):
        assert run(*(f"a={fold}" for fold in folds), "b.json").code == 0
        np.testing.assert_allclose(written(), reference(), atol=1e-9)


def test_a_segmenter(fuse, put):
    folder, truth = put("maps", {"7.npy": samples.npy(samples.SCORES)}), put("t.csv", samples.TRUTH)
    names = put("names.txt", "background\nperson\ndog\n")
    run = fuse(folder, "--class-names", names, "--min-pixels", 5, truth=truth, partner=[])
    refused(run("a=maps", "b.json"), "--sizes")
    assert run("a=maps", "b.json", "--sizes", truth, out="o.csv").code == 0
    with open("o.csv") as stream:
        rows = [row for row in csv.reader(stream) if row[0] == "7.jpg"]
    assert sorted((row[1], *map(float, row[4:])) for row in rows) == samples.BOXES


def test_folders_tell_images_apart_only_where_a_file_needs_them(fuse, put, tmp_path):
    def at(*images):
        return [results()[0] | {"image_id": image} for image in images]

    run = fuse(put("a.json", results()))
    put("x.json", at("day/1.jpg", "night/1.jpg", "/here/2.jpg"))
    assert (
        run("a=x.json", f"b={put('y.json', at('/data/night/1.jpg', '/there/2.jpg'))}", "--json").json[
            "images"
        ]
        == 3
    )
    refused(run("a=x.json", f"b={put('y.json', at(1))}"), "day/1.jpg", "night/1.jpg")
    assert "none of its images" in run("a=x.json", f"b={put('y.json', at('z.jpg'))}").err


def test_a_higher_cut_and_a_missing_member_are_noticed(fuse, put):
    run = fuse(put("a.json", results()))
    cut = put("cut.json", [row for row in results() if row["score"] > 0.25])
    assert "a: its scores seem to be cut at 0.25" in run(f"a={cut}", "b.json").err
    result = run("a.json", "--allow-missing", "--json")
    assert result.json["members"] == ["a"] and "without b" in result.err


def test_refusals(fuse, put, tmp_path):
    run = fuse(put("a.json", changed(category_id=lambda r: POSITION[r["category_id"]])))
    refused(run(f"a={put('ids.json', results())}", "b.json"), "ids.json", "row", "'90'", "0-79")
    refused(run("a.json", "b=a.json"), "a.json", "cannot have")
    refused(run("a.json"), "--allow-missing")
    refused(run("a.json", "b.json", "c=b.json"), "Unknown member 'c'")
    refused(run(f"a={put('yolo', scene.yolo())}", "b.json"), "0-1", "--sizes")
    refused(run("a.json", "b.json", "--threshold", "high"), "--threshold")
    refused(run("a.json", "b.json", out="out.xlsx"), "--format")
    refused(run("a.json", "b.json", "--fields", "score left"), "--fields")
    refused(run("a.json", "b.json", out="b.json"), "one of the inputs")
    assert not (tmp_path / "out.json").exists()


def test_formulas_stay_text_in_a_table(fuse, put, tmp_path):
    rows = [{"image_id": "=A1", "category_id": "=1+1", "bbox": [9, 9, 9, 9], "score": 0.5}]
    run = fuse(
        put("a.json", rows), truth=put("t.csv", "image,label,x,y,w,h\n=A1,=1+1,9,9,9,9\n"), partner=rows
    )
    run("a.json", "b.json", out="o.csv")
    assert (tmp_path / "o.csv").read_text().splitlines()[1].startswith("'=A1,'=1+1,1,0.5,")


def test_fusing_files_from_python(fuse, put, tmp_path):
    fuse(put("a.json", results()))
    halves = [put(f"{k}.json", [row for row in results() if row["image_id"] % 2 == k]) for k in (0, 1)]
    inputs = {"a": halves, "b": tmp_path / "b.json"}
    result = fuse_files(Team.load("team.json"), inputs, "out.json", threshold="auto")
    np.testing.assert_allclose(written(), reference(0.4), atol=1e-9)
    assert (result.members, result.detections, result.threshold) == (["a", "b"], len(written()), 0.4)
    assert "out.json" in result._repr_html_()
    with pytest.warns(UserWarning, match="Fusing without b"):
        fuse_files("team.json", {"a": "a.json"}, "out.json", allow_missing=True)
    for bad in (["a=a.json"], {"a": [], "b": "b.json"}, {"a": 3, "b": "b.json"}):
        with pytest.raises(InputError, match="inputs"):
            fuse_files("team.json", bad, "out.json")
