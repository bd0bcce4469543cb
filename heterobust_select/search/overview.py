"""A pool's health check."""

from typing import Any

import numpy as np

from ..data.errors import InputError
from ..pool.health import copies, model_problems
from ..pool.location import bundled_folder, named_pools
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .survey import pool_near_copies


def list_pools() -> list[dict[str, Any]]:
    result = []
    for name, path in sorted(named_pools().items()):
        row: dict[str, Any] = {"name": name, "path": str(path), "bundled": path.parent == bundled_folder()}
        try:
            pool = StoredPool.open(path)
            row |= {"models": len(pool.models), "images": len(pool.truth.image_ids), "problem": None}
        except InputError as error:
            row |= {"models": None, "images": None, "problem": str(error)}
        result.append(row)
    return result


def describe_pool(pool: StoredPool) -> dict[str, Any]:
    truth, problems, models, sound = pool.truth, [], [], []
    for name in pool.models:
        record = pool.record(name)
        damage = {condition: pool.damage(name, condition) for condition in record.runs}
        for condition, text in damage.items():
            problems += [text] if text else model_problems(pool, name, condition)
        shown = CLEAN if CLEAN in record.runs else min(record.runs)
        run, usable = record.runs[shown], not damage[shown]
        if usable and shown == CLEAN:
            sound.append(name)
        models.append(
            {
                "name": name,
                "detections": run.rows,
                "images": int(pool.covered([name], [shown]).sum()) if usable else None,
                "map": run.derived.map if run.derived and usable else None,
                "cost": record.cost,
                "images_run": len(pool.coverage(name, shown)) if usable else None,
                "exact_coverage": run.exact,
                "min_score": run.reading.min_score,
                "task": record.task,
                "classes": int(pool.known_classes(name).sum()),
                "conditions": sorted(record.runs, key=lambda condition: (condition != CLEAN, condition)),
                "source": run.source,
                "damaged": any(damage.values()),
            }
        )
    shared = pool.covered(sound) if sound else np.zeros(len(truth.image_ids), bool)
    alike = pool_near_copies(pool, sound, shared) if len(sound) > 1 else []
    problems += copies(pool)
    problems += [
        f"'{a}' and '{b}' are near-copies: their scores on the same objects correlate at {value:.2f}. "
        "A team gains little from having both."
        for a, b, value in alike
    ]
    return {
        "pool": pool.name,
        "path": str(pool.path),
        "metric": truth.metric,
        "images": len(truth.image_ids),
        "shared_images": int(shared.sum()),
        "objects": len(truth),
        "ignored_objects": int((~truth.counted).sum()),
        "classes": len(truth.class_names),
        "conditions": pool.conditions,
        "models": models,
        "near_copies": [pair._asdict() for pair in alike],
        "problems": problems,
        "sample_note": pool.manifest.sample_note,
    }
