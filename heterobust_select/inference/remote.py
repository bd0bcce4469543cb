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

from ..data.cluster import connect, wait_for_worker
from ..data.errors import InputError
from .decoding import Transform, UnreadableError
from .devices import release_memory
from .model import blaming
from .predictor import Chunk, Found, Predictor, Profile, prepare
from .spec import Spec, files_in

#: Chunks in flight per worker: one runs while the next ones travel.
_AHEAD = 3
_POLL_SECONDS = 2


@dataclass(frozen=True)
class Parcel:
    """What a worker loads a model from. ``files`` holds contents by path, within a folder per field."""

    token: str
    spec: Spec
    device: str | None
    batch: int | None
    files: dict[str, bytes]


class RemotePredictor:
    """Offers what ``Predictor`` does."""

    def __init__(self, client: Any, parcel: Parcel) -> None:
        self._client = client
        # The scheduler keeps a task's arguments, whereas scattered data dies with the workers that hold it.
        self._parcel = self._submit(_identity, parcel)
        self.profile: Profile = self._finished([self._submit(_profile, self._parcel)])[0].result()

    def run(self, chunks: Sequence[Chunk], transform: Transform | None) -> Iterator[tuple[int, list[Found]]]:
        waiting = enumerate(chunks)
        running: dict[Any, int] = {}
        while True:
            room = _AHEAD * max(len(self._client.nthreads()), 1) - len(running)
            for i, chunk in islice(waiting, max(room, 0)):
                running[self._submit(_predict, self._parcel, _Work(chunk, transform))] = i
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
    parcel = Parcel(secrets.token_hex(16), spec, device, batch, files)
    remedy = "See that it is up, and that its workers have memory and this version installed. Then run again."
    with connect(address) as client, blaming(f"The cluster at {address} failed", remedy):
        # It would log a lost scheduler with a traceback, besides raising the error that is shown.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            yield RemotePredictor(client, parcel)
        finally:
            with suppress(Exception):  # The cluster may be gone, and that error is the one to show.
                client.run(_forget, parcel.token, on_error="ignore", callback_timeout=_POLL_SECONDS)


class _Work:
    """A chunk with its files' contents. Dask would search a list or a dataclass for keys of other tasks."""

    def __init__(self, chunk: Chunk, transform: Transform | None) -> None:
        self.chunk, self.transform = chunk, transform
        self.contents: list[bytes | Found] = []
        for file in chunk:
            try:
                self.contents.append(file.read())
            except UnreadableError as error:
                self.contents.append(Found(problem=str(error)))


# The rest runs on workers. Each loads one copy of a model, which its threads take turns to use.
_loaded: dict[str, tuple[Predictor, tempfile.TemporaryDirectory[str]]] = {}
_turn = threading.Lock()


def _identity(parcel: Parcel) -> Parcel:
    return parcel


def _predictor(parcel: Parcel) -> Predictor:
    if parcel.token not in _loaded:
        folder = tempfile.TemporaryDirectory(prefix="heterobust-")
        moved = {}
        for name, content in parcel.files.items():
            path = Path(folder.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            field, top = name.split("/")[:2]
            moved[field] = str(Path(folder.name, field, top))
        try:
            _loaded[parcel.token] = (
                Predictor(replace(parcel.spec, **moved), parcel.device, parcel.batch),
                folder,
            )
        except InputError as error:
            folder.cleanup()
            raise InputError(f"On a worker: {error}") from None
    return _loaded[parcel.token][0]


def _profile(parcel: Parcel) -> Profile:
    with _turn:
        return _predictor(parcel).profile


def _predict(parcel: Parcel, work: _Work) -> list[Found]:
    images = [
        content if isinstance(content, Found) else prepare(file, work.transform, content)
        for file, content in zip(work.chunk, work.contents, strict=True)
    ]
    with _turn:
        return _predictor(parcel).predict(work.chunk, images)


def _forget(token: str) -> None:
    if token in _loaded:
        _loaded.pop(token)[1].cleanup()
        release_memory()
