"""``download``, against a server on loopback. No test may reach any other address."""

import errno
import hashlib
import io
import json
import os
import shutil
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from heterobust_select import InputError, Pool, download_truth, import_files
from heterobust_select.data.progress import Progress
from heterobust_select.importing import download
from heterobust_select.importing.download import OFFICIAL_TRUTH, STAGING
from heterobust_select.pool.location import bundled_folder, user_folder
from heterobust_select.pool.stored import StoredPool
from tests.helpers import cases

LOOPBACK = "127.0.0.1"
MANUAL_WAY = "select-team import --pool coco --truth annotations_trainval2017.zip"
BUNDLED = StoredPool.open(bundled_folder() / "coco")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    look_up = socket.getaddrinfo

    def guarded(host, *more, **keywords):
        if host != LOOPBACK:
            pytest.fail(f"A test asked for {host}.")
        return look_up(host, *more, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def archive():
    """Laid out like the official file. Its objects are yolo26n's confident boxes. One image is extra."""
    found, truth = BUNDLED.detections("yolo26n"), BUNDLED.truth
    class_ids = dict(zip(truth.class_names, truth.class_ids.tolist(), strict=True))
    objects = [
        {
            "image_id": int(found.image_ids[found.image[row]]),
            "category_id": class_ids[found.class_names[found.label[row]]],
            "bbox": [*found.boxes[row, :2].tolist(), *found.sizes[row].tolist()],
        }
        for row in (found.scores > 0.9).nonzero()[0]
    ]
    document = {
        "images": [{"id": int(image)} for image in (*BUNDLED.coverage("yolo26n"), 10**7)],
        "categories": [{"id": number, "name": name} for name, number in class_ids.items()],
        "annotations": objects,
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        zipped.writestr("annotations/instances_train2017.json", " " * 2 * download.MEGABYTE)
        zipped.writestr("annotations/captions_val2017.json", "{}")
        zipped.writestr("annotations/instances_val2017.json", json.dumps(document))
    return SimpleNamespace(content=content.getvalue(), objects=len(objects))


@pytest.fixture
def server(archive, monkeypatch):
    """Serves the archive, which stands in for the official file. Other paths go wrong in one way each."""
    whole, requests, done = archive.content, [], threading.Event()
    expected = replace(OFFICIAL_TRUTH["coco"], size=len(whole), sha256=hashlib.sha256(whole).hexdigest())
    monkeypatch.setitem(OFFICIAL_TRUTH, "coco", expected)
    half = whole[: len(whole) // 2]
    # The status, the announced length and the body.
    answers = {
        "/file": (200, len(whole), whole),
        "/moved": (302, 0, b""),
        "/cut": (200, len(whole), half),
        "/stalls": (200, len(whole), half),
        "/cut-without-length": (200, None, half),
        "/changed": (200, len(whole), whole.replace(b"   ", b" \n ", 1)),
        "/longer": (200, None, whole + b"more"),
        "/login-page": (200, 6, b"<html>"),
        "/missing": (404, 0, b""),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            status, length, body = answers[self.path]
            self.send_response(status)
            self.send_header("Location", "/file")
            if length is not None:
                self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body)
            if self.path == "/stalls":
                done.wait()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as http:
        http.handle_error = lambda *_: None  # Clients hang up on purpose.
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield SimpleNamespace(url=f"http://{LOOPBACK}:{http.server_port}", requests=requests)
        done.set()
        http.shutdown()


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.slow
def test_the_download_completes_the_pool_as_an_import_by_hand_does(
    cli, server, archive, tmp_path, monkeypatch
):
    installed = contents(bundled_folder())
    done = cli("download", "coco", "--url", f"{server.url}/moved", "--json")
    assert done.json == {
        **{"pool": "coco", "path": str(user_folder() / "coco"), "url": f"{server.url}/moved"},
        **{"downloaded": True, "images": 1001, "shared_images": 1000, "objects": archive.objects},
        "notices": done.json["notices"],
    }
    assert "deleted afterwards" in done.err and "Downloading data from" not in done.err
    assert os.listdir(user_folder()) == ["coco"] and contents(bundled_folder()) == installed
    pool = StoredPool.open("coco")
    assert set(os.listdir(pool.path)) - {".lock", "manifest.json"} == pool.manifest.files()
    assert pool.manifest.sample_note is None and pool.predictions_record("yolo26n").value > 95

    again = cli("download", "coco", "--url", f"{server.url}/file")
    assert again.code == 0 and "complete already" in again.out and "1,000 images" in again.out

    monkeypatch.setenv("HETEROBUST_CACHE", str(tmp_path / "by-hand"))
    (tmp_path / "annotations_trainval2017.zip").write_bytes(archive.content)
    assert cli(*MANUAL_WAY.split()[1:]).code == 0
    assert StoredPool.open("coco").fingerprint == pool.fingerprint
    assert not download_truth("coco", url=f"{server.url}/file").downloaded
    assert server.requests == ["/moved", "/file"]


@pytest.mark.slow
@pytest.mark.parametrize("has_own_copy", [False, True])
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/cut", "cut short"),
        ("/cut-without-length", "cut short"),
        ("/stalls", "fell silent (timed out)"),
        ("/changed", "checksum is wrong"),
        ("/longer", "another file"),
        ("/login-page", "only 6 of"),
        ("/missing", "404 Not Found"),
        ("closed port", "cannot connect"),
    ],
)
def test_a_failure_names_the_manual_way_and_changes_nothing(
    cli, server, monkeypatch, path, cause, has_own_copy
):
    url = server.url + path
    if path == "/stalls":
        monkeypatch.setattr(download, "TIMEOUT", 0.5)
    if path == "closed port":
        with socket.create_server((LOOPBACK, 0)) as bound:
            url = f"http://{LOOPBACK}:{bound.getsockname()[1]}/file"
    if has_own_copy:
        Pool.open("coco").remove("detr_r50")
    before = contents(user_folder())
    failed = cli("download", "coco", "--url", url, "--json")
    assert (failed.code, failed.out) == (2, "")
    assert cause in failed.err and failed.err.rstrip().endswith(MANUAL_WAY)
    assert contents(user_folder()) == before


@pytest.mark.parametrize(
    "text", ["", "annotations.zip", "/data/annotations.zip", "http://", "http://[", "doi:1"]
)
def test_only_a_web_address_is_taken(text):
    with pytest.raises(InputError, match="not an http"):
        download.check_url(text)


def test_only_a_bundled_pool_can_be_downloaded(cli, server):
    failed = cli("download", "voc", "--url", f"{server.url}/file")
    assert failed.code == 2 and "Choose from: coco" in failed.err and not server.requests


@pytest.mark.parametrize("stage", ["Downloading", "Reading"])
def test_ctrl_c_leaves_nothing_behind(server, stage):
    class Interrupted(Progress):
        def start(self, name, total=None):
            if name.startswith(stage) and stage == "Reading":
                raise KeyboardInterrupt

        def advance(self, steps=1):
            if steps and stage == "Downloading":
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download_truth("coco", url=f"{server.url}/file", progress=Interrupted())
    assert server.requests and not os.listdir(user_folder())


def test_a_disk_without_room_is_noticed_before_the_download(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * download.MEGABYTE))
    with pytest.raises(InputError, match=f"has 3 MB free.*HETEROBUST_CACHE.*{MANUAL_WAY}"):
        download_truth("coco", url=f"{server.url}/file")
    assert not server.requests and not os.listdir(user_folder())


