"""What a model costs beside others, on a machine whose speed changes with whatever else it is doing."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ..data.errors import InputError, some
from ..data.progress import Progress
from ..data.views import FLIP, PLAIN, View
from ..files.images import UnreadableImageError
from ..pool.stored import StoredPool
from .devices import release_memory
from .images import ImageFile, decode_image, is_huge, sample, size_of
from .model import Batches, load_model
from .plan import PlannedRun
from .predictor import Predictors

#: Each model takes this many turns, of one batch each. With many tiles there are fewer turns, of one image.
_ROUNDS, _MOST_PASSES = 16, 4000
#: Times that should agree are unsteady if they differ by this factor, and by this many milliseconds.
_UNSTEADY_FACTOR, _UNSTEADY_MS = 1.4, 3.0
#: A run's times are compared in this many parts, each of at least this many times.
_PARTS, _SMALLEST_PART = 4, 3
_REMEDY = "run them in one command with --replace on an idle machine, or import --costs"


def costs_in_turns(
    runs: Sequence[PlannedRun], files: Sequence[ImageFile], predictors: Predictors, progress: Progress
) -> dict[str, float]:
    """Milliseconds per image, from turns on the same images. Empty if the models cannot run side by side."""
    try:
        times = _times_in_turns(runs, files, predictors, progress)
    except InputError as error:
        progress.notice(
            f"The models could not be timed in turns, so each cost is from the model's own run. {error}"
        )
        return {}
    names = [run.name for run in runs]
    notice_unsteady(dict(zip(names, times.T.tolist(), strict=True)), progress)
    # What slows a whole round down is divided out, so that it falls on no model more than on another.
    pace = times.mean(axis=1, keepdims=True)
    return dict(zip(names, (np.median(times / pace, axis=0) * np.median(pace)).tolist(), strict=True))


def _times_in_turns(
    runs: Sequence[PlannedRun], files: Sequence[ImageFile], predictors: Predictors, progress: Progress
) -> np.ndarray:
    """(rounds, models). A model and its views share their weights."""
    progress.start("Loading the models to time them in turns")
    release_memory()
    loaded, hardware = predictors.local_models(), predictors.hardware
    for plain in (spec.plain for _, spec in runs):
        loaded[plain] = loaded.get(plain) or load_model(plain, hardware.device)
    models = [loaded[spec.plain].batches(spec, hardware.batch) for _, spec in runs]
    size = max(model.size for model in models)
    chosen = sample(files, _ROUNDS * size, seed=0)
    passes = sum(spec.seen_through.count(size_of(file) or (1, 1)) for _, spec in runs for file in chosen)
    if passes > _MOST_PASSES or any(map(is_huge, chosen)):
        size = 1
        chosen = chosen[: min(max(len(chosen) * _MOST_PASSES // passes, 1), _ROUNDS)]
    batches = [chosen[i : i + size] for i in range(0, len(chosen), size)]
    progress.start("Timing the models in turns", len(batches) + 1)
    rounds: list[list[float]] = []
    for batch in [batches[0], *batches]:
        if images := _readable(batch):
            # Whoever goes first may pay for a cold cache, so the order changes each round.
            order = -1 if len(rounds) % 2 else 1
            rounds.append([_milliseconds(model, images) for model in models[::order]][::order])
        del images
        progress.advance()
    if len(rounds) < 2:
        raise InputError("Too few of the images can be read.")
    return np.array(rounds[1:])  # The first round warms them up.


def _readable(files: Iterable[ImageFile]) -> dict[str, np.ndarray]:
    """Pixels by path. The run itself has named the unreadable files."""
    images = {}
    for file in files:
        with suppress(UnreadableImageError):
            images[file.path] = decode_image(file)
    return images


def _milliseconds(model: Batches, images: Mapping[str, np.ndarray]) -> float:
    return float(np.mean([ms for _, ms in model.run(list(images.values()), list(images))]))


def notice_unsteady(times: Mapping[str, Sequence[float]], progress: Progress) -> None:
    """Name the models whose ``times``, in the order measured, changed on the way."""
    unsteady = []
    for name, own in times.items():
        parts = np.array_split(own, min(_PARTS, max(len(own) // _SMALLEST_PART, 1)))
        medians = [float(np.median(part)) for part in parts]
        if _disagree(medians):
            unsteady.append(f"'{name}' took from {min(medians):,.1f} to {max(medians):,.1f} ms an image")
    if unsteady:
        progress.notice(
            f"Times were unsteady, as on a busy machine: {some(unsteady, 3)}. "
            f"Before you choose among models by cost, {_REMEDY}."
        )


def notice_unequal_twins(pool: StoredPool, timed: Sequence[PlannedRun], progress: Progress) -> None:
    """A flipped run does the work of the plain one, so unequal costs were measured at unequal speeds."""
    untimed = [name for name in pool.models if name not in dict(timed)]
    for name, spec in (run for run in timed if not run.spec.view):
        mirrored = spec.through(PLAIN if spec.flip else View.parse(FLIP)).stored()
        for twin in (other for other in untimed if pool.record(other).runner == mirrored):
            costs = [pool.record(model).cost or 0.0 for model in (name, twin)]
            if all(costs) and _disagree(costs):
                progress.notice(
                    f"'{name}' and '{twin}' do the same work, but cost {costs[0]:,.1f} and {costs[1]:,.1f}: "
                    f"times were unsteady, or are from other hardware. To compare them, {_REMEDY}."
                )


def _disagree(times: Sequence[float]) -> bool:
    return max(times) > max(_UNSTEADY_FACTOR * min(times), min(times) + _UNSTEADY_MS)
