"""The fused mAP of many teams at once, on threads or on a cluster. The result is the same either way."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..data.cluster import connect, wait_for_worker
from ..data.errors import InputError
from .arena import Arena
from .field import Field, Recipe, View
from .settings import Settings

_TRIES = 3


def _class_aps(fields: list[Field], recipe: Recipe, images: np.ndarray) -> np.ndarray:
    """A cluster worker's task."""
    return np.array([field.class_ap(recipe, field.views(images)[0]) for field in fields])


class _Cluster:
    """Sends the fields to the workers once, and again only if every copy is lost."""

    def __init__(self, client: Any, fields: list[Field]) -> None:
        self._client, self._fields = client, fields
        self._send()
        self.threads = sum(client.nthreads().values())

    def _send(self) -> None:
        wait_for_worker(self._client)
        (self._sent,) = self._client.scatter([self._fields], broadcast=True, hash=False)

    def class_aps(self, recipes: Sequence[Recipe], images: np.ndarray) -> list[np.ndarray]:
        from distributed import KilledWorker

        for _ in range(_TRIES):
            try:
                if self._sent.status != "finished":
                    self._send()
                tasks = [self._client.submit(_class_aps, self._sent, r, images, pure=False) for r in recipes]
                return self._client.gather(tasks)
            except (CancelledError, KilledWorker, OSError, ImportError) as error:
                cause = error
        raise InputError(
            f"The cluster failed {_TRIES} times ({cause!r}). Check that its workers have enough memory and "
            "the same version of heterobust-select, then run the command again to resume."
        )


class Scorer:
    """Gives one figure per recipe: its mAP, or under ``--robust`` the worst or the mean over conditions."""

    def __init__(self, arena: Arena, settings: Settings, executor: ThreadPoolExecutor, client: Any) -> None:
        self.arena, self.executor, self._threads = arena, executor, settings.threads
        self._fields = [arena.fields[condition] for condition in arena.conditions]
        self._cluster = _Cluster(client, self._fields) if client else None
        self.combine: Callable[..., np.ndarray] = np.min if settings.robust == "worst" else np.mean
        #: How many teams keep every thread busy.
        self.chunk = 8 * (self._cluster.threads if self._cluster else self._threads)
        #: Fusions carried out so far.
        self.scorings = 0

    def maps(self, recipes: Sequence[Recipe], images: np.ndarray) -> list[float]:
        return [float(self.combine(np.nanmean(aps, axis=1))) for aps in self.class_aps(recipes, images)]

    def class_aps(self, recipes: Sequence[Recipe], images: np.ndarray) -> list[np.ndarray]:
        """Per recipe, (conditions, classes) AP in points."""
        arena, teams = self.arena, [recipe for recipe in recipes if len(recipe.members) > 1]
        self.scorings += len(teams)
        fused = iter(self._cluster.class_aps(teams, images) if self._cluster else self._here(teams, images))
        return [
            next(fused)
            if len(recipe.members) > 1
            else np.array([arena.match(recipe, images, c).class_ap() for c in arena.conditions])
            for recipe in recipes
        ]

    def _here(self, recipes: Sequence[Recipe], images: np.ndarray) -> np.ndarray:
        # Teams are the unit of work. When there are too few to go round, each is cut up by class too.
        enough = self._threads == 1 or len(recipes) >= 2 * self._threads
        views = [field.views(images, 1 if enough else self._threads) for field in self._fields]
        tasks = [(r, c, view) for r in range(len(recipes)) for c, own in enumerate(views) for view in own]

        def work(task: tuple[int, int, View]) -> np.ndarray:
            return self._fields[task[1]].class_ap(recipes[task[0]], task[2])

        result = np.full((len(recipes), len(views), len(self.arena.knows)), np.nan)
        for (r, c, _), aps in zip(tasks, self.executor.map(work, tasks), strict=True):
            np.fmax(result[r, c], aps, out=result[r, c])
        return result


@contextmanager
def scorers(settings: Settings) -> Iterator[Callable[[Arena], Scorer]]:
    """Reaches the cluster first, so that a wrong address fails before anything is loaded."""
    with ExitStack() as stack:
        client = None if settings.scheduler is None else stack.enter_context(connect(settings.scheduler))
        executor = stack.enter_context(ThreadPoolExecutor(settings.threads))
        yield lambda arena: Scorer(arena, settings, executor, client)
