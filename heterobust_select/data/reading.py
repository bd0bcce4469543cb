"""How a model's output is read: decided once at import, and applied again at deployment."""

from typing import Literal

import msgspec

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]


class Reading(msgspec.Struct, frozen=True, kw_only=True):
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

    @property
    def from_masks(self) -> bool:
        """Whether the boxes are made from a segmenter's output."""
        return self.min_pixels is not None
