"""The pool that Python users hold."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.errors import InputError
from ..data.labels import PoolTask
from ..data.options import MIN_PIXELS
from ..data.progress import Progress
from ..pool.location import PoolName, TemporaryFolder, bundled_folder, existing_folder
from ..pool.manifest import CLEAN, read_manifest
from ..pool.stored import StoredPool
from ..robustness import defaults
from .keywords import checked

# The readers and writers are imported by the methods that need them, which keeps opening a pool quick.
if TYPE_CHECKING:
    import pandas as pd

    from ..files.frames import Input
    from ..formats.class_files import ArrayInput
    from ..formats.class_names import ClassNames
    from .imported import Imported
    from .run_result import RunResult


class Pool:
    """A zoo's truth, and each model's predictions and per-object correctness.

    It always shows what is on disk now, whoever changed it.
    """

    def __init__(self, stored: StoredPool) -> None:
        self._stored = stored
        # A bundled pool goes by its name, because the first change copies it to the user's folder.
        bundled = stored.path.parent == bundled_folder() and stored.spelling == stored.name
        self._location: PoolName = stored.spelling if bundled else stored.path.absolute()

    @classmethod
    def open(cls, pool: PoolName) -> "Pool":
        """Open a pool by name, or by path (a ``Path``, or text with a slash in it)."""
        return cls(stored_pool(pool))

    @classmethod
    @checked
    def create(
        cls,
        pool: PoolName | None,
        truth: "Input | ArrayInput",
        *,
        task: str | None = None,
        class_names: "ClassNames | None" = None,
        sizes: "Input | None" = None,
        box_format: str | None = None,
        ignore_flag: bool = False,
        replace: bool = False,
        progress: bool | Progress = False,
    ) -> "Pool":
        """Start a pool from its truth: a path, a DataFrame, an Arrow table, or an array of labels.

        Args:
            pool: A name or a path. None gives a temporary pool, which is deleted once it is no longer used.
            task: ``detection`` or ``classification``, where the truth does not show it.
            class_names: Names for truth that has only class numbers.
            sizes: The images, or a table of their sizes, where the truth has none.
            box_format: The layout of the truth's boxes, if it is not the one that its format declares.
            ignore_flag: Objects marked ``ignore`` count neither for nor against a model.
            replace: If the pool exists, drop all its models. Without this, that is an error.
        """
        from .importing import start_pool

        folder = TemporaryFolder() if pool is None else None
        target = folder.path / "temporary" if folder else pool_location(pool or "")
        if existing_folder(target) and not replace:
            raise InputError(
                f"Pool '{target}' exists already. Use Pool.open to go on with it, or pass replace=True to "
                "drop its models and start again."
            )
        start_pool(
            target,
            truth,
            task=task,
            class_names=class_names,
            sizes=sizes,
            box_format=box_format,
            ignore_flag=ignore_flag,
            progress=progress,
        )
        if folder:
            return cls(StoredPool(Path(target), read_manifest(Path(target)), str(target), temporary=folder))
        return cls.open(target)

    @checked
    def add(
        self,
        name: str,
        predictions: "Input | Sequence[Input] | ArrayInput",
        *,
        cost: float | None = None,
        cost_unit: str | None = None,
        ran_on: "Input | Sequence[str | int] | None" = None,
        condition: str = CLEAN,
        replace: bool = False,
        format: str | None = None,
        box_format: str | None = None,
        normalized: bool | None = None,
        labels: str | None = None,
        class_names: "ClassNames | None" = None,
        score_scale: float | None = None,
        sizes: "Input | None" = None,
        knows: Sequence[str] | None = None,
        min_pixels: int = MIN_PIXELS,
        background: str | int | None = None,
        resized: str | None = None,
        fuse_overlaps: bool = False,
        progress: bool | Progress = False,
    ) -> "Imported":
        """Add one model's predictions: a path, a DataFrame, an Arrow table, or a list of its folds.

        The format, box layout, units and label numbering are detected. Notices are warnings.
        A classifier may also give an array, or ``(labels, confidence)``: see docs/classifiers.md.

        Args:
            cost: What running it costs, in the unit of the other models' costs.
            cost_unit: That unit, such as ``ms``.
            ran_on: The images that it was run on, or ``"mentioned"``. Default: all of the truth's.
            condition: The attack or corruption that the images had.
            replace: Overwrite a model of this name.
            format, box_format, normalized, labels, score_scale: Override what is detected.
            class_names: The model's own class names: a list in label order, a mapping or a file.
            sizes: The images, or a table of their sizes, where the truth has none.
            knows: The classes that it knows. In a team it abstains on the others.
            min_pixels, background: A segmenter's smallest component, and its background class.
            resized: Boxes are in the model's input: ``stretch:640``, ``letterbox:640`` or ``longest:640``.
            fuse_overlaps: Fuse folds that are on the same images, such as augmented runs.
        """
        from .importing import import_files

        return import_files(
            self,
            models={name: predictions},
            costs=None if cost is None else {name: cost},
            cost_unit=cost_unit,
            ran_on=ran_on,
            condition=condition,
            replace=replace,
            format=format,
            box_format=box_format,
            normalized=normalized,
            labels=labels,
            class_names=class_names,
            score_scale=score_scale,
            sizes=sizes,
            knows=knows,
            min_pixels=min_pixels,
            background=background,
            resized=resized,
            fuse_overlaps=fuse_overlaps,
            progress=progress,
        )

    @checked
    def run(
        self,
        name: str,
        spec: str | None = None,
        *,
        images: Path | str,
        weights: Path | str | None = None,
        class_names: "ClassNames | None" = None,
        size: str | int | None = None,
        background: str | None = None,
        min_pixels: int | None = None,
        flip: bool = False,
        device: str | None = None,
        half: bool | None = None,
        batch_size: int | None = None,
        limit: int | None = None,
        exif: str | None = None,
        corrupt: str | None = None,
        condition: str | None = None,
        save_images: Path | str | None = None,
        seed: int = defaults.SEED,
        scheduler: str | None = None,
        trust_code: bool = False,
        replace: bool = False,
        metric: str | None = None,
        progress: bool | Progress = False,
    ) -> "RunResult":
        """Run a model on a folder of images, and add its detections. See ``run_model``."""
        keywords = {key: value for key, value in locals().items() if key != "self"}
        from .run import run_model

        return run_model(self, **keywords)

    def remove(self, *names: str) -> None:
        """Drop models, under all conditions. If a name is unknown, none is dropped."""
        from ..pool.writing import changing

        for name in names:
            self._current().record(str(name))
        with changing(self._location) as change:
            change.remove(map(str, names))

    def __repr__(self) -> str:
        return repr(self._current())

    def _repr_html_(self) -> str:
        from .pool_views import pool_html

        return pool_html(self._current())

    @property
    def name(self) -> str:
        return self._stored.name

    @property
    def path(self) -> Path:
        return self._current().path

    @property
    def task(self) -> PoolTask:
        """``detection`` or ``classification``."""
        return self._current().task

    @property
    def models(self) -> list[str]:
        """The models' names, sorted."""
        return self._current().models

    @property
    def conditions(self) -> list[str]:
        """``clean`` first, then every attack or corruption that some model has."""
        return self._current().conditions

    def correctness(self, condition: str = CLEAN) -> "pd.DataFrame":
        """One row per model and object on the images that the model covers.

        Columns: ``model``, ``object_id``, ``image_id``, ``label``, ``ignored`` (a crowd or difficult
        object), and the raw ``score`` and ``iou`` of the detection that matched it at IoU 0.5, or NaN.
        A classifier has one row per image: ``score`` is its confidence where it is right, and there is no
        ``iou``, but ``predicted`` and ``correct``.
        """
        from .pool_views import correctness_frame

        return correctness_frame(self._current(), condition)

    def _current(self) -> StoredPool:
        self._stored = self._stored.reopened(self._location)
        return self._stored


#: What a public function takes as its pool: a ``Pool``, or its name or path.
PoolLike = Pool | StoredPool | PoolName


def pool_location(pool: PoolLike) -> PoolName:
    """The name or path under which to change a pool, which need not exist. A ``Pool`` sees the change."""
    if isinstance(pool, Pool | StoredPool):
        return (pool if isinstance(pool, Pool) else Pool(pool))._location
    if not isinstance(pool, str | os.PathLike):
        raise InputError(f"pool is a {type(pool).__name__}. Give a Pool, or its name or path.")
    return pool


def stored_pool(pool: PoolLike) -> StoredPool:
    """The contents of a pool, however it was given."""
    if isinstance(pool, Pool):
        return pool._current()
    return pool if isinstance(pool, StoredPool) else StoredPool.open(pool_location(pool))
