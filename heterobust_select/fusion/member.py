"""One member of a deployed team: turning what it outputs into columns to fuse."""

import re
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.errors import InputError, some
from ..data.names import ClassIndex
from .apply import Columns
from .calibration import Calibration
from .teamfile import MemberRecord

#: The class of a label that the member can give, but that the team does not use.
PASSED_OVER = -1

# One image's lowest score says little, so a cut is judged once, on the first boxes seen.
_BOXES_TO_JUDGE, _IMAGES_TO_JUDGE, _CUT_MARGIN = 200, 20, 0.04


def _array(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a torch tensor: on any device, perhaps in bfloat16
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
        return values.numpy()
    return np.asarray(values)


class Member:
    def __init__(self, record: MemberRecord, class_names: Sequence[str], wanted: np.ndarray) -> None:
        self.name, self.weight, self.reading = record.name, record.weight, record.reading
        self.floor = -np.inf if record.floor is None else record.floor
        knots = record.calibration
        self._calibration = Calibration(np.array(knots.scores), np.array(knots.values)) if knots else None
        self._index, self._wanted = ClassIndex(class_names), wanted
        self.knows = np.ones(len(class_names), bool)
        if record.classes is not None:
            self.knows = np.isin(np.arange(len(class_names)), self._index.find_all(record.classes))

        self._classes: dict[object, int] = {name: self.class_of(name) for name in class_names}
        for label, name in record.reading.labels.items():
            position = PASSED_OVER if name is None else self.class_of(name)
            self._classes.setdefault(label, position)
            if name is not None:
                self._classes.setdefault(name, position)
            if re.fullmatch(r"-?[0-9]{1,18}", label):
                self._classes[int(label)] = position
        self._lock, self._seen = threading.Lock(), (0, 0, np.inf)

    def class_of(self, name: str) -> int:
        """A class name's position among the team's classes, or ``PASSED_OVER``."""
        position = self._index.find(name)
        return position if position >= 0 and self._wanted[position] else PASSED_OVER

    def read(self, output: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Check one image's ``(boxes, scores, labels)``; return class positions, boxes and scaled scores."""
        try:
            boxes, scores, labels = ((), (), ()) if output is None else output
            boxes, scores = _array(boxes).astype(np.float64, copy=False), _array(scores).astype(np.float64)
            labels = _array(labels)
        except (TypeError, ValueError) as error:
            raise InputError(f"Member '{self.name}': expected (boxes, scores, labels): {error}") from error
        n = scores.size
        if n == boxes.size == labels.size == 0:
            return np.empty(0, np.int64), np.empty((0, 4)), np.empty(0)
        if boxes.shape != (n, 4) or scores.shape != (n,) or labels.shape != (n,):
            raise InputError(
                f"Member '{self.name}': boxes, scores and labels have shapes {boxes.shape}, {scores.shape} "
                f"and {labels.shape}. They must be (N, 4), (N,) and (N,)."
            )
        if np.count_nonzero(np.isfinite(boxes)) + np.count_nonzero(np.isfinite(scores)) < 5 * n:
            raise InputError(f"Member '{self.name}': a box or a score is NaN or infinite.")
        scores /= self.reading.score_scale
        self._watch_for_cut(scores)
        return self._positions(labels.tolist()), boxes, scores

    def columns(self, cell: np.ndarray, boxes: np.ndarray, raw: np.ndarray) -> Columns:
        if self._calibration:
            return Columns(cell, boxes, raw, self._calibration(raw))
        if len(raw) and not 0 <= raw.min() <= raw.max() <= 1:
            raise InputError(
                f"Member '{self.name}' has scores from {raw.min():g} to {raw.max():g}. This team is not "
                "calibrated, so it needs them in 0-1. Give scores on the scale they were imported with."
            )
        return Columns(cell, boxes, raw, raw)

    def _positions(self, labels: Sequence[object]) -> np.ndarray:
        classes = self._classes
        try:
            return np.fromiter(map(classes.__getitem__, labels), np.int64, len(labels))
        except KeyError:
            return np.array([classes[x] if x in classes else self._loosely(x) for x in labels], np.int64)

    def _loosely(self, label: object) -> int:
        if isinstance(label, str) and self._index.find(label) >= 0:
            return self.class_of(label)
        numbers = sorted(key for key in self._classes if isinstance(key, int))
        known = f"Its numbers are {some(numbers, 4)}, up to {numbers[-1]}. " if numbers else ""
        raise InputError(
            f"Member '{self.name}' cannot have the label {label!r}. {known}"
            f"Give its labels as they were imported ({self.reading.numbering}), or class names."
        )

    def _watch_for_cut(self, scores: np.ndarray) -> None:
        chosen_with = self.reading.min_score
        with self._lock:
            boxes, images, lowest = self._seen
            if chosen_with is None or (boxes >= _BOXES_TO_JUDGE and images >= _IMAGES_TO_JUDGE):
                return
            boxes, images, lowest = self._seen = boxes + len(scores), images + 1, min(lowest, scores.min())
        judged = boxes >= _BOXES_TO_JUDGE and images >= _IMAGES_TO_JUDGE
        if judged and chosen_with >= 0 and lowest > max(chosen_with, self.floor) + _CUT_MARGIN:
            warnings.warn(
                f"Member '{self.name}' seems to be cut at score {lowest:.2f}, but the team was chosen with "
                f"scores down to {chosen_with:.3g}. Lower the model's threshold, and cut after fusing.",
                stacklevel=4,
            )
