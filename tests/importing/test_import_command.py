"""The import command: names, folds, coverage, costs, notices, and what a refusal leaves behind."""

import pytest

from heterobust_select.detection.formats.truth import read_truth
from heterobust_select.detection.importing.infer_labels import COCO_CLASSES
from heterobust_select.pool.stored import StoredPool
from tests.helpers import scene
from tests.helpers.replies import only_map, refused
from tests.helpers.scene import changed, results

IMAGES = list(scene.SIZES)


def on(images):
    return [row for row in results() if row["image_id"] in images]


def names(result):
    return [model["name"] for model in result.json["models"]]


def test_names_come_from_files_then_from_folders(add, put):
    files = [
        put(path, results()) for path in ("v8.1.json", "a/val/predictions.json", "b/val/predictions.json")
    ]
    assert names(add(*files, put("lr=0.1.csv", scene.table()))) == ["a", "b", "lr=0.1", "v8.1"]


@pytest.mark.parametrize("name", ["=1+1", "../up", "é b", "<script>", "[red]x"])
def test_a_name_stays_text(cli, put, tmp_path, name):
    truth, file = put("t.json", scene.truth()), put("m.json", results())
    assert name in cli("import", "--pool", "./p", "--truth", truth, f"{name}={file}").out
    assert StoredPool.open("./p").models == [name]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.json", "p", "t.json"]


def test_disjoint_folds_are_joined_and_others_refused(add, put):
    first, second = put("0.json", on(IMAGES[:9])), put("1.csv", scene.table(rows=on(IMAGES[9:])))
    assert only_map(add(f"m={first}", f"m={second}")) == pytest.approx(scene.expected())
    refused(
        add(f"n={first}", f"n={put('2.json', on(IMAGES[8:]))}"), "0.json", "2.json", "1 image", "disjoint"
    )


@pytest.mark.parametrize("ids", ["mentioned", "ids.txt"])
def test_a_file_that_stops_early(add, put, ids):
    file = put("m.json", on(IMAGES[:15]))
    result = add(file)
    assert "9 of 23 images with objects" in result.err and "--ran-on" in result.err
    assert only_map(result) == pytest.approx(scene.official_map(on(IMAGES[:15])))
    put("ids.txt", "\n".join(f"{image:012}.jpg" for image in IMAGES[:15]))
    result = add(file, "--replace", "--ran-on", ids)
    assert "Note" not in result.err and result.json["models"][0]["images"] == 15
    assert only_map(result) == pytest.approx(scene.official_map(results(), IMAGES[:15]))


@pytest.mark.parametrize(
    ("file", "content"), [("m.json", "[]"), ("m.csv", "image,label,score,x,y,w,h\n"), ("m", {"139.txt": ""})]
)
def test_no_detections_are_misses(add, put, file, content):
    result = add(put(file, content))
    assert only_map(result) == 0 and "no detections" in result.err


def test_notices(add, put):
    inverted = [*results(), results()[0] | {"bbox": [50, 50, -5, 10]}, results()[0] | {"bbox": [5, 5, 0, 0]}]
    result = add(
        put("cut.json", [row for row in results() if row["score"] > 0.3]),
        put("margins.json", changed(score=lambda r: r["score"] - 0.5)),
        put("inverted.json", inverted),
        put("one.json", results()),
        put("two.csv", scene.table(rows=results()[::-1])),
    )
    for words in (
        "cut: its scores are cut at 0.30",
        "outside 0-1",
        "2 inverted or empty",
        "one and two hold",
    ):
        assert words in result.err
    assert result.err.count("same predictions") == 1
    assert result.json["models"][1]["map"] == pytest.approx(scene.official_map(inverted))


def test_truth_can_grow_and_new_images_are_not_misses(add, put):
    few = scene.truth()
    few["images"] = few["images"][:6]
    few["annotations"] = [row for row in few["annotations"] if row["image_id"] in IMAGES[:6]]
    add(
        put("m.json", changed(on(IMAGES[:15]), image_id=lambda r: f"{r['image_id']:012}.jpg")),
        truth=put("few.json", few),
    )
    assert only_map(add()) == pytest.approx(scene.official_map(results(), IMAGES[:15]))


