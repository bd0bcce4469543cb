"""Running a deployed team on images: loading its members, and batching their work."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError, unknown, warn
from ..data.options import BOXES, Shape
from ..data.progress import DeferredProgress, Progress
from ..data.views import PLAIN, Pass, View
from ..files.arguments import require_at_least
from ..tasks import TASKS, of_every_task
from ..teams.team import BaseTeam, HowToRun, Outputs, Threshold
from .devices import choose_device, reraising
from .model import (
    Batches,
    Gather,
    Model,
    Predict,
    as_model,
    check_installed,
    load_model,
    model_kinds,
)
from .sources import ImageFiles, ImageSource, Picture, VideoFrames
from .spec import SPEC_FORMS, Spec
from .team_specs import MemberSource, TeamSpecs

#: Takes one image, and what ``Team.fuse`` gave for it.
Write = Callable[[Picture, Any], None]
FUNCTION_REMEDY = "It gets one (H, W, 3) uint8 RGB array, and returns what Team.fuse takes for one image."
#: The members still to run on an image with these outputs.
Needs = Callable[[Outputs], Sequence[str]]
#: Images wait for a cascade's second stage to have a full batch, but only until this many batches of images
#: are held in memory.
_MOST_BATCHES_WAITING = 8


class OutputFile(Protocol):
    """Somewhere that ``predict`` writes to. ``kept_in`` is where that can be read after a failure."""

    kept_in: Path | None
    targets: list[Path]

    def opened(self) -> AbstractContextManager[Write]: ...


class Prediction(NamedTuple):
    """One image, with the outputs of the members that it needed.

    Attributes:
        combined, fused: What ``BaseTeam.combine`` makes of those, and what ``Team.fuse`` does.
    """

    picture: Picture
    outputs: Outputs
    combined: Any
    fused: Any


class TeamRunner(ABC):
    """Runs a team, whose members it loads when they are first needed. Safe to share between threads."""

    def __init__(self, team: BaseTeam, how: HowToRun) -> None:
        self.team, self._device = team, how.device
        runners = {member.name: member.runner or None for member in team.record.active_members}
        self._specs = TeamSpecs(runners, how)
        self._sources: dict[str, MemberSource] | None = None
        self._loaded: Members | None = None
        self._loading = threading.Lock()

    @abstractmethod
    def from_model(self, name: str, model: Any, source: MemberSource) -> Predict:
        """Runs a ``Model`` of this task, so that it gives what it gave when the team was chosen."""

    @abstractmethod
    def from_function(self, name: str, output: Any, location: str) -> Any:
        """Checks what a plain function gave for one image."""

    @abstractmethod
    def output_files(
        self, out: Path, format: str | None, draw: Path | None, source: ImageFiles | VideoFrames, is_cut: bool
    ) -> list[OutputFile]:
        """``is_cut`` says whether a threshold applies."""

    @staticmethod
    @abstractmethod
    def gather(outputs: Sequence[Any], passes: Sequence[Pass]) -> Any:
        """From what ``Team.fuse`` takes for each pass of a view, to what it takes for their image."""

    @staticmethod
    def for_caller(output: Any) -> Any:
        """A member's output in the plainest form that ``Team.fuse`` takes."""
        return output

    def for_team(self, member: "LoadedMember") -> "LoadedMember":
        """A member whose outputs are as ``fuse`` wants them. By default they are already."""
        return member

    def as_result(self, picture: Picture, combined: Any, threshold: float | None) -> Any:
        return self.team.as_result(combined, threshold)

    def is_left_out(self, fused: Any, threshold: float | None) -> bool:
        """Whether the threshold leaves an image without a label, and so out of the files."""
        return False

    def count_detections(self, fused: Any) -> int | None:
        """Those of one image. None in a task that has none."""
        return None

    def turns_upright(self, exif: str | None) -> bool:
        if exif not in (None, "apply", "ignore"):
            raise unknown("--exif rule", str(exif), ("apply", "ignore"))
        return self._specs.follow_exif if exif is None else exif == "apply"

    def lowest_score(self, threshold: Threshold) -> float | None:
        """0 keeps every box, also a lone member's negative ones."""
        return self.team.resolve_threshold(threshold) or None

    def run(
        self, source: ImageSource, threshold: float | None, batch_size: int | None, progress: Progress
    ) -> Generator[Prediction, None, None]:
        require_at_least(1, batch_size=batch_size)
        with self._loading:
            self._loaded = members = self._loaded or self._load(progress)
        progress.start("Predicting", source.length)
        # Images are decoded in another thread, from which a warning could not point at the caller.
        decoding = DeferredProgress(progress)
        pictures, team = source.pictures(decoding), self.team
        try:
            for picture, outputs in members.run(pictures, team.needs, batch_size, source.is_live):
                decoding.flush()
                combined = team.combine(outputs, notice=warn)
                yield Prediction(picture, outputs, combined, self.as_result(picture, combined, threshold))
                progress.advance()
        finally:
            decoding.flush()

    def model_files(self, progress: Progress) -> list[Path]:
        """The code, weights and configurations that the members are loaded from."""
        models = [source.model for source in self._found_sources(progress).values()]
        return [path for model in models if isinstance(model, Spec) for path in model.files()]

    def _found_sources(self, progress: Progress) -> dict[str, MemberSource]:
        """Looked for once, since that hashes the weights."""
        self._sources = self._sources or self._specs.sources(progress)
        return self._sources

    def _load(self, progress: Progress) -> "Members":
        """A model and its views share their weights."""
        sources = self._found_sources(progress)
        for source in sources.values():
            if isinstance(source.model, Spec):
                check_installed(source.model)
        models: dict[object, Model | None] = {}
        loaded = {}
        for name, source in sources.items():
            progress.start(f"Loading {name}")
            key = source.model if isinstance(source.model, Spec) else id(source.model)
            if key not in models:
                models[key] = _model(name, source, self._device, self.team.shape or BOXES)
            loaded[name] = self.for_team(self._member(name, source, models[key]))
        return Members(loaded)

    def _member(self, name: str, source: MemberSource, model: Model | None) -> "LoadedMember":
        def call_function(image: np.ndarray, location: str) -> Any:
            with reraising(f"The function of '{name}' failed on {location}", FUNCTION_REMEDY):
                output = source.model(image.copy())
            if output is None:
                raise InputError(f"The function of '{name}' returned None on {location}. {FUNCTION_REMEDY}")
            return self.from_function(name, output, location)

        def predict(images: Sequence[np.ndarray], locations: Sequence[str]) -> list[Any]:
            return list(map(call_function, images, locations))

        if model is None:
            return LoadedMember(predict, view=source.view, gather=self.gather)
        if model.task != self.team.task.name:
            raise InputError(
                f"{model.source} {TASKS[model.task].a_model}, but '{name}' {self.team.task.a_model}. "
                "Give its model."
            )
        return LoadedMember(self.from_model(name, model, source), model.device, source.view, self.gather)


