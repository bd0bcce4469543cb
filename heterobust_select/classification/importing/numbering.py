"""Working out which of the truth's classes a classifier's labels or columns stand for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, count, some, unknown
from ...data.names import distinct_names, match_names
from ..data import BY_NAME, ClassTruth

#: The values of ``--labels``, in order of preference, with their description.
NUMBERINGS = {
    "ids": "the truth's ids",
    "from0": "their order, from 0",
    "from1": "their order, from 1",
    "ids-1": "the truth's ids minus 1",
    "ids+1": "the truth's ids plus 1",
    "alphabetical": "alphabetical order",
}
#: A later numbering is taken only if it gets more images right by this many standard errors.
_STANDARD_ERRORS = 3


class Meaning(NamedTuple):
    """The class name of each of a model's labels, and the rule behind it in words."""

    classes: dict[int, str]
    numbering: str


@dataclass(frozen=True)
class ClassMatcher:
    """Matches a model's classes with the truth's, by name or by number.

    Attributes:
        truth: With its own classes only.
        others: The classes that only the pool's other models have.
        forced: One of ``NUMBERINGS``, if the user gave it.
    """

    truth: ClassTruth
    others: Sequence[str] = ()
    forced: str | None = None

    def __post_init__(self) -> None:
        if self.forced not in (None, BY_NAME, *NUMBERINGS):
            raise unknown("--labels for classifiers", str(self.forced), [*NUMBERINGS, BY_NAME])

    @property
    def _is_sample(self) -> bool:
        """Gaps among the ids show that some classes have no image, so that a model may well have more."""
        ids = self.truth.class_ids
        return bool(ids[-1] - min(ids[0], 1) >= len(ids))

    def _labelled(self) -> set[str]:
        return {self.truth.class_names[i] for i in np.unique(self.truth.label).tolist()}

    def by_name(self, own: Mapping[int, str], is_complete: bool, location: str) -> Meaning | None:
        """None if no name is the truth's. ``is_complete`` says that the model has no other classes."""
        own, truth = distinct_names(own), self.truth.names_by_id
        classes = {number: truth[other] for number, other in match_names(own, truth).items()}
        if not classes:
            return None
        extra = {number: name for number, name in own.items() if number not in classes}
        lacking = sorted(self._labelled() - set(classes.values()))
        if lacking and is_complete:
            instead = f", and has {some(extra.values(), 4)}" if extra else ""
            raise InputError(
                f"{location} lacks {len(lacking):,} of the truth's classes ({some(lacking, 4)}){instead}. "
                "If it spells them otherwise, give --class-names a file with the truth's names in the "
                "model's order. In a table, --columns probability=NAME,NAME says which columns are classes."
            )
        known = match_names(extra, dict(enumerate(self.others)))
        extra |= {number: self.others[other] for number, other in known.items()}
        return Meaning({number: classes.get(number) or extra[number] for number in own}, BY_NAME)

    def _numberings(self) -> Iterator[tuple[str, dict[int, str], int | None]]:
        """Each with the class of each number, and what a number adds to a class's id, if that is fixed."""
        by_id, names = self.truth.names_by_id, self.truth.class_names
        yield "ids", by_id, 0
        yield "from0", dict(enumerate(names)), None
        yield "from1", dict(enumerate(names, 1)), None
        yield "ids-1", {number - 1: name for number, name in by_id.items()}, -1
        yield "ids+1", {number + 1: name for number, name in by_id.items()}, 1
        yield "alphabetical", dict(enumerate(sorted(names))), None

    def by_number(
        self,
        numbers: Sequence[int],
        said: np.ndarray,
        true: np.ndarray,
        is_complete: bool,
        has_more: bool = False,
    ) -> Meaning | None:
        """The numbering under which most images are right. None if none fits.

        Args:
            numbers: The model's labels, or the numbers of its columns, which ``is_complete`` says.
            said, true: On the images with truth, positions among ``numbers`` and among the truth's classes.
            has_more: The model is known to have classes that the truth lacks.
        """
        best, most = None, 0
        labelled = self._labelled()
        may_have_more = has_more or self._is_sample or self.forced
        position = {name: i for i, name in enumerate(self.truth.class_names)}
        for key, classes, offset in self._numberings():
            more = [number for number in numbers if number not in classes]
            if self.forced not in (None, BY_NAME, key) or len(more) == len(numbers):
                continue
            if more and (not may_have_more or offset is None or min(more) < max(offset, 0)):
                continue
            classes = classes | {number: str(number - (offset or 0)) for number in more}
            if is_complete and not labelled <= {classes[number] for number in numbers}:
                continue
            meant = np.array([position.get(classes[number], -1) for number in numbers])
            right = int((meant[said] == true).sum())
            if best is None or right > most + _STANDARD_ERRORS * np.sqrt(most + 1):
                kept = numbers if is_complete else sorted(classes)
                best = Meaning({number: classes[number] for number in kept}, NUMBERINGS[key])
                most = right
        return best

    def wrong_columns(self, shape: tuple[int, ...], location: str) -> InputError:
        classes = len(self.truth.class_names)
        remedy = "Give one column for each class, or say which they are: --columns probability=NAME,NAME."
        if shape[1] == 1:
            remedy = "Give one for each class, or name the top class: --columns prediction=A,confidence=B."
        if self.forced:
            remedy = f"Check --labels {self.forced}: columns without numbers count from 0."
        elif shape[1] > classes:
            remedy += " If the model has classes that the truth lacks, name all of them in --class-names."
        return InputError(
            f"{location} has {count(shape[1], 'column')} of classes (shape {shape}), but the truth has "
            f"{count(classes, 'class')}. {remedy}"
        )

    def wrong_labels(self, labels: Sequence[str], location: str) -> InputError:
        truth = [name if name == str(i) else f"{i} {name}" for i, name in self.truth.names_by_id.items()]
        numbers = set(map(str, self.truth.class_ids))
        strange = [label for label in labels if self.truth.classes.find(label) < 0 and label not in numbers]
        return InputError(
            f"{location}: its labels ({some(strange or labels, 5)}) are not among the truth's "
            f"{len(truth):,} classes "
            f"({some(truth, 4)}). Mend them, or name all the classes in label order with --class-names. "
            "If the labels are in another column, pass --columns prediction=NAME"
        )
