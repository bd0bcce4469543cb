"""The notes that every reader keeps while it reads."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Notes:
    """What a reader tells the user about one input.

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

    def skip_files(self, reason: str, names: Iterable[str], read: Iterable[str]) -> None:
        """Note those of ``names`` that were neither read nor skipped for another reason."""
        seen = {*read, *(name for skipped in self.skipped.values() for name in skipped)}
        self.skip(reason, (name for name in names if name not in seen))
