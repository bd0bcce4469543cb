"""Alignment against a flood fill, and the same segmenter in each of its formats."""

import gzip
import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from heterobust_select.detection.formats.detections import read_detections
from heterobust_select.detection.formats.raw import ReadOptions
from heterobust_select.detection.formats.segmentation import align
from heterobust_select.pool.stored import StoredPool
from tests.helpers.replies import only_map, refused
from tests.helpers.samples import BOXES, LABELS, MAPS, SCORES, TRUTH, npy, png, rle


def flood_fill(scores, image, background, min_pixels):
    _, height, width = scores.shape
    left, found = {(y, x) for y in range(height) for x in range(width)}, []
    labels = scores.argmax(axis=0)
    while left:
        part = [left.pop()]
        for y, x in part:
            for near in [(y + dy, x + dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]:
                if near in left and labels[near] == labels[y, x]:
                    left.remove(near)
                    part.append(near)
        (ys, xs), channel = zip(*part, strict=True), labels[part[0]]
        if channel != background and len(part) >= min_pixels:
            fx, fy = image[0] / width, image[1] / height
            box = (min(xs) * fx, min(ys) * fy, (max(xs) + 1) * fx, (max(ys) + 1) * fy)
            found.append((channel, *box, np.mean([scores[channel][pixel] for pixel in part])))
    return sorted(found)


@pytest.mark.parametrize("seed", range(12))
def test_align_equals_a_flood_fill(seed):
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet(np.ones(4), (17, 23)).transpose(2, 0, 1)
    arguments = (scores, (100, 60), [None, 0, 2][seed % 3], 1 + seed // 2)
    boxes, means, channels = align(*arguments)
    found = sorted(zip(channels, *boxes.T, means, strict=True))
    assert len(found) > 3
    np.testing.assert_allclose(found, flood_fill(*arguments))


@pytest.mark.parametrize("file", MAPS)
def test_every_format_gives_the_same_boxes(add, put, file):
    content, score = MAPS[file]
    names = put("names.txt", "background\nperson\ndog\n")
    result = add(
        f"m={put(file, content)}",
        "--class-names",
        names,
        "--min-pixels",
        5,
        "--ran-on",
        "mentioned",
        truth=put("t.csv", TRUTH),
    )
    assert only_map(result) == pytest.approx(100)
    pool = StoredPool.open("./p")
    found = pool.detections("m")
    assert (
        sorted((found.class_names[c], *box) for c, box in zip(found.label, found.boxes.tolist(), strict=True))
        == BOXES
    )
    assert found.scores == pytest.approx(score, abs=1e-3)
    assert pool.record("m").kind == "segmentation"
    assert pool.known_classes("m").tolist() == [False, True, True]


def test_background_and_minimum_size_are_options(add, put):
    maps, names = put("m", {"7.npy": npy(SCORES)}), put("names.txt", "cup\nperson\ndog\n")

    def detections(*options):
        result = add(maps, "--replace", "--class-names", names, *options, truth=put("t.csv", TRUTH))
        assert result.json["models"][0]["images"] == 1
        return result.json["models"][0]["detections"]

    assert detections("--min-pixels", 1) == 5
    assert detections("--min-pixels", 1, "--background", "dog") == 3
    assert detections("--min-pixels", 100, "--background", 0) == 2
    assert detections("--background", "none") == 1


@pytest.mark.parametrize("seed", range(8))
def test_instance_masks_give_the_boxes_that_pycocotools_gives(put, seed):
    rng = np.random.default_rng(seed)
    masks = [
        rle(
            np.pad(
                rng.random((40, 50)) < rng.uniform(0.01, 0.9),
                rng.integers(0, 2) * np.array([[3, 97], [60, 0]]),
            )
        )
        for _ in range(6)
    ]
    rows = [{"image_id": m["size"][0], "category_id": 1, "segmentation": m, "score": 0.5} for m in masks]
    values = read_detections(put("m.json", rows), ReadOptions(), ["a"]).values
    assert (
        np.hstack([values[:, :2], values[:, 2:] - values[:, :2]]).tolist() == coco_mask.toBbox(masks).tolist()
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"7.npy": npy(np.array([{}]))}, ["7.npy", "not a usable array"]),
        ({"7.npy": npy(SCORES * np.nan)}, ["7.npy", "NaN"]),
        ({"7.npy": npy(np.ones(5))}, ["7.npy", "shape"]),
        ({"7.npy": npy(SCORES), "8.npy": npy(SCORES[:2])}, ["8.npy", "channels"]),
        ({"7.png": png(np.dstack([LABELS, LABELS * 2, LABELS]))}, ["7.png", "colour"]),
    ],
)
def test_refusals(add, put, files, words):
    refused(add(put("m", files)), *words)


def test_real_score_maps_give_the_published_boxes(add, data):
    coco = data / "coco"
    add(
        f"m={coco}/score-maps",
        "--class-names",
        coco / "score-map-classes.txt",
        truth=coco / "truth-1000.json",
    )
    pool = StoredPool.open("./p")
    found, images = pool.detections("m"), pool.coverage("m")
    label = pool.truth.class_ids[pool.truth.locate(found)[1]]
    image = np.array(found.image_ids, int)[found.image]
    ours = sorted(zip(image, label, *found.boxes[:, :2].T, *found.sizes.T, found.scores, strict=True))
    published = json.loads(gzip.decompress((coco / "zoo/deeplabv3_mnv2.json.gz").read_bytes()))
    theirs = sorted(
        (r["image_id"], r["category_id"], *r["bbox"], r["score"])
        for r in published
        if str(r["image_id"]) in images
    )
    assert (len(images), len(ours), pool.known_classes("m").sum()) == (30, len(theirs), 20)
    assert (np.abs(np.subtract(ours, theirs)).max(axis=0) <= [0, 0, *[0.00501] * 4, 0.0000501]).all()
