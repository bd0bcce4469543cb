"""A team and the way it is fused, as one immutable value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.options import LEARNED
from ..teams.team import Fusion

#: A team's members, as rising positions among the models that are compared.
ModelIndices = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class LearnedFit:
    """A learned fusion, as the search holds it.

    Attributes:
        record: The fit as plain numbers, in the form of its task.
        images: A mask of the images that it was fitted on.
        out_of_fold: What the task needs to fuse each of those images by a fit that had not seen it.
    """

    record: Any
    images: np.ndarray
    out_of_fold: Sequence[Any]


@dataclass(frozen=True)
class FirstStage:
    """The part of a cascade that runs on every image.

    Attributes:
        team: Some of the cascade's members, and how they are fused on the images that go no further.
        cut: An image goes on to the other members if this team's doubt about it is higher.
        share: The share of the selection images that go on.
        shuffle: Seeds a shuffle of the doubts among the images, so that as many go on at random.
    """

    team: "Candidate"
    cut: float
    share: float
    shuffle: int | None = None


@dataclass(frozen=True)
class Candidate:
    """All that a team's score depends on, besides the images. Caches and the journal key on it.

    Attributes:
        calibrated: Whether the members' scores are calibrated before they are fused.
        weights: In the order of ``members``. None for equal weights.
        learned: If present, it fuses the team, and ``fusion`` is only the rule to fall back on.
        first_stage: If present, this is a cascade, and the other fields hold for the images that go on.
    """

    members: ModelIndices
    fusion: Fusion
    calibrated: bool
    weights: tuple[float, ...] | None = None
    learned: LearnedFit | None = None
    first_stage: FirstStage | None = None

    @property
    def is_fused(self) -> bool:
        """False for a team of one, which is never fused or calibrated."""
        return len(self.members) > 1

    @property
    def fusion_name(self) -> str | None:
        return LEARNED if self.learned else self.fusion.name if self.is_fused else None

    @property
    def full_team(self) -> "Candidate":
        """With every member run on every image."""
        return replace(self, first_stage=None)

    @property
    def stages(self) -> list[ModelIndices]:
        """The members that each stage adds. A fixed team has one stage."""
        if self.first_stage is None:
            return [self.members]
        first = self.first_stage.team.members
        return [first, tuple(model for model in self.members if model not in first)]
