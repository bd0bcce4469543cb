"""What a task learns its fusions from, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .candidate import Candidate

#: Gives a team its learned fusion. None if that has not earned its place, and was not asked for by name.
Learner = Callable[[Candidate], Candidate | None]

#: So many teams are learned from. One in ``_DRAWN_PER_LEADING`` is a leading team itself.
_TEAMS, _DRAWN_PER_LEADING = 24, 3
#: Each model that is learned from widens the network, and thins the evidence on the others.
_MOST_MODELS = 16
# Keeps these random numbers apart from those of the split, which has the same seed.
_RANDOM_STREAM = 3


def teams_to_learn_from(
    leading: Sequence[Candidate], others: Sequence[int], largest: int, seed: int
) -> list[Candidate]:
    """The leading teams, and random teams of up to ``largest`` that favour their members.

    Args:
        leading: The first says how all are calibrated and weighted.
        others: Further models, the most promising first. The odds of each fall with its place.
    """
    favoured = list(dict.fromkeys(model for team in leading for model in team.members))
    models = list(dict.fromkeys([*favoured, *others]))[: max(_MOST_MODELS, len(favoured))]
    odds = 1 / np.maximum(np.arange(len(models)) - len(favoured) + 2, 1)
    first, random = leading[0], np.random.default_rng([seed, _RANDOM_STREAM])
    weight_of = dict(zip(first.members, first.weights or (), strict=False))

    def drawn() -> Candidate:
        size = random.integers(2, min(largest, len(models)) + 1)
        members = tuple(sorted(random.choice(models, size, replace=False, p=odds / odds.sum()).tolist()))
        weights = first.weights and tuple(weight_of.get(model, 1.0) for model in members)
        return replace(first, members=members, weights=weights)

    repeated = [leading[i % len(leading)] for i in range(_TEAMS // _DRAWN_PER_LEADING)]
    return sorted(repeated, key=leading.index) + [drawn() for _ in range(_TEAMS - len(repeated))]
