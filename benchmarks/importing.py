"""Importing: speed against pycocotools, growth with the rows, and how often a file is misread."""

import contextlib
import gzip
import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np
from common import best_time, command, data, release_python, run_parts, show
from pycocotools.coco import COCO

from heterobust_select.api.importing import import_files
from heterobust_select.detection.formats.detections import read_detections
from heterobust_select.detection.formats.raw import ImageSizes, RawBoxes, ReadOptions
from heterobust_select.detection.formats.truth import read_truth
from heterobust_select.detection.importing.agreement import Context
from heterobust_select.detection.importing.infer import infer_reading


def _import(truth: Path, files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        import_files(Path(folder), truth, files)


def _unzipped(path: Path, folder: str) -> Path:
    plain = Path(folder, path.stem)
    plain.write_bytes(gzip.decompress(path.read_bytes()))
    return plain


def speed() -> None:
    """pycocotools gets the files unzipped, and only loads them. Import also matches, scores and stores."""
    truth, files = data() / "coco/truth-5000.json.gz", sorted(data().glob("coco/published/*.json.gz"))
    with tempfile.TemporaryDirectory() as folder:
        plain_truth, *plain = (_unzipped(path, folder) for path in (truth, *files))

        def load() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                coco = COCO(str(plain_truth))
                for path in plain:
                    coco.loadRes(str(path))

        def whole_command() -> None:
            command("import", "--pool", "./pool", "--truth", truth.resolve(), *map(Path.resolve, files))

        theirs = best_time(load)
        times = {
            "pycocotools, loading": theirs,
            "import_files": best_time(lambda: _import(truth, files)),
            "select-team import, with start-up": best_time(whole_command),
        }
    rows = [(name, seconds, seconds / theirs) for name, seconds in times.items()]
    show("The four published files and their truth", ["", "Seconds", "Of pycocotools' time"], rows)


def _repeated(truth: dict, results: list[dict], times: int, folder: str) -> tuple[Path, Path, Path]:
    """The same data on ``times`` as many images: the truth, and the results as JSON and as CSV."""

    def copies(rows: list[dict], key: str) -> list[dict]:
        return [row | {key: row[key] + 10**7 * copy} for copy in range(times) for row in rows]

    images = [{"id": image["id"]} for image in copies(truth["images"], "id")]
    paths = Path(folder, "truth.json"), Path(folder, "model.json"), Path(folder, "model.csv")
    paths[0].write_text(
        json.dumps(truth | {"images": images, "annotations": copies(truth["annotations"], "image_id")})
    )
    rows = copies(results, "image_id")
    paths[1].write_text(json.dumps(rows))
    lines = (",".join(map(str, (r["image_id"], r["category_id"], r["score"], *r["bbox"]))) for r in rows)
    paths[2].write_text("image_id,label,score,x,y,w,h\n" + "\n".join(lines))
    return paths


def growth() -> None:
    sources = ("coco/truth-5000.json.gz", "coco/published/frcnn_r50_fpn.json.gz")
    truth, results = (json.loads(gzip.decompress((data() / name).read_bytes())) for name in sources)
    seconds = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            truth_file, *files = _repeated(truth, results, times, folder)
            seconds.append([best_time(lambda: _import(truth_file, [file])) for file in files])  # noqa: B023
    rows = [(kind, a, b, b / a) for kind, a, b in zip(("JSON", "CSV"), *seconds, strict=True)]
    show(
        "Ten times the rows",
        ["", f"{len(results):,} rows, s", f"{10 * len(results):,} rows, s", "Ratio"],
        rows,
    )


def _as_text(results: list[dict], folder: Path) -> Path:
    """One text file for each image."""
    folder.mkdir()
    for image, rows in itertools.groupby(sorted(results, key=itemgetter("image_id")), itemgetter("image_id")):
        lines = (" ".join(map(str, (r["category_id"], r["score"], *r["bbox"]))) + "\n" for r in rows)
        (folder / f"{image}.txt").write_text("".join(lines))
    return folder


def _timed_import(python: str, arguments: list[Path]) -> tuple[float, list[float]]:
    """The CPU time of a whole ``import`` command, and each model's mAP."""
    left_out = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")  # an installed release has its bytecode cached
    environment = {name: value for name, value in os.environ.items() if name not in left_out}
    if python == sys.executable:
        environment["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])
    call = [python, "-m", "heterobust_select", "import", "--json", "--pool", "./pool", "--truth", *arguments]
    with tempfile.TemporaryDirectory() as folder:
        before = sum(os.times()[2:4])
        done = subprocess.run(call, cwd=folder, env=environment, capture_output=True, check=True)
        return sum(os.times()[2:4]) - before, [model["map"] for model in json.loads(done.stdout)["models"]]


def against_release() -> None:
    """The command here and in the release whose interpreter is $HETEROBUST_RELEASED_PYTHON, in turns."""
    released = release_python()
    coco, voc, table = data().resolve() / "coco", data().resolve() / "voc", []
    truth = coco / "truth-5000.json.gz"
    results = json.loads(gzip.decompress((coco / "published/frcnn_r50_fpn.json.gz").read_bytes()))
    with tempfile.TemporaryDirectory() as folder:
        inputs = {
            "12 COCO files": [coco / "truth-1000.json", *sorted(coco.glob("zoo/*.json.gz"))],
            "VOC XML and Parquet": [voc / "Annotations.tar.gz", *sorted(voc.glob("zoo/*.parquet"))],
            "One CSV file": [truth, _repeated({"images": [], "annotations": []}, results, 1, folder)[2]],
            "5,000 text files": [truth, _as_text(results, Path(folder, "text"))],
        }
        for name, arguments in inputs.items():
            turns = [[_timed_import(p, arguments) for p in (released, sys.executable)] for _ in range(5)]
            (then, maps_then), (now, maps_now) = (min(runs) for runs in zip(*turns, strict=True))
            table.append((name, then, now, now / then, "yes" if maps_then == maps_now else "NO"))
    show("Against the release", ["", "Release, CPU s", "Now, CPU s", "Ratio", "Same mAP"], table)


def _disguises(rows: RawBoxes, class_ids: list[int]) -> list[RawBoxes]:
    """A COCO results file under five numberings and four layouts."""
    ids = [int(label) for label in rows.labels]
    positions = [class_ids.index(i) for i in ids]
    numberings = [ids, positions, *(np.add(a, b) for a, b in ((positions, 1), (ids, -1), (ids, 1)))]
    origin, size = rows.values[:, :2], rows.values[:, 2:]
    corners = np.hstack([origin, origin + size])
    layouts = [rows.values, corners, np.hstack([origin + size / 2, size]), corners[:, [1, 0, 3, 2]]]
    return [
        replace(rows, labels=list(map(str, labels)), values=values)
        for labels, values in itertools.product(numberings, layouts)
    ]


def readings() -> None:
    """Each zoo model in 20 disguises, on the first images of the truth."""
    truth, options, table = read_truth(data() / "coco/truth-1000.json"), ReadOptions(), []
    zoo = [
        read_detections(path, options, truth.class_names)
        for path in sorted(data().glob("coco/zoo/*.json.gz"))
    ]
    for images in (5, 20, 100, 1000):
        outcomes: Counter[str] = Counter()
        for whole in zoo:
            kept = truth.images.find_all(whole.images)[whole.image] < images
            used, label = np.unique(whole.label[kept], return_inverse=True)
            columns = {name: getattr(whole, name)[kept] for name in ("image", "values", "scores")}
            rows = replace(whole, labels=[whole.labels[i] for i in used], label=label, **columns)
            as_stated = ReadOptions(labels="ids", box_format="xywh")
            plain = infer_reading(rows, Context(truth, as_stated, ImageSizes(), None, str)).detections
            for disguised in _disguises(rows, truth.class_ids.tolist()):
                notices: list[str] = []
                context = Context(truth, options, ImageSizes(), None, notices.append)
                found = infer_reading(disguised, context).detections
                same = (
                    np.allclose(found.boxes, plain.boxes)
                    and (truth.locate(found)[1] == truth.locate(plain)[1]).all()
                )
                outcomes["right" if same else "warned" if "too few" in "".join(notices) else "wrong"] += 1
        table.append((images, *(outcomes[key] for key in ("right", "warned", "wrong"))))
    show("Disguised files", ["Images", "Read right", "Wrong, with a notice of doubt", "Wrong"], table)


if __name__ == "__main__":
    run_parts([speed, against_release, growth, readings])
