"""Fusing pixels with a team that was chosen on boxes in 0-1. A learned fusion looks at the boxes' sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...data.errors import InputError, some
from ...teams.team import BaseTeam
from ..data import BoxTruth, Detections

#: A box in 0-1 may overhang its image, but ends below this.
LARGEST_SHARE = 2.0
#: Each image's width and height by its id, 0 where unknown.
SizesById = Mapping[str, Sequence[float]]


def in_shares(team: BaseTeam) -> bool:
    """Whether it was chosen on boxes in 0-1, for want of image sizes."""
    return any(member.in_shares for member in team.record.members)


def needs_shares(team: BaseTeam) -> bool:
    """Whether it must be given such boxes too. A fixed rule fuses alike in any unit."""
    cascade = team.record.cascade
    return (team.is_learned or bool(cascade and cascade.learned)) and in_shares(team)


def combine_on_truth(team: BaseTeam, outputs: Mapping[str, Detections], truth: BoxTruth) -> Detections:
    """Both the outputs and the result are in the truth's units."""
    if not needs_shares(team):
        return team.combine(outputs)
    sizes = dict(zip(truth.image_ids, truth.image_sizes.tolist(), strict=True))
    remedy = "Import the truth again with --sizes."
    shares = {name: to_shares(found, sizes, remedy) for name, found in outputs.items()}
    return to_pixels(team.combine(shares), sizes)


def to_shares(found: Detections, sizes: SizesById, remedy: str) -> Detections:
    factors = _sizes_of_rows(found, sizes)
    if not factors.all():
        unsized = (found.image_ids[i] for i in np.unique(found.image[~factors.all(axis=1)]))
        raise InputError(
            "This team learned its fusion on boxes in 0-1, and these are in pixels. The size of these images "
            f"is unknown: {some(unsized, 4)}. {remedy}"
        )
    outlines = found.outlines and found.outlines.scaled(1 / factors)
    return replace(
        found, boxes=found.boxes / np.tile(factors, 2), sizes=found.sizes / factors, outlines=outlines
    )


def to_pixels(found: Detections, sizes: SizesById) -> Detections:
    factors = _sizes_of_rows(found, sizes)
    outlines = found.outlines and found.outlines.scaled(factors)
    return replace(
        found, boxes=found.boxes * np.tile(factors, 2), sizes=found.sizes * factors, outlines=outlines
    )


def _sizes_of_rows(found: Detections, sizes: SizesById) -> np.ndarray:
    by_image = np.array([sizes.get(image, (0, 0)) for image in found.image_ids], float)
    return by_image.reshape(-1, 2)[found.image]
