"""Views of one model: what they gain, against SAHI and in a zoo; and predict's time and memory with them.

The models are TFLite exports in zoo/weights, beside the real data. Needs ultralytics and ai-edge-litert,
and for one part sahi. Costs are counted in passes, which do not depend on how busy the machine is.
"""

import hashlib
import json
import shutil
import time
from functools import cache
from itertools import permutations, product
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from common import SEEDS, WORK, best_time, command, data, run_parts, show
from PIL import Image
from regret import Searches
from simulate import viewed_zoo

from heterobust_select import (
    Pool,
    Team,
    apply_view,
    predict_files,
    run_models,
    score_team,
    select_team,
)
from heterobust_select.analysis.result import Report, TeamRow
from heterobust_select.data.views import View
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_ap_metric
from heterobust_select.detection.storage import DetectorPool
from heterobust_select.inference.model import load_model
from heterobust_select.inference.spec import parse_spec
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool

CHECKPOINTS = ("yolo26n", "yolov8n", "yolo11n")
#: SAHI's slices, which overlap by its default of a fifth, and how it merges their boxes.
SLICES = (320, 448)
MERGING = (("NMS", "IOU"), ("NMS", "IOS"), ("GREEDYNMM", "IOS"))


def _weights(name: str) -> Path:
    return data().parent / f"zoo/weights/{name}.tflite"


@cache
def _images() -> Path:
    """The 400 images in one folder."""
    folder = WORK / "400-images"
    if not folder.exists():
        for part in ("images", "images-more"):
            shutil.copytree(data() / "coco" / part, folder, dirs_exist_ok=True)
    return folder


@cache
def _truth() -> Path:
    """That of the 400 images."""
    truth = json.loads((data() / "coco/truth-1000.json").read_text())
    ids = {int(file.stem) for file in _images().iterdir()}
    truth["images"] = [image for image in truth["images"] if image["id"] in ids]
    truth["annotations"] = [found for found in truth["annotations"] if found["image_id"] in ids]
    path = WORK / "400-images.json"
    path.write_text(json.dumps(truth))
    return path


def _pool(*names: str) -> StoredPool:
    """One pool, to which each model and its views are added when they are first needed."""
    folder = WORK / "views"
    for name in names:
        if not (is_pool(folder) and f"{name}-flip+tiles3" in StoredPool.open(folder).models):
            spec = f"ultralytics:{_weights(name)}"
            run_models(folder, spec, images=_images(), truth=_truth(), views="auto", progress=True)
    return StoredPool.open(folder)


def _sliced(name: str) -> dict[str, dict[str, Any]]:
    """By setting: SAHI's ``detections``, and its mean number of ``passes``."""
    path = WORK / f"sahi-{name}.json"
    if path.exists():
        return json.loads(path.read_text())
    from sahi.models.ultralytics import UltralyticsDetectionModel
    from sahi.predict import get_sliced_prediction

    seen: dict[bytes, Any] = {}
    passes: list[bytes] = []

    class Remembering(UltralyticsDetectionModel):
        """Runs each slice once, however many settings ask for it."""

        def perform_batch_inference(self, images: list[np.ndarray]) -> None:
            [image] = images
            passes.append(key := hashlib.sha256(image.tobytes()).digest())
            if key not in seen:
                super().perform_batch_inference(images)
                seen[key] = self._original_predictions, self._original_shapes
            self._original_predictions, self._original_shapes = seen[key]

    model = Remembering(model_path=str(_weights(name)), confidence_threshold=0.01, device="cpu")
    files = sorted(_images().iterdir())
    settings: dict[str, dict[str, Any]] = {}
    for file, side, (rule, overlap) in product(files, SLICES, MERGING):
        passes.clear()
        found = get_sliced_prediction(
            str(file),
            model,
            side,
            side,
            postprocess_type=rule,
            postprocess_match_metric=overlap,
            force_postprocess_type=True,
            verbose=0,
        )
        setting = settings.setdefault(f"{side} {rule} {overlap}", {"detections": [], "passes": 0})
        setting["passes"] += len(passes) / len(files)
        for box in found.object_prediction_list:
            row = {"image_id": int(file.stem), "category_name": box.category.name, "score": box.score.value}
            setting["detections"].append(row | {"bbox": list(map(float, box.bbox.to_xywh()))})
    path.write_text(json.dumps(settings, default=float))
    return _sliced(name)


def _passes(pool: StoredPool) -> dict[str, float]:
    """Those of a photo. The three models count alike."""
    views = {name: View.parse(pool.views[name].view if name in pool.views else None) for name in pool.models}
    return {name: float(view.count((640, 480))) for name, view in views.items()}


@cache
def _reports(bases: tuple[str, ...], views: bool = True, **options: Any) -> list[Report]:
    """The search among these models, for each split."""
    pool = _pool(*bases)
    wanted = [*bases, *(name for name, of in pool.views.items() if views and of.base in bases)]
    others = [name for name in pool.models if name not in wanted]
    costs = _passes(pool)
    return [select_team(pool, exclude=others, costs=costs, seed=seed, **options).details for seed in SEEDS]


