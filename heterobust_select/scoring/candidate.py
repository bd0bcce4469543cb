"""A team and the way it is fused, as one immutable value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.options import LEARNED
from ..fusion.methods import Fusion

#: A team's members, as rising positions among the models that are compared.
ModelIndices = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class LearnedFit:
    """
    Attributes:
        record: The fit as plain numbers, in the form of its task.
        images: A mask of the images that it was fitted on.
        out_of_fold: Per condition, its results on those images, each fused by a fit that had not seen it.
    """

    record: Any
    images: np.ndarray
    out_of_fold: Sequence[Any]


@dataclass(frozen=True)
class Candidate:
    """All that a team's score depends on, besides the images. Caches and the journal key on it.

    Attributes:
        calibrated: Whether the members' scores are calibrated before they are fused.
        weights: In the order of ``members``. None for equal weights.
        learned: If present, it fuses the team, and ``fusion`` is only the rule to fall back on.
    """

    members: ModelIndices
    fusion: Fusion
    calibrated: bool
    weights: tuple[float, ...] | None = None
    learned: LearnedFit | None = None

    @property
    def is_fused(self) -> bool:
        """False for a team of one, which is never fused or calibrated."""
        return len(self.members) > 1

    @property
    def fusion_name(self) -> str | None:
        return LEARNED if self.learned else self.fusion.name if self.is_fused else None

    def without(self, model: int) -> "Candidate":
        """The team less one member. The others keep their weights, but a learned fit no longer applies."""
        kept = [i for i, member in enumerate(self.members) if member != model]
        weights = self.weights and tuple(self.weights[i] for i in kept)
        return replace(self, members=tuple(self.members[i] for i in kept), weights=weights, learned=None)
