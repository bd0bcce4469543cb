"""Ultralytics' longer lines as boxes: polygons, rotated boxes, poses and tracks.

After the class, a line has a box or a polygon, then any key points, then the score if ``save_conf`` was
on, and last the track id if there is one. Coordinates are in 0-1.
"""

from typing import NamedTuple

import numpy as np

from .lines import Lines

#: The share of lines or points that must fit a pattern.
_MOST = 0.7
#: Key points may lie this far from their box's centre, as a share of its size.
_REACH = 0.6


def widths_without_track_ids(lines: Lines) -> np.ndarray:
    """How many numbers each line has before its track id. A box that is not yet tracked has no id."""
    last, before = (lines.numbers[np.maximum(lines.starts + lines.widths - back, 0)] for back in (1, 2))
    is_id = (last >= 1) & (last % 1 == 0) & (lines.widths > 4)
    # A score, a coordinate or a key point's visibility may be 1 or 2 as well.
    tracked = (last[is_id] > 2).any() or (
        is_id.mean() >= _MOST and not (lines.numbers == 2).sum() > is_id.sum()
    )
    tracked = tracked and (is_id.mean() >= _MOST or (before[is_id] <= 1).all())
    return lines.widths - (is_id & tracked).astype(np.int64)


def polygon_boxes(lines: Lines, widths: np.ndarray) -> np.ndarray:
    """(N, 4) centre and size of the box around the first ``widths`` numbers of each line, taken as points."""
    points = np.maximum(widths // 2, 1)
    first = np.cumsum(points) - points
    x = np.repeat(lines.starts - 2 * first, points) + 2 * np.arange(points.sum())
    xy = lines.numbers.take(np.column_stack([x, x + 1]), mode="clip")
    low, high = np.minimum.reduceat(xy, first), np.maximum.reduceat(xy, first)
    return np.hstack([(low + high) / 2, high - low])


class Pose(NamedTuple):
    """``scored`` says that a score follows the key points, and ``sure`` that these are no polygons."""

    scored: bool
    sure: bool


def as_pose(lines: Lines, widths: np.ndarray) -> Pose | None:
    """Whether all lines can be a box and key points, judged by how many of those lie in the box."""
    width = int(widths[0])
    if (widths != width).any() or width < 6:
        return None
    rows = lines.first(width)
    centre, size = rows[:, None, :2], rows[:, None, 2:4]
    fits = []
    for scored, end in ((True, width - 1), (False, width)):
        for numbers_per_point in (n for n in (3, 2) if end > 4 and (end - 4) % n == 0):
            points = rows[:, 4:end].reshape(len(rows), -1, numbers_per_point)[..., :2]
            placed = np.abs(points).sum(axis=2) > 0  # a point that is not visible is at 0, 0
            inside = (np.abs(points - centre) <= _REACH * size).all(axis=2)
            share = float(inside[placed].mean()) if placed.any() else 0.0
            fits.append((share, scored, np.where(placed[..., None], points, centre)))
    if not fits:
        return None
    share, scored, points = max(fits, key=lambda fit: fit[:2])
    # In a polygon, what would be the centre and the size are its first two points. The first lies on its
    # outline, and the second near the others.
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    surrounded = (np.abs(centre - (low + high) / 2) < (high - low) / 4).all(axis=2)
    span = np.ptp(np.concatenate([points, centre], axis=1), axis=1).max(axis=1)
    near = np.abs(size - centre).max(axis=(1, 2)) <= 2 * span
    has_visibility = (rows[:, 6::3] == 2).any()  # 2 marks a visible key point
    sure = bool(near.mean() < _MOST or surrounded.mean() > _MOST or has_visibility)
    return Pose(scored, sure) if share >= _MOST and (sure or points.shape[1] >= 3) else None
