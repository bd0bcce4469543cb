"""One loaded model, turning chunks of image files into boxes. A cluster's workers use the same class."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

import msgspec
import numpy as np

from ..data.version import __version__
from ..files.images import UnreadableImageError
from ..formats.alignment import align
from ..formats.raw import MIN_PIXELS, ReadOptions
from ..formats.segmentation import background_of
from ..pool.manifest import Task
from .decoding import ImageFile, Transform, decode
from .devices import TORCH_PACKAGES, release_memory
from .loading import load_model
from .model import Boxes, OutOfMemoryError
from .spec import Spec

#: On a CPU, larger batches are no faster, and hide the time per image.
CPU_BATCH, ACCELERATOR_BATCH = 1, 8
_DECODING_THREADS = 4

Chunk = Sequence[ImageFile]


class ImageResult(msgspec.Struct, frozen=True):
    """One image's boxes and the milliseconds they took, or the ``problem`` that made it unreadable.

    ``batch`` is the batch size after it, which falls when memory runs out.
    """

    rows: bytes = b""
    ms: float = 0.0
    batch: int = 0
    problem: str | None = None

    @property
    def table(self) -> np.ndarray:
        """(N, 6) x1, y1, x2, y2, score, label."""
        return np.frombuffer(self.rows, "<f8").reshape(-1, 6)


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model once it is loaded. ``background`` is a segmenter's label for no object."""

    task: Task
    classes: dict[int, str | None]
    background: int | None
    min_pixels: int | None
    device: str
    batch: int
    versions: tuple[str, ...]


def prepare(
    file: ImageFile, transform: Transform | None, content: bytes | None = None
) -> np.ndarray | ImageResult:
    try:
        pixels = decode(file, content)
    except UnreadableImageError as error:
        return ImageResult(problem=error.cause)
    return transform(pixels, file.id) if transform else pixels


class Predictor:
    def __init__(self, spec: Spec, device: str | None = None, batch: int | None = None) -> None:
        self.model = model = load_model(spec, device)
        self._batch = batch or (CPU_BATCH if model.device == "cpu" else ACCELERATOR_BATCH)
        background = min_pixels = None
        if model.task == "segmentation":
            names = {label: name or "" for label, name in model.classes.items()}
            background = background_of(
                ReadOptions(class_names=names, background=spec.background), len(names), 0
            )
            min_pixels = spec.min_pixels or MIN_PIXELS
        versions = [__version__]
        for package in (*TORCH_PACKAGES, "pillow", "numpy"):
            with suppress(metadata.PackageNotFoundError):
                versions.append(metadata.version(package))
        self.info = ModelInfo(
            model.task, model.classes, background, min_pixels, model.device, self._batch, tuple(versions)
        )

    def run(
        self, chunks: Sequence[Chunk], transform: Transform | None
    ) -> Iterator[tuple[int, list[ImageResult]]]:
        """Each chunk's position and results. Other threads decode the next chunk meanwhile."""
        with ThreadPoolExecutor(_DECODING_THREADS) as decoders:
            decoding = deque(decoders.map(prepare, chunk, [transform] * len(chunk)) for chunk in chunks[:1])
            for i, chunk in enumerate(chunks):
                for following in chunks[i + 1 : i + 2]:
                    decoding.append(decoders.map(prepare, following, [transform] * len(following)))
                yield i, self.predict(chunk, list(decoding.popleft()))

    def predict(self, chunk: Chunk, images: Sequence[np.ndarray | ImageResult]) -> list[ImageResult]:
        results = {i: image for i, image in enumerate(images) if isinstance(image, ImageResult)}
        waiting = [(i, image) for i, image in enumerate(images) if not isinstance(image, ImageResult)]
        while waiting:
            batch, start = waiting[: self._batch], time.perf_counter()
            outputs = None
            try:
                outputs = self.model.predict([image for _, image in batch], [chunk[i].path for i, _ in batch])
            except OutOfMemoryError:
                if len(batch) == 1:
                    raise
            if outputs is None:  # Outside the except block, the traceback no longer holds its tensors.
                self._batch = len(batch) // 2
                release_memory()
                continue
            ms = 1000 * (time.perf_counter() - start) / len(batch)
            for (i, image), output in zip(batch, outputs, strict=True):
                boxes = output if self.model.task == "detection" else self._aligned(output, image)
                results[i] = ImageResult(np.column_stack(boxes).astype("<f8").tobytes(), ms, self._batch)
            waiting = waiting[len(batch) :]
        return [results[i] for i in range(len(chunk))]

    def _aligned(self, scores: np.ndarray, image: np.ndarray) -> Boxes:
        size = image.shape[1], image.shape[0]
        return align(scores, size, self.info.background, self.info.min_pixels or MIN_PIXELS)
