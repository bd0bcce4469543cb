"""From a classifier's raw outputs to those that are stored: each row's image, and each label's class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, cast

import numpy as np
from msgspec import UNSET

from ...data.errors import InputError, count, some, unknown
from ...data.names import AMBIGUOUS, ClassIndex, lookup
from ...files.text import whole_number
from ...importing.importer import ReadModel, problem_with_images, spelled_as_in
from ...pool.health import Problem
from ..data import (
    BY_NAME,
    ROUNDED,
    ClassOutputs,
    ClassReading,
    ClassTruth,
    OutputForm,
    among_classes,
    checked_confidence,
    form_of,
    from_matrix,
    scale_of_confidence,
)
from ..formats.columns import is_missing, is_row_count
from ..formats.outputs import refuse_repeats
from ..formats.table import AS_THE_TRUTH, RawOutputs
from ..formats.truth import numbers_of, shifted_to
from ..storage import NewOutputs
from .binary import above_half, as_one_column, is_of_first
from .numbering import ClassMatcher, Meaning

#: The values of ``--format``.
OUTPUT_FORMS: tuple[OutputForm, ...] = ("probabilities", "logits", "scores")
_WITHOUT_TRUTH = "the truth lacks {} with outputs. They are kept, but not scored."
_WITHOUT_OUTPUT = "there is no output for {} of the truth. Models are compared on the images that all cover."
_MORE_CLASSES = (
    "Predicting one counts as a mistake. If they are only spelled otherwise, give --class-names. If a column "
    "is no class, pass --columns skip=NAME"
)
_NOT_SUMMING = (
    "the rows lie in 0-1 but do not sum to 1, as after a sigmoid, so they are scaled to. If they are logits, "
    "pass --format logits."
)
#: Fewer rows than this may show a pattern by chance.
_FEWEST_ROWS = 20


class RowImages(NamedTuple):
    """Each row's id, spelled as the truth does if it has the image, and its position there or -1."""

    ids: list[str]
    image: np.ndarray
    matching: Literal["position", "id"]
    notices: Sequence[str] = ()


def _by_position(raw: RawOutputs, truth: ClassTruth, ran_on: list[str] | None) -> RowImages:
    if ran_on and len(raw) == len(ran_on):
        return RowImages(ran_on, truth.images.find_all(ran_on), "position")
    if len(raw) == len(truth):
        return RowImages([truth.image_ids[i] for i in truth.image.tolist()], truth.image, "position")
    if raw.matrix is not None and raw.matrix.shape[1] == len(truth):
        raise InputError(
            f"{raw.location} has the shape {raw.matrix.shape}: it is transposed. Give one row for each image "
            "and one column for each class."
        )
    listed = f" and --ran-on lists {len(ran_on):,}" if ran_on else ""
    raise InputError(
        f"{raw.location} has {count(len(raw), 'row')}, but the truth has {count(len(truth), 'image')}"
        f"{listed}. Without ids, rows are matched by position. Give one row for each image, add an id "
        "column, or list the rows' images in --ran-on."
    )


def _match_rows(raw: RawOutputs, truth: ClassTruth, ran_on: list[str] | None) -> RowImages:
    """By id, or by position in the truth's file, or in ``ran_on`` if that is as long."""
    if raw.ids is None:
        return _by_position(raw, truth, ran_on)
    image = truth.images.find_all(raw.ids)
    in_order = [truth.image_ids[i] for i in truth.image.tolist()]
    only_counts = is_row_count(raw.ids) or (is_row_count(in_order) and (image < 0).all())
    if (image < 0).any() and len(raw) == len(truth) and only_counts:
        notice = (
            f"its ids ({some(raw.ids, 2)}) are not the truth's ({some(in_order, 2)}), and one of the two "
            "only counts rows, so rows are matched by position."
        )
        return _by_position(raw, truth, None)._replace(notices=[notice])
    if (image == AMBIGUOUS).any():
        raise InputError(
            f"{raw.location}: image '{raw.ids[int((image == AMBIGUOUS).argmax())]}' fits several of the "
            "truth's. Give its full path, as the truth has it."
        )
    if (image < 0).all():
        raise InputError(
            f"{raw.location}: none of its images ({some(raw.ids, 3)}) is among the truth's "
            f"({some(in_order, 3)}). Use the truth's ids, name their column with --columns image=NAME, or "
            "pass this one over with --columns skip=NAME to match rows by position."
        )
    ids = spelled_as_in(truth, raw.ids, image)
    refuse_repeats(ids, raw.ids, raw.location)
    return RowImages(ids, image, "id")


