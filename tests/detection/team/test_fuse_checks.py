"""The fuse command on files that are incomplete or misread, and the rows and compression of its output."""

import bz2
import csv
import gzip
import json
import lzma
import re
from pathlib import Path

import numpy as np
import pytest

from heterobust_select import fuse_files
from tests.detection.team.mistakes import HEIGHT, MISTAKES, WIDTH, make_team, output

IMAGES = range(1, 61)


def rows_of(member, images=IMAGES, change=lambda *found: found, corners=False, renumber=lambda image: image):
    rows = []
    for image in images:
        boxes, scores, labels = map(np.array, change(*output(member, image)))
        boxes[:, 2:] -= 0 if corners else boxes[:, :2]
        for box, score, label in zip(boxes.tolist(), scores.tolist(), labels.tolist(), strict=True):
            rows.append({"image_id": renumber(image), "category_id": label, "bbox": box, "score": score})
    return rows


@pytest.fixture
def fuse(cli):
    """Fuse the files of a, one for each list of rows, with a sound file of each other member."""
    sizes = [{"id": i, "file_name": f"p{i:03}.jpg", "width": WIDTH, "height": HEIGHT} for i in IMAGES]
    Path("sizes.json").write_text(json.dumps({"images": sizes}))

    def run(folds, *options, team=None, out="out.json"):
        team = team or make_team("ab")
        team.save("team.json")
        files = [("a", fold) for fold in folds] + [(name, rows_of(name)) for name in team.members[1:]]
        for i, (_, rows) in enumerate(files):
            Path(f"{i}.json").write_text(json.dumps(rows))
        inputs = [f"{name}={i}.json" for i, (name, _) in enumerate(files)]
        return cli("fuse", "--team", "team.json", "--out", out, *inputs, *options)

    return run


def notes(result):
    assert result.code == 0, result.err
    return [line for line in result.err.splitlines() if line.startswith("Note")]


def written(image):
    rows = json.loads(Path("out.json").read_text())
    return np.array(sorted([row["score"], *row["bbox"]] for row in rows if row["image_id"] == image))


@pytest.mark.parametrize(
    ("images", "words"),
    [
        (range(1, 31), "30 of the 60 images .* 30 in a row from image 31"),
        (range(7, 61), "6 of the 60 images"),
        ([*range(1, 21), *range(31, 61)], "10 in a row from image 21"),
        (range(1, 61, 2), r"30 of the 60 images .* \(2, 4, 6"),
        ([], "60 of the 60 images"),
    ],
)
def test_a_file_that_lacks_images(fuse, images, words):
    (note,) = notes(fuse([rows_of("a", images)]))
    assert note.startswith("Note: a: ") and re.search(words, note)


def test_sound_files_draw_no_note(fuse):
    assert notes(fuse([rows_of("a", set(IMAGES) - {9, 40})], "--sizes", "sizes.json")) == []


def test_image_ids_that_coincide_by_chance(fuse):
    first, second = notes(fuse([rows_of("a", renumber=lambda image: image + 58)]))
    assert "a: it has no detections on 58 of the 60" in first and "b: " in second
    (note,) = notes(fuse([rows_of("a", renumber=lambda image: image - 1)]))
    assert "of the same images" in note


@pytest.mark.parametrize(
    ("team", "options", "words"),
    [
        ("ab", [], "fit those of 'b' far better as corners"),
        ("ab", ["--sizes", "sizes.json"], "do not fit their image. They look like corners"),
        ("a", [], "look like corners"),
    ],
)
def test_corners_from_a_member_that_gave_width_and_height(fuse, team, options, words):
    (note,) = notes(fuse([rows_of("a", corners=True)], *options, team=make_team(team)))
    assert note.startswith("Note: a: ") and words in note


def test_width_and_height_from_a_member_that_gave_corners(fuse):
    (note,) = notes(fuse([rows_of("a")], team=make_team("ab", box_format="xyxy")))
    assert note.startswith("Note: a: ") and "negative width" in note


@pytest.mark.parametrize("mistake", ["y first", "letterboxed", "percent", "logits", "other numbering"])
def test_a_misread_file_is_named(fuse, mistake):
    change, cause = MISTAKES[mistake]
    (note,) = notes(
        fuse([rows_of("a", change=change, corners=True)], team=make_team("abc", box_format="xyxy"))
    )
    assert note.startswith("Note: a: ") and cause in note


def test_a_misread_fold_is_named(fuse):
    (note,) = notes(fuse([rows_of("a", range(1, 51)), rows_of("a", range(51, 61), corners=True)]))
    assert note.startswith("Note: a (1.json): ") and "corners" in note