def _cost(row: TeamRow) -> float:
    return row.holdout_cost or row.cost


def _summary(reports: list[Report]) -> list[object]:
    rows = [report.recommended for report in reports]
    gains = [row.gain for row in rows]
    return [mean(map(_cost, rows)), mean(row.holdout_value for row in rows), mean(gains), min(gains)]


_SUMMARY = ["passes", "held-out mAP", "gain", "worst split"]


def gains() -> None:
    limits = {"no limit": {}, "a cascade, 3 passes": {"cascade": True, "max_cost": 3}}
    rows = [
        [name, label, *_summary(_reports((name,), **options))]
        for name in CHECKPOINTS
        for label, options in limits.items()
    ]
    show("--views auto, over the plain view", ["model", "limit", *_SUMMARY], rows)


def sahi() -> None:
    """Against the cascade of three passes. SAHI's setting is picked on the held-out images, in its favour."""
    rows = []
    for name in CHECKPOINTS[:2]:
        splits = [report.holdout_ids for report in _reports((name,))]
        pool, values = Pool.create(None, _truth()), {}
        for setting, own in _sliced(name).items():
            file = WORK / f"sliced-{name}.json"
            file.write_text(json.dumps(own["detections"]))
            pool.add(setting, file)
            values[setting] = mean(_map_on(pool, setting, ids) for ids in splits)
            print(name, setting, f"{own['passes']:.2f} passes, {values[setting]:.2f} mAP", flush=True)
        best = max(values, key=values.get)
        passes = _sliced(name)[best]["passes"]
        ours = _summary(_reports((name,), cascade=True, max_cost=3))
        rows.append([name, best, passes, values[best], *ours[:2], ours[1] - values[best]])
    show(
        "Against SAHI", ["model", "its best", "its passes", "its mAP", "our passes", "our mAP", "lead"], rows
    )


def _map_on(pool: Pool, model: str, image_ids: list[str]) -> float:
    stored = DetectorPool.require(pool._stored.reopened())
    matches, _ = Evaluator(stored.truth, get_ap_metric("coco")).match(stored.detections(model))
    return matches.on(stored.truth.image_mask(image_ids)).map()


def three_models() -> None:
    cases = {
        "the three models": _reports(CHECKPOINTS, views=False),
        "with views, 3 passes": _reports(CHECKPOINTS, max_cost=3),
        "with views, a cascade of 3 passes": _reports(CHECKPOINTS, max_cost=3, cascade=True),
        "with views, no limit": _reports(CHECKPOINTS),
    }
    show("Three models", ["", *_SUMMARY], [[label, *_summary(own)] for label, own in cases.items()])


def _team_file(name: str, size: int) -> Path:
    """Of the first checkpoint: its plain view, or all four with a learned fusion."""
    pool, path = _pool(CHECKPOINTS[0]), WORK / f"{name}.json"
    if not path.exists():
        members = [model for model in pool.models if model.startswith(CHECKPOINTS[0])]
        others = [model for model in pool.models if model not in members]
        fusion = "learned" if size > 1 else None
        chosen = select_team(
            pool, exclude=others, require=members[:size], min_size=size, max_size=size, fusion=fusion
        )
        chosen.team.save(path)
    return path


def predicting(images: int = 20) -> None:
    """Four views. CPU times are taken in turns, once the model is loaded."""
    folder, out, pool = WORK / f"{images}-images", WORK / "boxes.json", _pool(CHECKPOINTS[0])
    folder.mkdir(exist_ok=True)
    files = [Path(shutil.copy(file, folder)) for file in sorted(_images().iterdir())[:images]]
    team = Team.load(_team_file("four-views", 4))
    model = load_model(parse_spec(f"ultralytics:{_weights(CHECKPOINTS[0])}")).inner
    pictures: list[np.ndarray] = []
    for file, view in product(files, [None, *(of.view for of in team.views.values())]):
        apply_view(
            view,
            lambda pixels: pictures.append(pixels) or ([], [], []),
            np.array(Image.open(file).convert("RGB")),
        )
    team.predict(files[0])
    ratios = []
    for _ in range(3):
        alone = best_time(lambda: [model.detect([pixels]) for pixels in pictures], 1, time.process_time)
        ratios.append(
            best_time(lambda: predict_files(team, folder, out, threshold=0), 1, time.process_time) / alone
        )
    check = Pool.create(None, _truth())
    check.add("predicted", out)
    ids = [str(int(file.stem)) for file in files]
    scored = score_team(pool, team, only=ids)
    print(f"\npredict: {_map_on(check, 'predicted', ids):.4f} mAP, score --team {scored.value:.4f}")
    one, four = (
        command("predict", "--team", _team_file(*which), folder, "--out", "boxes.json").megabytes
        for which in (("one-view", 1), ("four-views", 4))
    )
    headers = ["time over its passes", "MB, one view", "MB, four views", "ratio"]
    show("predict", headers, [[median(ratios), one, four, four / one]])


