"""Damaged and oversized input gives a clear error, or a result that only the damaged rows have left."""

import gzip
import io
import json
import random
import re
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from heterobust_select.data.errors import InputError
from heterobust_select.detection.formats.detections import read_detections
from heterobust_select.detection.formats.image_sizes import read_image_sizes
from heterobust_select.detection.formats.raw import ImageSizes, ReadOptions
from heterobust_select.detection.formats.truth import read_truth
from heterobust_select.detection.importing.agreement import Context
from heterobust_select.detection.importing.infer import infer_reading
from heterobust_select.files import archives as sources
from heterobust_select.files import metadata as lists
from heterobust_select.files.metadata import read_class_names
from tests.helpers import scene
from tests.helpers.replies import refused
from tests.helpers.samples import DETECTIONS, LABELS, MAPS, TRUTHS, npy, parquet, png

ROUNDS = 40
FEW = scene.results()[:6]
TOKEN = re.compile(rb'"[^"]*"|-?[0-9.]+|[A-Za-z_]+')
INTRUDERS = (
    *(b"NaN", b"-Infinity", b"1e999", b"1e300", b"9" * 400, b"-1", b"0", b"null", b"true", b"[]", b"{}"),
    *(b'""', b'"x"', b'"\\ud800"', b"", b"\0", b"\xff", b"\n", b",", b'"', b"<", b"&a;", b"[[1]]", b"1,5"),
)


def damage(content, rng):
    at, tokens = rng.randrange(len(content)), list(TOKEN.finditer(content[:3000]))
    kind = rng.randrange(8)
    if kind == 0:
        return content[:at]
    if kind == 1:
        return content[:at] + content[at + rng.randint(1, 40) :]
    if kind == 2:
        return content[:at] + content[rng.randrange(len(content)) :]
    if kind < 5 or not tokens:
        at = rng.choice([at, at % 200, len(content) - 1 - at % 200]) % len(content)
        return content[:at] + rng.randbytes(1) + content[at + 1 :]
    token = rng.choice(tokens)
    return content[: token.start()] + rng.choice(INTRUDERS) + content[token.end() :]


def shared_start(a, b):
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def rows_touched(sound, damaged):
    """At most how many lines or JSON records the damage reached."""
    start = shared_start(sound, damaged)
    end = len(sound) - shared_start(sound[start:][::-1], damaged[start:][::-1])
    return 2 + max(sound.count(mark, start, end) for mark in (b"\n", b"}"))


def survive(put, file, content, read, misread=lambda *_: False):
    """Read damaged copies. In a folder, one file is damaged at a time."""
    rng, errors = random.Random(file), 0
    path = put(file, content)
    expected = read(path)
    for _ in range(ROUNDS):
        target = rng.choice(sorted(p for p in path.rglob("*") if p.is_file())) if path.is_dir() else path
        sound = target.read_bytes()
        target.write_bytes(damaged := damage(sound, rng))
        try:
            found = read(path)
        except InputError as error:
            assert file in str(error)
            errors += 1
        else:
            assert not misread(expected, found, rows_touched(sound, damaged))
        target.write_bytes(sound)
    assert errors > 0


