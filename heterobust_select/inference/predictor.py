"""One loaded model, turning chunks of image files into boxes. A cluster's workers use the same class."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import msgspec
import numpy as np

from ..data.version import __version__
from ..files.images import UnreadableImageError
from ..formats.alignment import align
from ..formats.raw import MIN_PIXELS, ReadOptions
from ..formats.segmentation import background_of
from ..pool.manifest import Task
from .batches import Batches, usual_batch
from .decoding import ImageFile, Transform, decode
from .devices import TORCH_PACKAGES
from .loading import load_model
from .model import Boxes, Model
from .spec import Spec

_DECODING_THREADS = 4

Chunk = Sequence[ImageFile]


class ImageResult(msgspec.Struct, frozen=True):
    """One image's output and the milliseconds it took, or the ``problem`` that made it unreadable.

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

    @property
    def probabilities(self) -> np.ndarray:
        """(C,) from a classifier."""
        return np.frombuffer(self.rows, "<f4")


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


class BoxFinder:
    """A detector's boxes, or those around a segmenter's components.

    Attributes:
        background, min_pixels: A segmenter's label for no object, and its smallest component.
    """

    def __init__(self, model: Model, background: str | None, min_pixels: int | None) -> None:
        self._model = model
        self.background: int | None = None
        self.min_pixels: int | None = None
        if model.task == "segmentation":
            names = {label: name or "" for label, name in model.classes.items()}
            self.background = background_of(
                ReadOptions(class_names=names, background=background), len(names), 0
            )
            self.min_pixels = min_pixels or MIN_PIXELS

    def predict(self, images: Sequence[np.ndarray], locations: Sequence[str]) -> list[Boxes]:
        return list(map(self.boxes, self._model.predict(images, locations), images))

    def boxes(self, output: Any, image: np.ndarray) -> Boxes:
        if self.min_pixels is None:
            return output
        return align(output, (image.shape[1], image.shape[0]), self.background, self.min_pixels)


class Predictor:
    def __init__(self, spec: Spec, device: str | None = None, batch: int | None = None) -> None:
        self.model = model = load_model(spec, device)
        self._batches = Batches(model.predict, batch or usual_batch(model.device))
        self._finder = finder = BoxFinder(model, spec.background, spec.min_pixels)
        versions = [__version__]
        for package in (
            *TORCH_PACKAGES,
            "pillow",
            "numpy",
            *(["ultralytics"] if spec.kind == "ultralytics" else []),
        ):
            with suppress(metadata.PackageNotFoundError):
                versions.append(metadata.version(package))
        self.info = ModelInfo(
            model.task,
            model.classes,
            finder.background,
            finder.min_pixels,
            model.device,
            self._batches.size,
            tuple(versions),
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
        waiting = {i: image for i, image in enumerate(images) if not isinstance(image, ImageResult)}
        outputs = self._batches.run(list(waiting.values()), [chunk[i].path for i in waiting])
        for (i, image), (output, ms) in zip(waiting.items(), outputs, strict=True):
            if self.model.task == "classification":
                rows = output.astype("<f4")
            else:
                rows = np.column_stack(self._finder.boxes(output, image)).astype("<f8")
            results[i] = ImageResult(rows.tobytes(), ms, self._batches.size)
        return [results[i] for i in range(len(chunk))]
