"""What is decided about a file is right, is said, is recorded, and can be overridden."""

import random

import pytest

from heterobust_select.pool.stored import StoredPool
from tests.helpers import scene
from tests.helpers.replies import only_map, refused
from tests.helpers.scene import NAMES, POSITION, changed, corners, results

FROM_0 = changed(category_id=lambda r: POSITION[r["category_id"]])


def reading(model="m", condition="clean"):
    return StoredPool.open("./p").predictions_record(model, condition).reading


def test_a_clean_file_gets_no_notice(add, put):
    result = add(put("m.json", results()))
    assert result.code == 0 and "Note" not in result.err


def test_the_numbering_is_said_and_recorded_in_full(add, put):
    assert "numbered 0-79" in add(put("m.json", FROM_0)).err
    assert reading().labels == {str(i): name for i, name in enumerate(NAMES.values())}


def test_layout_units_and_scores_are_said_and_recorded(add, put):
    rows = changed(bbox=lambda r: scene.shares(r, corners(r)), score=lambda r: 100 * r["score"])
    said = add(put("m.json", rows)).err
    assert "corners" in said and "in 0-1" in said and "0-100" in said
    assert (reading().box_format, reading().normalized, reading().score_scale) == ("xyxy", True, 100)
    assert reading().min_score == pytest.approx(min(row["score"] for row in results()))


@pytest.mark.parametrize(
    ("flag", "value", "rows"), [("--labels", "ids-1", results()), ("--box-format", "xyxy", results())]
)
def test_a_flag_overrules_the_evidence_and_the_low_map_is_noticed(add, put, flag, value, rows):
    result = add(put("m.json", rows), flag, value)
    assert only_map(result) < 1 and "near zero" in result.err and "--class-names" in result.err


@pytest.mark.parametrize("seed", range(5))
def test_noise_keeps_the_plain_reading(add, put, seed):
    rng = random.Random(seed)
    rows = changed(
        results() * 5,
        bbox=lambda r: [rng.uniform(0, 200) for _ in range(4)],
        category_id=lambda r: rng.choice(list(NAMES)),
    )
    assert "near zero" in add(put("m.json", rows)).err
    assert (reading().box_format, reading().numbering) == ("xywh", "the truth's class ids")


@pytest.mark.parametrize("shift", [-1, 1])
def test_labels_shifted_against_custom_truth(add, put, shift):
    number = {class_id: i for i, class_id in enumerate(scene.USED, 1)}
    truth = scene.truth()
    truth["categories"] = [{"id": i, "name": f"part {i}"} for i in number.values()]
    truth["annotations"] = changed(truth["annotations"], category_id=lambda r: number[r["category_id"]])
    rows = changed(category_id=lambda r: number[r["category_id"]] + shift)
    assert only_map(add(put("m.json", rows), truth=put("t.json", truth))) == pytest.approx(scene.expected())


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("file", ["names.txt", "names.json", "data.yaml"])
def test_own_class_list(add, put, file, first):
    names = [NAMES[class_id] for class_id in scene.USED[::-1]] + ["unicorn"]
    content = {"names.txt": "\n".join(names), "names.json": {"id2label": dict(enumerate(names))}}
    rows = changed(category_id=lambda r: names.index(scene.name(r)) + first)
    rows.append(rows[0] | {"category_id": names.index("unicorn") + first})
    result = add(put("m.json", rows), "--class-names", put(file, content.get(file, f"names: {names}")))
    assert only_map(result) == pytest.approx(scene.expected())
    assert "lacks 1 of its classes (unicorn)" in result.err
    assert StoredPool.open("./p").known_classes("m").sum() == len(scene.USED)


def test_a_partly_different_order_is_noticed(add, put):
    swapped = changed(category_id=lambda r: {4: 18, 18: 4}.get(r["category_id"], r["category_id"]))
    result = add(put("m.json", swapped))
    assert only_map(result) > 10
    assert "18 is read as 'dog' but lies on 'motorcycle'" in result.err and "--class-names" in result.err


def test_classes_the_truth_lacks_count_once_it_has_them(add, put):
    few = scene.truth()
    few["categories"] = [c for c in few["categories"] if c["id"] in (1, 18)]
    few["annotations"] = [a for a in few["annotations"] if a["category_id"] in (1, 18)]
    result = add(put("m.json", FROM_0), truth=put("few.json", few))
    assert only_map(result) == pytest.approx(scene.official_map(results(), labelled=few))
    assert only_map(add()) == pytest.approx(scene.expected())


def test_too_little_evidence_keeps_the_plain_reading_and_names_the_flag(add, put):
    rows = changed(scene.truth()["annotations"][:2], bbox=corners, score=lambda r: 0.05)
    assert "--box-format xyxy" in add(put("m.json", rows)).err
    assert reading().box_format == "xywh"


def test_stems_that_are_other_images_ids(add, put):
    ids = list(scene.SIZES)
    other = dict(zip(ids, ids[1:] + ids[:1], strict=True))
    truth = scene.truth()
    truth["images"] = changed(truth["images"], id=lambda r: other[r["id"]])
    truth["annotations"] = changed(truth["annotations"], image_id=lambda r: other[r["image_id"]])
    result = add(put("m.json", results()), truth=put("t.json", truth))
    assert only_map(result) == pytest.approx(scene.expected()) and "as a file name" in result.err


def test_an_attacked_run_is_read_as_its_clean_one(add, cli, put):
    def odd(rows):
        return changed(
            rows,
            category_id=lambda r: POSITION[r["category_id"]] + 1,
            bbox=corners,
            score=lambda r: 100 * r["score"],
        )

    add(put("m.json", odd(results())))
    blind = changed(results()[-30:], score=lambda r: r["score"] / 100)
    result = cli("import", "--pool", "./p", "--condition", "fog", f"m={put('fog.json', odd(blind))}")
    assert result.code == 0 and "near zero" not in result.err
    attacked = reading(condition="fog")
    assert (attacked.labels, attacked.box_format, attacked.score_scale) == (reading().labels, "xyxy", 100)


def test_images_that_would_collide_are_refused(add, put):
    rows = [results()[0] | {"image_id": f"{folder}/139.jpg"} for folder in ("day", "night")]
    refused(add(put("m.json", rows)), "day/139.jpg", "night/139.jpg", "collide")


def test_an_id_that_fits_two_images_is_refused(add, put):
    truth = put("t.csv", "image,label,x,y,w,h\na/1.jpg,cat,9,9,9,9\nb/1.jpg,cat,9,9,9,9\n")
    refused(
        add(put("m.csv", "image,label,score,x,y,w,h\n1,cat,0.5,9,9,9,9\n"), truth=truth), "'1' fits several"
    )


def test_a_table_without_classes_needs_truth_of_one_class(add, put):
    rows = put("m.csv", "image,score,x,y,w,h\n146,0.5,9,9,9,9\n")
    refused(add(rows), "m.csv", "label")
    assert only_map(
        add(rows, truth=put("t.csv", "image,label,x,y,w,h\n146,wheat,9,9,9,9\n"))
    ) == pytest.approx(100)


def test_shares_of_images_without_truth_need_their_sizes(add, put):
    rows = changed(bbox=lambda r: scene.shares(r, r["bbox"]))
    file = put("m.json", [*rows, rows[0] | {"image_id": 5, "bbox": [0.5, 0.5, 0.25, 0.25]}])
    assert "left out 1 image" in add(file).err
    add(file, "--replace", "--sizes", put("images", {"5.png": scene.picture((40, 80), "PNG")}))
    assert StoredPool.open("./p").detections("m").boxes[-1].tolist() == [20, 40, 30, 60]
