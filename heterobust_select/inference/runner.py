"""Running one model over images, resumably, and turning what it found into a run for the pool."""

import hashlib
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..data.display import number, summary_html
from ..data.errors import InputError, count
from ..data.progress import Progress
from ..data.truth import Truth
from ..data.views import View
from ..files.writing import write_file
from ..pool.location import PoolName, folder_to_write, is_pool, user_folder
from ..pool.manifest import CLEAN
from ..pool.stored import NewPredictions, StoredPool
from ..tasks import TASKS
from .costs import notice_unsteady
from .images import ImageFile, Transform, is_huge, report_skipped
from .predictor import ImageResult, LoadedModelInfo, Predictor, Predictors, RemotePredictor
from .spec import Spec

#: Images per checkpoint and per task of a cluster. Fixed chunks give the same batches however a run goes.
CHUNK = 8
FOLDER = ".unfinished"


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """What running a model stored in the pool at ``path``.

    Attributes:
        images: The truth's images that the model ran on. ``value`` is its mAP or accuracy on those.
        detections, map: None for a classifier.
        cost: The median milliseconds per image of the model's clean run.
    """

    name: str
    condition: str
    detections: int | None = None
    images: int
    map: float | None = None
    cost: float | None
    path: Path
    value: float | None
    value_heading: str = field(repr=False)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, as text."""
        cells = {
            "Model": self.name,
            **({} if self.detections is None else {"Detections": f"{self.detections:,}"}),
            "Images": f"{self.images:,}",
            self.value_heading: number(self.value),
            "Cost (ms)": number(self.cost, ".1f"),
        }
        return list(cells), [list(cells.values())]

    def _repr_html_(self) -> str:
        return summary_html(f"Stored under condition '{self.condition}'", [], *self.table())


class Checkpoints:
    """One job's folder. A piece's key covers all that it depends on, so an outdated one is never read."""

    def __init__(self, pool: PoolName, *job: str) -> None:
        target = folder_to_write(pool)
        # A pool that does not exist yet must not get a folder before it is whole.
        self.in_pool = is_pool(target)
        self._folder = (target if self.in_pool else user_folder()) / FOLDER / key_of(job)

    def path(self, key: str) -> Path:
        return self._folder / key

    def put(self, key: str, content: bytes) -> None:
        write_file(self.path(key), content)

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            self._folder.parent.rmdir()


@dataclass(frozen=True)
class ModelRunner(ABC):
    """Runs models on the same images. ``transform`` changes each image once it is decoded.

    ``pool`` is where the predictions will be stored, if it exists already. ``settles_cost`` says that
    the times of this run will be the model's cost.
    """

    truth: Truth
    files: Sequence[ImageFile]
    predictors: Predictors
    checkpoints: Checkpoints
    progress: Progress
    transform: Transform | None = None
    pool: StoredPool | None = None
    settles_cost: bool = False

    @staticmethod
    @abstractmethod
    def check_metric(name: str) -> None:
        """Refuse a metric that ``result`` cannot give."""

    @staticmethod
    @abstractmethod
    def check_view(view: View) -> None:
        """Refuse a view that makes no sense for this task."""

    @staticmethod
    @abstractmethod
    def auto_views(image_side: int, input_side: int) -> list[str]:
        """The views for images with this longer side, and a model that resizes that to ``input_side``."""

    @abstractmethod
    def check_model(self, name: str, spec: Spec, info: LoadedModelInfo) -> None:
        """Refuse a model whose classes do not fit the truth, before it runs."""

    @abstractmethod
    def run(self, name: str, spec: Spec, condition: str) -> NewPredictions: ...

    def result(self, pool: Any, name: str, condition: str, metric: str | None) -> RunResult:
        """What to say of a run once it is stored. By default, its value is the one that the pool keeps."""
        return RunResult(
            name=name,
            condition=condition,
            images=int(pool.covered([name], [condition]).sum()),
            cost=pool.record(name).cost,
            path=pool.path,
            value=pool.predictions_record(name, condition).value,
            value_heading=TASKS[self.truth.task].value_heading,
        )

    def results(self, name: str, spec: Spec) -> tuple[LoadedModelInfo, dict[str, ImageResult]]:
        """What the model gives on each readable image, by the image's id."""
        self.progress.start(f"Loading {name}")
        predictor = self.predictors.of(spec)
        info = predictor.info
        if info.task != self.truth.task:
            own, wanted = TASKS[info.task], TASKS[self.truth.task]
            raise InputError(
                f"'{name}' {own.a_model}, but the truth has {wanted.truth}. Run it into a pool of "
                f"{own.models}, whose truth has {own.truth}."
            )
        self.check_model(name, spec, info)
        for sentence in info.ignored_options:
            self.progress.notice(f"'{name}': {sentence}")
        first = first_output(predictor, spec, self.files, self.progress)
        results = self._results(name, spec, predictor, key_of(spec.stored(), info, self.transform, first))
        pairs = list(zip(self.files, results, strict=True))
        problems = {file.path: found.problem for file, found in pairs if found.problem}
        report_skipped(problems, len(pairs), self.progress)
        read = {file.id: found for file, found in pairs if not found.problem}
        if (smallest := min(found.batch for found in read.values())) < info.batch:
            self.progress.notice(f"'{name}' ran out of memory, so its batch went down to {smallest}.")
        if self.settles_cost:
            notice_unsteady({name: [found.ms for found in read.values()]}, self.progress)
        return info, read

    def _results(
        self, name: str, spec: Spec, predictor: Predictor | RemotePredictor, key: str
    ) -> list[ImageResult]:
        size = 1 if any(map(is_huge, self.files)) else max(CHUNK, predictor.info.batch)
        chunks = [self.files[i : i + size] for i in range(0, len(self.files), size)]
        keys = [key_of(key, [fingerprint(file) for file in chunk]) for chunk in chunks]
        done: dict[int, list[ImageResult]] = {}
        for i, chunk_key in enumerate(keys):
            with suppress(OSError, msgspec.DecodeError):
                saved = self.checkpoints.path(chunk_key).read_bytes()
                done[i] = msgspec.msgpack.decode(saved, type=list[ImageResult])
        self.progress.start(f"Running {name} on {predictor.info.device}", len(self.files))
        if resumed := sum(map(len, done.values())):
            self.progress.notice(f"Resuming '{name}' after {count(resumed, 'image')}.")
            self.progress.advance(resumed)
        todo = [i for i in range(len(chunks)) if i not in done]
        saving = True
        for position, results in predictor.run(spec, [chunks[i] for i in todo], self.transform):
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


def median_cost(results: dict[str, ImageResult], condition: str) -> float | None:
    """The milliseconds per image. Only a clean run sets a model's cost."""
    return float(np.median([found.ms for found in results.values()])) if condition == CLEAN else None


def first_output(
    predictor: Predictor | RemotePredictor, spec: Spec, files: Sequence[ImageFile], progress: Progress
) -> bytes:
    """The plain output for the first readable image.

    This warms the model up. It is also part of each checkpoint's key, since it changes with what the spec
    cannot show: a new revision on the hub, or a file that a factory opens by itself.
    """
    problems = {}
    for file in files:
        [(_, [found])] = predictor.run(spec.plain, [[file]], None)
        if not found.problem:
            return found.rows
        problems[file.path] = found.problem
    report_skipped(problems, len(files), progress)
    return b""


def key_of(*parts: object) -> str:
    """A hash of ``parts``, each of which must have the same repr in every process."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def fingerprint(file: ImageFile) -> tuple[object, ...]:
    """Values that stay the same for as long as the image decodes to the same pixels."""
    try:
        status = os.stat(file.path)
    except OSError:
        return (file.id,)
    return file.id, os.path.abspath(file.path), file.size, file.upright, status.st_size, status.st_mtime_ns
