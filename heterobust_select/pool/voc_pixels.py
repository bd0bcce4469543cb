"""VOC counts pixels from 1, and a box includes its last one: what others call 10 to 30 is 11 to 30 there.

A model's boxes are moved to match only where its own convention is known.
"""

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from ..data.detections import Detections
from ..data.reading import Reading
from ..data.truth import Truth


def counts_from_one(truth: Truth) -> bool:
    """Many tools write VOC XML from 0. A corner at 0, or corners between pixels, give them away."""
    return truth.metric == "voc07" and truth.boxes.min() >= 1 and float(np.mean(truth.boxes % 1 == 0)) >= 0.99


def fit_to_truth(
    detections: Detections, reading: Reading, was_run: bool, truth: Truth
) -> tuple[Detections, Reading]:
    """The boxes in the truth's convention, and the reading that says so. ``was_run`` is by this package."""
    from_zero = was_run or reading.normalized or reading.from_masks or bool(reading.resized)
    wanted = from_zero and counts_from_one(truth)
    if wanted == bool(reading.one_based):
        return detections, reading
    return detections.shift_origin(1 if wanted else -1), replace(reading, one_based=wanted or UNSET)
