"""Tables under any headings, files that look like another format, and notices that stay with a model."""

import json

import pandas as pd
import pytest

from heterobust_select import InputError, Pool, describe_pool, import_files, run_model, select_team
from heterobust_select.data.progress import SILENT
from heterobust_select.files.arguments import settings_of
from tests.helpers import scene
from tests.helpers.replies import only_map, refused, right, said
from tests.helpers.scene import POSITION, corners, name, results, shares, table, text_files

OWN = "patientId,finding,p,a,b,c,d"
COLUMNS = "image=patientId,label=finding,score=p,x1=a,y1=b,x2=c,y2=d"


def own_rows():
    return [
        dict(zip(OWN.split(","), [r["image_id"], name(r), r["score"], *corners(r)], strict=True))
        for r in results()
    ]


@pytest.mark.parametrize("file", ["m.csv", "m.txt", "m.json", "m.parquet"])
def test_columns_get_any_table_in_and_the_team_file_remembers_them(add, cli, put, file):
    contents = {"m.json": own_rows(), "m.parquet": pd.DataFrame(own_rows()).to_parquet()}
    put(file, contents.get(file, table(OWN)))
    assert add(file).code == 2
    assert right(add(file, "--columns", COLUMNS))
    assert right(add(file, "--condition", "blur"))
    assert add(put("other.json", results(2))).code == 0
    select_team("./p", tune=False, fusion="wbf", progress=SILENT).team.save("team.json")
    for out, given in (("own.json", file), ("usual.json", put("usual.csv", table()))):
        assert cli("fuse", "--team", "team.json", f"m={given}", "other.json", "--out", out).code == 0
    assert pd.read_json("own.json").equals(pd.read_json("usual.json"))


@pytest.mark.parametrize("missing", ["image", "label", "score", "x1"])
def test_every_refusal_about_a_column_names_the_flag(add, put, missing):
    others = ",".join(part for part in COLUMNS.split(",") if not part.startswith(missing))
    refused(add(put("m.csv", table(OWN)), "--columns", others), f"--columns {missing}=")


def test_named_columns_win_over_the_usual_ones(add, put):
    header = "image_id,label,score,xmin,ymin,xmax,ymax,uid,finding,p,px,py,pw,ph"
    content = table(
        header, lambda r: [1, "cat", 1, 0, 0, 9, 9, r["image_id"], name(r), r["score"], *r["bbox"]]
    )
    assert right(
        add(put("m.csv", content), "--columns", "image=uid,label=finding,score=p,x=px,y=py,w=pw,h=ph")
    )


def test_columns_serve_the_truth_too(add, put):
    cells = lambda r: [r["image_id"], name(r), *corners(r)]  # noqa: E731
    truth = put("t.csv", table("patientId,finding,a,b,c,d", cells, scene.truth()["annotations"]))
    expected = scene.official_map(results(), list(scene.SIZES)[1:])
    assert only_map(add(put("m.csv", table(OWN)), "--columns", COLUMNS, truth=truth)) == pytest.approx(
        expected
    )


def test_a_group_tells_equal_frames_apart_and_is_not_kept(add, put):
    truth = put("t.csv", "site,no,label,x1,y1,x2,y2\nA,1,a,0,0,9,9\nB,1,a,0,0,9,9\n")
    imported = add("--columns", "image=no,group=site", truth=truth)
    assert imported.json["images"] == 2 and said(imported, "--groups")


def test_columns_get_a_groups_file_in(add, cli, put):
    assert add(put("a.json", results(1)), put("b.json", results(2))).code == 0
    sites = {image: f"s{i % 4}" for i, image in enumerate(scene.SIZES)}
    groups = put("g.csv", "uid,fold,site\n" + "".join(f"{image},0,{site}\n" for image, site in sites.items()))
    search = (
        "--pool",
        "./p",
        "--holdout",
        "0.25",
        "--no-tune",
        "--fusion",
        "wbf",
        "--groups",
        groups,
        "--json",
    )
    refused(cli(*search), "--columns image=NAME,group=NAME")
    held_out = cli(*search, "--columns", "image=uid,group=site").json["holdout_ids"]
    assert (len(held_out), len({sites[int(image)] for image in held_out})) == (6, 1)
    with pytest.raises(InputError, match="--groups"):
        settings_of({"columns": "group=site"})


