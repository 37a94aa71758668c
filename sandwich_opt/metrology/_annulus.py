"""The thinnest annulus or spherical shell, exactly.

Lift x to (x, ‖x‖²). A normal u = (B, A) there stands for the centre −B/2A, or with A = 0 for a
flat strip. The width is least at a facet of the lifted points' difference body, or at a strip.
"""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from .._drivers.working import WorkingSet
from .._modeling.checks import Array
from .._modeling.linalg import row_squares
from .._sandwich.data.geometry import Flat
from ._shell import radii

_ROUNDS = 40


def lift(points: Array) -> Array:
    return np.concatenate([points, row_squares(points)[..., None]], axis=-1)


def widths(points: Array, normals: Array) -> Array:
    """(R² − r²)/(R + r) for each normal, a form that keeps its digits as the centre recedes."""
    heights = lift(points) @ normals.mT
    high, low = heights.max(axis=-2), heights.min(axis=-2)
    A, B = normals[..., -1], normals[..., :-1]
    squares = sum(B[..., j] ** 2 for j in range(B.shape[-1])) / 4
    outer, inner = (np.sqrt(np.maximum(A * h + squares, 0)) for h in (high, low))
    return np.divide(high - low, outer + inner, np.full(A.shape, np.inf), where=outer + inner > 0)


def thinnest_annulus(points: Array, core: Flat) -> tuple[Flat, float]:
    """The best centre, and a lower bound on the width, from a growing set of extreme points."""
    r, lifted, bound = radii(points, core), lift(points), 0.0
    ends = [pick(each) for each in (r, *points.T) for pick in (np.argmin, np.argmax)]
    working, width = WorkingSet(ends), np.ptp(r)
    for rows in working.rounds(_ROUNDS):
        try:
            normals = np.vstack(
                [_facets(lifted[rows]), np.pad(_facets(points[rows]), [(0, 0), (0, 1)])]
            )
        except QhullError:
            break
        found = widths(points[rows], normals)
        best, bound = normals[found.argmin()], float(found.min())
        if abs(best[-1]) * np.abs(points).max() > 1e-9 * np.abs(best[:-1]).max():
            trial = Flat(core.basis, -best[:-1] / (2 * best[-1]))
            if (reached := np.ptp(radii(points, trial))) < width:
                core, width = trial, reached
        elif widths(points, best[None])[0] <= min(bound * (1 + 1e-10), width * (1 - 1e-9)):
            shape = ("straight strip", "annulus") if len(best) == 3 else ("flat slab", "sphere")
            raise ValueError("A {} fits the points better than any {}.".format(*shape))
        if width > bound * (1 + 1e-10):
            heights = lifted @ best
            working.add([heights.argmin(), heights.argmax()])
    return core, bound


def _facets(points: Array) -> Array:
    """The normals of conv(X − X); or of one hyperplane, if that holds all the points."""
    _, spread, axes = np.linalg.svd(centred := points - points.mean(axis=0))
    if len(points) <= points.shape[1] or spread[-1] <= 1e-15 * spread[0]:
        return axes[-1:]
    white = centred @ (whiten := axes.T / spread)  # so that Qhull sees a round body
    differences = (white[:, None] - white).reshape(-1, len(axes))
    return ConvexHull(differences, qhull_options="Q12").equations[:, :-1] @ whiten.T
