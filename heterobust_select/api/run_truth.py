"""The truth and the images that ``run`` works on, for either task."""

from pathlib import Path

from ..data.errors import InputError
from ..data.labels import ACCURACY, DETECTION, Labels
from ..data.progress import Progress
from ..files.archives import PathLike
from ..formats.class_labels import build_labels
from ..formats.class_truth import is_class_truth, read_raw_labels
from ..formats.truth import read_truth
from ..inference.images import is_dataset
from ..metrics.metric import get_ap_metric
from ..pool.location import PoolName, existing_folder
from ..pool.stored import StoredPool
from .arguments import as_path
from .import_classifiers import settle_task


def truth_to_run_on(
    before: StoredPool | None, truth: PathLike | None, metric: str | None, progress: Progress
) -> Labels:
    """The truth that the models are run against. Whatever would refuse them afterwards does so now."""
    path = None if truth is None else as_path("truth", truth)
    task = settle_task(None, path, before)
    if task == DETECTION:
        get_ap_metric(metric or "coco")
    elif (metric or ACCURACY).lower() != ACCURACY:
        raise InputError(
            f"run shows a classifier's accuracy. Leave out --metric, and use score for {metric}."
        )
    if before and before.models:
        before.require_task(task, "The new truth")
    if before and path is None:
        return before.imported_labels
    return (
        read_truth(str(path), progress.notice)
        if task == DETECTION
        else build_labels(read_raw_labels(str(path)))
    )


def other_classes(pool: PoolName) -> list[str]:
    return StoredPool.open(pool).other_classes if existing_folder(pool) else []


def image_folder(images: PathLike | None, truth: PathLike | None) -> Path:
    path = None if truth is None else as_path("truth", truth)
    if images is None and not (path and (is_dataset(path) or (path.is_dir() and is_class_truth(path)))):
        raise InputError("Give --images the folder of images, or a data.yaml that names them.")
    return as_path("images", truth if images is None else images)
