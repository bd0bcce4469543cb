"""A team of classifiers, ready to fuse its members' outputs."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, count, some
from ...tasks import TASKS
from ...teams.cascade import Cascade
from ...teams.team import BaseTeam, Fusion, Outputs, Threshold
from ..data import ClassOutputs
from ..formats.results import row_orders
from ..fusion.averaging import AVERAGE, VOTE, as_votes, averaged, averaged_table, stack_probabilities
from ..fusion.calibration import ClassCalibration
from ..fusion.pooling import likely_classes, pooled, pooled_table
from .members import ClassifierMember
from .teamfile import ClassifierCascadeSection, ClassifierRecord, ClassifierTeamRecord

#: A cascade would hold on to too much memory with a larger one.
_LARGEST_REMEMBERED_BATCH = 4096


class FusedClasses(NamedTuple):
    """What a team of classifiers says about N images. One image is a batch of one.

    Attributes:
        labels, names: (N,) the likeliest class, as the truth's id and by name.
        confidence: (N,) its probability.
        probabilities: (N, C), with columns in the order of ``Team.classes``.

    A team of one member has no more than its member gives, so the last two may be None.

    Example:
        >>> pool = Pool.create(None, truth=["cat", "dog"])
        >>> for name in "ab":
        ...     imported = pool.add(name, [[0.9, 0.1], [0.3, 0.7]])
        >>> select_team(pool, require=["a", "b"]).team.fuse({"a": [0.2, 0.8], "b": [0.4, 0.6]}).names
        ['dog']
    """

    labels: np.ndarray
    names: list[str]
    confidence: np.ndarray | None
    probabilities: np.ndarray | None


class ClassifierTeam(BaseTeam):
    """Reads, calibrates and fuses a batch of classifiers' outputs. ``ClassOutputs`` count as read already."""

    task = TASKS["classification"]
    record_type = ClassifierTeamRecord
    record: ClassifierTeamRecord

    def __init__(self, record: ClassifierTeamRecord) -> None:
        super().__init__(record)
        self.fixed_rule = Fusion(AVERAGE if self.is_learned else record.fusion)
        self._names = list(self.classes.values())
        self._ids = np.array(list(self.classes), np.int64)
        self._members = {m.name: ClassifierMember(m, self._names) for m in record.active_members}

    @staticmethod
    def of(record: ClassifierTeamRecord) -> "ClassifierTeam":
        return ClassifierCascade(record, record.cascade) if record.cascade else ClassifierTeam(record)

    def member(self, name: str) -> ClassifierMember:
        return self._members[name]

    def member_columns(self, member: ClassifierRecord) -> dict[str, str]:
        return {"Outputs": member.reading.form}

    def resolve_threshold(self, threshold: Threshold, present: Container[str] | None = None) -> float | None:
        if not (threshold is None or (isinstance(threshold, str | int | float) and threshold in ("auto", 0))):
            raise InputError(
                "--threshold does not apply to classifiers, which give every image a class. Leave it out, "
                "and give --precision or filter by the confidence."
            )
        return None

    def fuse_outputs(self, outputs: Outputs) -> ClassOutputs:
        read = self._read(outputs)
        return read[self.members[0]] if len(self.members) == 1 else self._fuse(read)

    def as_result(self, fused: ClassOutputs, threshold: float | None) -> FusedClasses:
        names = [self._names[i] for i in fused.label.tolist()]
        return FusedClasses(self._ids[fused.label], names, fused.confidence, fused.probabilities)

    def expected_mistakes(
        self, fused: ClassOutputs, images: Sequence[str], threshold: float | None
    ) -> np.ndarray:
        if fused.confidence is None:
            raise _no_confidence("--doubts")
        return np.maximum(1 - fused.confidence.astype(np.float64), 0)

    def require_scores(self, option: str) -> None:
        reading = self._members[self.members[0]].reading
        if len(self.members) == 1 and not (reading.has_probabilities or reading.form == "top-1"):
            raise _no_confidence(option)

    def _read(self, outputs: Outputs) -> dict[str, ClassOutputs]:
        read = {
            name: one if isinstance(one, ClassOutputs) else self._members[name].read(one)
            for name, one in outputs.items()
        }
        batches = {
            name: outputs[name] for name in chain(*self.stages) if name in read and len(read[name].label) > 1
        }
        return read | {name: read[name].take(rows) for name, rows in row_orders(batches).items()}

    def _fuse(self, outputs: Mapping[str, ClassOutputs]) -> ClassOutputs:
        """Even a team of one gives calibrated probabilities here."""
        if len({len(one.label) for one in outputs.values()}) > 1:
            rows = some(f"'{name}' has {len(one.label):,}" for name, one in outputs.items())
            raise InputError(
                f"The members' outputs have different numbers of rows: {rows}. Give the same images to each."
            )
        records = [self._members[name].record for name in outputs]
        return fuse_classifiers(
            list(outputs.values()),
            len(self.classes),
            self.fixed_rule.name,
            [record.calibration for record in records],
            [record.weight for record in records],
            self.record.pooling if len(records) == len(self.members) else None,
        )


