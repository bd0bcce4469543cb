"""How a model's output is read: decided once at import, and applied again at deployment."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

import msgspec

from .errors import some

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]


class Reading(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Stored in the pool and in the team file.

    Attributes:
        format: The file format, or ``run`` for a model that was run into the pool.
        matching: How images were matched: by ``id``, by ``file name``, or by ``id as a file name``.
        box_format: The meaning of a box's four numbers.
        declared: The layout that the file's format or header claimed. Evidence may have overruled it.
        normalized: Whether they are shares of the image's size instead of pixels.
        score_scale: Scores are divided by this: 100 for percentages.
        numbering: The label numbering, in words.
        labels: Every label number the model can give, as text, with its class name. A name that the
            truth lacks, or None, means that such boxes are passed over. Also holds label names that
            the truth lacks; the truth's own class names need no entry.
        min_score: The lowest score seen, after scaling. None without detections.
        min_pixels, background, channels: For a segmenter: the smallest component, the background
            class, and the class name of each channel.
        resized: The boxes are in the model's input, resized in this way, such as ``letterbox:640``.
        one_based: Left and top edges are moved by a pixel, to match VOC truth, which counts from 1.
    """

    format: str = "run"
    matching: str = "id"
    box_format: BoxFormat = "xyxy"
    declared: BoxFormat | None = None
    normalized: bool = False
    score_scale: float = 1.0
    numbering: str = "names"
    labels: dict[str, str | None] = {}
    min_score: float | None = None
    min_pixels: int | None = None
    background: str | None = None
    channels: list[str] | None = None
    # These are left out of stored JSON unless they are set.
    resized: str | msgspec.UnsetType = msgspec.UNSET
    one_based: bool | msgspec.UnsetType = msgspec.UNSET

    @property
    def from_masks(self) -> bool:
        """Whether the boxes are made from a segmenter's output."""
        return self.min_pixels is not None

    @property
    def numbered_labels(self) -> dict[int, str | None]:
        """Every label number that the model can give, with its class name."""
        numbered = {
            int(key): name for key, name in self.labels.items() if re.fullmatch(r"-?[0-9]{1,18}", key)
        }
        return dict(enumerate(self.channels or ())) | numbered

    def label_advice(self, label: object, classes: Sequence[str]) -> str:
        """What to tell a user who gave a label that the model cannot have. ``classes`` are the truth's."""
        numbered = self.numbered_labels
        close = get_close_matches(label, classes, n=1) if isinstance(label, str) else []
        hint = f"Did you mean '{close[0]}'? " if close else ""
        names = f"class names: {some(classes, 20)}."
        if not numbered:
            return f"{hint}It was imported without label numbers, so give {names}"
        examples = some((f"{n} for {numbered[n]}" for n in sorted(numbered) if numbered[n]), 3)
        return (
            f"{hint}Give its labels as they were imported ({self.numbering}), from {min(numbered)} to "
            f"{max(numbered)}: {examples}. Or give {names}"
        )
