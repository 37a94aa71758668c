"""Global methods for small problems. Each yields a flat and a proved lower bound as it goes."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from scipy.linalg import null_space

from ..._modeling.boxes import TOLERANCE, Boxes
from ..._modeling.checks import Array
from ..._modeling.linalg import row_squares
from ..data.geometry import Cloud, Flat
from ..data.margin import Margin
from ..data.task import Task

_MAX_SLAB_FEATURES, _MAX_LINE_FEATURES = 20, 4
_MAX_CELLS, _MAX_WORK = 400_000, 4e7
_MAX_OPEN = 2_000_000  # boxes, for the sake of memory

Progress = Iterator[tuple[Flat, float]]


def choose_search(task: Task, has_terms: bool) -> Callable[[Cloud, Flat], Progress] | None:
    """That of ``method="exact"``, if there is anything to search. If it cannot, say why."""
    size, rank = task.size, task.rank
    if task.margin.nu or task.margin.trim or has_terms:
        raise ValueError("method='exact' needs nu=0, trim=0 and no terms.")
    if rank == 0 or task.data.shape[0] <= rank + task.free_center:  # convex, or of thickness 0
        return None
    if rank == size - 1 and size <= _MAX_SLAB_FEATURES:
        return thinnest_slab
    if rank == 1 and size <= _MAX_LINE_FEATURES:
        return thinnest_cylinder
    raise ValueError(
        f"method='exact' covers balls, slabs of up to {_MAX_SLAB_FEATURES} features and lines of "
        f"up to {_MAX_LINE_FEATURES}; got {rank} components of {size} features. Use 'auto'."
    )


def thinnest_slab(cloud: Cloud, best: Flat) -> Progress:
    """With u = (w, b) and aᵢ = (xᵢ, 1), it has the largest ‖w‖² for which all |aᵢᵀu| ≤ 1.

    In whitened coordinates that is Σ dⱼuⱼ². Branch and bound: within a box each square lies below
    its secant, which leaves an LP.
    """
    (n, size), free = cloud.points.shape, cloud.free_center
    white, spread, axes = np.linalg.svd(cloud.points - cloud.points.mean(axis=0) * free, False)
    points = np.column_stack([white * np.sqrt(n), np.ones((n, int(free)))])
    weights, eye = np.append(n / spread**2, [0.0] * free), np.eye(size + free)
    reach = _ceilings(points, eye, 0 * eye, 1 + 0 * eye, np.zeros(len(eye)))[0]  # ‖u‖ ≤ 1
    middle = reach * eye[size - 1] / 2  # u and −u are the same slab
    boxes = Boxes(middle[None], reach - middle, np.zeros(0))
    while boxes.bound < cloud.objective(best) * (1 - TOLERANCE) and len(boxes) < _MAX_OPEN:
        middles, halves, rows = boxes.take(int(np.clip(len(boxes) / 10, 1000, 1000 + 2e6 / n)))
        gradients, constants = 2 * weights * middles, (halves**2 - middles**2) @ weights
        enough = 1 / cloud.objective(best) - constants
        ceilings, u = _ceilings(points, gradients, middles, halves, enough)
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
    points: Array, gradients: Array, middles: Array, halves: Array, enough: Array
) -> tuple[Array, Array]:
    """For each box, a bound on max gᵀu subject to all |aᵢᵀu| ≤ 1; and the u that was reached.

    The dual simplex method runs on all the boxes at once, each until its value falls to
    ``enough``. The bound is recomputed from the multipliers, so it holds wherever that stops.
    """
    (count, size), n = gradients.shape, len(points)
    faces, signs = np.vstack([points, np.eye(size)]), np.where(gradients < 0, -1.0, 1.0)
    u, duals = middles + signs * halves, np.abs(gradients)
    basis, inverse = np.tile(n + np.arange(size), (count, 1)), signs[:, None] * np.eye(size)
    live, enough = np.arange(count), enough.copy()
    for _ in range(6 * size):
        heights, offsets = u[live] @ points.T, u[live] - middles[live]
        each, far = np.arange(len(live)), np.abs(heights).argmax(axis=1)
        beyond = np.column_stack([np.abs(heights[each, far]) - 1, np.abs(offsets) - halves[live]])
        worst = (beyond * np.append(1, [np.sqrt(size)] * size)).argmax(axis=1)
        face, excess = np.where(worst, n + worst - 1, far), beyond[each, worst]
        sign = np.sign(np.where(worst, offsets[each, worst - 1], heights[each, far]))
        going = (excess > 1e-10) & (np.sum(gradients[live] * u[live], axis=1) > enough[live])
        live, face, excess, sign, inverse = (x[going] for x in (live, face, excess, sign, inverse))
        if not len(live):
            break
        each, row = np.arange(len(live)), ((sign[:, None] * faces[face])[:, None] @ inverse)[:, 0]
        # If no face can leave, the box is empty: a huge multiplier on the new face will show that.
        huge = np.where(basis[live] < n, 2e6, 1e6) * np.abs(gradients).max()
        ratios = np.divide(duals[live] + 1e-19 * huge, row, huge, where=row > 1e-7)
        out = ratios.argmin(axis=1)
        step, pivot = ratios[each, out], row[each, out]
        column = inverse[each, :, out] / np.where(pivot > 1e-7, pivot, np.inf)[:, None]
        u[live] -= excess[:, None] * column
        duals[live] = np.maximum(duals[live] - step[:, None] * row, 0)
        duals[live, out], basis[live, out], signs[live, out] = step, face, sign
        inverse -= column[:, :, None] * row[:, None]
        inverse[each, :, out] = column
        enough[live[pivot <= 1e-7]] = np.inf
    duals *= basis < n
    left = gradients - ((duals * signs)[:, None] @ faces[basis])[:, 0]
    in_box = np.sum(left * middles + np.abs(left) * halves, axis=1)
    return duals.sum(axis=1) * (1 + 1e-9) + in_box, u


def thinnest_cylinder(cloud: Cloud, best: Flat) -> Progress:
    """Branch and bound over the faces of a cube. Seen along an axis, a cylinder is a ball."""
    points = cloud.points if cloud.free_center else np.vstack([cloud.points, -cloud.points])
    best, floor = _from_shadow(cloud, points, best)
    size, upper = points.shape[1], cloud.objective(best)
    yield best, floor
    working = np.argsort(-best.errors(points))[: 8 * size]
    search = Boxes(np.eye(size), 1 - np.eye(size), np.resize(working, size + 1))
    while max(floor, search.bound) < upper * (1 - TOLERANCE):
        if search.visited > min(_MAX_CELLS, _MAX_WORK / len(working)):
            return
        middles, halves, rows = search.take()
        lengths = np.linalg.norm(middles, axis=1)
        axes = middles / lengths[:, None]
        angles = np.arcsin(np.minimum(np.linalg.norm(halves, axis=1) / lengths, 1))
        for _ in range(3):  # swap the least needed point for the farthest
            alpha = _ball_weights(points[rows], axes)
            held = points[rows]
            centers = np.einsum("cm,cmd->cd", alpha, held)
            errors = _line_errors(points[working], axes, centers)
            rows = np.take_along_axis(rows, np.argsort(-alpha), axis=1)
            rows[:, -1] = working[errors.argmax(axis=1)]
        for i in np.argsort(errors.max(axis=1))[:4]:
            flat = Flat(axes[i, :, None], centers[i] * cloud.free_center)
            true = flat.errors(points)
            working = np.union1d(working, [true.argmax()])
            if true.max() < upper:
                best, upper = flat, float(true.max())
        held -= centers[:, None]
        covariances = held.mT * alpha[:, None] @ held
        search.split(
            _least_errors(covariances, axes, angles), rows, halves, upper * (1 - TOLERANCE)
        )
        yield best, max(floor, search.bound)


def _from_shadow(cloud: Cloud, points: Array, best: Flat) -> tuple[Flat, float]:
    """A cylinder's shadow on a plane is a strip as wide. For planar points that settles it."""
    mean = points.mean(axis=0)
    _, spread, axes = np.linalg.svd(points - mean, full_matrices=False)
    if len(spread) < 2 or spread[1] <= 1e-10 * spread[0]:
        return best, 0.0
    plane = axes[:2]
    shadow = Cloud((points - mean) @ plane.T, 1, Margin(np.ones(len(points))))
    start = shadow.principal(shadow.margin.mass)
    strip, floor = [(start, 0.0), *thinnest_slab(shadow, start)][-1]
    flat = Flat(plane.T @ strip.basis, (mean + strip.center @ plane) * cloud.free_center)
    return min(best, flat, key=cloud.objective), floor