def _model(name: str, source: MemberSource, device: str | None, shape: Shape) -> Model | None:
    """None for a plain function."""
    given = source.model
    who = f"The model of '{name}'"
    if isinstance(given, Spec):
        return load_model(replace(given, shape=shape), device)
    if is_ultralytics(given):
        # Called as a function, it would take the image for BGR, and cut its scores at 0.25.
        stored = source.stored
        device = choose_device(device)
        spec = stored if stored and stored.kind == "ultralytics" else Spec(kind="ultralytics", target=name)
        adapter = next(of_every_task("ultralytics")).Detector
        with reraising(f"{who} failed", "Check its file, and the device."):
            model = as_model(adapter(given, replace(spec, target=name, shape=shape), device), who, device)
    elif any(hasattr(given, kind.method) for kind in model_kinds()):
        model = as_model(given, who, device or "cpu")
    elif callable(given):
        return None
    else:
        raise InputError(f"{who} is {given!r:.60}. Give a function of an image, or one of {SPEC_FORMS}.")
    model.shape = shape
    return model


def is_ultralytics(model: Any) -> bool:
    return any(kind.__module__ == "ultralytics.engine.model" for kind in type(model).__mro__)


@dataclass(frozen=True)
class LoadedMember:
    """``finished`` takes its output for a whole image, and that image, to what is fused."""

    predict: Predict
    device: str = "cpu"
    view: View = PLAIN
    gather: Gather = lambda outputs, _passes: outputs[0]
    finished: Callable[[Any, np.ndarray], Any] = lambda output, _image: output


