"""Completing the bundled pool with its official truth."""

from ..data.errors import unknown
from ..data.keywords import checked
from ..data.progress import Progress
from ..importing.download import (
    OFFICIAL_TRUTH,
    Downloaded,
    download_summary,
    fetch_or_advise,
    lacks_truth,
    staging_folder,
)
from ..report.progress import reporting
from .importing import import_files


@checked
def download_truth(pool: str, *, url: str | None = None, progress: bool | Progress = False) -> Downloaded:
    """Download the official truth of the bundled pool ``"coco"`` (253 MB), import it, and delete the file.

    A pool that is complete is left alone. If anything fails, the pool stays as it was.

    Args:
        url: A mirror of the official file. The checksum must still match.

    Example:
        >>> download_truth("coco").shared_images  # doctest: +SKIP
        1000
        >>> download_truth("voc")
        Traceback (most recent call last):
        heterobust_select.data.errors.InputError: Unknown pool to download 'voc'. Choose from: coco.
    """
    if pool not in OFFICIAL_TRUTH:
        raise unknown("pool to download", pool, OFFICIAL_TRUTH)
    file = OFFICIAL_TRUTH[pool]
    url = file.url if url is None else url
    with reporting(progress) as shown:
        if lacks_truth(pool, file):
            with staging_folder() as folder:
                if lacks_truth(pool, file):  # Another download may have ended while this one waited.
                    archive = fetch_or_advise(pool, file, url, folder, shown)
                    return download_summary(pool, url, import_files(pool, archive, progress=shown).notices)
    return download_summary(pool, None, [])
