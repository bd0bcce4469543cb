"""Running one model over images, resumably, and turning what it found into a run for the pool."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import msgspec
import numpy as np

from ..data.boxes import from_xyxy
from ..data.detections import Detections
from ..data.errors import InputError, count, some
from ..data.labels import Labels
from ..data.progress import Progress
from ..data.reading import Reading
from ..data.truth import Truth
from ..pool.manifest import CLEAN
from ..pool.writing import NewPredictions
from .checkpoints import Checkpoints, fingerprint, key_of
from .decoding import ImageFile, Transform
from .devices import release_memory
from .images import report_skipped
from .model import class_names
from .predictor import ImageResult, ModelInfo, Predictor
from .remote import RemotePredictor, on_cluster
from .spec import Spec

#: Images per checkpoint and per task of a cluster. Fixed chunks give the same batches however a run goes.
CHUNK = 8


@dataclass(frozen=True)
class Hardware:
    """Where and how a model is run. None picks the default."""

    device: str | None = None
    batch: int | None = None
    scheduler: str | None = None

    @contextmanager
    def loaded(self, spec: Spec) -> Iterator[Predictor | RemotePredictor]:
        if self.scheduler is None:
            release_memory()
            yield Predictor(spec, self.device, self.batch)
        else:
            with on_cluster(self.scheduler, spec, self.device, self.batch) as predictor:
                yield predictor


@dataclass(frozen=True)
class ModelRunner(ABC):
    """Runs models on the same images. ``transform`` changes each image once it is decoded."""

    truth: Labels
    files: Sequence[ImageFile]
    hardware: Hardware
    checkpoints: Checkpoints
    progress: Progress
    transform: Transform | None = None

    @abstractmethod
    def check_model(self, name: str, info: ModelInfo) -> None:
        """Refuse a model that does not fit the truth, before it runs."""

    def results(self, name: str, spec: Spec) -> tuple[ModelInfo, dict[str, ImageResult]]:
        """What the model gives on each readable image, by the image's id."""
        self.progress.start(f"Loading {name}")
        with self.hardware.loaded(spec) as predictor:
            info = predictor.info
            self.check_model(name, info)
            first = first_output(predictor, self.files, self.progress)
            results = self._results(name, predictor, key_of(spec.stored(), info, self.transform, first))
        pairs = list(zip(self.files, results, strict=True))
        report_skipped(
            {f.path: found.problem for f, found in pairs if found.problem}, len(pairs), self.progress
        )
        read = {file.id: found for file, found in pairs if not found.problem}
        if (smallest := min(found.batch for found in read.values())) < info.batch:
            self.progress.notice(f"'{name}' ran out of memory, so its batch went down to {smallest}.")
        return info, read

    def _results(self, name: str, predictor: Predictor | RemotePredictor, key: str) -> list[ImageResult]:
        size = max(CHUNK, predictor.info.batch)
        chunks = [self.files[i : i + size] for i in range(0, len(self.files), size)]
        keys = [key_of(key, [fingerprint(file) for file in chunk]) for chunk in chunks]
        done: dict[int, list[ImageResult]] = {}
        for i, chunk_key in enumerate(keys):
            with suppress(msgspec.DecodeError):
                done[i] = msgspec.msgpack.decode(
                    self.checkpoints.get(chunk_key) or b"", type=list[ImageResult]
                )
        self.progress.start(f"Running {name} on {predictor.info.device}", len(self.files))
        if resumed := sum(map(len, done.values())):
            self.progress.notice(f"Resuming '{name}' after {count(resumed, 'image')}.")
            self.progress.advance(resumed)
        todo, saving = [i for i in range(len(chunks)) if i not in done], True
        for position, results in predictor.run([chunks[i] for i in todo], self.transform):
            done[todo[position]] = results
            # An unreadable image is tried again: mending its permissions does not change its fingerprint.
            if saving and not any(found.problem for found in results):
                saving = self._save(keys[todo[position]], results)
            self.progress.advance(len(results))
        return [found for i in range(len(chunks)) for found in done[i]]

    def _save(self, key: str, results: list[ImageResult]) -> bool:
        try:
            self.checkpoints.put(key, msgspec.msgpack.encode(results))
        except InputError as error:
            if self.checkpoints.in_pool:  # Then the result could not be stored either.
                raise
            self.progress.notice(f"This run cannot be resumed if it is stopped. {error}")
            return False
        return True


