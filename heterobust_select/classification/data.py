"""A classifier's outputs, how they are read, and the probabilities that follow from its numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from ..data.errors import InputError
from ..data.names import lookup
from ..data.truth import Truth
from ..files.text import whole_number

#: The metric of a truth for classifiers.
ACCURACY = "accuracy"
#: The label of an image that a classifier has no usable output for.
NO_CLASS = -1
#: ``scores`` lie in 0-1 but do not sum to 1. ``top-1`` is a label with its confidence.
OutputForm = Literal["probabilities", "logits", "scores", "top-1", "labels"]
#: The forms that have a number for every class.
MATRIX_FORMS = ("probabilities", "logits", "scores")
#: The numbering of a model that gives names.
BY_NAME = "names"
#: A matrix of this many entries or more is kept in single precision, whatever it was given in.
MOST_IN_DOUBLE_PRECISION = 2**24
#: Probabilities that were rounded for a text file sum to 1 within this.
ROUNDED = 0.03
#: A row that sums to 1 within this is left as it is.
_EXACT = 1e-4
#: A softmax in 16 bits can round to just above 1.
_HIGHEST = 1.001
_PERCENT = 100.0
_ROWS_AT_ONCE, _ROWS_TO_JUDGE = 4096, 200
#: So many logits do not all lie in 0-1 by chance.
_MANY_LOGITS = 30


@dataclass(eq=False)
class ClassTruth(Truth):
    """A truth with exactly one object on each image. Its classes are in id order."""

    task = "classification"

    def __post_init__(self) -> None:
        super().__post_init__()
        if (np.bincount(self.image, minlength=len(self.image_ids)) != 1).any():
            raise InputError("A truth for classifiers needs exactly one label for each image.")

    @property
    def by_image(self) -> np.ndarray:
        """(I,) each image's class."""
        return self.label[np.argsort(self.image)].astype(np.int32)

    @property
    def has_class_names(self) -> bool:
        """False if the classes are known by their numbers alone."""
        return any(whole_number(name) != number for number, name in self.names_by_id.items())

    def with_classes(self, names_by_id: Mapping[int, str]) -> "ClassTruth":
        """The same labels among more classes, or under other names."""
        ids = np.array(sorted(names_by_id), np.int64)
        label = np.searchsorted(ids, self.class_ids)[self.label]
        return replace(self, class_ids=ids, class_names=[names_by_id[i] for i in ids.tolist()], label=label)


class ClassOutputs(NamedTuple):
    """N images, with classes as positions among the C classes of a truth or a team.

    Attributes:
        label: (N,) int32, the likeliest class, or ``NO_CLASS``.
        confidence: (N,) its probability. None if the classifier gives labels alone.
        probabilities: (N, C) in single or double precision. None if it gives only its likeliest class.
    """

    label: np.ndarray
    confidence: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "ClassOutputs":
        return ClassOutputs(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]


