"""A team of classifiers, ready to fuse its members' outputs."""

import warnings
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..classification.averaging import AVERAGE
from ..classification.calibration import ClassCalibration
from ..classification.fusing import fuse_classifiers
from ..data.class_outputs import ClassOutputs
from ..data.errors import InputError, count, some, unknown
from ..data.notebook import summary_html
from ..data.options import LEARNED
from .classifier_file import ClassifierTeamRecord
from .classifier_member import ClassifierMember
from .stages import stage_lines


class FusedClasses(NamedTuple):
    """What a team of classifiers says about N images. One image is a batch of one.

    Attributes:
        labels, names: (N,) the likeliest class, as the truth's id and by name.
        confidence: (N,) its probability.
        probabilities: (N, C), with columns in the order of ``Team.classes``.

    A team of one member has no more than its member gives, so the last two may be None.
    """

    labels: np.ndarray
    names: list[str]
    confidence: np.ndarray | None
    probabilities: np.ndarray | None


class ClassifierTeam:
    """How the members' outputs are read, calibrated and fused. Safe to share between threads.

    Users hold it through ``Team``, whose methods say what the arguments mean.

    Attributes:
        members: The names of those with a weight, sorted. ``weights`` and ``calibrations`` go in this order.
    """

    threshold = None

    def __init__(self, record: ClassifierTeamRecord) -> None:
        self.record, self.fusion, self.pooling = record, record.fusion, record.pooling
        self.classes = {entry.id: entry.name for entry in record.classes}
        active = sorted((member for member in record.members if member.weight > 0), key=lambda m: m.name)
        self.members = [member.name for member in active]
        self.weights = [member.weight for member in active]
        self.calibrations: list[ClassCalibration | None] = [member.calibration for member in active]
        self._names, self._ids = list(self.classes.values()), np.array(list(self.classes), np.int64)
        self._readers = {member.name: ClassifierMember(member, self._names) for member in active}

    def html(self) -> str:
        rows = [
            [
                name,
                member.reading.form,
                f"{member.record.weight:.3g}",
                "yes" if member.record.calibration else "no",
            ]
            for name, member in self._readers.items()
        ]
        lines = [f"Fusion: {self.fusion}, on {count(len(self.classes), 'class')}.", *stage_lines(self.stages)]
        return summary_html(
            f"Team {' + '.join(self.members)}", lines, ["Member", "Outputs", "Weight", "Calibrated"], rows
        )

    @property
    def stages(self) -> list[list[str]]:
        """The members that each stage adds."""
        return [list(self.members)]

    def member(self, name: str) -> ClassifierMember:
        return self._readers[name]

    def needs(self, outputs: Mapping[str, Any]) -> list[str]:
        """The members that the outputs still lack."""
        return self.absent(outputs)

    def absent(self, outputs: Mapping[str, Any]) -> list[str]:
        """The members that are not among the outputs."""
        if not isinstance(outputs, Mapping):
            raise InputError(f"Give the outputs as a dict with these keys: {some(self.members)}.")
        for name in outputs.keys() - {member.name for member in self.record.members}:
            raise unknown("member", str(name), self.members)
        return [name for name in self.members if name not in outputs]

    def present(self, outputs: Mapping[str, Any], allow_missing: bool) -> list[str]:
        """The members among the outputs, if those are enough."""
        missing = self.absent(outputs)
        if missing == self.members or (missing and allow_missing is not True):
            raise InputError(
                f"No output was given for {some(missing)}. To fuse without a member, pass --allow-missing "
                "(allow_missing=True in Python)."
            )
        return [name for name in self.members if name in outputs]

    def cut(self, threshold: object) -> float:
        """The lowest confidence that is kept: 0, since every image gets a class."""
        if not (threshold is None or (isinstance(threshold, str | int | float) and threshold in ("auto", 0))):
            raise InputError(
                "--threshold does not apply to classifiers, which give every image a class. Leave it out, "
                "and filter by the confidence."
            )
        return 0.0

    def without_members_notice(self, present: Container[str]) -> str:
        missing = some(name for name in self.members if name not in present)
        fallback = (
            f" The learned fusion needs every member, so {AVERAGE} takes its place." if self.pooling else ""
        )
        return f"Fusing without {missing}.{fallback} The team's reported figures no longer hold."

    def fuse(
        self, outputs: Mapping[str, Any], *, threshold: object = None, allow_missing: bool = False
    ) -> FusedClasses:
        self.cut(threshold)
        names = self.present(outputs, allow_missing)
        if self.fusion == LEARNED and names != self.members:
            warnings.warn(self.without_members_notice(names), stacklevel=3)
        return self.named(self.fuse_outputs(self.read(outputs, names)))

    def read(self, outputs: Mapping[str, Any], names: Iterable[str]) -> dict[str, ClassOutputs]:
        """These members' outputs, checked. Those that ``predict`` made are read already."""
        given = {name: outputs[name] for name in names}
        return {
            name: one if isinstance(one, ClassOutputs) else self._readers[name].read(one)
            for name, one in given.items()
        }

    def named(self, fused: ClassOutputs) -> FusedClasses:
        return FusedClasses(
            self._ids[fused.label], [self._names[i] for i in fused.label.tolist()], *fused[1:]
        )

    def fuse_outputs(self, outputs: Mapping[str, ClassOutputs]) -> ClassOutputs:
        """Fuse some or all members' outputs, which are read already."""
        return outputs[self.members[0]] if len(self.members) == 1 else self.fuse_calibrated(outputs)

    def fuse_calibrated(self, outputs: Mapping[str, ClassOutputs]) -> ClassOutputs:
        """``fuse_outputs``, but a team of one gives calibrated probabilities too."""
        if len({len(one.label) for one in outputs.values()}) > 1:
            rows = some(f"'{name}' has {len(one.label):,}" for name, one in outputs.items())
            raise InputError(
                f"The members' outputs have different numbers of rows: {rows}. Give the same images to each."
            )
        at = [i for i, name in enumerate(self.members) if name in outputs]
        return fuse_classifiers(
            [outputs[self.members[i]] for i in at],
            len(self.classes),
            AVERAGE if self.fusion == LEARNED else self.fusion,
            [self.calibrations[i] for i in at],
            [self.weights[i] for i in at],
            self.pooling if len(at) == len(self.members) else None,
        )