@pytest.mark.parametrize("file", ["m.json", "m.parquet"])
def test_a_row_may_hold_all_boxes_of_an_image(add, put, file):
    rows = [{"image_id": 1, "boxes": [], "scores": [], "labels": []}]
    for image in scene.SIZES:
        own = [r for r in results() if r["image_id"] == image]
        lists = {"boxes": list(map(corners, own)), "scores": [r["score"] for r in own]}
        rows.append({"image_id": image, **lists, "labels": [r["category_id"] for r in own]})
    imported = add(put(file, rows if file == "m.json" else pd.DataFrame(rows).to_parquet()))
    assert right(imported) and not said(imported, "boxes are read as")


@pytest.mark.parametrize("pattern", ["run3-{}-final.txt", "{}_results.txt", "v2.{}.val.txt"])
def test_a_devkit_file_may_have_its_class_anywhere_in_its_name(add, put, pattern):
    files = text_files(lambda r: pattern.format(name(r)), lambda r: [r["image_id"], r["score"], *corners(r)])
    assert right(add(put("m", files)))


def test_images_named_after_classes_are_no_devkit_files(add, put):
    truth = put("t.csv", "image_id,label,x1,y1,x2,y2\ncat_1,cat,.1,.1,.3,.3\ndog_1,dog,.1,.1,.3,.3\n")
    files = {"cat_1.txt": "0 0.2 0.2 0.2 0.2 0.9\n", "dog_1.txt": "1 0.2 0.2 0.2 0.2 0.9\n"}
    assert only_map(add(put("m", files), truth=truth)) == pytest.approx(100)


def test_few_boxes_that_cannot_be_corners_are_read_as_the_truths_are(add, put):
    truth = put("truth", {f"v{i}.txt": f"crate {90 + i} 100 30 40\n" for i in range(5)})
    found = put("m", {f"v{i}.txt": f"crate 0.{9 - i} {90 + i + 50 * (i > 0)} 100 30 40\n" for i in range(5)})
    assert only_map(add(found, truth=truth)) == pytest.approx(100 * 21 / 101)


def test_wider_faces_text_is_told_to_be_converted(add, put):
    result = add(put("m", {"street/139.txt": "139\n2\n1 2 30 40 0.9\n5 6 30 40 0.8\n"}))
    refused(result, "format is not known", "Convert it to a table")
    assert "save_conf" not in result.err


def test_a_notice_about_rotated_boxes_stays_with_the_model_and_the_truth(add, put):
    def points(row):
        x1, y1, x2, y2 = shares(row, corners(row))
        return [POSITION[row["category_id"]], x1, y1, x2, y1, x2, y2, x1, y2]

    imported = add(put("obb", scene.per_image(lambda r: [*points(r), r["score"]])), put("b.json", results(2)))
    (notice,) = (text for text in imported.json["notices"] if "upright" in text)
    assert notice in describe_pool("./p").problems
    assert notice in select_team("./p", tune=False, fusion="wbf", progress=SILENT).details.warnings
    pool = Pool.create(None, put("labels", scene.per_image(points)), progress=SILENT)
    assert ["upright" in text for text in describe_pool(pool).problems] == [True]


def test_a_notice_that_a_new_truth_settles_does_not_stay(add, put):
    other = put("t.csv", "image_id,label,x1,y1,x2,y2\nx,person,0,0,9,9\n")
    assert said(add(put("m.csv", table()), truth=other), "none of its images")
    assert right(add())
    assert not any("none of its images" in text for text in describe_pool("./p").problems)


def test_class_ids_that_differ_only_in_zeros_are_not_merged_without_a_word(add, put):
    truth = put("t.csv", "image_id,label,x1,y1,x2,y2\n1,01,0,0,9,9\n2,1,0,0,9,9\n")
    assert said(add(truth=truth), "01 and 1")


def test_the_truth_as_a_model_is_too_good(add, put):
    rows = scene.changed(scene.truth()["annotations"], score=lambda r: r["id"] / 100)
    assert said(add(put("m.json", rows)), "nearly perfect (100.00)")
    assert any("nearly perfect" in text for text in describe_pool("./p").problems)


def test_run_repeats_what_was_said_of_the_pools_other_models(scenes, put):
    image = json.loads(scenes.truth.read_text())["images"][0]["id"]
    content = f"image_id,label,score,x1,y1,x2,y2,x3,y3,x4,y4\n{image},1,0.05,0,5,5,0,10,5,5,10\n"
    import_files(scenes.pool, scenes.truth, [put("obb.csv", content)], progress=SILENT)
    with pytest.warns(UserWarning, match="obb: masks, polygons and rotated boxes"):
        run_model(scenes.pool, "a", f"{scenes.code}:Shaky", images=scenes.images)
