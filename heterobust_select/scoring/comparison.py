"""Which models of a pool are compared, on which images, and by which metric."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.errors import InputError, count, some, unknown
from ..data.options import ComparisonOptions
from ..data.truth import Truth
from ..data.views import ViewOf
from ..diversity.agreement import NearCopy, near_copies
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .metric import Metric, metric_for


@dataclass(frozen=True, eq=False)
class Comparison:
    """Some models of a pool, on the images and classes that they are compared on.

    Attributes:
        models: Their names, sorted. ``ModelIndices`` are positions in this list.
        conditions: The conditions that teams are ranked under.
        images: A mask of the truth's images that every model covers, clean and under those conditions.
        classes: A mask of the classes that count.
        warnings: About the models and images that are left out.
    """

    pool: StoredPool
    models: list[str]
    conditions: list[str]
    images: np.ndarray
    classes: np.ndarray
    metric: Metric
    warnings: list[str]

    @cached_property
    def views(self) -> dict[int, ViewOf]:
        """Those of the ``models`` that are views, by position."""
        return {i: self.pool.views[name] for i, name in enumerate(self.models) if name in self.pool.views}

    def checkpoints(self, models: Iterable[int]) -> set[str]:
        """The plain models that these are, or are views of."""
        return {self.views[i].base if i in self.views else self.models[i] for i in models}

    def objects_on(self, images: np.ndarray) -> np.ndarray:
        """A mask of the truth's objects that count, on the images of a mask."""
        truth = self.pool.truth
        return truth.counted & images[truth.image] & self.classes[truth.label]


def compare(pool: StoredPool, options: ComparisonOptions, required: Sequence[str] = ()) -> Comparison:
    conditions = pool.conditions if options.robust else [options.condition]
    if options.robust and conditions == [CLEAN]:
        raise InputError(
            "--robust needs a condition besides clean, and the pool has none. Add one with `attack`, "
            "`run --corrupt` or `import --condition`."
        )
    if both := set(required) & set(options.exclude):
        raise InputError(f"'{min(both)}' is both required and excluded. Drop one of the two.")
    models, left_out = _usable_models(pool, [CLEAN, *conditions], required, options.exclude)
    images, narrowed = shared_images(pool, models, [CLEAN, *conditions])
    classes = class_mask(pool.truth, options.classes)
    metric = metric_for(pool, options)
    return Comparison(pool, models, conditions, images, classes, metric, left_out + narrowed)


def class_mask(truth: Truth, names: Sequence[str]) -> np.ndarray:
    """Classes may be given by name or by id. None given means all."""
    classes = np.full(len(truth.class_names), not names)
    ids = [str(class_id) for class_id in truth.class_ids]
    for name in map(str, names):
        position = truth.classes.find(name)
        if position < 0 and name not in ids:
            raise unknown("class", name, truth.class_names)
        classes[position if position >= 0 else ids.index(name)] = True
    return classes


def _usable_models(
    pool: StoredPool, conditions: Sequence[str], required: Sequence[str], excluded: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The models that are undamaged, not excluded and have every condition; and warnings about the others."""
    for name in (*required, *excluded):
        pool.record(name)
    names = [name for name in pool.models if name not in excluded]
    warnings = []
    for condition in dict.fromkeys(conditions):
        for name in required:
            if damage := pool.damage(name, condition):
                raise InputError(damage)
        having = pool.models_under(condition)
        if lacking := [name for name in names if name not in having]:
            warnings.append(
                f"Left out, with no {pool.task.predictions} under condition '{condition}': {some(lacking)}."
            )
        names = [name for name in names if name in having]
        for name in list(names):
            if damage := pool.damage(name, condition):
                warnings.append(f"'{name}' is left out. {damage}")
                names.remove(name)
    if len(names) < 2:
        offers = f"Pool '{pool.name}' offers {count(len(names), 'model')}, and a team needs at least two."
        remedy = f"Add more with: select-team import --pool {pool.argument} FILE..."
        raise InputError(" ".join([offers, *warnings, "Exclude fewer." if excluded else remedy]))
    return names, warnings


def shared_images(
    pool: StoredPool, names: Sequence[str], conditions: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """A mask of the images with truth that all these models cover, and a warning if one model narrows it."""
    own = {name: pool.covered([name], conditions) for name in names}
    shared = np.all(list(own.values()), axis=0)
    narrowest = min(names, key=lambda name: own[name].sum())
    covers = f"'{narrowest}' covers {int(own[narrowest].sum()):,}"
    if not shared.any():
        raise InputError(
            f"No image with truth is covered by every model ({covers}). Leave models out, or check that "
            f"the truth is that of their images: select-team info --pool {pool.argument}"
        )
    widest = max(int(mask.sum()) for mask in own.values())
    if widest == shared.sum():
        return shared, []
    return shared, [
        f"Models are compared on the {count(int(shared.sum()), 'image')} that all of them cover: "
        f"{covers}, and others up to {widest:,}."
    ]


def near_copies_among(pool: StoredPool, names: Sequence[str], images: np.ndarray) -> list[NearCopy]:
    objects = pool.truth.counted & images[pool.truth.image]
    return near_copies(np.array([pool.matched(name).score[objects] for name in names]), names)
