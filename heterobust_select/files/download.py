"""Fetching a published file whose size and checksum are known."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from ..data.errors import InputError
from ..data.progress import Progress

MEGABYTE = 10**6
#: Seconds that a server may take to accept the connection, or to send its next bytes.
TIMEOUT = 30.0
_CHUNK = 2**16


@dataclass(frozen=True)
class PublishedFile:
    name: str
    url: str
    size: int
    sha256: str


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


def fetch(file: PublishedFile, url: str, folder: Path, progress: Progress) -> Path:
    """Download ``file`` from ``url`` into ``folder``. It appears there only if it is whole and unchanged."""
    import pooch
    import requests

    def download(url: str, path: str, _registry: object) -> None:
        with open(path, "wb") as stream:
            writer = _CountingWriter(stream, file.size, progress)
            pooch.HTTPDownloader(chunk_size=_CHUNK, timeout=TIMEOUT)(url, writer, None)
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