class Members:
    """Loaded members. Threads take turns, since few models can be shared between them."""

    def __init__(self, loaded: Mapping[str, LoadedMember]) -> None:
        self._loaded = loaded
        self._lock = threading.Lock()

    def run(
        self, pictures: Iterator[Picture], needs: Needs, batch_size: int | None, is_live: bool = False
    ) -> Iterator[tuple[Picture, Outputs]]:
        """Each picture, in order, with the outputs of the members that it needed.

        Of live ones, the next may be long in coming, or wait for this result. So no result waits for them.
        """
        batches = {
            name: Batches(own.predict, own.device, batch_size, own.view, own.gather)
            for name, own in self._loaded.items()
        }
        size = max(own.size for own in batches.values())
        waiting = deque[_Image]()
        for group, can_wait in (
            _as_they_come(pictures, batch_size) if is_live else _read_ahead(pictures, size)
        ):
            waiting.extend(_Image(picture, {}, needs({})) for picture in group)
            wait_for_full_batches = can_wait and len(waiting) < _MOST_BATCHES_WAITING * size
            with self._lock:
                _run_needed(waiting, self._loaded, batches, needs, wait_for_full_batches)
            while waiting and not waiting[0].needed:
                done = waiting.popleft()
                yield done.picture, done.outputs


@dataclass
class _Image:
    picture: Picture
    outputs: dict[str, Any]
    needed: Sequence[str]


def _run_needed(
    images: Iterable[_Image],
    loaded: Mapping[str, LoadedMember],
    batches: Mapping[str, Batches],
    needs: Needs,
    wait_for_full_batches: bool,
) -> None:
    """Asks again after each round, since what is needed may depend on what was found."""
    while True:
        served: dict[int, _Image] = {}
        for name, member in batches.items():
            asking = [image for image in images if name in image.needed]
            if wait_for_full_batches:
                asking = asking[: len(asking) - len(asking) % member.size]
            pictures = [image.picture for image in asking]
            found = member.run([one.pixels for one in pictures], [one.location for one in pictures])
            for image, (output, _) in zip(asking, found, strict=True):
                image.outputs[name] = loaded[name].finished(output, image.picture.pixels)
                served[id(image)] = image
        if not served:
            return
        for image in served.values():
            image.needed = needs(image.outputs)


def _as_they_come(pictures: Iterator[Picture], size: int | None) -> Iterator[tuple[list[Picture], bool]]:
    while group := list(islice(pictures, size or 1)):
        yield group, False


def _read_ahead(pictures: Iterator[Picture], size: int) -> Iterator[tuple[list[Picture], bool]]:
    """Groups of pictures, each with whether another follows. A thread decodes that one meanwhile.

    An error comes after all the pictures before it.
    """

    def take() -> tuple[list[Picture], InputError | None]:
        group = []
        try:
            for picture in islice(pictures, size):
                group.append(picture)
        except InputError as error:
            return group, error
        return group, None

    with ThreadPoolExecutor(1) as decoder:
        group, error = take()
        while len(group) == size:
            following = decoder.submit(take)
            yield group, True
            group, error = following.result()
    yield group, False
    if error:
        raise error