def _ball_weights(points: Array, axes: Array) -> Array:
    """For each stack of D + 1 points seen along its axis, the duals α of their smallest ball."""
    seen = points - points[:, :1]
    seen -= seen @ axes[:, :, None] * axes[:, None]
    gram, (count, m, _) = seen @ seen.mT, seen.shape
    gram /= gram.max(axis=(1, 2), keepdims=True) + 1e-300
    squares, best, most = gram.diagonal(0, 1, 2), np.zeros((count, m)), np.full(count, -1.0)
    for first, *rest in (each for k in range(2, m) for each in combinations(range(m), k)):
        # The centre of the smallest sphere through these points, in barycentric coordinates.
        across = gram[:, first, rest]
        edges = gram[:, rest][:, :, rest] - across[:, None] - across[:, :, None]
        edges += squares[:, first, None, None] + 1e-13 * np.eye(len(rest))
        shares = np.linalg.solve(edges, edges.diagonal(0, 1, 2)[:, :, None] / 2)[:, :, 0]
        alpha = np.zeros((count, m))
        alpha[:, rest], alpha[:, first] = shares, 1 - shares.sum(axis=1)
        alpha = np.maximum(alpha, 0)
        alpha /= alpha.sum(axis=1, keepdims=True)
        value = np.sum(alpha * (squares - np.einsum("cij,cj->ci", gram, alpha)), axis=1)
        best[value > most], most = alpha[value > most], np.maximum(most, value)
    return best


def _line_errors(points: Array, axes: Array, centers: Array) -> Array:
    offsets = points - centers[:, None]
    return row_squares(offsets - offsets @ axes[:, :, None] * axes[:, None])


def _least_errors(covariances: Array, axes: Array, angles: Array) -> Array:
    """Lower bounds on tr C − vᵀCv over the unit vectors v within an angle of each axis."""
    across = np.eye(axes.shape[1]) - axes[:, :, None] * axes[:, None]
    rest, images = across @ covariances @ across, covariances @ axes[:, :, None]
    mixed = np.linalg.norm(across @ images, axis=(1, 2))
    contrast = np.sum(axes * images[:, :, 0], axis=1) - np.linalg.eigvalsh(rest)[:, -1]
    turn = np.minimum(angles, np.arctan2(2 * mixed, contrast) / 2)
    return np.trace(rest, 0, 1, 2) - mixed * np.sin(2 * turn) + contrast * np.sin(turn) ** 2
