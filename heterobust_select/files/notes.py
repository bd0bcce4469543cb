"""What a reader tells the user about one input, and the refusals that all readers share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..data.errors import InputError

UPRIGHT_HULL = "polygons and rotated boxes are read as the upright boxes around them."
HAS_SCORES = "its boxes have scores, as a model's have. Check that it is the truth, and not predictions."
WAY_IN = (
    "Convert it to a table with one box to a row, and the columns image_id, label, x1, y1, x2, y2 and for "
    "detections score: a CSV or Parquet file, or in Python a DataFrame."
)


@dataclass
class Notes:
    """
    Attributes:
        used: What gave the image, the class, the score, the box and so on.
        skipped: The files, columns and rows that were not used, under the reason.
        notices: Whatever may make a figure other than the user expects.
    """

    used: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def skip(self, reason: str, names: Iterable[str]) -> None:
        if names := list(names):
            self.skipped.setdefault(reason, []).extend(names)

    def skip_all(self, skipped: Mapping[str, Iterable[str]]) -> None:
        for reason, names in skipped.items():
            self.skip(reason, names)

    def skip_files(self, reason: str, names: Iterable[str], read: Iterable[str]) -> None:
        """Note those of ``names`` that were neither read nor skipped for another reason."""
        seen = {*read, *(name for skipped in self.skipped.values() for name in skipped)}
        self.skip(reason, (name for name in names if name not in seen))


def unknown_format(location: str, found: str) -> InputError:
    return InputError(f"{location}: its format is not known ({found}). {WAY_IN}")


def rotated_boxes(location: str, evidence: str) -> InputError:
    """Tools differ in an angle's unit, direction and pivot, so none is assumed."""
    return InputError(
        f"{location}: its boxes are rotated ({evidence}), and only upright boxes are scored. Give the "
        "upright boxes around them without the angle, or a table of their corners x1, y1, ... x4, y4."
    )
