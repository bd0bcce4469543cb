"""Importing truth and predictions into a pool."""

from collections.abc import Iterable, Mapping, Sequence

from ..data.keywords import checked, keywords_for
from ..data.options import MIN_PIXELS
from ..data.progress import Progress
from ..files.arguments import ArrayInput, CostsLike
from ..files.metadata import ClassNames
from ..files.paths import PathLike
from ..files.roles import Columns
from ..files.table import Input
from ..importing.flow import Imported, import_into
from ..importing.importer import ImportOptions
from ..pool.manifest import CLEAN
from ..pool.stored import PoolLike, pool_location
from ..report.progress import reporting


@checked
def import_files(
    pool: PoolLike,
    truth: "Input | ArrayInput | None" = None,
    models: "Mapping[str, Input | Sequence[Input] | ArrayInput] | Iterable[PathLike]" = (),
    *,
    task: str | None = None,
    costs: CostsLike = None,
    cost_unit: str | None = None,
    ran_on: "Input | Sequence[str | int] | None" = None,
    condition: str = CLEAN,
    replace: bool = False,
    columns: Columns = None,
    format: str | None = None,
    box_format: str | None = None,
    normalized: bool | None = None,
    labels: str | None = None,
    class_names: ClassNames | None = None,
    score_scale: float | None = None,
    sizes: "Input | None" = None,
    knows: Sequence[str] | None = None,
    min_pixels: int = MIN_PIXELS,
    background: str | int | None = None,
    resized: str | None = None,
    fuse_overlaps: bool = False,
    ignore_flag: bool = False,
    shape: str | None = None,
    angle: str | None = None,
    progress: bool | Progress = False,
) -> Imported:
    """Create or extend a pool in one step. If anything is refused, the pool stays as it was.

    Any table may be a path, a DataFrame or an Arrow table, and for classifiers also an array. The other
    options are those of ``Pool.create`` and ``Pool.add``.

    Args:
        truth: Sets or replaces the truth. The pool's models are kept, and scored again.
        models: Each model's predictions by name, or a list of paths that are named after their files.
            A list under one name holds that model's folds.
        costs: Each model's cost: a mapping, or a table with the columns ``model`` and ``cost``.
        cost_unit: The unit of all costs in the pool, such as ``ms``. It is shown beside them.

    Example:
        >>> imported = import_files("mine", "truth.json", {"a": "a.json"}, costs={"a": 12})
        >>> imported.models[0].name, imported.images
        ('a', 12)
    """
    options = ImportOptions(**keywords_for(ImportOptions, locals()))
    with reporting(progress) as shown:
        return import_into(pool_location(pool), truth, models, task, options, shown)
