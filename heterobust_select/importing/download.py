"""The bundled pools' official truth: whether it is needed, fetching it, and what the pool then holds."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import msgspec

from ..data.display import summary_html
from ..data.errors import InputError, count
from ..data.progress import Progress
from ..pool.location import bundled_folder, user_folder
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..pool.tables import DamagedFileError
from ..pool.writing import locked

MEGABYTE = 10**6
#: Seconds that a server may take to accept the connection, or to send its next bytes.
TIMEOUT = 30.0
_DOWNLOAD_CHUNK = 2**16


@dataclass(frozen=True)
class PublishedFile:
    name: str
    url: str
    size: int
    sha256: str


#: For each bundled pool, the file with the truth of all its images.
OFFICIAL_TRUTH = {
    "coco": PublishedFile(
        name="annotations_trainval2017.zip",
        url="http://images.cocodataset.org/annotations/annotations_trainval2017.zip",
        size=252_907_541,
        sha256="113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
    )
}
#: The folder, beside the user's pools, that holds the file until it is imported.
STAGING = ".download"
#: Room for the user's copy of the pool, which is written while the file is still there.
_POOL_BYTES = 20 * MEGABYTE


class Downloaded(msgspec.Struct, frozen=True, kw_only=True):
    """The completed pool.

    Attributes:
        downloaded: False if the pool was complete already. ``url`` is then None.
        images, objects: What its truth holds.
        shared_images: The images with truth that all its models ran on. Teams are compared on these.
    """

    pool: str
    path: str
    downloaded: bool
    url: str | None
    images: int
    objects: int
    shared_images: int
    notices: list[str]

    def lines(self) -> list[str]:
        state = "is now complete" if self.downloaded else "was complete already, so nothing was downloaded"
        return [
            f"Pool {self.pool} {state}. Its models are compared on {count(self.shared_images, 'image')}.",
            f"It is in {self.path}",
        ]

    def _repr_html_(self) -> str:
        return summary_html(f"Pool {self.pool}", self.lines())


def download_summary(name: str, url: str | None, notices: list[str]) -> Downloaded:
    pool = StoredPool.open(name)
    sound = [model for model in pool.models_under(CLEAN) if not pool.damage(model)]
    return Downloaded(
        pool=name,
        path=str(pool.path),
        downloaded=url is not None,
        url=url,
        images=len(pool.truth.image_ids),
        objects=len(pool.truth),
        shared_images=int(pool.covered(sound).sum()),
        notices=notices,
    )


def lacks_truth(name: str, file: PublishedFile) -> bool:
    """Whether the download is needed. Truth that the user brought is never replaced."""
    pool, bundled = StoredPool.open(name), StoredPool.open(bundled_folder() / name)
    if pool.manifest.sample_note:
        return True
    try:
        labelled = pool.truth.image_ids
    except DamagedFileError:
        if pool.manifest.truth.source == file.name:
            return True
        raise
    wanted = bundled.coverage(bundled.models[0])  # All its models ran on the same images.
    if pool.task == bundled.task and set(wanted) <= set(labelled):
        return False
    raise InputError(
        f"Pool '{name}' has truth of your own ({pool.manifest.truth.source}), which the download would "
        f"replace. Rename the folder {pool.path} to keep it under another name, and try again."
    )


@contextmanager
def staging_folder() -> Iterator[Path]:
    """Not the system's temporary folder: that may lie in memory, and a killed run's file would stay there."""
    with locked(user_folder() / STAGING, "Set HETEROBUST_CACHE to a folder that you can write to."):
        folder = user_folder() / STAGING / "files"
        shutil.rmtree(folder, ignore_errors=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def fetch_or_advise(pool: str, file: PublishedFile, url: str, folder: Path, progress: Progress) -> Path:
    needed = file.size + _POOL_BYTES
    free = shutil.disk_usage(folder.parent).free
    try:
        check_url(url)
        if free < needed:
            raise DownloadError(
                f"it needs {needed / MEGABYTE:,.0f} MB, and {user_folder()} has {free / MEGABYTE:,.0f} MB "
                "free. HETEROBUST_CACHE moves the pools to another disk"
            )
        progress.status(
            f"Downloading {url} ({file.size / MEGABYTE:,.0f} MB) to {folder}. It is deleted afterwards."
        )
        return _fetch(file, url, folder, progress)
    except DownloadError as error:
        raise InputError(
            f"Cannot download '{url}': {error}. The pool is unchanged. Try again, or get {file.url} by other "
            f"means and run: select-team import --pool {pool} --truth {file.name}"
        ) from error


class DownloadError(InputError):
    """The message has the cause alone. The caller adds what to do instead."""


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_web_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_web_address = False
    if not is_web_address:
        raise DownloadError("it is not an http:// or https:// address")


class _CountingWriter:
    """Shows the progress in megabytes, and stops a server that sends more than the file has."""

    def __init__(self, stream: BinaryIO, size: int, progress: Progress) -> None:
        self._stream, self._size, self._progress = stream, size, progress
        self.flush = stream.flush

    def write(self, chunk: bytes) -> None:
        before = self._stream.tell()
        if before + len(chunk) > self._size:
            raise DownloadError(f"it is another file, with more than the expected {self._size:,} bytes")
        self._stream.write(chunk)
        self._progress.advance(round(self._stream.tell() / MEGABYTE) - round(before / MEGABYTE))


def _fetch(file: PublishedFile, url: str, folder: Path, progress: Progress) -> Path:
    """Download ``file`` from ``url`` into ``folder``. It appears there only if it is whole and unchanged."""
    import pooch
    import requests

    def download(url: str, path: str, _registry: object) -> None:
        with open(path, "wb") as stream:
            writer = _CountingWriter(stream, file.size, progress)
            pooch.HTTPDownloader(chunk_size=_DOWNLOAD_CHUNK, timeout=TIMEOUT)(url, writer, None)
            if stream.tell() < file.size:
                received = f"{stream.tell():,} of {file.size:,} bytes"
                raise DownloadError(f"only {received} came, so it was cut short or is another file")

    def hide(_record: logging.LogRecord) -> bool:
        return False

    progress.start("Downloading, in MB", round(file.size / MEGABYTE))
    pooch.get_logger().addFilter(hide)  # It would write to stderr, whatever the caller asked for.
    try:
        return Path(pooch.retrieve(url, f"sha256:{file.sha256}", file.name, folder, downloader=download))
    except DownloadError:
        raise
    except requests.HTTPError as error:
        answer = f"{error.response.status_code} {error.response.reason}"
        raise DownloadError(f"the server answered {answer}") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise DownloadError("it was cut short, because the connection broke") from error
    except requests.RequestException as error:
        raise DownloadError(f"cannot connect, or the server fell silent ({_first_cause(error)})") from error
    except OSError as error:
        raise DownloadError(f"cannot write to {folder} ({error.strerror or error})") from error
    except ValueError as error:  # pooch's verdict on the checksum
        raise DownloadError(f"its checksum is wrong: the SHA-256 must be {file.sha256}") from error
    finally:
        pooch.get_logger().removeFilter(hide)


def _first_cause(error: BaseException) -> str:
    """requests wraps a plain "Connection refused" in several layers of its own."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)