def test_importing_the_truth_again_mends_it(add, cli, put, tmp_path):
    add(put("m.json", results()))
    next((tmp_path / "p").glob("objects-*")).write_bytes(b"broken")
    refused(cli("import", "--pool", "./p", "n=m.json"), "objects-", "--truth")
    assert only_map(add()) == pytest.approx(scene.expected())
    assert len(StoredPool.open("./p").truth) == len(scene.truth()["annotations"])


def test_costs_and_known_classes(add, cli, put):
    result = add(
        put("m.json", results()),
        "--knows",
        "Person,aeroplane",
        "--costs",
        put("c.csv", "model,cost\nm,2.5\nx,1\n"),
    )
    assert result.json["models"][0]["cost"] == 2.5 and "lacks: x" in result.err
    assert StoredPool.open("./p").record("m").classes == ["person", "airplane"]
    assert (
        cli("import", "--pool", "./p", "--costs", put("c.csv", "m;7,5\n"), "--json").json["models"][0]["cost"]
        == 7.5
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["good.json", "bad.json"], ["bad.json", "cut short"]),
        (["absent.json"], ["absent.json", "no such file"]),
        (["good.json", "--costs", "costs.csv"], ["costs.csv", "none of the pool's models"]),
        (["good.json", "--ran-on", "costs.csv"], ["costs.csv", "none of its images"]),
        (["good.json", "--knows", "persn"], ["Did you mean 'person'"]),
        (["good.json", "--labels", "7"], ["--labels", "from0"]),
        (["good.json", "--format", "pdf"], ["--format", "devkit"]),
        (["good.json", "--box-format", "ltrb"], ["--box-format", "xyxy"]),
        (["good.json", "good.json"], ["NAME=PATH"]),
        ([" a=good.json"], ["cannot name"]),
        (["truth.json"], ["truth.json", "score"]),
    ],
)
def test_a_refusal_changes_nothing(add, put, tmp_path, arguments, words):
    (
        put("good.json", results()),
        put("bad.json", scene.as_bytes(results())[:-30]),
        put("costs.csv", "model,cost\nx,1\n"),
    )
    refused(add(*arguments), *words)
    assert not (tmp_path / "p").exists()
    add("m=good.json")
    before = {path.name: path.read_bytes() for path in (tmp_path / "p").iterdir()}
    refused(add(*arguments), *words)
    assert {path.name: path.read_bytes() for path in (tmp_path / "p").iterdir()} == before


def test_a_taken_name_needs_replace(add, put):
    add(put("m.json", results(2)))
    refused(add(put("m.json", results())), "--replace")
    assert only_map(add("m.json", "--replace")) == pytest.approx(scene.expected())


def test_a_new_pool_needs_truth(cli, put, tmp_path):
    refused(cli("import", "--pool", "./p", put("m.json", results())), "--truth")
    assert not (tmp_path / "p").exists()


def test_real_devkit_files_score_as_their_parquet_twins(add, data):
    models = ("unnamed", "yolov3_mobilenet")
    files = [data / f"voc/devkit/{model}.tar.gz" for model in models]
    twins = [f"{model} twin={data}/voc/zoo/{model}.parquet" for model in models]
    maps = [
        model["map"] for model in add(*files, *twins, truth=data / "voc/Annotations.tar.gz").json["models"]
    ]
    assert maps[0] == maps[1] == pytest.approx(77.6127, abs=1e-4)
    assert maps[2] == maps[3] == pytest.approx(75.2138, abs=1e-4)


def test_the_list_of_coco_classes_is_the_official_one(data):
    truth = read_truth(data / "coco/truth-1000.json")
    assert dict(zip(truth.class_ids.tolist(), truth.class_names, strict=True)) == COCO_CLASSES