#: Formats with a checksum, where any damage that matters is refused.
CHECKSUMMED = ("gzipped.json.gz", "zipped.zip", "devkit.tar.gz", "bytes", "grey")
#: Binary formats without one, where a changed byte can reach any number of rows unseen.
UNCHECKED = ("columns.parquet", "lists.parquet", "probabilities")
OUTPUTS = {
    **{
        key: DETECTIONS[key]
        for key in ("gzipped.json.gz", "zipped.zip", "tarred.tar", "lines.jsonl", "utf-16.tsv")
    },
    **{
        key: DETECTIONS[key] for key in ("columns.parquet", "lists.parquet", "bbox.csv", "decimal-commas.csv")
    },
    **{key: DETECTIONS[key] for key in ("yolo", "text", "devkit-bare", "devkit.tar.gz", "wbf.csv")},
    **{key: lambda key=key: MAPS[key][0] for key in ("probabilities", "bytes", "grey", "rle.json")},
    "coco.json": lambda: FEW,
    "annotations.json": lambda: {
        "images": scene.truth()["images"][:2],
        "categories": [{"id": 1}],
        "annotations": FEW,
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("file", OUTPUTS)
def test_damaged_detections(put, file):
    truth, options = read_truth(put("t.json", scene.truth())), ReadOptions(min_pixels=5)

    def read(path):
        notices = []
        rows = read_detections(path, options, truth.class_names)
        found = infer_reading(rows, Context(truth, options, ImageSizes(), None, notices.append)).detections
        columns = (*truth.locate(found), found.scores, *found.boxes.T)
        return set(zip(*columns, strict=True)), set(notices)

    def misread(expected, found, touched):
        lost = len(expected[0] - found[0])
        if file in CHECKSUMMED:
            return found != expected
        return file not in UNCHECKED and lost > touched and found[1] <= expected[1]

    survive(put, file, OUTPUTS[file](), read, misread)


SMALL_COCO = {
    "images": scene.truth()["images"][:3],
    "categories": [{"id": i, "name": scene.NAMES[i]} for i in scene.USED],
    "annotations": scene.truth()["annotations"][:3],
}
OTHERS = {
    **{key: (TRUTHS[key](), read_truth) for key in ("table.csv", "table.parquet", "official.zip")},
    "truth.json": (SMALL_COCO, read_truth),
    "voc.xml": ('<?xml version="1.0" encoding="utf-8"?>' + scene.voc_xml(146), read_truth),
    "yolo": (
        {
            "data.yaml": "val: images\nnames:\n  0: a\n",
            "labels/1.txt": "0 .5 .5 .1 .1\n",
            "images/1.jpg": scene.picture((8, 8)),
        },
        read_truth,
    ),
    "ids.json": ([1, "2", 3], lists.read_ids),
    "costs.csv": ("model,cost\na,1\nb,2.5\n", lists.read_costs),
    "groups.csv": ("image_id,group\n1,a\n2,b\n", lists.read_groups),
    "oracle.csv": ("id,a,b\n1,0,1\n2,1,1\n", lists.read_oracle),
    "names.yaml": ("names:\n  0: a\n  1: b\n", read_class_names),
    "names.json": ({"id2label": {"0": "a", "1": "b"}}, read_class_names),
    "sizes.csv": ("image_id,width,height\n1,640,480\n", read_image_sizes),
    "sizes.json": (SMALL_COCO, read_image_sizes),
}


@pytest.mark.slow
@pytest.mark.parametrize("file", OTHERS)
def test_damaged_truth_and_lists(put, file):
    survive(put, file, *OTHERS[file])


def third(**fields):
    return [*FEW[:2], {key: value for key, value in (FEW[2] | fields).items() if value is not ...}]


HEADER = "image_id,label,score,x1,y1,x2,y2\n139,dog,0.5,1,2,30,40\n\n"


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("m.json", third(score=float("nan")), ["row 3", "score", "NaN"]),
        ("m.json", third(bbox=[1, 2, float("inf"), 4]), ["row 3", "bbox", "infinity"]),
        ("m.json", third(score=...), ["row 3", "missing", "score"]),
        ("m.json", third(bbox=[1, 2, 3]), ["row 3", "bbox"]),
        ("m.json", third(image_id=None), ["row 3", "image_id"]),
        ("m.json", third(category_id="n/a"), ["row 3", "n/a"]),
        ("m.json", json.dumps(FEW, indent=1)[:200], ["line", "cut short"]),
        ("m.jsonl", "\n".join(map(json.dumps, third(bbox=...))), ["row 3", "bbox"]),
        ("m.jsonl", "\n".join(map(json.dumps, FEW))[:-5], ["line 6", "cut short"]),
        ("m.json", "", ["cut short"]),
        ("m.json.gz", gzip.compress(scene.as_bytes(FEW))[:-9], ["cut short"]),
        ("m.tar", scene.tarred(scene.yolo())[:4096], ["cut short"]),
        ("m.csv", HEADER + "139,dog,nan,1,2,3,4\n", ["line 4", "score", "NaN"]),
        ("m.csv", "Title\n" + HEADER[:-1] + "139,dog,0.5,1,x,3,4\n", ["line 4", "y1", "'x'"]),
        ("m.csv", HEADER + "139,dog,0.5,1,,3,4\n", ["line 4", "y1", "missing"]),
        ("m.csv", HEADER + "139,,0.5,1,2,3,4\n", ["line 4", "label", "missing"]),
        ("m.csv", HEADER + "139,dog,0.5,1,2", ["line 4", "cut short"]),
        ("m.csv", HEADER + '139,dog,0.5,"1,5",2,3,4', ["line 4", "x1", "decimal mark"]),
        ("m.csv", 'image,label,score,x,y,w,h\n139,dog,1,"1,234",2,3,4', ["line 2", "two ways"]),
        ("m.csv", "a,b\n1,2\n", ["header", "a, b"]),
        ("m.parquet", parquet(pa.Table.from_pylist(third(score=None))), ["row 3", "score"]),
        ("m", {"139.txt": "0 .5 .5 .1 .1\n"}, ["139.txt", "line 1", "save_conf"]),
        ("m", {"139.txt": "0 .5 .5 .1 .1 .9\n0 .5 .5 .1 inf .9\n"}, ["139.txt", "line 2"]),
        ("m.pkl", b"\x80\x04N.", ["pickle"]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_a_refusal_names_the_place(add, put, file, content, words):
    refused(add(put(file, content)), file, *words)


def test_xml_entities_are_never_resolved(add, put):
    secret = put("secret.txt", "dog")
    xml = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]>' + scene.voc_xml(146, "&e;")
    for encoding in ("utf-8", "utf-16"):
        refused(add(truth=put("t.xml", xml.encode(encoding))), "t.xml", "entities")


BIG = 12_000_000


def npz(values):
    stream = io.BytesIO()
    np.savez_compressed(stream, scores=values)
    return stream.getvalue()


OVERSIZED = {
    "m.json": lambda: b" " * BIG,
    "m.json.gz": lambda: gzip.compress(b" " * BIG, 1),
    "m.zip": lambda: scene.zipped({"m.json": b" " * BIG}),
    "m.tar.gz": lambda: gzip.compress(scene.tarred({"m.json": b" " * BIG}), 1),
    "many.zip": lambda: scene.zipped({f"{i}.txt": b" " * (BIG // 200) for i in range(200)}),
    "m.parquet": lambda: parquet(pa.table({"score": np.zeros(BIG // 8)})),
    "7.npz": lambda: npz(np.zeros((3, 2000, 2000), np.uint8)),
    "7.png": lambda: png(np.zeros((3000, 4000), np.uint8)),
    "rle.json": lambda: [
        {"image_id": 1, "category_id": 1, "segmentation": {"size": [3000, 4000], "counts": [BIG]}}
    ],
}


@pytest.mark.parametrize("file", OVERSIZED)
def test_input_past_the_size_limit_is_refused_without_being_held(put, monkeypatch, file):
    read_detections(put("warm.png", png(LABELS)), ReadOptions(), [])  # so that imports are not counted
    path = put(file, OVERSIZED[file]())
    monkeypatch.setenv("HETEROBUST_MAX_BYTES", "200000")
    arrow = pa.proxy_memory_pool(before := pa.default_memory_pool())
    KEPT_POOLS.append(arrow)
    pa.set_memory_pool(arrow)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="HETEROBUST_MAX_BYTES"):
            read_detections(path, ReadOptions(), [])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(before)
    assert peak + arrow.max_memory() < BIG / 5


#: An Arrow memory pool must outlive every buffer that came from it.
KEPT_POOLS = []


def test_a_long_stream_is_measured_before_it_is_held(put, monkeypatch):
    path = put("m.gz", gzip.compress(b"x" * BIG, 1))
    monkeypatch.setattr(sources, "_HELD_UNMEASURED", 1000)
    assert sources.read_file(path).content == b"x" * BIG
    monkeypatch.setenv("HETEROBUST_MAX_BYTES", str(BIG - 1))
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        sources.read_file(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < BIG / 2


def test_an_array_header_cannot_claim_memory(add, put):
    refused(
        add(put("7.npy", npy(np.zeros((2, 3, 4))).replace(b"(2, 3, 4), }      ", b"(9999,9999,9999),}"))),
        "7.npy",
    )


def test_the_other_limits(add, put, monkeypatch):
    refused(add(put("deep.json", "[" * 100_000)), "64 levels", "HETEROBUST_MAX_JSON_DEPTH")
    assert add(put("brackets.json", scene.changed(note=lambda r: '\\"' + "[" * 99))).code == 0
    monkeypatch.setenv("HETEROBUST_MAX_JSON_DEPTH", "4")
    assert add("brackets.json", "--replace").code == 0
    refused(add(put("nested.json", scene.changed(note=lambda r: [[[1]]]))), "4 levels")
    monkeypatch.setenv("HETEROBUST_MAX_BOXES_PER_IMAGE", "4")
    refused(add(put("m.json", scene.results())), "m.json", "image", "HETEROBUST_MAX_BOXES_PER_IMAGE")
    monkeypatch.setenv("HETEROBUST_MAX_MODELS", "2")
    refused(add("a=m.json", "b=m.json"), "HETEROBUST_MAX_MODELS")
