"""One member of a deployed team: turning what it outputs into columns to fuse."""

import re
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.errors import InputError
from ..data.names import ClassIndex
from ..data.tensors import as_array
from .apply import Columns
from .calibration import Calibration
from .teamfile import MemberRecord

#: The class of a label that the member can give, but that the team does not use.
PASSED_OVER = -1

#: Scores count as cut if the lowest is this far above the lowest that the team was chosen with. A smaller
#: difference costs next to nothing. The lowest of fewer boxes says too little.
_CUT_MARGIN, _FEWEST_BOXES = 0.04, 10
#: ``Team.fuse`` sees one image at a time, so it looks for a cut once it has seen this many of each.
_SAMPLE_BOXES, _SAMPLE_IMAGES = 200, 20


def cut_warning(member: MemberRecord, lowest: float, boxes: int) -> str | None:
    """A warning if ``boxes`` scores, of which this is the ``lowest``, were cut higher than at import."""
    chosen_with = member.reading.min_score
    if chosen_with is None or chosen_with < 0 or member.reading.from_masks or boxes < _FEWEST_BOXES:
        return None
    if lowest <= max(chosen_with, member.floor or 0) + _CUT_MARGIN:
        return None
    return (
        f"its scores seem to be cut at {lowest:.2f}, but the team was chosen with scores down to "
        f"{chosen_with:.3g}. That costs accuracy: lower the model's threshold, and cut after fusing."
    )


class Member:
    """``wanted`` is a mask of the classes that the team was chosen for."""

    def __init__(self, record: MemberRecord, class_names: Sequence[str], wanted: np.ndarray) -> None:
        self.name, self.weight, self.reading = record.name, record.weight, record.reading
        self.record = record
        self.floor = -np.inf if record.floor is None else record.floor
        knots = record.calibration
        self._calibration = Calibration(np.array(knots.scores), np.array(knots.values)) if knots else None
        self._index, self._wanted = ClassIndex(class_names), wanted
        self.knows = np.ones(len(class_names), bool)
        if record.classes is not None:
            self.knows = np.isin(np.arange(len(class_names)), self._index.find_all(record.classes))

        # Every spelling of a label, as a number, as text or as a name, with its class.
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
            boxes, scores = (
                as_array(boxes).astype(np.float64, copy=False),
                as_array(scores).astype(np.float64),
            )
            labels = as_array(labels)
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
            return np.array(
                [classes[x] if x in classes else self._class_of_other_spelling(x) for x in labels], np.int64
            )

    def _class_of_other_spelling(self, label: object) -> int:
        if isinstance(label, str) and self._index.find(label) >= 0:
            return self.class_of(label)
        raise InputError(f"Member '{self.name}' cannot have the label {label!r}. {self.reading.label_advice}")

    def _watch_for_cut(self, scores: np.ndarray) -> None:
        with self._lock:
            boxes, images, lowest = self._seen
            if boxes >= _SAMPLE_BOXES and images >= _SAMPLE_IMAGES:
                return
            boxes, images, lowest = self._seen = boxes + len(scores), images + 1, min(lowest, scores.min())
        sampled = boxes >= _SAMPLE_BOXES and images >= _SAMPLE_IMAGES
        if sampled and (warning := cut_warning(self.record, lowest, boxes)):
            warnings.warn(f"Member '{self.name}': {warning}", stacklevel=4)
