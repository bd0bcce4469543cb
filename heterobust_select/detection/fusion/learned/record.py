"""A learned fusion as plain numbers, and the checks that keep damaged ones away from the kernels."""

from collections.abc import Iterable, Sequence
from itertools import chain

import msgspec
import numpy as np

from ._features import COMMON, EDGE_COMMON, candidate_feature_count, edge_feature_count

MOST_UNITS = 256
#: Far above any fitted weight, and low enough that no output overflows single precision.
LARGEST_WEIGHT = 1e4
#: The bound on a feature's centre and scale. Features may be pixels.
LARGEST_FEATURE = 1e15
#: Weights are stored to this many decimals, which keeps the team file short.
DECIMALS = 4


def _check_sizes(values: Iterable[float], largest: float, what: str) -> None:
    if not (np.abs(np.fromiter(values, np.float64)) <= largest).all():
        raise ValueError(f"{what} of the learned fusion is not a number within ±{largest:g}")


class NetworkRecord(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """A network with one hidden layer.

    Attributes:
        centre, scale: A feature x enters as ``(x - centre) * scale``.
        units: Per unit: a weight for each feature, its bias, and its weight in the output. The first
            unit is linear, and the others are rectified.
        absent: Per member, what is added to each unit's bias when that member is not in the team. Empty if
            the network was fitted to the whole team alone.
    """

    centre: tuple[float, ...]
    scale: tuple[float, ...]
    units: tuple[tuple[float, ...], ...]
    absent: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= len(self.units) <= MOST_UNITS:
            raise ValueError(f"a network of the learned fusion must have 1 to {MOST_UNITS} units")
        features = len(self.centre)
        if (
            len(self.scale) != features
            or any(len(unit) != features + 2 for unit in self.units)
            or any(len(biases) != len(self.units) for biases in self.absent)
        ):
            raise ValueError("the lists of a network of the learned fusion do not match in length")
        _check_sizes(chain(self.centre, self.scale), LARGEST_FEATURE, "a centre or scale")
        _check_sizes(chain(*self.units, *self.absent), LARGEST_WEIGHT, "a weight")

    def of_members(self, kept: Sequence[int], common: int) -> "NetworkRecord":
        """The network for a team of some of its members. The first ``common`` features are no member's."""
        own = np.arange(common, len(self.centre)).reshape(len(self.absent), -1)
        features = [*range(common), *own[list(kept)].ravel().tolist()]
        units = np.array(self.units)[:, [*features, -2, -1]]
        units[:, -2] += np.delete(self.absent, list(kept), axis=0).sum(axis=0)
        return NetworkRecord(
            centre=tuple(self.centre[feature] for feature in features),
            scale=tuple(self.scale[feature] for feature in features),
            units=as_weights(units),
            absent=tuple(self.absent[member] for member in kept),
        )


def as_weights(rows: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, rows.astype(np.float64).round(DECIMALS).tolist()))


class LearnedRecord(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that was fitted; nothing in it depends on the classes. The defaults change nothing.

    Attributes:
        members: The size of the team. Features follow the order of its members.
        refinement: Moves the edges of fused boxes. None if that did not help.
        rescoring: Adds to the log-odds of candidates' scores. None if that did not help.
        slope, bias: The final calibration, a straight line in log-odds.
    """

    members: int
    refinement: NetworkRecord | None = None
    rescoring: NetworkRecord | None = None
    slope: float = 1.0
    bias: float = 0.0

    def __post_init__(self) -> None:
        if self.members < 1:
            raise ValueError("a learned fusion must have members")
        for name, network, features in (
            ("refinement", self.refinement, edge_feature_count(self.members)),
            ("rescoring", self.rescoring, candidate_feature_count(self.members)),
        ):
            if network is not None and len(network.centre) != features:
                raise ValueError(
                    f"the {name} has {len(network.centre)} features, "
                    f"where a team of {self.members} has {features}"
                )
            if network is not None and len(network.absent) not in (0, self.members):
                raise ValueError(f"the {name} needs one list in 'absent' for each member")
        _check_sizes((self.slope, self.bias), LARGEST_WEIGHT, "the slope or bias")
        if self.slope <= 0:
            raise ValueError("the slope of the learned fusion is not positive")

    @property
    def can_lose_members(self) -> bool:
        networks = list(filter(None, (self.refinement, self.rescoring)))
        return bool(networks) and all(network.absent for network in networks)

    def of_members(self, kept: Sequence[int]) -> "LearnedRecord":
        """The fusion for a team of some of its members, given by their positions."""
        return msgspec.structs.replace(
            self,
            members=len(kept),
            refinement=self.refinement and self.refinement.of_members(kept, EDGE_COMMON),
            rescoring=self.rescoring and self.rescoring.of_members(kept, COMMON),
        )

    def check(self, members: int) -> None:
        """Raise ValueError unless it is for a team of this size. All else is checked when it is made."""
        if members != self.members:
            raise ValueError(f"the fusion was learned for a team of {self.members}, not of {members}")
