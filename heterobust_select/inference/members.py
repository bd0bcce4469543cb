"""Running a team's members on decoded images. What a member outputs is not looked at here."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..data.errors import InputError
from ..teams.team import Outputs
from .model import Batches, Predict, usual_batch
from .sources import Picture

#: The members still to run on an image with these outputs.
Needs = Callable[[Outputs], Sequence[str]]
#: Images wait for a cascade's second stage to have a full batch, but only until this many batches of images
#: are held in memory.
_MOST_BATCHES_WAITING = 8


@dataclass(frozen=True)
class LoadedMember:
    predict: Predict
    device: str = "cpu"


class Members:
    """Loaded members. Threads take turns, since few models can be shared between them."""

    def __init__(self, loaded: Mapping[str, LoadedMember]) -> None:
        self._loaded, self._lock = loaded, threading.Lock()

    def run(
        self, pictures: Iterator[Picture], needs: Needs, batch_size: int | None = None
    ) -> Iterator[tuple[Picture, Outputs]]:
        """Each picture, in order, with the outputs of the members that it needed."""
        batches = {
            name: Batches(member.predict, batch_size or usual_batch(member.device))
            for name, member in self._loaded.items()
        }
        size, waiting = max(own.size for own in batches.values()), deque[_Image]()

        def advance(wait_for_full_batches: bool) -> Iterator[tuple[Picture, Outputs]]:
            with self._lock:
                _run_needed(waiting, batches, needs, wait_for_full_batches)
            while waiting and not waiting[0].needed:
                done = waiting.popleft()
                yield done.picture, done.outputs

        for group, is_last in _read_ahead(pictures, size):
            waiting.extend(_Image(picture, {}, needs({})) for picture in group)
            yield from advance(not is_last and len(waiting) < _MOST_BATCHES_WAITING * size)


@dataclass
class _Image:
    picture: Picture
    outputs: dict[str, Any]
    needed: Sequence[str]


def _run_needed(
    images: Iterable[_Image], batches: Mapping[str, Batches], needs: Needs, wait_for_full_batches: bool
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
                image.outputs[name], served[id(image)] = output, image
        if not served:
            return
        for image in served.values():
            image.needed = needs(image.outputs)


def _read_ahead(pictures: Iterator[Picture], size: int) -> Iterator[tuple[list[Picture], bool]]:
    """Groups of pictures, each with whether it is the last. A thread decodes the next group meanwhile.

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
            yield group, False
            group, error = following.result()
    yield group, True
    if error:
        raise error
