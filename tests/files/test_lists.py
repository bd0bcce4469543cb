"""The small files beside the boxes."""

import re

import pytest
from PIL import Image

from heterobust_select.data.errors import InputError
from heterobust_select.detection.formats.image_sizes import read_image_sizes
from heterobust_select.detection.formats.truth import read_truth
from heterobust_select.files import metadata as lists
from heterobust_select.files.metadata import read_class_names
from heterobust_select.files.text import parse_numbers
from tests.helpers import scene


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("a.txt", "\ufeff# val\r\n139\r\n\r\n my image.jpg \r\n"),
        ("a.json", [139, "my image.jpg"]),
        ("a.json", {"images": [{"id": 139}, {"id": "my image.jpg"}]}),
        ("a.csv", "fold,image_id\n0,139\n0,my image.jpg\n"),
        ("a.csv", "image_id\n139\nmy image.jpg\n"),
    ],
)
def test_ids(put, file, content):
    assert lists.read_ids(put(file, content)) == ["139", "my image.jpg"]


@pytest.mark.parametrize(
    "content",
    [
        "model,cost\nyolo n,1.5\n=b,1200\n",
        "yolo n,1.5\n=b,1200\n",
        "Timings\n\nModel;Latency (ms);GPU\nyolo n;1,5;x\n'=b;1.200;x\n",
        'name,gflops\nyolo n,1.5\n=b,"1,200"\n',
    ],
)
def test_costs(put, content):
    assert lists.read_costs(put("c.csv", content)) == {"yolo n": 1.5, "=b": 1200}


def test_groups(put):
    assert lists.read_groups(put("g.csv", "patient,x,image_id\nA,0,1\nB,0,2\n")) == {"1": "A", "2": "B"}


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1,0\n1,1\n0,0\n",
        ",a,b\n0,True,False\n1,True,True\n2,False,False\n",
        "a;id;b\n1,0;x;0\n1;y;1\n0;z;0\n",
    ],
)
def test_oracle(put, content):
    names, right = lists.read_oracle(put("o.csv", content))
    assert (names, right.tolist()) == (["a", "b"], [[True, True, False], [False, True, False]])


@pytest.mark.parametrize(
    ("read", "content", "words"),
    [
        (lists.read_costs, "model,cost\na,1\nb,fast\n", "line 3.*'fast'"),
        (lists.read_costs, "model,cost\na,-1\n", "line 2.*at least 0"),
        (lists.read_costs, "model,cost\na,1\na,2\n", "line 3.*twice"),
        (lists.read_groups, "image_id,group\n1,\n", "line 2.*missing"),
        (lists.read_oracle, "a,b\n1,0\n1,2\n", "line 3, column 'b'.*neither"),
        (lists.read_oracle, "1,0\n1,1\n", "first row"),
        (lists.read_ids, "\n", "no images"),
    ],
)
def test_refusals(put, read, content, words):
    with pytest.raises(InputError, match=words):
        read(put("f.csv", content))


@pytest.mark.parametrize(
    "cells", [("1,234.5", "-0.5"), ("1.234,5", "\u22120,5"), ("1 234,5", "-5e-1"), ("1'234.5", "-.5")]
)
def test_numbers(cells):
    assert parse_numbers(cells, str).tolist() == [1234.5, -0.5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Käfer", "ÄÖÜ", "25€", "“µm”"])
def test_short_text_in_any_encoding_keeps_its_letters(put, encoding, name):
    assert read_class_names(put("names.txt", f"{name}\n".encode(encoding))) == {0: name}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_byte_order_mark(put, encoding):
    assert lists.read_costs(put("c.csv", "model,cost\nKäfer,1\n".encode(encoding))) == {"Käfer": 1}


@pytest.mark.parametrize(("encoding", "name"), [("GBK", "猫"), ("ISO-8859-2", "żubr"), ("UTF-16", "猫")])
def test_xml_is_read_in_the_encoding_it_declares(put, encoding, name):
    xml = re.sub("<name>.*?</name>", f"<name>{name}</name>", scene.voc_xml(146))
    content = f'<?xml version="1.0" encoding="{encoding}"?>{xml}'.encode(encoding)
    assert read_truth(put("146.xml", content)).class_names == [name]


def test_sizes_follow_exif(put):
    exif = Image.Exif()
    exif[0x0112] = 6
    folder = put("images", {"a.jpg": scene.picture((30, 20)), "b.jpg": scene.picture((30, 20), exif=exif)})
    assert read_image_sizes(folder).sizes == {"a.jpg": (30, 20), "b.jpg": (20, 30)}


def test_truth_keeps_crowds_and_difficult_objects(put):
    truth = read_truth(
        put(
            "t.csv",
            "image,label,x,y,w,h,iscrowd,difficult\n1,b,9,9,9,9,1,0\n1,a,9,9,9,9,0,true\n1,a,9,9,9,9,,\n",
        )
    )
    assert (truth.crowd.tolist(), truth.difficult.tolist()) == ([True, False, False], [False, True, False])
    assert (truth.class_ids.tolist(), truth.class_names) == ([1, 2], ["a", "b"])


def test_a_place_inside_an_archive(put):
    archive = put("all.zip", scene.zipped({"a/train.json": {}, "a/val.json": scene.truth()}))
    with pytest.raises(InputError, match="several annotation files"):
        read_truth(archive)
    assert len(read_truth(archive / "a/val.json").image_ids) == len(scene.SIZES)
