"""Simulated zoos. Models come in families, which share misses, box errors and false alarms."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import WORK

from heterobust_select import import_files
from heterobust_select.detection.data import BoxTruth, Detections, Reading, from_xywh
from heterobust_select.detection.storage import DetectorPool, NewDetections
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool
from heterobust_select.pool.writing import changing

_FAMILIES = 6


def _scattered(random: np.random.Generator, n: int) -> np.ndarray:
    sizes = np.exp(random.uniform(np.log(20), np.log(300), (n, 2)))
    return np.hstack([random.random((n, 2)) * (640 - sizes), sizes])


def _shelved(random: np.random.Generator, images: int, per_image: int) -> np.ndarray:
    """Rows of objects that touch."""
    columns = int(np.ceil(np.sqrt(per_image)))
    row, column = np.divmod(np.tile(np.arange(per_image), images), columns)
    return np.column_stack([40.0 * column, 60.0 * row, random.uniform(0.9, 1, (len(row), 2)) * (40, 60)])


def zoo(
    models: int, images: int, boxes: int = 100, objects: int = 7, classes: int = 80, shelves: bool = False
) -> StoredPool:
    """A pool in which every model gives exactly ``boxes`` boxes an image. Built once."""
    folder = WORK / f"zoo-{models}-{images}-{boxes}-{objects}-{classes}-{shelves:d}"
    if is_pool(folder):
        return StoredPool.open(folder)
    random, n = np.random.default_rng(0), images * objects
    frequency = 1 / np.arange(1, classes + 1)
    ids, names = [str(i) for i in range(images)], [f"class{c}" for c in range(classes)]

    def labels(count: int) -> np.ndarray:
        return random.choice(classes, count, p=frequency / frequency.sum())

    image, label = np.repeat(np.arange(images), objects), labels(n)
    xywh = _shelved(random, images, objects) if shelves else _scattered(random, n)
    truth = BoxTruth(
        "coco", ids, [""] * images, np.arange(classes), names, np.arange(n), image, label,
        np.zeros((images, 2)), *from_xywh(xywh), xywh[:, 2:].prod(axis=1), *np.zeros((2, n), bool),
    )  # fmt: skip

    # An image's first boxes aim at its objects. Of the rest, half are loose repeats and half are decoys.
    position, box_image = np.tile(np.arange(boxes), images), np.repeat(np.arange(images), boxes)
    target, total = box_image * objects + position % objects, images * boxes
    first, decoy = position < objects, position >= (objects + boxes) / 2
    ease = random.normal(size=n)
    families = [
        (random.normal(size=n), random.normal(size=(total, 4)), _scattered(random, total), labels(total))
        for _ in range(min(_FAMILIES, models))
    ]
    with changing(folder) as change:
        change.set_truth(truth, "simulated")
        for m in range(models):
            family_ease, family_error, decoys, decoy_label = families[m % len(families)]
            skill, own = random.uniform(0, 1), random.uniform(0.3, 0.8)
            seen = (ease + 0.8 * family_ease + own * random.normal(size=n) + skill)[target]
            missed = first & (seen < -0.6)
            spread = np.where(first & ~missed, 0.085 - 0.035 * skill, np.where(decoy, 0.08, 0.3))
            error = spread[:, None] * (
                np.sqrt(1 - own**2) * family_error + own * random.normal(size=(total, 4))
            )
            base = np.where(decoy[:, None], decoys, xywh[target])
            found = np.hstack([base[:, :2] + error[:, :2] * base[:, 2:], base[:, 2:] * np.exp(error[:, 2:])])
            logit = np.where(first & ~missed, 1.2 * seen, -3.5 + 0.7 * family_error[:, 0])
            scores = (1 + np.exp(-logit - 0.8 * random.normal(size=total))) ** -random.uniform(0.6, 1.6)
            box_label = np.where(decoy, decoy_label, label[target])
            detections = Detections(
                ids, names, box_image, box_label, *from_xywh(found.round(2)), scores.round(5)
            )
            cost = round(10 * float(np.exp(3 * skill + random.normal(0, 0.4))), 1)
            run = NewDetections(
                model=f"family{m % len(families)}_model{m:02d}",
                detections=detections,
                coverage=ids,
                exact=True,
                source="simulated",
                reading=Reading(),
                cost=cost,
            )
            change.add(run)
    return StoredPool.open(folder)


def viewed_zoo(models: int, images: int = 120, objects: int = 6) -> StoredPool:
    """Each model has the four views of ``auto``. They share its misses and errors in part. Tiles see only
    small objects, and see them better."""
    folder = WORK / f"viewed-zoo-{models}"
    if is_pool(folder):
        return StoredPool.open(folder)
    random, n = np.random.default_rng(0), images * objects
    sides = np.exp(random.uniform(np.log(15), np.log(300), (n, 1))) * random.uniform(0.8, 1.2, (n, 2))
    xywh = np.hstack([100 + random.random((n, 2)) * 600, sides])
    where = {"image_id": np.arange(n) // objects, "label": random.choice(list("abcd"), n)}
    scale = np.log(sides[:, 0] / 70)
    ease, zoo = random.normal(size=n), {}
    for model in range(models):
        skill = random.uniform(0, 0.6)
        shared_ease, shared_error = random.normal(size=n), random.normal(size=(n, 4))
        for view, bonus in {
            "": 0,
            "-flip": 0,
            "-zoom": 0.3 * scale - 0.1,
            "-tiles": 0.3 - 0.7 * scale,
        }.items():
            seen = ease + 0.6 * scale + 0.6 * shared_ease + 0.5 * random.normal(size=n) + skill + bonus
            spread = (0.08 - 0.03 * skill) * np.exp(-0.4 * np.reshape(bonus, (-1, 1)))
            error = spread * (0.7 * shared_error + 0.7 * random.normal(size=(n, 4)))
            found = np.hstack([xywh[:, :2] + error[:, :2] * sides, sides * np.exp(error[:, 2:])])
            hits = pd.DataFrame(found, columns=list("xywh")).assign(**where, score=seen)
            alarms = hits.assign(
                image_id=random.permutation(where["image_id"]), score=random.normal(-1.5, 1, n)
            )
            rows = pd.concat([hits[(seen > -0.5) & ((view != "-tiles") | (scale < 0.5))], alarms])
            zoo[f"m{model}{view}"] = rows.assign(score=1 / (1 + np.exp(-1.5 * rows.score)))
    import_files(folder, pd.DataFrame(xywh, columns=list("xywh")).assign(**where), zoo)
    return StoredPool.open(folder)


def with_views(pool: DetectorPool) -> StoredPool:
    """Each model and three stand-ins for its views, whose boxes and scores are its own with noise."""
    folder, random = WORK / f"{pool.name}-views", np.random.default_rng(0)
    if not is_pool(folder):
        with changing(folder) as change:
            change.set_truth(pool.truth, pool.name)
            for model, (view, noise) in product(pool.models, enumerate((0, 0.02, 0.03, 0.04))):
                found = pool.detections(model)
                error = random.normal(0, noise, (len(found), 5))
                xywh = np.hstack([found.boxes[:, :2], found.sizes]) + error[:, :4] * np.tile(found.sizes, 2)
                boxes, sizes = from_xywh(xywh)
                scores = found.scores ** np.exp(8 * error[:, 4])
                run = NewDetections(
                    model=f"{model}-view{view}",
                    detections=replace(found, boxes=boxes, sizes=sizes, scores=scores),
                    coverage=pool.truth.image_ids,
                    exact=True,
                    source="simulated",
                    reading=Reading(),
                    cost=pool.record(model).cost,
                    classes=pool.record(model).classes,
                )
                change.add(run)
    return StoredPool.open(folder)


def noisy_zoo(seed: int) -> tuple[StoredPool, Path]:
    """Like a zoo for X-rays: two architectures with five seeds each, and a mAP of about 5 to 11.

    Most errors are common to all models, so teams gain little and differ mostly by luck. A patient's three
    images show the same one finding, and a model errs alike on all three. Also returns the table of each
    image's patient. The first 90 of the 1,500 patients stand for a user's validation set.
    """
    folder, groups = WORK / f"xray-{seed}", WORK / f"xray-{seed}.csv"
    if is_pool(folder):
        return StoredPool.open(folder), groups
    random, patients, views, boxes = np.random.default_rng(seed), 1500, 3, 8
    image = np.arange(patients * views)

    def per_patient(*shape: int) -> np.ndarray:
        return random.normal(size=(patients, *shape)).repeat(views, axis=0)

    def noise(*shape: int) -> np.ndarray:
        return 0.7 * per_patient(*shape) + 0.7 * random.normal(size=(len(image), *shape))

    def table(xywh: np.ndarray, label: np.ndarray) -> pd.DataFrame:
        rows = pd.DataFrame(xywh.reshape(-1, 4) + np.array([500, 500, 0, 0]), columns=["x", "y", "w", "h"])
        return rows.assign(image_id=image.repeat(len(rows) // len(image)), label=label.ravel())

    findings = _scattered(random, patients).repeat(views, axis=0)
    label = random.choice(["mass", "nodule"], patients, p=(0.7, 0.3)).repeat(views)
    decoys = _scattered(random, len(image) * boxes).reshape(-1, boxes, 4)
    common_ease, common_error, common_logit = noise(), noise(boxes, 4), noise(boxes)
    models = {}
    for architecture in "ab":
        ease = common_ease + 0.2 * noise()
        shared_error = 0.9 * common_error + 0.2 * noise(boxes, 4)
        shared_logit = 0.7 * common_logit + 0.2 * noise(boxes)
        for run in range(5):
            skill = random.normal(0, 0.1)
            seen = ease + 0.4 * noise() + 2 * skill
            aims = (np.arange(boxes) == 0) & (seen > -0.5)[:, None]
            base = np.where(aims[..., None], findings[:, None], decoys)
            error = (0.14 - 0.05 * skill) * (shared_error + 0.4 * noise(boxes, 4))
            corner, sides = base[..., :2], base[..., 2:]
            found = np.dstack([corner + error[..., :2] * sides, sides * np.exp(error[..., 2:])])
            logit = np.where(aims, 0.6 * seen[:, None] - 1.8, -2.8) + shared_logit + 0.5 * noise(boxes)
            rows = table(found, label.repeat(boxes))
            models[f"{architecture}{run}"] = rows.assign(score=1 / (1 + np.exp(-logit.ravel())))
    import_files(folder, table(findings, label), models)
    pd.DataFrame({"image_id": image, "group": image // views}).to_csv(groups, index=False)
    return StoredPool.open(folder), groups