def kappa(said: np.ndarray, true: np.ndarray) -> float:
    """The share of the way from chance to being right on every image."""
    if (said == true).all():
        return 1
    chance = np.bincount(true, minlength=said.max() + 1)[said[said >= 0]].sum() / len(true) ** 2
    return float(((said == true).mean() - chance) / (1 - chance))


def _refuse_other_than_classes(matrix: np.ndarray, form: OutputForm, location: str) -> None:
    """Columns that name no class may be models or ranks, and then their values give them away."""
    if len(matrix) < _FEWEST_ROWS:
        return
    chance = 3 * matrix[:, :2].std(axis=0).prod() / np.sqrt(len(matrix))  # three standard errors
    if matrix.shape[1] == 2 and form == "scores" and np.cov(matrix.T)[0, 1] > chance:
        raise InputError(
            f"{location}: its two columns rise together, as two models' probabilities of one class do. "
            "Import each with --columns probability=NAME. If they score two classes, pass --format scores."
        )
    shares = (matrix.min(axis=0) >= 0) & (matrix.max(axis=0) <= 1) & (np.ptp(matrix, axis=0) > 0)
    if form == "logits" and shares.mean() >= 0.5:
        raise InputError(
            f"{location}: some of its columns lie in 0-1 and others do not, so they are not of one kind. "
            "Name the classes' with --columns probability=A,B. If all are logits, pass --format logits."
        )
    if matrix.shape[1] > 2 and (matrix[:, :-1] >= matrix[:, 1:]).all() and len(np.unique(matrix[:, 0])) > 1:
        raise InputError(
            f"{location}: every row falls from left to right, so these are scores by rank, without their "
            f"classes. Export the classes too (in timm, --include-index). Otherwise pass --format {form}."
        )


