"""The pool that Python users hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.errors import InputError
from ..data.keywords import checked, keywords_for
from ..data.options import DEFAULT_SEED, MIN_PIXELS, Shape
from ..data.progress import Progress
from ..pool.location import PoolName, TemporaryFolder, existing_folder
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool, pool_location, stored_pool
from ..tasks import TaskName

# The readers and writers are imported by the methods that need them, which keeps opening a pool quick.
if TYPE_CHECKING:
    import pandas as pd

    from ..files.arguments import ArrayInput
    from ..files.metadata import ClassNames
    from ..files.roles import Columns
    from ..files.table import Input
    from ..importing.flow import Imported
    from ..inference.runner import RunResult


class Pool:
    """A zoo's truth, and each model's predictions and per-object correctness.

    It always shows what is on disk now, whoever changed it.

    Example:
        >>> pool = Pool.create("mine", truth="truth.json")
        >>> imported = pool.add("a", "a.json", cost=12)
        >>> pool.models
        ['a']
    """

    def __init__(self, stored: StoredPool) -> None:
        self._stored = stored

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
        columns: "Columns" = None,
        class_names: "ClassNames | None" = None,
        sizes: "Input | None" = None,
        box_format: str | None = None,
        ignore_flag: bool = False,
        shape: str | None = None,
        angle: str | None = None,
        replace: bool = False,
        progress: bool | Progress = False,
    ) -> "Pool":
        """Start a pool from its truth: a path, a DataFrame, an Arrow table, or an array of labels.

        Args:
            pool: A name or a path. None gives a temporary pool, which is deleted once it is no longer used.
            task: ``detection`` or ``classification``, where the truth does not show it.
            columns: Which heading has which role, such as ``{"image": "patientId", "label": "grade"}``.
            class_names: Names for truth that has only class numbers.
            sizes: The images, or a table of their sizes, where the truth has none.
            box_format: The layout of the truth's boxes, if it is not the one that its format declares.
            ignore_flag: Objects marked ``ignore`` count neither for nor against a model.
            shape: What the pool scores and fuses: ``boxes``, which is the default, ``masks`` or ``rotated``.
            angle: How the truth's angles are meant, such as ``degrees-clockwise``.
            replace: If the pool exists, drop all its models. Without this, that is an error.
        """
        from ..importing.flow import start_pool
        from ..importing.importer import ImportOptions
        from ..report.progress import reporting

        folder = TemporaryFolder() if pool is None else None
        target = folder.path / "temporary" if folder else pool_location(pool or "")
        if existing_folder(target) and not replace:
            raise InputError(
                f"Pool '{target}' exists already. Use Pool.open to go on with it, or pass replace=True to "
                "drop its models and start again."
            )
        options = ImportOptions(**keywords_for(ImportOptions, locals()))
        with reporting(progress) as shown:
            start_pool(target, truth, task, options, shown)
        return cls(StoredPool.open(target, temporary=folder))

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
        columns: "Columns" = None,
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
        angle: str | None = None,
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
            columns: Which heading has which role, such as ``{"image": "patientId", "score": "p"}``.
            format, box_format, normalized, labels, score_scale, angle: Override what is detected.
            class_names: The model's own class names: a list in label order, a mapping or a file.
            sizes: The images, or a table of their sizes, where the truth has none.
            knows: The classes that it knows. In a team it abstains on the others.
            min_pixels, background: A segmenter's smallest component, and its background class.
            resized: Boxes are in the model's input: ``stretch:640``, ``letterbox:640`` or ``longest:640``.
            fuse_overlaps: Fuse folds that are on the same images, such as augmented runs.
        """
        from .importing import import_files

        costs = None if cost is None else {name: cost}
        return import_files(self, models={name: predictions}, **keywords_for(import_files, locals()))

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
        views: list[str] | str | None = None,
        flip: bool = False,
        device: str | None = None,
        half: bool | None = None,
        batch_size: int | None = None,
        limit: int | None = None,
        exif: str | None = None,
        corrupt: str | None = None,
        condition: str | None = None,
        save_images: Path | str | None = None,
        seed: int = DEFAULT_SEED,
        scheduler: str | None = None,
        trust_code: bool = False,
        replace: bool = False,
        metric: str | None = None,
        progress: bool | Progress = False,
    ) -> "RunResult":
        """Run a model on a folder of images, and add its detections. See ``run_model``."""
        from .run import run_model

        return run_model(self, **keywords_for(run_model, locals()))

    def remove(self, *names: str) -> None:
        """Drop models, under all conditions. If a name is unknown, none is dropped."""
        from ..pool.writing import changing

        for name in names:
            stored_pool(self).record(str(name))
        with changing(self._stored.location) as change:
            change.remove(map(str, names))

    def __repr__(self) -> str:
        return repr(stored_pool(self))

    def _repr_html_(self) -> str:
        from ..report.pools import pool_html

        return pool_html(stored_pool(self))

    @property
    def name(self) -> str:
        """The name of its folder."""
        return self._stored.name

    @property
    def path(self) -> Path:
        """Its folder."""
        return stored_pool(self).path

    @property
    def task(self) -> TaskName:
        """``detection`` or ``classification``."""
        return stored_pool(self).task.name

    @property
    def shape(self) -> Shape | None:
        """``boxes``, ``masks`` or ``rotated``. None for classifiers."""
        return stored_pool(self).shape

    @property
    def models(self) -> list[str]:
        """The models' names, sorted."""
        return stored_pool(self).models

    @property
    def conditions(self) -> list[str]:
        """``clean`` first, then every attack or corruption that some model has."""
        return stored_pool(self).conditions

    def correctness(self, condition: str = CLEAN) -> "pd.DataFrame":
        """One row per model and object on the images that the model covers.

        Columns: ``model``, ``object_id``, ``image_id``, ``label``, ``ignored`` (a crowd or difficult
        object), and the raw ``score`` and ``iou`` of the detection that matched it at IoU 0.5, or NaN.
        A classifier has one row per image: ``score`` is its confidence where it is right, and there is no
        ``iou``, but ``predicted`` and ``correct``.
        """
        return stored_pool(self).correctness_frame(condition)
