"""Global methods for small problems. Each yields a flat and a proved lower bound as it goes."""

import heapq
from collections.abc import Iterator
from itertools import count, product

import numpy as np
from scipy.linalg import null_space, qr
from scipy.spatial import ConvexHull, QhullError

from .._modeling.checks import Array
from .._modeling.forms import OneClassQP
from .._modeling.linalg import row_squares
from .._solvers.ledger import Ledger
from .geometry import Cloud, Flat
from .margin import into_simplex

_MAX_SLAB_FEATURES, _MAX_LINE_FEATURES = 8, 4
_MAX_FACETS, _MAX_CELLS = 100_000, 40_000
_TOLERANCE = 5e-7

Progress = Iterator[tuple[Flat, float]]


def wants_exact(method: str, size: int, rank: int, soft: bool) -> bool:
    """Whether ``method`` ends in a global search. If it must but cannot, say why."""
    slab, line = rank == size - 1, rank == 1
    if method != "exact":
        return method == "auto" and slab and size <= 3 and not soft
    if soft:
        raise ValueError("method='exact' needs nu=0, trim=0 and no terms.")
    if rank == 0 or (slab and size <= _MAX_SLAB_FEATURES) or (line and size <= _MAX_LINE_FEATURES):
        return True
    raise ValueError(
        f"method='exact' covers balls, slabs of up to {_MAX_SLAB_FEATURES} features and lines of "
        f"up to {_MAX_LINE_FEATURES}; got {rank} components of {size} features. Use 'auto'."
    )


def exact_search(cloud: Cloud, flat: Flat, ledger: Ledger) -> Progress:
    if cloud.rank == cloud.points.shape[1] - 1 > 0:
        yield from thinnest_slab(cloud, flat)
    elif cloud.rank == 1:
        yield from thinnest_cylinder(cloud, flat, ledger)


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
            pairs.add((min(low, high), max(low, high)))
            if heights[high] - heights[low] < width:
                width = heights[high] - heights[low]
                best = Flat(null_space(normal[None]), normal * (heights[high] + heights[low]) / 2)
        yield best, max(min(distances.min(), width) / 2 - cloud.resolution / 4, 0) ** 2
        if len(pairs) == known or len(facets) > _MAX_FACETS:
            return


def thinnest_cylinder(cloud: Cloud, best: Flat, ledger: Ledger) -> Progress:
    """Branch and bound over the axis, on boxes of the faces of a cube."""
    size, upper = cloud.points.shape[1], cloud.objective(best)
    rows = np.argsort(-cloud.errors(best))[: 4 * size]
    tie = count()
    cells = [(0.0, next(tie), face, np.eye(size)[face], 1.0) for face in range(size)]
    signs = np.array(list(product((-1.0, 1.0), repeat=size - 1)))
    for visited in range(_MAX_CELLS):
        if not cells or cells[0][0] >= upper * (1 - _TOLERANCE):
            break
        if visited % 500 == 499:
            yield best, cells[0][0]
        inherited, _, face, middle, half = heapq.heappop(cells)
        flat, covariance = _best_with_axis(cloud, rows, _unit(middle), ledger)
        errors = cloud.errors(flat)
        if errors.max() < upper:
            best, upper = flat, float(errors.max())
        if errors[rows].max() < min(upper, errors.max()):  # the working set was too easy
            rows = np.append(rows, errors.argmax())
        corners = np.insert(signs, face, 0, axis=1) * half / 2
        for child in middle + corners:
            axis = _unit(child)
            angle = 2 * np.arcsin(np.linalg.norm(_unit(child + corners) - axis, axis=1).max() / 2)
            bound = max(inherited, _least_error(covariance, axis, angle))
            if bound < upper:
                heapq.heappush(cells, (bound, next(tie), face, child, half / 2))
    yield best, min(cells[0][0], upper) if cells else upper


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _best_with_axis(cloud: Cloud, rows: Array, axis: Array, ledger: Ledger) -> tuple[Flat, Array]:
    """The smallest ball round the points seen along the axis, and its α-weighted covariance."""
    points = cloud.points[rows]
    seen = points - np.outer(points @ axis, axis)
    squares, ones = row_squares(seen), np.ones(len(rows))
    alpha = (np.arange(len(rows)) == squares.argmax()).astype(float)
    if cloud.free_center:
        ball = OneClassQP(seen @ seen.T / squares.max(), squares / squares.max(), ones)
        alpha = into_simplex(ledger.solve(ball).values.get("alpha", alpha), ones)
    center = alpha @ points * cloud.free_center
    return Flat(axis[:, None], center), (points - center).T * alpha @ (points - center)


def _least_error(covariance: Array, axis: Array, angle: float) -> float:
    """A lower bound on tr C − vᵀCv over the unit vectors v within ``angle`` of the axis."""
    across = np.eye(len(axis)) - np.outer(axis, axis)
    rest = across @ covariance @ across
    along, mixed = axis @ covariance @ axis, np.linalg.norm(across @ covariance @ axis)
    contrast = along - np.linalg.eigvalsh(rest)[-1]
    turn = min(angle, np.arctan2(2 * mixed, contrast) / 2)
    return float(np.trace(rest) - mixed * np.sin(2 * turn) + contrast * np.sin(turn) ** 2)
