"""Which models of a pool take part, and on which images."""

from collections.abc import Sequence

import numpy as np

from ..data.errors import InputError, count, some
from ..pool.stored import StoredPool
from .settings import Settings


def entrants(pool: StoredPool, conditions: Sequence[str], settings: Settings) -> tuple[list[str], list[str]]:
    """The models that are sound, not excluded and have every condition; and warnings about the others."""
    for name in (*settings.require, *settings.exclude):
        pool.record(name)
    names, warnings = [name for name in pool.models if name not in settings.exclude], []
    for condition in dict.fromkeys(conditions):
        for name in settings.require:
            if damage := pool.damage(name, condition):
                raise InputError(damage)
        having = pool.models_under(condition)
        if lacking := [name for name in names if name not in having]:
            warnings.append(f"Left out, with no detections under condition '{condition}': {some(lacking)}.")
        names = [name for name in names if name in having]
        for name in list(names):
            if damage := pool.damage(name, condition):
                warnings.append(f"'{name}' is left out. {damage}")
                names.remove(name)
    if len(names) < 2:
        offers = f"Pool '{pool.name}' offers {count(len(names), 'model')}, and a team needs at least two."
        remedy = f"Add more with: select-team import --pool {pool.argument} FILE..."
        raise InputError(" ".join([offers, *warnings, "Exclude fewer." if settings.exclude else remedy]))
    return names, warnings


def shared_images(
    pool: StoredPool, names: Sequence[str], conditions: Sequence[str], warnings: list[str]
) -> np.ndarray:
    """A mask of the images with truth that all these models cover. Warns if one model narrows it."""
    own = {name: pool.covered([name], conditions) for name in names}
    shared = np.all(list(own.values()), axis=0)
    narrowest = min(names, key=lambda name: own[name].sum())
    covers = f"'{narrowest}' covers {int(own[narrowest].sum()):,}"
    if not shared.any():
        raise InputError(
            f"No image with truth is covered by every model ({covers}). Leave models out, or check that "
            f"the truth is that of their images: select-team info --pool {pool.argument}"
        )
    if (widest := max(int(mask.sum()) for mask in own.values())) > shared.sum():
        warnings.append(
            f"Models are compared on the {count(int(shared.sum()), 'image')} that all of them cover: "
            f"{covers}, and others up to {widest:,}."
        )
    return shared
