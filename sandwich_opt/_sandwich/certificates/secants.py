"""The thinnest slab in more than a few dimensions, by branch and bound.

With u = (w, b) and aᵢ = (xᵢ, 1), it has the largest ‖w‖² for which all |aᵢᵀu| ≤ 1. In whitened
coordinates that is Σ dⱼuⱼ². Within a box each square lies below its secant, which leaves an LP.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space

from ..._modeling.checks import Array
from ..data.geometry import Cloud, Flat
from .boxes import TOLERANCE, Boxes

_MAX_OPEN = 2_000_000  # boxes, for the sake of memory


def branch_on_secants(cloud: Cloud, best: Flat) -> Iterator[tuple[Flat, float]]:
    """Yield the best flat and a proved lower bound, after each batch of boxes."""
    (n, size), free = cloud.points.shape, cloud.free_center
    white, spread, axes = np.linalg.svd(cloud.points - cloud.points.mean(axis=0) * free, False)
    points = np.column_stack([white * np.sqrt(n), np.ones((n, int(free)))])
    weights, eye = np.append(n / spread**2, [0.0] * free), np.eye(size + free)
    reach = _ceilings(points, eye, 0 * eye, 1 + 0 * eye, np.zeros(len(eye)))[0]  # ‖u‖ ≤ 1
    middle = reach * eye[size - 1] / 2  # u and −u are the same slab
    boxes = Boxes(middle[None], reach - middle, np.zeros(0))
    while boxes.bound < cloud.objective(best) * (1 - TOLERANCE) and len(boxes) < _MAX_OPEN:
        middles, halves, rows = boxes.take(int(np.clip(len(boxes) / 10, 1000, 1000 + 2e6 / n)))
        slopes, constants = 2 * weights * middles, (halves**2 - middles**2) @ weights
        enough = 1 / cloud.objective(best) - constants
        ceilings, u = _ceilings(points, slopes, middles, halves, enough)
        best = min(best, _thinnest(cloud, u[:, :size] / spread @ axes), key=cloud.objective)
        bounds = 1 / np.maximum(ceilings + constants, 1e-300)
        loosest = eye[np.argmax(weights * halves**2, axis=1)]
        boxes.split(bounds, rows, loosest, cloud.objective(best) * (1 - TOLERANCE))
        yield best, boxes.bound


def _thinnest(cloud: Cloud, normals: Array) -> Flat:
    """The best slab across any of the normals."""
    normals[~normals.any(axis=1)] = 1
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    heights = normals @ cloud.points.T
    high, low = heights.max(axis=1), heights.min(axis=1)
    middles = (high + low) / 2 * cloud.free_center
    i = np.argmin(np.maximum(high - middles, middles - low))
    return Flat(null_space(normals[i, None]), normals[i] * middles[i])


def _ceilings(
    points: Array, slopes: Array, middles: Array, halves: Array, enough: Array
) -> tuple[Array, Array]:
    """For each box, a bound on max gᵀu subject to all |aᵢᵀu| ≤ 1; and the u that was reached.

    The dual simplex method runs on all the boxes at once, each until its value falls to
    ``enough``. The bound is recomputed from the multipliers, so it holds wherever that stops.
    """
    (count, size), n = slopes.shape, len(points)
    faces, signs = np.vstack([points, np.eye(size)]), np.where(slopes < 0, -1.0, 1.0)
    u, prices = middles + signs * halves, np.abs(slopes)
    basis, inverse = np.tile(n + np.arange(size), (count, 1)), signs[:, None] * np.eye(size)
    live, enough = np.arange(count), enough.copy()
    for _ in range(6 * size):
        heights, offsets = u[live] @ points.T, u[live] - middles[live]
        each, far = np.arange(len(live)), np.abs(heights).argmax(axis=1)
        beyond = np.column_stack([np.abs(heights[each, far]) - 1, np.abs(offsets) - halves[live]])
        worst = (beyond * np.append(1, [np.sqrt(size)] * size)).argmax(axis=1)
        face, excess = np.where(worst, n + worst - 1, far), beyond[each, worst]
        sign = np.sign(np.where(worst, offsets[each, worst - 1], heights[each, far]))
        going = (excess > 1e-10) & (np.sum(slopes[live] * u[live], axis=1) > enough[live])
        live, face, excess, sign, inverse = (x[going] for x in (live, face, excess, sign, inverse))
        if not len(live):
            break
        each, row = np.arange(len(live)), ((sign[:, None] * faces[face])[:, None] @ inverse)[:, 0]
        # If no face can leave, the box is empty: a huge price on the new face will show that.
        huge = np.where(basis[live] < n, 2e6, 1e6) * np.abs(slopes).max()
        ratios = np.divide(prices[live] + 1e-19 * huge, row, huge, where=row > 1e-7)
        out = ratios.argmin(axis=1)
        step, pivot = ratios[each, out], row[each, out]
        column = inverse[each, :, out] / np.where(pivot > 1e-7, pivot, np.inf)[:, None]
        u[live] -= excess[:, None] * column
        prices[live] = np.maximum(prices[live] - step[:, None] * row, 0)
        prices[live, out], basis[live, out], signs[live, out] = step, face, sign
        inverse -= column[:, :, None] * row[:, None]
        inverse[each, :, out] = column
        enough[live[pivot <= 1e-7]] = np.inf
    prices *= basis < n
    left = slopes - ((prices * signs)[:, None] @ faces[basis])[:, 0]
    in_box = np.sum(left * middles + np.abs(left) * halves, axis=1)
    return prices.sum(axis=1) * (1 + 1e-9) + in_box, u
