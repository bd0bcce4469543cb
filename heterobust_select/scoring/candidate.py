"""A team and the way it is fused, as one immutable value."""

from dataclasses import dataclass, replace

from ..fusion.methods import Fusion

#: A team's members, as rising positions among the models that are compared.
ModelIndices = tuple[int, ...]


@dataclass(frozen=True)
class Candidate:
    """All that a team's score depends on, besides the images. Caches and the journal key on it.

    Attributes:
        calibrated: Whether the members' scores are calibrated before they are fused.
        weights: In the order of ``members``. None for equal weights.
    """

    members: ModelIndices
    fusion: Fusion
    calibrated: bool
    weights: tuple[float, ...] | None = None

    @property
    def is_fused(self) -> bool:
        """False for a team of one, which is never fused or calibrated."""
        return len(self.members) > 1

    def without(self, model: int) -> "Candidate":
        """The team less one member. The others keep their weights."""
        kept = [i for i, member in enumerate(self.members) if member != model]
        weights = self.weights and tuple(self.weights[i] for i in kept)
        return replace(self, members=tuple(self.members[i] for i in kept), weights=weights)
