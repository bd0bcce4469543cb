"""Rotated boxes, as their four corners. DOTA's truth has other quadrilaterals too, which stay as they are."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.arrays import LARGEST_COORDINATE, as_array
from ...data.errors import InputError
from ._polygons import MOST_POINTS, crosses_itself, shared_areas
from .outlines import Outlines, Placement, RawOutline

if TYPE_CHECKING:
    import pyarrow as pa

CORNER_COLUMNS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")


class RotatedBoxes(Outlines):
    """``corners`` is (N, 4, 2), in order around each box, in either direction."""

    shape, plural, field = "rotated", "rotated boxes", "corners"

    def __init__(self, corners: np.ndarray) -> None:
        self.corners = np.ascontiguousarray(corners, np.float64).reshape(-1, 4, 2)

    @cached_property
    def boxes(self) -> np.ndarray:  # type: ignore[override]
        a, b, c, d = self.corners.transpose(1, 0, 2)
        lowest = np.minimum(np.minimum(a, b), np.minimum(c, d))
        return np.hstack([lowest, np.maximum(np.maximum(a, b), np.maximum(c, d))])

    @cached_property
    def areas(self) -> np.ndarray:  # type: ignore[override]
        return np.abs(_signed_areas(self.corners))

    def take(self, rows: np.ndarray) -> "RotatedBoxes":
        return RotatedBoxes(self.corners[rows])

    @classmethod
    def join(cls, parts: Sequence["RotatedBoxes"]) -> "RotatedBoxes":
        return cls(np.concatenate([np.empty((0, 4, 2)), *(part.corners for part in parts)]))

    def shared_areas(self, rows: np.ndarray, others: "RotatedBoxes", other_rows: np.ndarray) -> np.ndarray:
        out, workspace = np.empty(len(rows)), np.empty((2, MOST_POINTS, 2))
        rows, other_rows = np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(other_rows, np.int64)
        shared_areas(self.corners, rows, others.corners, other_rows, workspace, out)
        return out

    def merged(self, group: np.ndarray, weights: np.ndarray, leaders: np.ndarray) -> "RotatedBoxes":
        """Each box is turned by quarters, swapping its sides, until it is within 45 degrees of its leader.
        Then centres, sides and angles are averaged."""
        totals = np.bincount(group, weights, len(leaders))
        averaged = (np.bincount(group, minlength=len(leaders)) > 1) & (totals > 0)
        rows = np.flatnonzero(averaged[group])
        group, shares = group[rows], weights[rows] / totals[group[rows]]

        def mean(values: np.ndarray) -> np.ndarray:
            sums = np.zeros((len(leaders), *values.shape[1:]), values.dtype)
            np.add.at(sums, group, (shares * values.T).T)
            return sums[averaged]

        centres, sides = _centres_and_sides(self.corners[rows])
        leading = _centres_and_sides(self.corners[leaders])[1]
        quarters = np.rint(np.angle(leading[group, 0] * sides[:, 0].conj()) / (np.pi / 2)).astype(np.int64)
        sides = np.take_along_axis(np.hstack([sides, -sides]), (quarters[:, None] + [0, 1]) % 4, axis=1)
        angles = np.angle(leading[averaged]) + mean(np.angle(sides * leading[group].conj()))
        across, down = (mean(np.abs(sides)) * np.exp(1j * angles)).T / 2
        offsets = np.column_stack([-across - down, across - down, across + down, down - across])
        points = mean(centres)[:, None] + offsets
        corners = self.corners[leaders]
        corners[averaged] = np.stack([points.real, points.imag], axis=-1)
        return RotatedBoxes(corners)

    def transformed(self, matrix: np.ndarray, size: tuple[int, int]) -> "RotatedBoxes":
        return RotatedBoxes(self.corners @ matrix[:, :2].T + matrix[:, 2])

    def scaled(self, factors: np.ndarray) -> "RotatedBoxes":
        return RotatedBoxes(self.corners * factors[:, None])

    @classmethod
    def from_angles(cls, boxes: np.ndarray, angles: np.ndarray) -> "RotatedBoxes":
        """Upright boxes, each turned about its centre by so many radians, clockwise as an image is shown."""
        corners = boxes[:, [0, 2, 2, 0]] + 1j * boxes[:, [1, 1, 3, 3]]
        centres = corners.mean(axis=1, keepdims=True)
        corners = centres + (corners - centres) * np.exp(1j * angles)[:, None]
        return cls(np.stack([corners.real, corners.imag], axis=-1))

    @classmethod
    def from_raw(
        cls, raw: Sequence[RawOutline], placement: Placement, notice: Callable[[str], None]
    ) -> "RotatedBoxes":
        for row, outline in enumerate(raw):
            if isinstance(outline, dict) or len(outline) != 1 or len(outline[0]) != 4:
                raise InputError(
                    f"{placement.where(row)} is a mask or a polygon, where a rotated box has four corners. "
                    "A pool has one shape: give four corners, or use a pool of --shape masks."
                )
        corners = np.array(raw).reshape(-1, 4, 2) * placement.scale[:, None] + placement.shift[:, None]
        crossed = _uncross(corners)
        if len(crossed):
            notice(
                f"the sides of {len(crossed):,} of its rotated boxes cross, as in "
                f"{placement.where(crossed[0])}. Their corners are put in order around the box."
            )
        return cls(corners)

    @classmethod
    def from_array(cls, values: Any) -> "RotatedBoxes":
        corners = as_array(values).astype(np.float64)
        if corners.size and corners.shape[1:] not in ((4, 2), (8,)):
            raise ValueError(f"corners must be (N, 4, 2), and these are {corners.shape}")
        if not (np.abs(corners) <= LARGEST_COORDINATE).all():
            raise ValueError("a corner is NaN, infinite or far too large")
        corners = corners.reshape(-1, 4, 2)
        if crosses_itself(corners.reshape(-1, 2), 4 * np.arange(len(corners) + 1)).any():
            raise ValueError("the sides of a box cross, so its corners are not in order around it")
        return cls(corners)

    def as_array(self) -> np.ndarray:
        return self.corners

    @classmethod
    def from_table(cls, table: "pa.Table") -> "RotatedBoxes":
        from ...files.arrow import to_numpy

        return cls(np.column_stack([to_numpy(table[f"corner_{name}"]) for name in CORNER_COLUMNS]))

    def columns(self) -> dict[str, object]:
        return {f"corner_{name}": values for name, values in self.table_columns().items()}

    def segmentations(self) -> list[Any]:
        return self.corners.reshape(-1, 1, 8).tolist()

    def table_columns(self) -> dict[str, np.ndarray]:
        return dict(zip(CORNER_COLUMNS, self.corners.reshape(-1, 8).T, strict=True))

    def polygons(self, row: int) -> list[np.ndarray]:
        return [self.corners[row]]


def _signed_areas(corners: np.ndarray) -> np.ndarray:
    first, second = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
    return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def _centres_and_sides(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As complex numbers: (N,) and (N, 2). The second side is always the first one's clockwise neighbour."""
    a, b, c, d = (corners[..., 0] + 1j * corners[..., 1]).T
    second = np.where(_signed_areas(corners) < 0, -1, 1) * (c + d - a - b)
    return (a + b + c + d) / 4, np.column_stack([b + c - a - d, second]) / 2


def _uncross(corners: np.ndarray) -> np.ndarray:
    """Where sides cross, sort the corners by their direction from the centre. Returns those rows."""
    rows = np.flatnonzero(crosses_itself(corners.reshape(-1, 2), 4 * np.arange(len(corners) + 1)))
    outwards = corners[rows] - corners[rows].mean(axis=1, keepdims=True)
    order = np.arctan2(outwards[..., 1], outwards[..., 0]).argsort(axis=1)
    corners[rows] = np.take_along_axis(corners[rows], order[..., None], axis=1)
    return rows
