"""A chosen team, as users hold it. Importing this loads neither torch, pandas nor optuna."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data.files import write_file
from ..fusion.team import DetectorTeam, Threshold
from ..fusion.teamfile import TeamRecord, read_team
from .arguments import FilePath, as_path
from .keywords import checked


class Team:
    """Members, and how their output is fused. It can be pickled, and shared between threads.

    Attributes:
        record: The content of the team file. Not public.
        fuser: What reads and fuses the members' output. Not public.
    """

    def __init__(self, record: TeamRecord) -> None:
        self.record, self.fuser = record, DetectorTeam(record)

    @classmethod
    @checked
    def load(cls, path: FilePath) -> "Team":
        """Open a team file. This runs nothing."""
        return cls(read_team(as_path("path", path)))

    @checked
    def save(self, path: FilePath) -> None:
        write_file(as_path("path", path), self.record.encode())

    def __reduce__(self) -> tuple[type, tuple[TeamRecord]]:
        return Team, (self.record,)

    def __repr__(self) -> str:
        return f"<Team {' + '.join(self.members)}>"

    def _repr_html_(self) -> str:
        return self.fuser.html()

    @property
    def members(self) -> list[str]:
        """The members' names, sorted."""
        return self.fuser.members

    @property
    def classes(self) -> dict[int, str]:
        """The name of each label that ``fuse`` returns."""
        return self.fuser.classes

    @property
    def threshold(self) -> float | None:
        """The operating threshold: the fused score with the best F score where the team was chosen."""
        return self.fuser.threshold

    def needs(self, outputs: Mapping[str, Any]) -> list[str]:
        """The members still to run on an image that has these outputs so far: none when it can be fused."""
        return self.fuser.needs(outputs)

    def fuse(
        self, outputs: Mapping[str, Any], *, threshold: Threshold = None, allow_missing: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fuse one image.

        Args:
            outputs: Per member, ``(boxes, scores, labels)`` as arrays, tensors or lists: (N, 4) x1, y1,
                x2, y2 in pixels, (N,) scores, and (N,) labels as the member was imported, or class names.
            threshold: Leave out fused boxes below this score. ``"auto"`` is the operating threshold.
            allow_missing: Fuse the members that are there, instead of raising ``InputError``. A learned
                fusion then gives way to consensus, with a warning.

        Returns:
            ``(boxes, scores, labels)``, strongest first, with the truth's class ids as labels.

        Output that seems to be in other units, or on another score scale, draws a ``UserWarning``.
        """
        return self.fuser.fuse(outputs, threshold=threshold, allow_missing=allow_missing)
