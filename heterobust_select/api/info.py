"""Listing the pools, and checking the health of one."""

import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError
from ..data.keywords import checked
from ..pool.health import health_of
from ..pool.location import bundled_folder, named_pools
from ..pool.manifest import CLEAN
from ..pool.stored import PoolLike, StoredPool, stored_pool
from ..report.pools import ListedPool, PoolInfo, model_info
from ..scoring.comparison import near_copies_among


def list_pools() -> list[ListedPool]:
    """Every pool that has a name: the user's own, and the bundled ones.

    Example:
        >>> [pool.name for pool in list_pools()]
        ['coco', 'zoo']
    """
    result = []
    for name, path in sorted(named_pools().items()):
        listed = ListedPool(name=name, path=str(path), bundled=path.parent == bundled_folder())
        try:
            pool = StoredPool.open(path)
            result.append(replace(listed, models=len(pool.models), images=len(pool.truth.image_ids)))
        except InputError as error:
            result.append(replace(listed, problem=str(error)))
    return result


@checked
def describe_pool(pool: PoolLike) -> PoolInfo:
    """A pool's contents, and whatever handicaps a model or hints at a misread file.

    Example:
        >>> describe_pool("coco").images
        16
    """
    stored = stored_pool(pool)
    truth, health = stored.truth, health_of(stored)
    problems = [notice.text for notice in health.from_import(stored.models, stored.conditions)]
    for condition in stored.conditions:
        damages = {name: stored.damage(name, condition) for name in stored.models_under(condition)}
        problems += filter(None, damages.values())
        undamaged = [name for name in damages if not damages[name]]
        problems += [notice.text for notice in health.notices(undamaged, condition)]
    sound = [name for name in stored.models_under(CLEAN) if not stored.damage(name)]
    shared = stored.covered(sound) if sound else np.zeros(len(truth.image_ids), bool)
    alike = near_copies_among(stored, sound, shared) if len(sound) > 1 else []
    problems += [notice.text for notice in health.copies()]
    problems += [
        f"'{pair.a}' and '{pair.b}' are near-copies: their scores on the same {stored.task.case}s "
        f"correlate at {pair.correlation:.2f}. A team gains little from having both."
        for pair in alike
    ]
    return PoolInfo(
        pool=stored.name,
        path=str(stored.path),
        task=stored.task.name,
        metric=truth.metric,
        images=len(truth.image_ids),
        shared_images=int(shared.sum()),
        objects=len(truth),
        ignored_objects=int((~truth.counted).sum()),
        classes=len(truth.class_names),
        conditions=stored.conditions,
        models=[model_info(stored, name) for name in stored.models],
        near_copies=alike,
        problems=problems,
        sample_note=stored.manifest.sample_note,
        cost_unit=stored.cost_unit,
        shape=stored.shape,
    )
