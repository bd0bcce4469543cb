"""Of two classes, telling the probability of one from the confidence in the predicted one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.errors import InputError
from ...data.names import class_key
from ...files.notes import Notes
from ..data import ROUNDED, scale_of_confidence
from ..formats.table import RawOutputs


def above_half(values: np.ndarray) -> np.ndarray:
    """(N,) 1 where a probability, percentage or logit is for its class, -1 where against, and 0 at a tie."""
    return np.sign(values - (0 if values.min() < 0 else 50 if values.max() > 1 + ROUNDED else 0.5))


def as_one_column(
    raw: RawOutputs, said: np.ndarray, classes: Sequence[str], is_truth: bool
) -> tuple[RawOutputs, str | None] | None:
    """The numbers beside labels as one class's probability, and that class if they show it. Or None.

    Args:
        said: (N,) each row's label, as a position among the two ``classes``.
        is_truth: The labels equal the truth's, so that they may be no prediction at all.
    """
    heading = raw.notes.used.get("confidence", "confidence")
    columns = {name: own for name, own in raw.unused.items() if own.min() < 0 or own.max() <= 1}
    if raw.confidence is not None:
        lowest = raw.confidence.min() / scale_of_confidence(raw.confidence)
        if not lowest < 0.5 - ROUNDED or raw.roles.get(heading) == "confidence":
            return None
        columns = {heading: raw.confidence}
    for name, values in reversed(columns.items()):
        agreement = above_half(values) * (2 * said - 1)
        if (agreement >= 0).all() or (agreement <= 0).all():
            return _from_column(raw, name, values, "that agree with it"), classes[int(agreement.sum() > 0)]
    if is_truth and len(columns) == 1:
        return _from_column(raw, *columns.popitem(), "that equal the truth"), None
    if raw.confidence is not None:
        raise InputError(
            f"{raw.location}: '{heading}' goes below one half, which the confidence in one of two classes "
            f"cannot, and the labels are not its likelier side. Say what it is, with --columns "
            f"probability={heading} or --columns confidence={heading}"
        )
    return None


def _from_column(raw: RawOutputs, heading: str, values: np.ndarray, labels_are: str) -> RawOutputs:
    used = {role: what for role, what in raw.notes.used.items() if role == "image"}
    skipped = {why: [name for name in names if name != heading] for why, names in raw.notes.skipped.items()}
    notes = Notes(used | {"probability": heading}, {why: names for why, names in skipped.items() if names})
    notes.skip(
        f"labels {labels_are}", [raw.notes.used.get("class") or raw.notes.used.get("outputs", "labels")]
    )
    roles = raw.roles | {heading: "probability"}
    return replace(raw, matrix=values[:, None], headings=[heading], unused={}, roles=roles, notes=notes)


def is_of_first(heading: str, values: np.ndarray, true: np.ndarray, first: str) -> bool:
    """Whether one column is for the first of two classes: its heading says so, and the truth agrees.

    ``true`` is (N,): 0 for the first class, 1 for the second, and -1 without truth.
    """
    means = [values[true == i].mean() for i in (0, 1) if (true == i).any()]
    return class_key(first) in class_key(heading) and len(means) == 2 and bool(means[0] > means[1])
