"""Listing the pools, and checking the health of one."""

import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError
from ..data.labels import DETECTION
from ..pool.health import copies, model_notices
from ..pool.location import bundled_folder, named_pools
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..report.pools import ListedPool, ModelInfo, PoolInfo
from ..scoring.comparison import near_copies_among
from .keywords import checked
from .pool import PoolLike, stored_pool


def list_pools() -> list[ListedPool]:
    """Every pool that has a name: the user's own, and the bundled ones."""
    result = []
    for name, path in sorted(named_pools().items()):
        listed = ListedPool(name=name, path=str(path), bundled=path.parent == bundled_folder())
        try:
            pool = StoredPool.open(path)
            result.append(replace(listed, models=len(pool.models), images=len(pool.labels.image_ids)))
        except InputError as error:
            result.append(replace(listed, problem=str(error)))
    return result


@checked
def describe_pool(pool: PoolLike) -> PoolInfo:
    """A pool's contents, and whatever handicaps a model or hints at a misread file."""
    stored = stored_pool(pool)
    truth, problems = stored.labels, list[str]()
    for condition in stored.conditions:
        damages = {name: stored.damage(name, condition) for name in stored.models_under(condition)}
        problems += filter(None, damages.values())
        problems += model_notices(stored, (name for name in damages if not damages[name]), condition)
    sound = [name for name in stored.models_under(CLEAN) if not stored.damage(name)]
    shared = stored.covered(sound) if sound else np.zeros(len(truth.image_ids), bool)
    alike = near_copies_among(stored, sound, shared) if len(sound) > 1 else []
    problems += copies(stored)
    items = "objects" if stored.task == DETECTION else "images"
    problems += [
        f"'{pair.a}' and '{pair.b}' are near-copies: their scores on the same {items} correlate at "
        f"{pair.correlation:.2f}. A team gains little from having both."
        for pair in alike
    ]
    return PoolInfo(
        pool=stored.name,
        path=str(stored.path),
        task=stored.task,
        metric=truth.metric,
        images=len(truth.image_ids),
        shared_images=int(shared.sum()),
        objects=len(truth),
        ignored_objects=int((~truth.counted).sum()),
        classes=len(truth.class_names),
        conditions=stored.conditions,
        models=[_model_info(stored, name) for name in stored.models],
        near_copies=alike,
        problems=problems,
        sample_note=stored.manifest.sample_note,
        cost_unit=stored.cost_unit,
    )


def _model_info(pool: StoredPool, name: str) -> ModelInfo:
    """Its figures are those of its clean predictions, or if it has none, of its first condition."""
    record = pool.record(name)
    conditions = sorted(record.runs, key=lambda condition: (condition != CLEAN, condition))
    damaged = [condition for condition in conditions if pool.damage(name, condition)]
    predictions, usable = record.runs[conditions[0]], conditions[0] not in damaged
    value = predictions.value if usable else None
    return ModelInfo(
        name=name,
        detections=predictions.rows,
        images=int(pool.covered([name], conditions[:1]).sum()) if usable else None,
        value=value,
        map=None if predictions.classifier else value,
        cost=record.cost,
        images_run=len(pool.coverage(name, conditions[0])) if usable else None,
        exact_coverage=predictions.exact,
        min_score=predictions.reading.min_score,
        task=record.task,
        outputs=predictions.classifier.form if predictions.classifier else None,
        classes=int(pool.known_classes(name).sum()),
        conditions=conditions,
        source=predictions.source,
        damaged=bool(damaged),
    )
