"""One loaded model, turning chunks of image files into outputs: in this process, or on a dask cluster.

A cluster's workers get the model's files once, and each image's bytes: they share no disk.
"""

import logging
import secrets
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from itertools import islice, pairwise, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError
from ..data.version import __version__
from ..files.images import UnreadableImageError
from ..scoring.scorer import connect, wait_for_worker
from .devices import TORCH_PACKAGES, release_memory, reraising
from .images import ImageFile, Transform, decode_image, is_huge
from .model import Model, load_model
from .spec import Spec, files_in

_DECODING_THREADS = 4

Chunk = Sequence[ImageFile]
#: Chunks in flight per worker: one runs while the next ones are sent.
_CHUNKS_PER_WORKER = 3
_POLL_SECONDS = 2


@dataclass(frozen=True)
class Hardware:
    """Where and how a model is run. None picks the default."""

    device: str | None = None
    batch: int | None = None
    scheduler: str | None = None


class ImageResult(msgspec.Struct, frozen=True):
    """One image's output and the milliseconds it took, or the ``problem`` that made it unreadable.

    ``batch`` is the batch size after it, which falls when memory runs out.
    """

    rows: bytes = b""
    ms: float = 0.0
    batch: int = 0
    problem: str | None = None


@dataclass(frozen=True)
class LoadedModelInfo:
    """What is known of a model once it is loaded. ``input_size`` is the longer side that it resizes to."""

    task: str
    kind: str
    classes: dict[int, str | None]
    device: str
    batch: int
    versions: tuple[str, ...]
    ignored_options: tuple[str, ...]
    input_size: int | None


def prepare(
    file: ImageFile, transform: Transform | None, content: bytes | None = None
) -> np.ndarray | ImageResult:
    try:
        pixels = decode_image(file, content)
    except UnreadableImageError as error:
        return ImageResult(problem=error.cause)
    return transform(pixels, file.id) if transform else pixels


class Predictor:
    """A model that is loaded in this process. It runs under the view of whichever spec it is given."""

    def __init__(self, spec: Spec, hardware: Hardware) -> None:
        self.model = model = load_model(spec, hardware.device)
        self._batch = model.batches(spec, hardware.batch).size
        versions = [__version__]
        for package in (*TORCH_PACKAGES, "pillow", "numpy", *{spec.kind} & {"ultralytics"}):
            with suppress(metadata.PackageNotFoundError):
                versions.append(metadata.version(package))
        ignored = tuple(getattr(model.inner, "ignored_options", ()))
        size = getattr(model.inner, "input_size", None)
        if not (isinstance(size, int) and size > 0):
            size = spec.edges and (spec.edges[1] or spec.edges[0])
        self.info = LoadedModelInfo(
            model.task, model.kind, model.classes, model.device, self._batch, tuple(versions), ignored, size
        )

    def run(
        self, spec: Spec, chunks: Sequence[Chunk], transform: Transform | None
    ) -> Iterator[tuple[int, list[ImageResult]]]:
        """Each chunk's position and results. Other threads decode the next, unless images are huge."""
        if any(is_huge(file) for chunk in chunks for file in chunk):
            for i, chunk in enumerate(chunks):
                yield i, self.predict(spec, chunk, [prepare(file, transform) for file in chunk])
            return
        with ThreadPoolExecutor(_DECODING_THREADS) as decoders:
            decoding = (decoders.map(prepare, chunk, repeat(transform)) for chunk in (*chunks, ()))
            for i, (images, _following) in enumerate(pairwise(decoding)):
                yield i, self.predict(spec, chunks[i], list(images))

    def predict(
        self, spec: Spec, chunk: Chunk, images: Sequence[np.ndarray | ImageResult]
    ) -> list[ImageResult]:
        results = {i: image for i, image in enumerate(images) if isinstance(image, ImageResult)}
        waiting = {i: image for i, image in enumerate(images) if not isinstance(image, ImageResult)}
        batches = self.model.batches(spec, self._batch)
        outputs = batches.run(list(waiting.values()), [chunk[i].path for i in waiting])
        for i, (output, ms) in zip(waiting, outputs, strict=True):
            results[i] = ImageResult(self.model.as_bytes(output), ms, batches.size)
        self._batch = batches.size
        return [results[i] for i in range(len(chunk))]


