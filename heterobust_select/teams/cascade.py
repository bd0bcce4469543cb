"""A deployed cascade: a first stage on every image, and the full team where that is in doubt."""

from abc import abstractmethod
from collections.abc import Callable, Container, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..data.errors import InputError, count, some
from .team import BaseTeam, Outputs, Threshold

T = TypeVar("T")
_REMEMBERED_IMAGES = 256


class Cascade(BaseTeam):
    """The routing of every task's cascades. The task's team, the next base class, is the full one.

    An image that does not go on gets the first stage's answer even if the other members' outputs are at hand,
    so the result is the same whoever ran the members. Without a first-stage member, every image goes on.
    """

    first: BaseTeam

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._remembered: dict[Hashable, Any] = {}

    def remembered(self, content: Hashable, images: int, fuse: Callable[[], T]) -> T:
        """The first stage's answer on some images, kept from ``needs`` for ``fuse``.

        It goes by the ``content`` of the outputs, since a caller may fill the same arrays again.
        """
        if (early := self._remembered.get(content)) is None:
            if len(self._remembered) * images >= _REMEMBERED_IMAGES:
                self._remembered.clear()
            early = self._remembered[content] = fuse()
        return early

    @abstractmethod
    def first_stage(self, outputs: Outputs) -> Any:
        """The first stage's fused output, from the outputs of its members alone."""

    @abstractmethod
    def doubt(self, early: Any) -> np.ndarray:
        """(images,) how unsure the first stage is of each image of its fused output."""

    @abstractmethod
    def second_stage(self, outputs: Outputs, early: Any, going_on: np.ndarray) -> Any:
        """The first stage's fused output, with the full team's in its place on the images of a mask."""

    def check_unneeded(self, outputs: Outputs, going_on: np.ndarray) -> None:
        """Refuse second-stage outputs that do not fit the batch, though none of its images goes on."""

    def name_images(self, early: Any, going_on: np.ndarray) -> str:
        """Those that go on, for a message."""
        return f"{going_on.sum():,} of {count(len(going_on), 'image')}"

    @cached_property
    def second(self) -> list[str]:
        return [name for name in self.members if name not in self.first.members]

    @property
    def stages(self) -> list[list[str]]:
        return [list(self.first.members), list(self.second)]

    def has_first_stage(self, names: Container[str]) -> bool:
        return all(name in names for name in self.first.members)

    def require_first_stage(self, names: Container[str]) -> None:
        if lacking := [name for name in self.first.members if name not in names]:
            raise InputError(
                f"No output was given for {some(lacking)}, of the first stage. It decides which images go on."
            )

    def route(self, outputs: Outputs) -> tuple[Any, np.ndarray]:
        """The first stage's fused output, and a mask of its images that go on."""
        early = self.first_stage({name: outputs[name] for name in self.first.members})
        return early, self.doubt(early) > self.record.cascade.cut

    def needs(self, outputs: Outputs) -> list[str]:
        """For a batch, the second stage is needed if any of its images goes on."""
        absent = self.absent(outputs)
        if of_first := [name for name in absent if name not in self.second]:
            return of_first
        return absent if absent and self.route(outputs)[1].any() else []

    def present(self, outputs: Outputs, allow_missing: bool) -> list[str]:
        """Whether the second stage is needed shows only when the first is fused."""
        may_lack = set(self.absent(outputs)) <= set(self.second)
        return super().present(outputs, allow_missing or may_lack)

    def combine(
        self, outputs: Outputs, allow_missing: bool = False, notice: Callable[[str], None] | None = None
    ) -> Any:
        present = self.present(outputs, allow_missing)
        if not self.has_first_stage(present):
            if notice:
                notice(self.without_members_notice(present))
            return super().combine(outputs, allow_missing)
        early, going_on = self.route(outputs)
        if not going_on.any():
            self.check_unneeded({name: outputs[name] for name in present if name in self.second}, going_on)
            return early
        missing = self.absent(outputs)
        if missing and not allow_missing:
            images = self.name_images(early, going_on)
            raise InputError(
                f"The first stage is in doubt about {images}, so the output of {some(missing)} is needed "
                "there. `fuse --needs` lists such images, and Team.needs tells of one. To go without, pass "
                "--allow-missing (allow_missing=True in Python)."
            )
        if missing and notice:
            notice(self.without_members_notice(present))
        if missing == self.second:
            return early
        return self.second_stage({name: outputs[name] for name in present}, early, going_on)

    def resolve_threshold(self, threshold: Threshold, present: Container[str] | None = None) -> float | None:
        """One threshold serves both stages, whoever is present."""
        return super().resolve_threshold(threshold)  # type: ignore[safe-super]

    def without_members_notice(self, present: Container[str]) -> str:
        if [name for name in self.members if name not in present] != self.second:
            return super().without_members_notice(present)
        return (
            f"Without {some(self.second)}, the first stage answers where it is in doubt too. The team's "
            "reported figures no longer hold."
        )

    def description(self) -> list[str]:
        first, second = (" + ".join(stage) for stage in self.stages)
        return [*super().description(), f"A cascade: {first} on every image, and {second} where in doubt."]
