"""The intersection of two quadrilaterals, and whether a polygon crosses itself."""

import numpy as np

from ...kernels.compiling import helper, kernel

Point = tuple[float, float]
#: Clipping a quadrilateral by four lines leaves fewer points than this.
MOST_POINTS = 32


@helper
def _point(points: np.ndarray, at: int) -> Point:
    return points[at, 0], points[at, 1]


@helper
def _turn(a: Point, b: Point, c: Point) -> float:
    """Twice the signed area of a triangle. The sign tells on which side of the line a-b the point c is."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


@helper
def _clip(points: np.ndarray, n: int, a: Point, b: Point, sign: float, out: np.ndarray) -> int:
    """Sutherland and Hodgman's step: the part of a polygon on one side of a line. Returns its points."""
    kept = 0
    for at in range(n):
        start, end = _point(points, at), _point(points, at + 1 if at + 1 < n else 0)
        side, next_side = sign * _turn(a, b, start), sign * _turn(a, b, end)
        if side >= 0:
            out[kept, 0], out[kept, 1] = start
            kept += 1
        if (side > 0 and next_side < 0) or (side < 0 and next_side > 0):
            share = side / (side - next_side)
            out[kept, 0] = start[0] + share * (end[0] - start[0])
            out[kept, 1] = start[1] + share * (end[1] - start[1])
            kept += 1
    return kept


@helper
def _area_within(own: np.ndarray, other: np.ndarray, first: int, count: int, sign: float,
                 workspace: np.ndarray) -> float:  # fmt: skip
    """The area of ``own`` within the convex polygon of ``count`` corners of ``other``, from ``first`` on."""
    x, y = _point(other, first)  # Working near the origin keeps the digits that matter.
    for at in range(4):
        workspace[0, at, 0], workspace[0, at, 1] = own[at, 0] - x, own[at, 1] - y
    n = 4
    for side in range(count):
        a, b = _point(other, (first + side) % 4), _point(other, (first + (side + 1) % count) % 4)
        a, b = (a[0] - x, a[1] - y), (b[0] - x, b[1] - y)
        n = _clip(workspace[side & 1], n, a, b, sign, workspace[1 - (side & 1)])
    points, twice = workspace[count & 1], 0.0
    for at in range(1, n - 1):
        twice += _turn(_point(points, 0), _point(points, at), _point(points, at + 1))
    return abs(twice) / 2


@kernel
def shared_areas(
    a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray, workspace: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    """``a`` and ``b`` are (N, 4, 2), and none crosses itself. ``workspace`` is (2, MOST_POINTS, 2).

    One with a corner that points inwards is cut there into two triangles.
    """
    for pair in range(len(out)):
        own, other = a[a_rows[pair]], b[b_rows[pair]]
        p, q, r, s = _point(other, 0), _point(other, 1), _point(other, 2), _point(other, 3)
        sign, inward = np.sign(_turn(p, q, r) + _turn(p, r, s)), -1
        for at in range(4):
            if sign * _turn(_point(other, (at + 3) % 4), _point(other, at), _point(other, (at + 1) % 4)) < 0:
                inward = at
        out[pair] = 0.0
        for part in range(0 if sign == 0 else 1 if inward < 0 else 2):
            first = 0 if inward < 0 else (inward + 2 * part) % 4
            out[pair] += _area_within(own, other, first, 4 if inward < 0 else 3, sign, workspace)


@kernel
def find_crossings(points: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> None:
    """Whether two sides of polygon ``points[bounds[i]:bounds[i + 1]]`` cross. Touching does not count."""
    for polygon in range(len(out)):
        start, end, crosses = bounds[polygon], bounds[polygon + 1], False
        for i in range(start, end - 2):
            a, b = _point(points, i), _point(points, i + 1)
            for j in range(i + 2, end):
                c, d = _point(points, j), _point(points, j + 1 if j + 1 < end else start)
                if _turn(a, b, c) * _turn(a, b, d) < 0:
                    crosses |= _turn(c, d, a) * _turn(c, d, b) < 0
        out[polygon] = crosses


def crosses_itself(points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    out = np.empty(len(bounds) - 1, bool)
    find_crossings(np.ascontiguousarray(points, np.float64), bounds, out)
    return out