class ClassifierCascade(Cascade, ClassifierTeam):
    """A cascade of classifiers. Its second stage gives a row for every image, or for each that goes on."""

    first: ClassifierTeam

    def __init__(self, record: ClassifierTeamRecord, cascade: ClassifierCascadeSection) -> None:
        super().__init__(record)
        self.first = ClassifierTeam(record.first_stage(cascade))

    def first_stage(self, outputs: Outputs) -> ClassOutputs:
        read = self._read(outputs)
        images = max(len(one.label) for one in read.values())
        if images > _LARGEST_REMEMBERED_BATCH:
            return self.first._fuse(read)
        key = tuple(None if column is None else column.tobytes() for one in read.values() for column in one)
        early = self.remembered(key, images, partial(self.first._fuse, read))
        return early.take(np.arange(images))  # A copy: the second stage, or the caller, may write into it.

    def doubt(self, early: ClassOutputs) -> np.ndarray:
        assert early.confidence is not None
        return 1 - early.confidence

    def check_unneeded(self, outputs: Outputs, going_on: np.ndarray) -> None:
        for name, one in self._read(outputs).items():
            _rows_going_on(name, one, going_on)

    def second_stage(self, outputs: Outputs, early: ClassOutputs, going_on: np.ndarray) -> ClassOutputs:
        parts = {name: _rows_going_on(name, one, going_on) for name, one in self._read(outputs).items()}
        for column, late in zip(early, self._fuse(parts), strict=True):
            assert column is not None
            column[going_on] = late
        return early


def is_confident(confidence: np.ndarray | None, threshold: float) -> np.ndarray:
    if confidence is None:
        raise _no_confidence("--precision")
    return confidence >= threshold


def _no_confidence(option: str) -> InputError:
    return InputError(f"{option} needs a confidence, and this team's one member gives only labels.")


def _rows_going_on(name: str, outputs: ClassOutputs, going_on: np.ndarray) -> ClassOutputs:
    if len(outputs.label) == len(going_on):
        return outputs.take(going_on)
    if len(outputs.label) != going_on.sum():
        raise InputError(
            f"'{name}' has {count(len(outputs.label), 'row')}. Give one for each of the first stage's "
            f"{count(len(going_on), 'image')}, or for each of the {going_on.sum():,} that go on."
        )
    return outputs


def fuse_classifiers(
    outputs: Sequence[ClassOutputs],
    classes: int,
    fusion: str,
    calibrations: Sequence[ClassCalibration | None],
    weights: Sequence[float] | None = None,
    pooling: Sequence[float] | None = None,
) -> ClassOutputs:
    """The team's label, confidence and probabilities. An image's result does not depend on the others.

    Args:
        outputs: Of two or more members, on the same images. The caller has checked them: labels are below
            ``classes``, and probabilities are (N, ``classes``), finite and not negative.
        fusion: ``average`` or ``vote``.
        pooling: A learned fusion's coefficients: one for each member, and one more. It then takes the place
            of ``fusion`` and ``weights``.
    """
    images, members = len(outputs[0].label), range(len(outputs))
    has_table = [one.probabilities is not None for one in outputs]
    no_truth = np.zeros(images, np.int32)
    stack = stack_probabilities(zip(outputs, calibrations, strict=True), has_table, no_truth, classes)
    if pooling is not None:
        lists = likely_classes(stack, members, np.arange(images))
        label, _ = pooled(lists, np.array(pooling), no_truth)
        table = pooled_table(lists, np.array(pooling), classes)
    else:
        stack = as_votes(stack) if fusion == VOTE else stack
        label, _ = averaged(stack, members, weights, images)
        table = averaged_table(stack, weights)
    return ClassOutputs(label, table[np.arange(images), label].astype(np.float64), table)