@pytest.mark.parametrize(("owner", "step"), [(download._CountingWriter, "write"), (os, "replace")])
def test_a_disk_that_fills_up_leaves_nothing_behind(server, monkeypatch, owner, step):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(owner, step, full)
    with pytest.raises(InputError, match="No space left"):
        download_truth("coco", url=f"{server.url}/file")
    assert not os.listdir(user_folder())


def test_a_folder_that_cannot_be_written_is_noticed_before_the_download(server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HETEROBUST_CACHE", str(tmp_path / "file/pools"))
    with pytest.raises(InputError, match=r"Cannot write.*HETEROBUST_CACHE"):
        download_truth("coco", url=f"{server.url}/file")
    assert not server.requests


def test_two_calls_at_once_download_once_and_keep_the_users_changes(server):
    Pool.open("coco").remove(*set(BUNDLED.models) - {"yolo26n"})
    (user_folder() / STAGING / "files").mkdir(parents=True)
    (user_folder() / STAGING / "files/left-by-a-killed-run").touch()
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda _: download_truth("coco", url=f"{server.url}/file"), range(2)))
    assert sorted(result.downloaded for result in results) == [False, True] and len(server.requests) == 1
    assert Pool.open("coco").models == ["yolo26n"] and not contents(user_folder() / STAGING)


def test_a_damaged_download_is_mended_with_progress_in_megabytes(server):
    class Bar(Progress):
        def __init__(self):
            self.stages = []

        def start(self, stage, total=None):
            self.stages.append([total, 0])

        def advance(self, steps=1):
            self.stages[-1][1] += steps

    Pool.open("coco").remove(*set(BUNDLED.models) - {"yolo26n"})
    download_truth("coco", url=f"{server.url}/file")
    pool, bar = StoredPool.open("coco"), Bar()
    (pool.path / pool.manifest.truth.objects).write_bytes(b"damaged")
    assert download_truth("coco", url=f"{server.url}/file", progress=bar).downloaded
    assert len(StoredPool.open("coco").truth.image_ids) == 1001 and bar.stages[0] == [2, 2]


def test_the_users_own_truth_is_not_replaced(server, tmp_path):
    import_files("coco", cases.write_json(tmp_path / "mine.json", cases.coco_truth(0)))
    before = contents(user_folder())
    with pytest.raises(InputError, match=r"truth of your own \(mine.json\)"):
        download_truth("coco", url=f"{server.url}/file")
    assert not server.requests and contents(user_folder()) == before