@dataclass(frozen=True)
class PackagedModel:
    """What a worker loads a model from. ``files`` holds contents by path, within a folder per field."""

    token: str
    spec: Spec
    hardware: Hardware
    files: dict[str, bytes]


class RemotePredictor:
    """A ``Predictor`` on the workers of a cluster."""

    def __init__(self, client: Any, package: PackagedModel) -> None:
        self._client = client
        # The scheduler keeps a task's arguments, whereas scattered data dies with the workers that hold it.
        self._package = self._submit(_identity, package)
        self.info: LoadedModelInfo = self._finished([self._submit(_model_info, self._package)])[0].result()

    def run(
        self, spec: Spec, chunks: Sequence[Chunk], transform: Transform | None
    ) -> Iterator[tuple[int, list[ImageResult]]]:
        waiting = enumerate(chunks)
        running: dict[Any, int] = {}
        while True:
            room = _CHUNKS_PER_WORKER * max(len(self._client.nthreads()), 1) - len(running)
            for i, chunk in islice(waiting, max(room, 0)):
                running[self._submit(_predict, self._package, _ChunkContents(spec, chunk, transform))] = i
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
def load_predictor(spec: Spec, hardware: Hardware) -> Iterator[Predictor | RemotePredictor]:
    if (address := hardware.scheduler) is None:
        release_memory()
        yield Predictor(spec, hardware)
        return
    spec.digest()  # Refuses files that cannot be read.
    files = {
        f"{field}/{file.relative_to(path.parent).as_posix()}": file.read_bytes()
        for field, path in spec.paths().items()
        for file in files_in(path)
    }
    package = PackagedModel(secrets.token_hex(16), spec, hardware, files)
    remedy = "See that it is up, and that its workers have memory and this version installed. Then run again."
    with connect(address) as client, reraising(f"The cluster at {address} failed", remedy):
        # It would log a lost scheduler with a traceback, besides raising the error that is shown.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            yield RemotePredictor(client, package)
        finally:
            with suppress(Exception):  # The cluster may be gone, and that error is the one to show.
                client.run(_unload, package.token, on_error="ignore", callback_timeout=_POLL_SECONDS)


class Predictors(ExitStack):
    """Keeps the model that was last asked for, so that all its views share one load."""

    def __init__(self, hardware: Hardware) -> None:
        super().__init__()
        self.hardware = hardware
        self._loaded: dict[Spec, Predictor | RemotePredictor] = {}

    def of(self, spec: Spec) -> Predictor | RemotePredictor:
        if spec.plain not in self._loaded:
            self._loaded.clear()
            self.close()
            self._loaded[spec.plain] = self.enter_context(load_predictor(spec.plain, self.hardware))
        return self._loaded[spec.plain]

    def local_models(self) -> dict[Spec, Model]:
        return {spec: one.model for spec, one in self._loaded.items() if isinstance(one, Predictor)}


class _ChunkContents:
    """A chunk with its files' contents. Dask would search a list or a dataclass for keys of other tasks."""

    def __init__(self, spec: Spec, chunk: Chunk, transform: Transform | None) -> None:
        self.spec, self.chunk, self.transform = spec, chunk, transform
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
            _loaded[package.token] = Predictor(replace(package.spec, **moved), package.hardware), folder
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
        return _predictor(package).predict(work.spec, work.chunk, images)


def _unload(token: str) -> None:
    if token in _loaded:
        _loaded.pop(token)[1].cleanup()
        release_memory()
