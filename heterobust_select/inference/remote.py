"""A model on a dask cluster. Workers get its files once, and each image's bytes: they share no disk."""

import logging
import secrets
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..data.errors import InputError
from ..files.images import UnreadableImageError
from ..scoring.backends import connect, wait_for_worker
from .devices import release_memory
from .images import Transform
from .model import reraising
from .predictor import Chunk, ImageResult, LoadedModelInfo, Predictor, prepare
from .spec import Spec, files_in

#: Chunks in flight per worker: one runs while the next ones are sent.
_CHUNKS_PER_WORKER = 3
_POLL_SECONDS = 2


@dataclass(frozen=True)
class PackagedModel:
    """What a worker loads a model from. ``files`` holds contents by path, within a folder per field."""

    token: str
    spec: Spec
    device: str | None
    batch: int | None
    files: dict[str, bytes]


class RemotePredictor:
    """A ``Predictor`` on the workers of a cluster."""

    def __init__(self, client: Any, package: PackagedModel) -> None:
        self._client = client
        # The scheduler keeps a task's arguments, whereas scattered data dies with the workers that hold it.
        self._package = self._submit(_identity, package)
        self.info: LoadedModelInfo = self._finished([self._submit(_model_info, self._package)])[0].result()

    def run(
        self, chunks: Sequence[Chunk], transform: Transform | None
    ) -> Iterator[tuple[int, list[ImageResult]]]:
        waiting = enumerate(chunks)
        running: dict[Any, int] = {}
        while True:
            room = _CHUNKS_PER_WORKER * max(len(self._client.nthreads()), 1) - len(running)
            for i, chunk in islice(waiting, max(room, 0)):
                running[self._submit(_predict, self._package, _ChunkContents(chunk, transform))] = i
            if not running:
                return
            for future in self._finished(list(running)):
                yield running.pop(future), future.result()

    def _submit(self, function: Any, *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def _finished(self, futures: list[Any]) -> list[Any]:
        """Waits for one at least, but not for ever on a cluster that has lost all its workers."""
        from distributed import wait

        while True:
            with self._client.as_current(), suppress(TimeoutError):
                return list(wait(futures, _POLL_SECONDS, "FIRST_COMPLETED").done)
            wait_for_worker(self._client)


@contextmanager
def on_cluster(address: str, spec: Spec, device: str | None, batch: int | None) -> Iterator[RemotePredictor]:
    spec.digest()  # Refuses files that cannot be read.
    files = {
        f"{field}/{file.relative_to(path.parent).as_posix()}": file.read_bytes()
        for field, path in spec.paths().items()
        for file in files_in(path)
    }
    package = PackagedModel(secrets.token_hex(16), spec, device, batch, files)
    remedy = "See that it is up, and that its workers have memory and this version installed. Then run again."
    with connect(address) as client, reraising(f"The cluster at {address} failed", remedy):
        # It would log a lost scheduler with a traceback, besides raising the error that is shown.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            yield RemotePredictor(client, package)
        finally:
            with suppress(Exception):  # The cluster may be gone, and that error is the one to show.
                client.run(_unload, package.token, on_error="ignore", callback_timeout=_POLL_SECONDS)


class _ChunkContents:
    """A chunk with its files' contents. Dask would search a list or a dataclass for keys of other tasks."""

    def __init__(self, chunk: Chunk, transform: Transform | None) -> None:
        self.chunk, self.transform = chunk, transform
        self.contents: list[bytes | ImageResult] = []
        for file in chunk:
            try:
                self.contents.append(file.read())
            except UnreadableImageError as error:
                self.contents.append(ImageResult(problem=error.cause))


# The rest runs on workers. Each loads one copy of a model, which its threads take turns to use.
_loaded: dict[str, tuple[Predictor, tempfile.TemporaryDirectory[str]]] = {}
_model_lock = threading.Lock()


def _identity(package: PackagedModel) -> PackagedModel:
    return package


def _predictor(package: PackagedModel) -> Predictor:
    if package.token not in _loaded:
        folder = tempfile.TemporaryDirectory(prefix="heterobust-")
        moved = {}
        for name, content in package.files.items():
            path = Path(folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            field, top = name.split("/")[:2]
            moved[field] = str(Path(folder.name, field, top))
        try:
            _loaded[package.token] = (
                Predictor(replace(package.spec, **moved), package.device, package.batch),
                folder,
            )
        except InputError as error:
            folder.cleanup()
            raise InputError(f"On a worker: {error}") from None
    return _loaded[package.token][0]


def _model_info(package: PackagedModel) -> LoadedModelInfo:
    with _model_lock:
        return _predictor(package).info


def _predict(package: PackagedModel, work: _ChunkContents) -> list[ImageResult]:
    images = [
        content if isinstance(content, ImageResult) else prepare(file, work.transform, content)
        for file, content in zip(work.chunk, work.contents, strict=True)
    ]
    with _model_lock:
        return _predictor(package).predict(work.chunk, images)


def _unload(token: str) -> None:
    if token in _loaded:
        _loaded.pop(token)[1].cleanup()
        release_memory()
