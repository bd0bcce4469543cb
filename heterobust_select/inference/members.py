"""Running a team's members on decoded images. What a member outputs is not looked at here."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..data.errors import InputError
from .batches import Batches, Predict, usual_batch
from .sources import Picture

#: One image's outputs so far, by member.
Outputs = dict[str, Any]
#: The members still to run on an image with these outputs.
Needs = Callable[[Outputs], Sequence[str]]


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
        for group in _read_ahead(pictures, max(own.size for own in batches.values())):
            with self._lock:
                outputs = _outputs(group, batches, needs)
            yield from zip(group, outputs, strict=True)


def _outputs(group: list[Picture], batches: Mapping[str, Batches], needs: Needs) -> list[Outputs]:
    """Asks again after each round, since what is needed may depend on what was found."""
    outputs: list[Outputs] = [{} for _ in group]
    while any(needed := list(map(needs, outputs))):
        for name, member in batches.items():
            waiting = [i for i, names in enumerate(needed) if name in names]
            found = member.run([group[i].pixels for i in waiting], [group[i].location for i in waiting])
            for i, (output, _) in zip(waiting, found, strict=True):
                outputs[i][name] = output
    return outputs


def _read_ahead(pictures: Iterator[Picture], size: int) -> Iterator[list[Picture]]:
    """A thread decodes the next group meanwhile. An error comes after all the pictures before it."""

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
            yield group
            group, error = following.result()
    yield group
    if error:
        raise error
