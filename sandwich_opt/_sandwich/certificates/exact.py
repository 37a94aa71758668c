"""Global methods for small problems. Each yields a flat and a proved lower bound as it goes."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.linalg import null_space, qr
from scipy.spatial import ConvexHull, QhullError

from ..._modeling.checks import Array
from ..._modeling.linalg import row_squares
from ..data.geometry import Cloud, Flat
from ..data.margin import Margin
from ..data.task import Task
from .boxes import TOLERANCE, Boxes
from .secants import branch_on_secants

_MAX_SLAB_FEATURES, _MAX_LINE_FEATURES = 20, 4
_MAX_HULL_FEATURES = 5  # past that a hull has too many facets
_MAX_FACETS, _MAX_CELLS, _MAX_WORK = 100_000, 400_000, 4e7

Progress = Iterator[tuple[Flat, float]]


def needs_search(task: Task, has_terms: bool) -> bool:
    """Whether ``method="exact"`` has anything to search. If it cannot, say why."""
    size, rank = task.size, task.rank
    slab, line = rank == size - 1, rank == 1
    if task.margin.nu or task.margin.trim or has_terms:
        raise ValueError("method='exact' needs nu=0, trim=0 and no terms.")
    if task.data.shape[0] <= rank + task.free_center:  # a flat passes through them all
        return False
    if rank == 0 or (slab and size <= _MAX_SLAB_FEATURES) or (line and size <= _MAX_LINE_FEATURES):
        return True
    raise ValueError(
        f"method='exact' covers balls, slabs of up to {_MAX_SLAB_FEATURES} features and lines of "
        f"up to {_MAX_LINE_FEATURES}; got {rank} components of {size} features. Use 'auto'."
    )


def exact_search(cloud: Cloud, flat: Flat) -> Progress:
    if cloud.rank == cloud.points.shape[1] - 1 > 0:
        search = thinnest_slab if cloud.rank < _MAX_HULL_FEATURES else branch_on_secants
        yield from search(cloud, flat)
    elif cloud.rank == 1:
        yield from thinnest_cylinder(cloud, flat)


def thinnest_slab(cloud: Cloud, best: Flat) -> Progress:
    """The width of X is the distance from 0 to the boundary of conv(X − X).

    That polytope's facets stand for every kind of contact, edge to edge included. We grow a
    polytope inside it, always at the facets nearest to 0, whose distance is a lower bound.
    """
    points = cloud.points if cloud.free_center else np.vstack([cloud.points, -cloud.points])
    _, spread, axes = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    whiten = axes.T / spread  # so that Qhull sees a round body, however thin the slab
    white, width = points @ whiten, 2 * np.sqrt(cloud.objective(best))
    spanning = qr((white - white[0]).T, mode="r", pivoting=True)[1][: white.shape[1]]
    pairs = {(0, int(i)) for i in spanning}
    while True:
        ends = np.array(sorted(pairs))
        vertices = white[ends[:, 0]] - white[ends[:, 1]]
        try:
            facets = ConvexHull(np.vstack([vertices, -vertices])).equations
        except QhullError:
            return
        normals = facets[:, :-1] @ whiten.T
        lengths = np.linalg.norm(normals, axis=1)
        distances = -facets[:, -1] / lengths
        nearest = np.argsort(distances)[: min(max(64, len(facets) // 4), 2000)]
        nearest = nearest[distances[nearest] < width * (1 - 1e-10)]
        known = len(pairs)
        for normal in normals[nearest] / lengths[nearest, None]:
            heights = points @ normal
            low, high = int(heights.argmin()), int(heights.argmax())
            if len(pairs) <= known * (1 + 2 / len(normal)):  # so that the facets grow steadily
                pairs.add((min(low, high), max(low, high)))
            if heights[high] - heights[low] < width:
                width = heights[high] - heights[low]
                best = Flat(null_space(normal[None]), normal * (heights[high] + heights[low]) / 2)
        yield best, max(min(distances.min(), width) / 2 - cloud.resolution / 4, 0) ** 2
        if len(pairs) == known or len(facets) > _MAX_FACETS:
            return


def thinnest_cylinder(cloud: Cloud, best: Flat) -> Progress:
    """Branch and bound over the faces of a cube. Seen along an axis, a cylinder is a ball."""
    points = cloud.points if cloud.free_center else np.vstack([cloud.points, -cloud.points])
    best, floor = _from_shadow(cloud, points, best)
    size, upper = points.shape[1], cloud.objective(best)
    yield best, floor
    watched = np.argsort(-best.errors(points))[: 8 * size]
    search = Boxes(np.eye(size), 1 - np.eye(size), np.resize(watched, size + 1))
    while max(floor, search.bound) < upper * (1 - TOLERANCE):
        if search.visited > min(_MAX_CELLS, _MAX_WORK / len(watched)):
            return
        middles, halves, rows = search.take()
        lengths = np.linalg.norm(middles, axis=1)
        axes = middles / lengths[:, None]
        angles = np.arcsin(np.minimum(np.linalg.norm(halves, axis=1) / lengths, 1))
        for _ in range(3):  # swap the least needed point for the farthest
            alpha = _ball_weights(points[rows], axes)
            centers = np.einsum("cm,cmd->cd", alpha, held := points[rows])
            errors = _line_errors(points[watched], axes, centers)
            rows = np.take_along_axis(rows, np.argsort(-alpha), axis=1)
            rows[:, -1] = watched[errors.argmax(axis=1)]
        for i in np.argsort(errors.max(axis=1))[:4]:
            flat = Flat(axes[i, :, None], centers[i] * cloud.free_center)
            watched = np.union1d(watched, [(true := flat.errors(points)).argmax()])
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
    rest, pulled = across @ covariances @ across, covariances @ axes[:, :, None]
    mixed = np.linalg.norm(across @ pulled, axis=(1, 2))
    contrast = np.sum(axes * pulled[:, :, 0], axis=1) - np.linalg.eigvalsh(rest)[:, -1]
    turn = np.minimum(angles, np.arctan2(2 * mixed, contrast) / 2)
    return np.trace(rest, 0, 1, 2) - mixed * np.sin(2 * turn) + contrast * np.sin(turn) ** 2
