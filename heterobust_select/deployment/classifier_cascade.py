"""A cascade of classifiers: a first stage on every image, and the full team where that is in doubt."""

import warnings
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from ..data.class_outputs import ClassOutputs
from ..data.errors import InputError, count
from .classifier_file import ClassifierCascadeSection, ClassifierTeamRecord
from .classifier_team import ClassifierTeam, FusedClasses
from .stages import first_stage_alone_notice, second_stage_missing


def classifier_team(record: ClassifierTeamRecord) -> ClassifierTeam:
    """A cascade, if that is what the record holds."""
    return ClassifierCascade(record, record.cascade) if record.cascade else ClassifierTeam(record)


class ClassifierCascade(ClassifierTeam):
    """What it inherits is the full team, which fuses the images that go on.

    A member of the second stage gives a row for every image, or one for each image that goes on. Without a
    member of the first stage, every image goes on.
    """

    def __init__(self, record: ClassifierTeamRecord, cascade: ClassifierCascadeSection) -> None:
        super().__init__(record)
        self._first, self._cut = ClassifierTeam(record.first_stage(cascade)), cascade.cut
        self._second = [name for name in self.members if name not in self._first.members]

    @property
    def stages(self) -> list[list[str]]:
        return [list(self._first.members), list(self._second)]

    def needs(self, outputs: Mapping[str, Any]) -> list[str]:
        """For a batch, the second stage is needed if any of its images goes on."""
        absent = self.absent(outputs)
        if of_first := [name for name in absent if name not in self._second]:
            return of_first
        return absent if absent and self.goes_on(outputs).any() else []

    def goes_on(self, outputs: Mapping[str, Any]) -> np.ndarray:
        """(N,) which images of the first stage's outputs need the second stage."""
        return self._first_stage(outputs)[1]

    def present(self, outputs: Mapping[str, Any], allow_missing: bool) -> list[str]:
        """Whether the second stage is needed shows only when the first is fused."""
        return super().present(outputs, allow_missing or self._has_first_stage(outputs))

    def without_members_notice(self, present: Container[str]) -> str:
        if [name for name in self.members if name not in present] == self._second:
            return first_stage_alone_notice(self._second)
        return super().without_members_notice(present)

    def fuse(
        self, outputs: Mapping[str, Any], *, threshold: object = None, allow_missing: bool = False
    ) -> FusedClasses:
        self.cut(threshold)
        read = self.read(outputs, self.present(outputs, allow_missing))
        if self.lacks_members(read, allow_missing):
            warnings.warn(self.without_members_notice(read), stacklevel=3)
        return self.named(self.fuse_outputs(read))

    def lacks_members(self, outputs: Mapping[str, ClassOutputs], allow_missing: bool) -> bool:
        """Whether an image needs a member that is absent. Unless that is allowed, it is an error."""
        needed = self.needs(outputs)
        if needed and allow_missing is not True:
            going_on = self.goes_on(outputs)
            raise second_stage_missing(needed, f"{going_on.sum():,} of {count(len(going_on), 'image')}")
        return bool(needed)

    def fuse_outputs(self, outputs: Mapping[str, ClassOutputs]) -> ClassOutputs:
        if not self._has_first_stage(outputs):
            return super().fuse_outputs(outputs)
        early, going_on = self._first_stage(outputs)
        parts = {name: _rows_going_on(name, one, going_on) for name, one in outputs.items()}
        if not going_on.any() or self.absent(outputs) == self._second:
            return early
        for column, late in zip(early, super().fuse_outputs(parts), strict=True):
            assert column is not None
            column[going_on] = late
        return early

    def _has_first_stage(self, outputs: Mapping[str, Any]) -> bool:
        return all(name in outputs for name in self._first.members)

    def _first_stage(self, outputs: Mapping[str, Any]) -> tuple[ClassOutputs, np.ndarray]:
        """Its fused output, and a mask of the images that go on."""
        early = self._first.fuse_calibrated(self.read(outputs, self._first.members))
        assert early.confidence is not None
        return early, 1 - early.confidence > self._cut


def _rows_going_on(name: str, outputs: ClassOutputs, going_on: np.ndarray) -> ClassOutputs:
    if len(outputs.label) == len(going_on):
        return outputs.take(going_on)
    if len(outputs.label) != going_on.sum():
        raise InputError(
            f"'{name}' has {count(len(outputs.label), 'row')}. Give one for each of the first stage's "
            f"{count(len(going_on), 'image')}, or for each of the {going_on.sum():,} that go on."
        )
    return outputs