@dataclass(frozen=True)
class Runner(ModelRunner):
    """Runs detectors and segmenters."""

    truth: Truth

    def run(self, name: str, spec: Spec, condition: str = CLEAN) -> NewPredictions:
        info, read = self.results(name, spec)
        labels, known = _labels(info)
        detections = _detections(read, labels, known)
        if foreign := int((self.truth.locate(detections)[1] < 0).sum()):
            self.progress.notice(
                f"'{name}': {count(foreign, 'detection')} of classes that the truth lacks will not count."
            )
        return NewPredictions(
            model=name,
            detections=detections,
            coverage=list(read),
            exact=True,
            source=spec.text,
            reading=_reading(info, labels),
            condition=condition,
            task=info.task,
            cost=median_cost(read) if condition == CLEAN else None,
            classes=known,
            runner=spec.stored(),
        )

    def check_model(self, name: str, info: ModelInfo) -> None:
        if info.task == "classification":
            raise InputError(
                f"'{name}' is a classifier, but the truth has boxes. Run it into a pool whose truth has one "
                "class for each image."
            )
        known = _labels(info)[1]
        shared = set(self.truth.classes.find_all(known).tolist())
        lacking = [text for i, text in enumerate(self.truth.class_names) if i not in shared]
        if len(lacking) == len(self.truth.class_names):
            raise InputError(
                f"No class of '{name}' ({some(known, 4)}) is one of the truth's ({some(lacking, 4)}). "
                "Give run --class-names a file with the truth's name for each label number, one per line."
            )
        if lacking:
            self.progress.notice(
                f"'{name}' does not know {len(lacking):,} of the truth's classes ({some(lacking, 4)}). "
                "If it only spells them otherwise, give run --class-names."
            )


def _labels(info: ModelInfo) -> tuple[dict[int, str | None], list[str]]:
    """Each label's class, or None for one that gives no detections; and the distinct classes."""
    labels = {k: None if k == info.background else text for k, text in info.classes.items()}
    return labels, list(dict.fromkeys(filter(None, labels.values())))


def median_cost(results: dict[str, ImageResult]) -> float:
    return float(np.median([found.ms for found in results.values()]))


def first_output(
    predictor: Predictor | RemotePredictor, files: Sequence[ImageFile], progress: Progress
) -> bytes:
    """The output for the first readable image.

    This warms the model up. It is also part of each checkpoint's key, since it changes with what the spec
    cannot show: a new revision on the hub, or a file that a factory opens by itself.
    """
    problems = {}
    for file in files:
        [(_, [found])] = predictor.run([[file]], None)
        if not found.problem:
            return found.rows
        problems[file.path] = found.problem
    report_skipped(problems, len(files), progress)
    return b""


def _detections(read: dict[str, ImageResult], labels: dict[int, str | None], known: list[str]) -> Detections:
    tables = [found.table for found in read.values()]
    image, rows = np.repeat(np.arange(len(tables)), list(map(len, tables))), np.concatenate(tables)
    position = {text: i for i, text in enumerate(known)}
    positions = np.array([position[text] if text else -1 for text in labels.values()])
    label = positions[np.searchsorted(list(labels), rows[:, 5])]
    kept = label >= 0
    return Detections(list(read), known, image[kept], label[kept], *from_xyxy(rows[kept, :4]), rows[kept, 4])


def _reading(info: ModelInfo, labels: dict[int, str | None]) -> Reading:
    channels = list(class_names(info.classes).values())
    return Reading(
        numbering="the model's own numbers",
        labels={str(label): text for label, text in labels.items()},
        min_pixels=info.min_pixels,
        background=None if info.background is None else channels[info.background],
        channels=channels if info.task == "segmentation" else None,
    )
