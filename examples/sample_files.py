"""Write the files that the README and the how-tos use, for simulated models.

    python examples/sample_files.py sample

This fills sample/detectors, sample/competition, sample/classifiers and sample/one-model.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

CLASSES = ["bicycle", "car", "person"]
CORNERS = ["x1", "y1", "x2", "y2"]
SIDE = 640
#: Each detector's share of objects found, and the error of its edges in pixels.
DETECTORS = {"large": (0.88, 2.5), "medium": (0.8, 3.0), "small": (0.75, 3.5), "tiny": (0.35, 8.0)}
#: How far each classifier's logit of the true class stands out.
CLASSIFIERS = {"large": 2.0, "medium": 1.8, "small": 1.6, "tiny": 0.6}
MILLISECONDS = {"large": 40, "medium": 15, "small": 6, "tiny": 4}

random = np.random.default_rng(0)


def random_boxes(image_ids: np.ndarray) -> pd.DataFrame:
    """One box for each entry of ``image_ids``."""
    top_left = random.uniform(20, SIDE - 140, (len(image_ids), 2))
    corners = np.hstack([top_left, top_left + random.uniform(50, 120, top_left.shape)])
    boxes = pd.DataFrame({"image_id": image_ids, "label": random.choice(CLASSES, len(image_ids))})
    return boxes.join(pd.DataFrame(corners.round(1), columns=CORNERS))


def objects(image_ids: range) -> pd.DataFrame:
    return random_boxes(np.repeat(image_ids, random.integers(1, 6, len(image_ids))))


def detect(truth: pd.DataFrame, recall: float, error: float) -> pd.DataFrame:
    """Stands in for running a detector: most objects, a little off, and two faint false alarms an image."""
    found = truth[random.random(len(truth)) < recall].copy()
    errors = random.normal(0, error, (len(found), 4))
    found[CORNERS] += errors
    found["score"] = np.exp(-np.abs(errors).mean(axis=1) / 8) * random.uniform(0.4, 1, len(found))
    alarms = random_boxes(np.repeat(truth.image_id.unique(), 2))
    alarms["score"] = 0.01 + 0.5 * random.random(len(alarms)) ** 4
    return pd.concat([found, alarms]).round(3)


def as_coco(boxes: pd.DataFrame) -> list[dict]:
    return [
        {
            "image_id": box.image_id,
            "category_id": CLASSES.index(box.label) + 1,
            "bbox": [box.x1, box.y1, round(box.x2 - box.x1, 3), round(box.y2 - box.y1, 3)],
            **({"score": box.score} if "score" in boxes else {}),
        }
        for box in boxes.itertuples()
    ]


def save(path: Path, content: pd.DataFrame | np.ndarray | list | dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        content.to_csv(path, index=False)
    elif isinstance(content, np.ndarray):
        np.save(path, content)
    else:
        path.write_text(json.dumps(content))


def save_costs(path: Path, costs: dict[str, int]) -> None:
    save(path, pd.DataFrame(costs.items(), columns=["model", "cost"]))


def write_detectors(folder: Path) -> None:
    validation, test = objects(range(300)), objects(range(1000, 1040))
    truth = {
        "images": [{"id": i, "file_name": f"{i}.jpg", "width": SIDE, "height": SIDE} for i in range(300)],
        "categories": [{"id": i, "name": name} for i, name in enumerate(CLASSES, 1)],
        "annotations": as_coco(validation),
    }
    save(folder / "instances_val.json", truth)
    for name, skill in DETECTORS.items():
        save(folder / f"predictions/{name}.json", as_coco(detect(validation, *skill)))
        save(folder / f"test/{name}.json", as_coco(detect(test, *skill)))
    save_costs(folder / "costs.csv", MILLISECONDS)
    save(folder / "new/medium_v2.json", as_coco(detect(validation, 0.9, 2.2)))
    save_costs(folder / "new/costs.csv", {"medium_v2": 16})


def write_competition(folder: Path) -> None:
    train, test = objects(range(300)), objects(range(1000, 1040))
    save(folder / "train.csv", train)
    save(folder / "groups.csv", pd.DataFrame({"image_id": range(300), "group": np.arange(300) // 5}))
    save(folder / "sample_submission.csv", pd.DataFrame({"id": range(1000, 1040), "PredictionString": ""}))
    for name in ("large", "medium", "small"):
        for fold in range(3):
            unseen = train[train.image_id // 100 == fold]
            save(folder / f"oof/{name}_{fold}.csv", detect(unseen, *DETECTORS[name]))
            save(folder / f"test/{name}_{fold}.csv", detect(test, *DETECTORS[name]))


def write_classifiers(folder: Path) -> None:
    validation, test = (random.integers(len(CLASSES), size=images) for images in (2000, 40))
    save(folder / "labels.csv", pd.DataFrame({"label": validation, "name": np.array(CLASSES)[validation]}))
    for name, skill in CLASSIFIERS.items():
        for place, labels in (("outputs", validation), ("test", test)):
            true_class = np.eye(len(CLASSES))[labels]
            save(folder / f"{place}/{name}.npy", random.normal(skill * true_class))
    save_costs(folder / "costs.csv", MILLISECONDS)


def draw_scene(path: Path, image_id: int) -> list[dict]:
    """Write an image of four rectangles for toy_detector.py, and return them."""
    pixels, rows = np.full((90, 120, 3), 60, np.uint8), []
    for shade, corner in enumerate([(0, 0), (60, 0), (0, 45), (60, 45)], 200):
        size, label = random.integers(3, random.choice([9, 40]), 2), random.integers(len(CLASSES))
        x, y = corner + random.integers((60, 45) - size)
        pixels[y : y + size[1], x : x + size[0], label] = shade
        rows.append(
            {"image_id": image_id, "category_id": int(label) + 1, "bbox": [int(x), int(y), *size.tolist()]}
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return rows


def write_one_model(folder: Path) -> None:
    truth = {
        "images": [{"id": i, "file_name": f"{i}.png", "width": 120, "height": 90} for i in range(240)],
        "categories": [{"id": i, "name": name} for i, name in enumerate(CLASSES, 1)],
        "annotations": [row for i in range(240) for row in draw_scene(folder / f"images/{i}.png", i)],
    }
    save(folder / "truth.json", truth)
    for i in range(1000, 1010):
        draw_scene(folder / f"new/{i}.png", i)
    shutil.copy(Path(__file__).with_name("toy_detector.py"), folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_detectors(folder / "detectors")
    write_competition(folder / "competition")
    write_classifiers(folder / "classifiers")
    write_one_model(folder / "one-model")
    print(f"Wrote detectors, competition, classifiers and one-model in {folder}")