@pytest.mark.parametrize("shared", [1, 20, 50])
def test_folds_are_averaged_only_where_they_overlap(fuse, shared):
    first, second = range(1, 31 + shared // 2), range(31 + shared // 2 - shared, 61)
    halved = rows_of("a", second, lambda boxes, scores, labels: (boxes, scores / 2, labels))
    (note,) = notes(fuse([rows_of("a", first), halved], team=make_team("a")))
    assert f"overlap on {shared} of 60" in note
    for image, factor in ((1, 1), (second[0], 0.75), (60, 0.5)):
        strongest = factor * np.sort(output("a", image)[1])[-3:]
        assert written(image)[-3:, 0] == pytest.approx(strongest)


def test_a_fold_that_found_nothing_on_a_faint_image_lowers_its_scores(fuse):
    faint = {"image_id": 99, "category_id": 1, "bbox": [5, 5, 50, 50], "score": 0.2}
    assert notes(fuse([[*rows_of("a"), faint], rows_of("a")], team=make_team("a"))) == []
    assert written(99).tolist() == [[0.1, 5, 5, 50, 50]]


def submission():
    return list(csv.reader(Path("s.csv").read_text().splitlines()))


def test_kaggle_has_a_row_for_every_image_that_an_input_mentions(fuse):
    faint = {"image_id": 99, "category_id": 1, "bbox": [5, 5, 50, 50], "score": 0.2}
    fuse([[*rows_of("a"), faint]], "--threshold", "auto", "--filler", "-1 1 0 0 1 1", out="s.csv")
    assert [row[0] for row in submission()] == ["image_id", *map(str, IMAGES), "99"]
    assert submission()[-1] == ["99", "-1 1 0 0 1 1"]


@pytest.mark.parametrize(
    ("header", "line", "spelling"),
    [
        ("", "{}", "{:04}"),
        ("image_id,PredictionString\n", "{},", "{}.jpg"),
        ("\ufeffpatientId,PredictionString\r\n", "{},0.5 0 0 100 100", "p{:03}"),
    ],
)
def test_ids_give_the_rows_their_order_and_their_spelling(fuse, header, line, spelling):
    ids = [spelling.format(image) for image in range(63, 0, -1)]
    Path("ids.csv").write_text(header + "".join(line.format(image) + "\n" for image in ids), "utf-8")
    options = ["--ids", "ids.csv", "--sizes", "sizes.json", "--format", "kaggle", "--threshold", "auto"]
    said = notes(fuse([rows_of("a")], *options, out="s.csv"))
    assert ["--fields" in note for note in said] == ([True] if "patient" in header else [])
    first, *rows = submission()
    assert first == ["patientId" if "patient" in header else "image_id", "PredictionString"]
    assert [row[0] for row in rows] == ids
    assert [bool(row[1]) for row in rows] == [False] * 3 + [True] * 60
    best = np.array(rows[-1][1].split(), float)[2:6]
    assert np.abs(output("a", 1)[0][:3] - best).max(axis=1).min() < 3


@pytest.mark.parametrize(
    ("sample", "fields", "cause"),
    [
        ("image_id,PredictionString\n{},0.5 0 0 9 9", ["--fields", "score x y w h"], None),
        ("image_id,PredictionString\n{},14 1 0 0 1 1", [], None),
        ("image_id,PredictionString,domain\n{},,x", [], "not the sample's domain"),
        ("image_id,annotations\n{},", [], "not the sample's annotations"),
    ],
)
def test_a_sample_of_another_form_draws_a_note(fuse, sample, fields, cause):
    header, line = sample.split("\n")
    Path("ids.csv").write_text("\n".join([header, *map(line.format, IMAGES)]))
    said = notes(fuse([rows_of("a")], "--ids", "ids.csv", "--format", "kaggle", *fields, out="s.csv"))
    assert [cause in note for note in said] == ([True] if cause else [])


def test_images_beyond_the_ids_are_written_and_noticed(fuse):
    fuse([rows_of("a")])
    with pytest.warns(UserWarning, match="58 images .* that the list of ids"):
        result = fuse_files("team.json", {"a": "0.json", "b": "1.json"}, "s.csv", ids=[70, 1, 2])
    assert result.images == 61 and submission()[-1][0] == "70"


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "library"), [(".gz", gzip), (".bz2", bz2), (".XZ", lzma)])
@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.parquet"])
def test_the_output_is_compressed_as_its_name_says(fuse, name, ending, library):
    assert fuse([rows_of("a")], out=name).code == fuse([rows_of("a")], out=name + ending).code == 0
    assert library.decompress(Path(name + ending).read_bytes()) == Path(name).read_bytes()


@pytest.mark.parametrize("name", ["out.json.zst", "out.csv.zip", "out.tar.gz", "out.json.gz.xz"])
def test_other_archives_are_refused(fuse, name):
    result = fuse([rows_of("a")], "--format", "coco", out=name)
    assert result.code == 2 and ".gz, .bz2, .xz" in result.err and not Path(name).exists()


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "image_id,label,score,x1,y1,x2,y2\n1,cone,0.9,5,5,50,50\n2,,,,,,\n"},
        {"a/1.txt": "cone 0.9 5 5 50 50\n", "a/2.txt": ""},
        {
            "a.json": '{"images": [{"id": 1}, {"id": 2}], "annotations": '
            '[{"image_id": 1, "category_id": 1, "bbox": [5, 5, 45, 45], "score": 0.9}]}'
        },
    ],
)
def test_an_image_that_an_input_lists_as_empty_gets_a_row(cli, files):
    Path("a").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    fuse_files(make_team("a"), {"a": Path(name).parts[0]}, "s.csv", format="kaggle", threshold="auto")
    assert submission()[1:] == [["1", "1 0.9 5.0 5.0 50.0 50.0"], ["2", ""]]
