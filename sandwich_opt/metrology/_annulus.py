"""The thinnest annulus round points in the plane."""

from itertools import takewhile

import numpy as np
from scipy.optimize import least_squares

from .._drivers.working import WorkingSet
from .._modeling.checks import Array
from .._modeling.linalg import row_squares

_MAX_WORKING_SET = 60  # the candidates grow as its fourth power


def least_squares_center(points: Array) -> Array:
    """The centre that minimises the variance of the radii, from the algebraic fit."""
    size = np.abs(points).max()
    points = points / size
    lifted = np.column_stack([2 * points, np.ones(len(points))])
    start = np.linalg.lstsq(lifted, row_squares(points))[0][:2]

    def deviations(center: Array) -> Array:
        radii = np.linalg.norm(points - center, axis=1)
        return radii - radii.mean()

    fit = least_squares(deviations, start, "3-point", method="lm", xtol=1e-15, ftol=1e-15)
    return fit.x * size


def thinnest_annulus(points: Array, center: Array) -> tuple[Array, float]:
    """The best centre, and a lower bound on the width.

    Solve exactly for a working set, which bounds the width from below; add the points that its
    answer leaves outside; repeat until there are none.
    """
    offsets = points - center
    radii, sector = np.linalg.norm(offsets, axis=1), np.arctan2(*offsets.T)
    groups = np.array_split(np.argsort(sector), min(4, len(points)))
    working = WorkingSet([g[pick(radii[g])] for g in groups for pick in (np.argmin, np.argmax)])
    width, bound = np.ptp(radii), 0.0
    for rows in takewhile(lambda rows: len(rows) <= _MAX_WORKING_SET, working.rounds()):
        subset = points[rows]
        candidate, round_width = _best_center(subset, center)
        normal, straight_width = _best_strip(subset)
        bound = min(round_width, straight_width)
        straight = straight_width < round_width * (1 - 1e-9)
        radii = points @ normal if straight else np.linalg.norm(points - candidate, axis=1)
        if not straight and np.ptp(radii) < width:
            center, width = candidate, np.ptp(radii)
        if width <= bound * (1 + 1e-10) or not working.add([radii.argmin(), radii.argmax()]):
            if straight and bound < width * (1 - 1e-9):
                raise ValueError("A straight strip fits the points better than any annulus.")
            break
    return center, float(bound)


def _best_center(points: Array, fallback: Array) -> tuple[Array, float]:
    """An optimal centre is equidistant from two outer points, and from two inner ones."""
    i, j = np.triu_indices(len(points), 1)
    normals = points[i] - points[j]
    levels = np.sum(normals * (points[i] + points[j]), axis=1) / 2  # bisectors: normal·c = level
    a, b = np.triu_indices(len(normals), 1)
    cross = normals[a, 0] * normals[b, 1] - normals[a, 1] * normals[b, 0]
    meet = np.abs(cross) > 1e-9 * np.sqrt(row_squares(normals)[a] * row_squares(normals)[b])
    a, b, cross = a[meet], b[meet], cross[meet]
    turned = normals[:, ::-1] * [1, -1]
    centers = (levels[a, None] * turned[b] - levels[b, None] * turned[a]) / cross[:, None]
    centers = np.vstack([fallback, centers])
    inner, outer = np.full(len(centers), np.inf), np.zeros(len(centers))
    for point in points:
        radii = np.sqrt(row_squares(centers - point))
        inner, outer = np.minimum(inner, radii), np.maximum(outer, radii)
    best = np.argmin(outer - inner)
    return centers[best], float(outer[best] - inner[best])


def _best_strip(points: Array) -> tuple[Array, float]:
    """The limit of a centre at infinity. One side of the best strip holds two points."""
    i, j = np.triu_indices(len(points), 1)
    normals = (points[i] - points[j])[:, ::-1] * [1, -1]
    normals = normals[normals.any(axis=1)]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    widths = np.ptp(points @ normals.T, axis=0)
    return normals[widths.argmin()], float(widths.min())
