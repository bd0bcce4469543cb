"""What a classifier's numbers are, and the probabilities that follow. Importing and deployment share this."""

from collections.abc import Callable

import numpy as np

from .class_outputs import NO_CLASS, ClassOutputs
from .class_reading import OutputForm
from .errors import InputError
from .names import lookup

#: A matrix of this many entries or more is kept in single precision, whatever it was given in.
MOST_IN_DOUBLE_PRECISION = 2**24
#: Probabilities that were rounded for a text file sum to 1 within this.
_ROUNDING = 0.03
#: A row that sums to 1 within this is left as it is.
_EXACT = 1e-4
#: A softmax in 16 bits can round to just above 1.
_HIGHEST = 1.001
_PERCENT = 100.0
_ROWS_AT_ONCE = 4096


def _refuse_rows(bad: np.ndarray, location: str, cause: Callable[[int], str]) -> None:
    if bad.any():
        row, others = int(bad.argmax()), int(bad.sum()) - 1
        raise InputError(
            f"{location}, row {row + 1}{f' and {others:,} more' if others else ''}: {cause(row)}"
        )


def _extremes(values: np.ndarray, location: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's lowest and highest. Minus infinity passes beside other numbers, as the log of 0."""
    low, high = values.min(axis=1), values.max(axis=1)
    _refuse_rows(~np.isfinite(high), location, lambda _: "NaN or infinity. Mend the model or its export.")
    return low, high


def _sum_to(total: float, values: np.ndarray, low: np.ndarray) -> np.ndarray:
    return (low >= 0) & (np.abs(values.sum(axis=1, dtype=np.float64) / total - 1) <= _ROUNDING)


def form_of(values: np.ndarray, location: str) -> tuple[OutputForm, float]:
    """Whether (N, C) are probabilities, logits or scores, and their scale. One column is a binary model's."""
    low, high = _extremes(values, location)
    within = (low >= 0) & (high <= _HIGHEST)
    if values.shape[1] == 1:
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
        fits &= _sum_to(scale, values, low) if form == "probabilities" else high > 0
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
    if (
        len(values)
        and values.shape[1] > 1
        and ((low >= 0) & (np.abs(values.sum(axis=1) - 1) <= _EXACT)).all()
    ):
        raise InputError(
            f"{location} holds probabilities, but this model was imported as logits. Give its logits, or "
            "the log of these."
        )


def from_matrix(values: np.ndarray, form: OutputForm, scale: float, location: str) -> ClassOutputs:
    """The outputs that (N, C) numbers of this form stand for. One column is that of the second of two
    classes."""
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
    label, given = lookup(positions.astype(np.int32), outputs.label, NO_CLASS), outputs.probabilities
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