@dataclass(frozen=True)
class ClassifierReader:
    """Reads one model after another against one truth. The other fields are ``import``'s options.

    ``clean`` is how the same model was read on clean images.
    """

    matcher: ClassMatcher
    condition: str
    ran_on: list[str] | None = None
    class_names: Mapping[int, str] | None = None
    form: str | None = None
    scale: float | None = None
    clean: ClassReading | None = None

    def __post_init__(self) -> None:
        if self.form not in (None, *OUTPUT_FORMS):
            raise unknown("--format for classifiers", str(self.form), OUTPUT_FORMS)
        if self.scale is not None and not 1e-9 <= self.scale <= 1e9:
            raise InputError(f"--score-scale is {self.scale}. Give a positive number, such as 100.")

    @property
    def _truth(self) -> ClassTruth:
        return self.matcher.truth

    @cached_property
    def _names(self) -> ClassIndex:
        names = [*self._truth.class_names, *(self.class_names or {}).values()]
        return ClassIndex(list(dict.fromkeys([*names, *(name.partition(",")[0] for name in names)])))

    def is_class(self, text: str) -> bool:
        """Whether a label can be a class, under any numbering."""
        number = whole_number(text)
        highest = max(self._truth.class_ids[-1], len(self.class_names or ())) + 1
        return (number is not None and 0 <= number <= highest) or self._names.find(text) >= 0

    def has_images(self, ids: list[str]) -> bool:
        """Whether most of these are the truth's images. Row numbers could be anything's."""
        truth = self._truth
        return not is_row_count(truth.image_ids) and bool((truth.images.find_all(ids) >= 0).mean() > 0.5)

    def agreement(self, raw: RawOutputs) -> float:
        """Cohen's kappa with the truth: 1 for a copy of it, and about 0 for what is no prediction."""
        rows = _match_rows(raw, self._truth, self.ran_on)
        true = self._true(rows)
        return kappa(self._said(raw, rows)[true >= 0], true[true >= 0])

    def _said(self, raw: RawOutputs, rows: RowImages) -> np.ndarray:
        """Each row's class among the truth's, or a negative number."""
        bare = replace(raw, confidence=None)
        outputs, reading = (
            self._top_class(bare, rows) if raw.matrix is None else self._matrix(raw, raw.matrix, rows, None)
        )
        return self._truth.classes.find_all(reading.classes)[outputs.label]

    def _true(self, rows: RowImages) -> np.ndarray:
        return lookup(self._truth.by_image, rows.image, -1)

    def _of_two_classes(self, raw: RawOutputs, rows: RowImages) -> tuple[RawOutputs, str | None]:
        """Labels with the probability of one class, as that alone, and the class. Any others as they are."""
        if raw.matrix is not None or len(self._truth.class_names) != 2:
            return raw, None
        said, is_truth = self._said(raw, rows), self.agreement(raw) >= AS_THE_TRUTH
        found = None if said.min() < 0 else as_one_column(raw, said, self._truth.class_names, is_truth)
        return found or (raw, None)

    def read(self, name: str, raw: RawOutputs, source: str) -> ReadModel:
        rows = _match_rows(raw, self._truth, self.ran_on)
        raw, of_class = self._of_two_classes(raw, rows)
        if raw.matrix is None:
            outputs, reading = self._top_class(raw, rows)
        else:
            outputs, reading = self._matrix(raw, raw.matrix, rows, of_class)
        notices = [*rows.notices, *self._doubts(raw, outputs, reading)]
        if self.ran_on:
            listed = set(self.ran_on)
            kept = np.flatnonzero([image in listed for image in rows.ids])
            outputs = outputs.take(kept)
            rows = rows._replace(ids=[rows.ids[i] for i in kept.tolist()], image=rows.image[kept])
        new = NewOutputs(
            model=name,
            image_ids=rows.ids,
            outputs=outputs,
            source=source,
            reading=reading,
            condition=self.condition,
            notices=notices,
        )
        problems = [*(Problem(name, text) for text in notices), *self._problems(name, rows, reading)]
        return ReadModel(new, raw.notes, problems)

    def like(self, clean: ClassReading, raw: RawOutputs) -> "ClassifierReader":
        """For outputs under a condition, whose accuracy may be too low to show what their numbers mean."""
        numbers = numbers_of(clean.labels)
        if raw.matrix is not None:
            fits = not raw.headings or numbers_of(raw.headings) is not None or raw.matrix.shape[1] == 1
            fits = fits and clean.has_probabilities and max(raw.matrix.shape[1], 2) == len(clean.labels)
        else:
            fits = numbers is not None and set(raw.labels) <= set(clean.labels)
        if not fits or self.class_names or self.matcher.forced:
            return replace(self, clean=clean)
        names = dict(zip(numbers or range(len(clean.labels)), clean.classes, strict=True))
        return replace(self, class_names=names, clean=clean)

    def _doubts(self, raw: RawOutputs, outputs: ClassOutputs, reading: ClassReading) -> Iterator[str]:
        """What may be wrong with how it was read."""
        if reading.form == "scores" and not self.form:
            yield _NOT_SUMMING
        if len(raw.unused) > 1 or any(own.min() >= 0 and own.max() <= 1 for own in raw.unused.values()):
            yield (
                f"only its labels are read, and not {some(raw.unused, 3)}. Say what that is with --columns: "
                "confidence=NAME, probability=NAME,NAME or skip=NAME"
            )
        is_named = "confidence" in raw.roles.values()
        if reading.form == "top-1" and outputs.confidence is not None and not is_named:
            lowest, classes = outputs.confidence.min(), len(set(reading.classes))
            if lowest < 1 / classes - ROUNDED:
                yield (
                    f"its confidence goes down to {lowest:.2f}, which the likeliest of {classes:,} classes "
                    "cannot have, unless after a sigmoid. Say what it is with --columns: confidence=NAME or "
                    "skip=NAME"
                )

    def _problems(self, name: str, rows: RowImages, reading: ClassReading) -> Iterator[Problem]:
        without_truth = int((rows.image < 0).sum())
        uncovered = 0 if self.ran_on else len(self._truth) - len(rows.ids) + without_truth
        yield from problem_with_images(name, _WITHOUT_TRUTH, without_truth)
        yield from problem_with_images(name, _WITHOUT_OUTPUT, uncovered)
        if more := sorted(set(reading.classes) - set(self._truth.class_names)):
            text = f"the truth lacks {len(more):,} of its classes ({some(more, 4)}). {_MORE_CLASSES}"
            general = f"the truth lacks some of their classes. {_MORE_CLASSES}"
            yield Problem(name, text, general, f"{len(more):,}")

    def _by_number(
        self, numbers: list[int], said: np.ndarray, rows: RowImages, is_complete: bool, has_more: bool
    ) -> Meaning | None:
        true = self._true(rows)
        return self.matcher.by_number(numbers, said[true >= 0], true[true >= 0], is_complete, has_more)

    def _by_name(self, own: Mapping[int, str], location: str) -> Meaning | None:
        """None if the truth has only numbers, which the model's numbers may still match."""
        meaning = self.matcher.by_name(own, True, location)
        if meaning is None and self._truth.has_class_names:
            raise InputError(
                f"{location}: none of its classes ({some(own.values(), 4)}) is one of the truth's "
                f"({some(self._truth.class_names, 4)}). Give --class-names a file with the truth's names "
                "in the model's order. If other columns are the classes', pass --columns probability=A,B"
            )
        return meaning

    def _matrix(
        self, raw: RawOutputs, matrix: np.ndarray, rows: RowImages, of_class: str | None
    ) -> tuple[ClassOutputs, ClassReading]:
        """``of_class`` is the class that a single column is for, if that is known."""
        form, scale = form_of(matrix, raw.location)
        width = max(matrix.shape[1], 2)
        headings = raw.headings if raw.headings and len(raw.headings) == width else None
        numbers = numbers_of(headings) if headings else None
        if numbers and len(set(numbers)) < width:
            raise InputError(
                f"{raw.location} has two columns for one class. Pass one over: --columns skip=NAME"
            )
        if numbers and numbers != sorted(numbers):
            matrix = matrix[:, np.argsort(numbers)]
        own = dict(enumerate(headings)) if headings and not numbers else None
        numbers = sorted(numbers or range(width))
        if self.class_names and len(self.class_names) != width:
            raise InputError(
                f"{raw.location} has {count(matrix.shape[1], 'column')} of classes, but --class-names lists "
                f"{len(self.class_names):,}. Give one name for each column."
            )
        names = own
        if self.class_names:
            names = dict(zip(numbers, (self.class_names[n] for n in sorted(self.class_names)), strict=True))
        meaning = self._by_name(names, raw.location) if names else None
        if meaning is None:
            said = matrix.argmax(axis=1) if matrix.shape[1] > 1 else 1 * (above_half(matrix[:, 0]) > 0)
            meaning = self._by_number(numbers, said, rows, is_complete=True, has_more=bool(self.class_names))
        if meaning is None or (matrix.shape[1] == 1 and len(self._truth.class_names) > 2):
            raise self.matcher.wrong_columns(matrix.shape, raw.location)
        by_name = own is not None and meaning.numbering == BY_NAME
        if not (by_name or self.form or self.clean or "probability" in raw.roles.values()):
            _refuse_other_than_classes(matrix, form, raw.location)
        form = cast(OutputForm, self.form or form)
        scale = self.scale or scale
        labels = list(own.values()) if own and len(set(own.values())) == width else list(map(str, numbers))
        classes = list(meaning.classes.values())
        of_first = matrix.shape[1] == 1 and self._is_of_first(raw, matrix[:, 0], rows, classes, of_class)
        reading = ClassReading(
            form=form,
            one_column=matrix.shape[1] == 1,
            scale=scale,
            matching=rows.matching,
            numbering=meaning.numbering,
            labels=labels,
            classes=classes,
            of_first=of_first or UNSET,
            columns=raw.roles or UNSET,
        )
        outputs = from_matrix(matrix, form, scale, raw.location)
        return among_classes(outputs, np.array([1, 0]), 2) if of_first else outputs, reading

    def _is_of_first(
        self, raw: RawOutputs, values: np.ndarray, rows: RowImages, classes: list[str], of_class: str | None
    ) -> bool:
        if of_class is not None:
            return of_class == classes[0]
        if self.clean and self.clean.one_column:
            return self.clean.classes[not self.clean.of_first] == classes[0]
        is_second = np.array([name != classes[0] for name in self._truth.class_names], int)
        true = lookup(is_second, self._true(rows), -1)
        return is_of_first((raw.headings or [""])[0], values, true, classes[0])

    def _of_names(self, raw: RawOutputs) -> Meaning | None:
        """Unlike columns, several spellings may stand for one class."""
        truth = self._truth
        found = truth.classes.find_all(raw.labels)
        if missing := [i for i, label in enumerate(raw.labels) if found[i] < 0 and is_missing(label)]:
            row = int((raw.codes == missing[0]).argmax()) + 1
            raise InputError(f"{raw.location}, row {row}: the label is NaN or missing. Mend it.")
        # Names come without numbers, so these are kept apart from the truth's ids.
        own = dict(enumerate(raw.labels, int(truth.class_ids[-1]) + 1))
        meaning = self.matcher.by_name(own, False, raw.location)
        if meaning is None:
            return None
        pairs = zip(meaning.classes.items(), found.tolist(), strict=True)
        classes = {n: truth.class_names[i] if i >= 0 else name for (n, name), i in pairs}
        return meaning._replace(classes=classes)

    def _top_class(self, raw: RawOutputs, rows: RowImages) -> tuple[ClassOutputs, ClassReading]:
        numbers, spelled = numbers_of(raw.labels), raw.labels
        true_names = self._truth.class_names
        names_alone = numbers_of(true_names) is None and set(spelled) <= set(true_names)
        if numbers is None or (names_alone and not (self.class_names or self.matcher.forced)):
            meaning = self._of_names(raw)
            classes = dict(zip(raw.labels, meaning.classes.values(), strict=True)) if meaning else {}
            met = {*classes, *classes.values()}
            classes |= {name: name for name in self._truth.class_names if name not in met}
        else:
            names = shifted_to(self.class_names, numbers, raw.location) if self.class_names else None
            meaning = self._by_name(names, raw.location) if names else None
            if meaning is None:
                meaning = self._by_number(numbers, raw.codes, rows, is_complete=False, has_more=bool(names))
            classes = {str(number): name for number, name in meaning.classes.items()} if meaning else {}
            spelled = list(map(str, numbers))
        if meaning is None:
            raise self.matcher.wrong_labels(sorted(raw.labels), raw.location)
        position = {label: i for i, label in enumerate(classes)}
        label = np.array([position[text] for text in spelled], np.int32)[raw.codes]
        confidence, scale = raw.confidence, 1.0
        if confidence is not None:
            scale = self.scale or scale_of_confidence(confidence)
            confidence = checked_confidence(confidence, scale, raw.location)
        reading = ClassReading(
            form="labels" if confidence is None else "top-1",
            scale=scale,
            matching=rows.matching,
            numbering=meaning.numbering,
            labels=list(classes),
            classes=list(classes.values()),
            columns=raw.roles or UNSET,
        )
        return ClassOutputs(label, confidence), reading