#: Finds each rectangle of one colour exactly. Grey is background.
_PERFECT = """
import numpy as np
from scipy import ndimage

class Perfect:
    classes = ["thing"]

    def detect(self, images):
        parts = (ndimage.label(image[..., 0] > 200, output=np.uint16)[0] for image in images)
        found = list(map(ndimage.find_objects, parts))
        boxes = [[(x.start, y.start, x.stop, y.stop) for y, x in own] for own in found]
        return [(own, [0.9] * len(own), [0] * len(own)) for own in boxes]
"""


def _scene(width: int, height: int, cell: int, objects: int) -> tuple[np.ndarray, np.ndarray]:
    """An image, and the corners of its rectangles, each within a cell of its own."""
    random, columns = np.random.default_rng(0), width // cell
    cells = random.permutation(columns * (height // cell))[:objects]
    corner = cell * np.column_stack([cells % columns, cells // columns]) + random.integers(
        0, cell // 3, (len(cells), 2)
    )
    boxes = np.hstack([corner, corner + random.integers(cell // 4, cell // 2, corner.shape)])
    image = np.full((height, width, 3), 60, np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2, 0] = 255
    return image, boxes


def _error(found: np.ndarray, boxes: np.ndarray) -> float:
    """Infinite unless there are as many."""
    if len(found) != len(boxes):
        return np.inf
    return float(np.abs(found[np.lexsort(found.round().T)] - boxes[np.lexsort(boxes.T)]).max())


def exact() -> None:
    exec(_PERFECT, names := {})
    zooms, tiles = ("", "zoom:0.75", "zoom:0.33"), ("", "tiles:2", "tiles:3", "tiles:128")
    steps = product(("", "flip"), ("", "turn"), zooms, tiles)
    views = {"+".join(order) for own in steps for order in permutations(filter(None, own))} - {""}
    errors = []
    for view, size in product(views, [(333, 251), (97, 411), (101, 103)]):
        image, boxes = _scene(*size, cell=20, objects=40)
        errors.append(_error(apply_view(view, lambda x: names["Perfect"]().detect([x])[0], image)[0], boxes))
    show(
        "A perfect detector",
        ["views", "images", "largest error, pixels"],
        [[len(views), 3, f"{max(errors):g}"]],
    )


def huge() -> None:
    """One image of 100 megapixels through ``run``, which also runs the plain view and times both."""
    folder = WORK / "huge"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "images").mkdir(parents=True)
    image, boxes = _scene(10_000, 10_000, cell=100, objects=5000)
    Image.fromarray(image).save(folder / "images/1.png", compress_level=1)
    del image
    (folder / "perfect.py").write_text(_PERFECT)
    rows = [
        {"image_id": 1, "category_id": 1, "bbox": [x, y, x2 - x, y2 - y]} for x, y, x2, y2 in boxes.tolist()
    ]
    images = [{"id": 1, "file_name": "1.png", "width": 10_000, "height": 10_000}]
    table = []
    for spec, name in (
        (f"{folder}/perfect.py:Perfect", "thing"),
        (f"ultralytics:{_weights('yolov8n')}", "car"),
    ):
        truth = {"images": images, "annotations": rows, "categories": [{"id": 1, "name": name}]}
        (folder / "truth.json").write_text(json.dumps(truth))
        places = ("--pool", folder / name, "--truth", folder / "truth.json", "--images", folder / "images")
        done = command("run", *places, "--model", f"m={spec}", "--views", "tiles:640")
        found = StoredPool.open(folder / name).detections("m-tiles640").boxes
        table.append(
            [Path(spec).name, done.megabytes, len(found), _error(found, boxes), "--max-dets" in done.stderr]
        )
        print(*table[-1], done.stderr, flush=True)
    show("10,000 x 10,000 pixels", ["model", "peak MB", "boxes", "largest error", "names --max-dets"], table)


def search() -> None:
    """What the default search's best team lacks to the best that is known, under the fixed rule."""
    rows = []
    for models, (strategy, budget) in {6: ("exhaustive", 100), 20: ("optuna", 1500)}.items():
        searches = Searches(viewed_zoo(models), holdout=0, cv=0, calibrate=False, max_size=4)
        known = searches.run(strategy, budget=budget)
        found = [searches.run("optuna", seed=seed) for seed in SEEDS]
        best = max(max(table.values()) for table in (known, *found))
        regrets = [best - max(table.values()) for table in found]
        top_four = tuple(sorted(m for (m,) in sorted(searches.singles, key=searches.singles.get)[-4:]))
        gain = best - max(searches.singles.values())
        rows.append(
            [
                4 * models,
                len(known),
                len(found[0]),
                gain,
                best - found[0][top_four],
                mean(regrets),
                max(regrets),
            ]
        )
        print(*rows[-1], flush=True)
    headers = [
        "members",
        "teams known",
        "teams scored",
        "best gain",
        "the four best lack",
        "the search lacks",
        "at most",
    ]
    show("Simulated zoos with four views of each model", headers, rows)


if __name__ == "__main__":
    run_parts([gains, sahi, three_models, exact, predicting, huge, search])
