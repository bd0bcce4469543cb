"""One loaded model, turning chunks of image files into outputs. A cluster's workers use the same class."""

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
from .devices import TORCH_PACKAGES
from .images import ImageFile, Transform, decode
from .loading import load_model
from .model import Batches, usual_batch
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


@dataclass(frozen=True)
class LoadedModelInfo:
    """What is known of a model once it is loaded."""

    task: str
    kind: str
    classes: dict[int, str | None]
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
        self._batches = Batches(model.predict, batch or usual_batch(model.device))
        self._spec = spec
        versions = [__version__]
        for package in (*TORCH_PACKAGES, "pillow", "numpy", *{spec.kind} & {"ultralytics"}):
            with suppress(metadata.PackageNotFoundError):
                versions.append(metadata.version(package))
        self.info = LoadedModelInfo(
            model.task, model.kind, model.classes, model.device, self._batches.size, tuple(versions)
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
            results[i] = ImageResult(self.model.as_bytes(output, image, self._spec), ms, self._batches.size)
        return [results[i] for i in range(len(chunk))]
