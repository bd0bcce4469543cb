"""Running a team: its time over its members' own, its memory on video, and ``fuse_boxes`` against its peers.

The members are three TFLite exports in zoo/weights, beside the real data. Needs ultralytics,
ai-edge-litert, supervision and the video extra. Times are CPU times of all threads, taken in turns.
"""

import time
from collections.abc import Callable, Mapping
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
import today
from common import WORK, command, data, real_pool, run_parts, show
from ensemble_boxes import weighted_boxes_fusion
from PIL import Image

from heterobust_select import Team, fuse_boxes, predict_files, run_models, select_team
from heterobust_select.inference.model import load_model
from heterobust_select.inference.spec import parse_spec
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool

MEMBERS = ("yolo11n", "yolo26n", "yolov8n")
FRAME = (640, 480)


def _spec(name: str) -> str:
    return f"ultralytics:{data().parent}/zoo/weights/{name}.tflite"


def _images() -> list[Path]:
    return sorted((data() / "coco/images").iterdir())


def exports_pool() -> StoredPool:
    folder, coco = WORK / "three-exports", data() / "coco"
    if not is_pool(folder):
        run_models(folder, list(map(_spec, MEMBERS)), images=coco / "images", truth=coco / "truth-1000.json")
    return StoredPool.open(folder)


def _team_file() -> Path:
    """All three, with a learned fusion, which is the slowest kind."""
    path = WORK / "three-exports.json"
    if not path.exists():
        select_team(exports_pool(), min_size=3, fusion="learned").team.save(path)
    return path


def _clip(frames: int) -> Path:
    import av

    path = WORK / f"clip-{frames}.mp4"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.width, stream.height = FRAME
        for file in islice(cycle(_images()), frames):
            frame = av.VideoFrame.from_image(Image.open(file).convert("RGB").resize(FRAME))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _in_turns(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each job's CPU seconds in each round, after one round of warming up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            times[name].append(time.process_time() - start)
    return {name: own[1:] for name, own in times.items()}


def _ratio(times: list[float], reference: list[float]) -> float:
    return median(np.divide(times, reference).tolist())


def overhead(images: int = 8) -> None:
    """The members alone get decoded images. predict also decodes, fuses and writes. Loading is left out."""
    team, folder, out = Team.load(_team_file()), WORK / "some-images", WORK / "boxes.json"
    folder.mkdir(exist_ok=True)
    for file in _images()[:images]:
        (folder / file.name).write_bytes(file.read_bytes())
    pixels = [np.array(Image.open(file).convert("RGB")) for file in sorted(folder.iterdir())]
    models, clip = [load_model(parse_spec(_spec(name))).inner for name in MEMBERS], _clip(images)
    jobs = {
        "the members alone": lambda: [model.detect([image]) for model in models for image in pixels],
        "predict, a folder": lambda: predict_files(team, folder, out),
        "predict, a video": lambda: predict_files(team, clip, out),
        "predict, a video, drawn": lambda: predict_files(team, clip, out, draw=WORK / "drawn.mp4"),
    }
    times = _in_turns(jobs, 5)
    alone = times["the members alone"]
    rows = [[name, 1000 * median(own) / images, _ratio(own, alone)] for name, own in times.items()]
    show("Three TFLite members, learned fusion", ["", "ms per image", "times the members"], rows)


def memory(frames: int = 40) -> None:
    """One member, every box kept and drawn."""
    team = WORK / "one-export.json"
    select_team(exports_pool(), min_size=1, max_size=1).team.save(team)
    outputs, rows = ["--out", "boxes.json", "--draw", "drawn.mp4", "--threshold", 0], []
    for length in (frames, 10 * frames):
        rows.append([length, command("predict", "--team", team, _clip(length), *outputs).megabytes])
    show("predict on video", ["frames", "peak MB"], rows)


def fusing() -> None:
    """WBF on one image at a time: four models with 100 boxes each, on 100 images."""
    import supervision as sv

    pool = real_pool("coco")
    prepared = today.prepare(pool, ["fastestdet", "nanodet_plus_m", "picodet_s", "yolov6lite_l"])
    full = [(i, x) for i, x in prepared.items() if all(len(scores) == 100 for scores in x[1])][:100]
    # The files' scores are rounded, and ensemble-boxes takes equal ones in no defined order.
    random = np.random.default_rng(0)
    units = [
        ([b.clip(0, 1) for b in x[0]], [s * random.uniform(0.999, 1, len(s)) for s in x[1]], x[2])
        for _, x in full
    ]
    frames = [np.tile(pool.truth.image_sizes[i], 2) for i, _ in full]
    triples = [
        [(boxes * frame, scores, labels) for boxes, scores, labels in zip(*x, strict=True)]
        for x, frame in zip(units, frames, strict=True)
    ]
    detections = [[sv.Detections(b, None, s, c.astype(int)) for b, s, c in image] for image in triples]
    jobs = {
        "fuse_boxes": lambda: [fuse_boxes(image, fusion="wbf") for image in triples],
        "fuse_boxes, given Detections": lambda: [fuse_boxes(image, fusion="wbf") for image in detections],
        "ensemble-boxes": lambda: [weighted_boxes_fusion(*x) for x in units],
        "supervision": lambda: [sv.Detections.fuse(*image, threshold=0.55) for image in detections],
    }
    times = _in_turns(jobs, 5)
    ours = times["fuse_boxes"]
    rows = [[name, 1000 * median(own) / len(full), _ratio(own, ours)] for name, own in times.items()]
    show("WBF of one image", ["", "ms", "times fuse_boxes"], rows)
    gaps = [
        np.abs(np.sort(np.column_stack([a[0] / frame, a[1]]), 0) - np.sort(np.column_stack(b[:2]), 0)).max()
        for a, b, frame in zip(jobs["fuse_boxes"](), jobs["ensemble-boxes"](), frames, strict=True)
    ]
    print(f"\nLargest difference from ensemble-boxes, with boxes in 0-1: {max(gaps):.1e}")


if __name__ == "__main__":
    run_parts([overhead, memory, fusing])