class ClassReading(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a classifier's outputs are read. It is stored in the pool and in the team file.

    Attributes:
        scale: Probabilities and confidences are divided by this: 100 for percentages.
        one_column: It gives one number for each image, which is for the second of two classes.
        of_first: That number is for the first.
        columns: Each heading's role, as ``--columns`` gave it or as the truth showed.
        matching: How rows were matched to images.
        numbering: What the model's labels or columns stand for, in words.
        labels: Each label that the model can give, or each of its columns in order, as the model spells it.
        classes: The class name of each of those.
    """

    form: OutputForm
    scale: Annotated[float, msgspec.Meta(ge=1e-9, le=1e9)] = 1.0
    one_column: bool = False
    matching: Literal["id", "position"] = "id"
    numbering: str = BY_NAME
    labels: list[str]
    classes: list[str]
    # These are left out of stored JSON unless they are set.
    of_first: bool | msgspec.UnsetType = msgspec.UNSET
    columns: dict[str, str] | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if not 0 < len(self.labels) == len(set(self.labels)) == len(self.classes):
            raise ValueError("a reading needs distinct labels, and one class for each")
        if self.has_probabilities and len(set(self.classes)) < len(self.classes):
            raise ValueError("two columns of a model stand for the same class")
        if self.one_column and len(self.classes) != 2:
            raise ValueError("one column stands for two classes")

    @property
    def has_probabilities(self) -> bool:
        return self.form in MATRIX_FORMS

    @property
    def kind(self) -> str:
        """What the model's output comes to, once it is read."""
        return "probabilities" if self.has_probabilities else self.form

    def describe(self) -> str:
        """In words, for the summary of an import."""
        form = {
            "logits": "logits, put through a softmax",
            "scores": "scores, scaled to sum to 1",
            "top-1": "top-1 labels with a confidence",
            "labels": "labels alone",
        }.get(self.form, self.form)
        scale = "" if self.scale == 1 else f" in 0-{self.scale:g}"
        scale += f", for class {self.classes[not self.of_first]}" if self.one_column else ""
        return f"{form}{scale}; classes by {self.numbering}; rows by {self.matching}"


def _refuse_rows(bad: np.ndarray, location: str, cause: Callable[[int], str]) -> None:
    if bad.any():
        row = int(bad.argmax())
        more = f" and {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
        raise InputError(f"{location}, row {row + 1}{more}: {cause(row)}")


def _extremes(values: np.ndarray, location: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's lowest and highest. Minus infinity passes beside other numbers, as the log of 0."""
    low, high = values.min(axis=1), values.max(axis=1)
    _refuse_rows(~np.isfinite(high), location, lambda _: "NaN or infinity. Mend the model or its export.")
    return low, high


def _sum_to(total: float, values: np.ndarray, low: np.ndarray, within: float = ROUNDED) -> np.ndarray:
    return (low >= 0) & (np.abs(values.sum(axis=1, dtype=np.float64) / total - 1) <= within)


def _rounding(values: np.ndarray, total: float) -> float:
    """How far the share of ``total`` that a row sums to may be off, given the decimals that it has."""
    head, classes = values[:_ROWS_TO_JUDGE] / total, values.shape[1]
    step = next((10.0**-n for n in (1, 2, 3, 4) if np.allclose(head, head.round(n), 0, 1e-6)), 0)
    return float(np.clip(step * classes / 2, ROUNDED, 0.5))


def form_of(values: np.ndarray, location: str) -> tuple[OutputForm, float]:
    """Whether (N, C) are probabilities, logits or scores, and their scale. One column is a binary model's."""
    low, high = _extremes(values, location)
    within = (low >= 0) & (high <= _HIGHEST)
    if values.shape[1] == 1:
        if low.min() >= 0 and _PERCENT / 2 < high.max() <= _PERCENT:
            return "probabilities", _PERCENT
        return "probabilities" if within.all() else "logits", 1.0
    # Most rows decide, so that one damaged row is refused and does not turn the others into logits.
    for scale in (1.0, _PERCENT):
        if _sum_to(scale, values, low).mean() > 0.5:
            return "probabilities", scale
    return "scores" if within.mean() > 0.5 else "logits", 1.0


def _check_form(values: np.ndarray, form: OutputForm, scale: float, location: str) -> None:
    low, high = _extremes(values, location)
    if form == "logits":
        return
    fits = (low >= 0) & (high <= _HIGHEST * scale)
    if values.shape[1] > 1:
        fits &= _sum_to(scale, values, low, _rounding(values, scale)) if form == "probabilities" else high > 0
    _refuse_rows(
        ~fits,
        location,
        lambda row: (
            f"the numbers run from {low[row]:.4g} to {high[row]:.4g} and sum to {values[row].sum():.4g}, "
            f"but this model gives {form} in 0-{scale:g}. Mend the row, or if these are logits, apply a "
            "softmax."
        ),
    )


def refuse_probabilities_as_logits(values: np.ndarray, location: str) -> None:
    """A second softmax would flatten them without any sign."""
    low, _ = _extremes(values, location)
    if values.shape[1] == 1:
        are_probabilities = len(values) >= _MANY_LOGITS and form_of(values, location)[0] == "probabilities"
    else:
        summing = (_sum_to(total, values, low, _rounding(values, total)).all() for total in (1, _PERCENT))
        are_probabilities = len(values) > 0 and any(summing)
    if are_probabilities:
        raise InputError(
            f"{location} holds probabilities, but this model was imported as logits. Give its logits, or "
            "the log of these."
        )


def from_matrix(values: np.ndarray, form: OutputForm, scale: float, location: str) -> ClassOutputs:
    """The outputs that (N, C) numbers of this form stand for. One column is the second of two classes."""
    _check_form(values, form, scale, location)
    is_double = values.dtype == np.float64 and values.size < MOST_IN_DOUBLE_PRECISION
    probabilities = np.empty((len(values), max(values.shape[1], 2)), np.float64 if is_double else np.float32)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        part = values[start : start + _ROWS_AT_ONCE].astype(np.float64) / scale
        if part.shape[1] == 1:
            part = np.hstack([np.zeros_like(part) if form == "logits" else np.maximum(1 - part, 0), part])
        if form == "logits":
            part = np.exp(part - part.max(axis=1, keepdims=True))
        sums = part.sum(axis=1, keepdims=True)
        part /= np.where(np.abs(sums - 1) <= _EXACT, 1, sums) if form == "probabilities" else sums
        probabilities[start : start + _ROWS_AT_ONCE] = np.minimum(part, 1, out=part)
    label = probabilities.argmax(axis=1).astype(np.int32)
    return ClassOutputs(label, probabilities.max(axis=1).astype(np.float64), probabilities)


def among_classes(outputs: ClassOutputs, positions: np.ndarray, classes: int) -> ClassOutputs:
    """The outputs among other classes. ``positions`` has that of each of their own, or -1 to drop it."""
    if np.array_equal(positions, np.arange(classes)):
        return outputs
    label = lookup(positions.astype(np.int32), outputs.label, NO_CLASS)
    given = outputs.probabilities
    if given is None:
        return outputs._replace(label=label)
    probabilities = np.zeros((len(given), classes), given.dtype)
    probabilities[:, positions[positions >= 0]] = given[:, positions >= 0]
    return ClassOutputs(label, outputs.confidence, probabilities)


def scale_of_confidence(confidence: np.ndarray) -> float:
    return _PERCENT if np.median(confidence) > _HIGHEST else 1.0


def checked_confidence(confidence: np.ndarray, scale: float, location: str) -> np.ndarray:
    """(N,) in 0-1."""
    values = confidence.astype(np.float64) / scale
    _refuse_rows(np.isnan(values), location, lambda _: "the confidence is NaN. Mend the model or its export.")
    _refuse_rows(
        (values < 0) | (values > _HIGHEST),
        location,
        lambda row: (
            f"the confidence is {confidence[row]:g}, outside 0-{scale:g}. Give the top class's probability."
        ),
    )
    return np.minimum(values, 1)


def refuse_box_options(**options: object) -> None:
    """``options`` are true where the user gave them."""
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value]:
        raise InputError(
            f"{', '.join(given)}: this describes boxes, and classifiers give none. Leave it out."
        )
