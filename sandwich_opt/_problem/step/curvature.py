"""What tangents leave out: the Lagrangian's Hessian, and a convex stand-in for it."""

from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf

from ..._modeling.checks import Array
from ..._modeling.linalg import dense, is_definite
from ..graph.adjoints import Adjoint
from ..graph.derivatives import as_matrix, row_lengths, scaled, sweep
from ..graph.formula import Point
from ..graph.nodes import Bend, Node
from .model import Kept, Multipliers
from .work import DENSE_SIZE, LARGEST_DENSE

_ROUND_OFF = 1e-14
_DIFFERENCE = 1e-6  # the share of a step over which the residuals' slopes are taken
_AUGMENTATIONS = (0, 1, 10, 100, 1000)  # curvatures across the active rows, beside a Hessian of 1


def active_rows(point: Point, multipliers: Multipliers) -> tuple[list[tuple[Node, Adjoint]], int]:
    """The rows that are zero if the multipliers are right, and how many they are."""
    formula = point.formula
    held = np.flatnonzero(formula.equality | (multipliers.rows > 0))
    found: list[tuple[Node, Adjoint]] = [(formula.rows, Adjoint.picking(held))]
    count = len(held)
    for node, (entries, y) in multipliers.kinks.items():
        if len(face := node.face(y, entries)):
            found.append((node.args[0], face.lowered(count)))
            count += face.rows.max() + 1
    return found, count


def unit_rows(coordinates: Array, like: Any) -> Any:
    """The gradients of these coordinates, as dense or sparse as the matrix ``like``."""
    rows = Adjoint.picking(coordinates)
    return rows.matrix(len(coordinates), like.shape[1], isinstance(like, np.ndarray))


def values_of(point: Point, rows: list[tuple[Node, Adjoint]], count: int) -> Array:
    return sum((each.times(point[node], count) for node, each in rows), np.zeros(count))


@dataclass(frozen=True, eq=False)
class Derivatives:
    """At a point: f's ``gradient``, the ``jacobian`` of some constraints, and the ``hessian``.

    ``normals`` are the gradients of the active rows, and ``offsets`` their values.
    """

    gradient: Array
    jacobian: Any
    normals: Any
    offsets: Array
    hessian: Any


def derivatives(
    point: Point,
    multipliers: Multipliers,
    constraints: Array,
    kept: Mapping[Node, Array],
    order: str,
) -> Derivatives:
    """``order`` is "newton" for the whole Hessian, "convex" for that of the atoms which bend the
    right way, as in Gauss-Newton, or "first" for none. The entries that are ``kept`` need none.
    """
    formula, at = point.formula, multipliers.applied(point)
    outputs, active = active_rows(point, multipliers)
    offsets, held = values_of(point, outputs, active), outputs[0][1]
    outputs.append((formula.objective, Adjoint.picking(np.zeros(1, dtype=int), active)))
    places = np.full(formula.rows.size, -1)  # an active row is differentiated only once
    places[held.entries] = held.rows
    idle = Adjoint.picking(constraints[places[constraints] < 0], active + 1)
    places[idle.entries], count = idle.rows, active + 1 + len(idle)
    outputs.append((formula.rows, idle))

    # δ²L = Σ weights·δu·δv over the atoms, so H = JᵀWJ, where J has a row for each u and v.
    weighed = at.using(at.multipliers, multipliers.squared if order == "newton" else {})
    bends = [] if order == "first" else _bends(weighed, multipliers.rows, kept, order == "convex")
    rows: dict[Node, Array] = {}
    for bend in bends:
        for node, entries in ((bend.first, bend.rows), (bend.second, bend.columns)):
            rows.setdefault(node, np.zeros(node.size, dtype=int))[entries] = 1
    first = count
    for node, numbers in rows.items():
        entries = numbers.nonzero()[0]
        outputs.append((node, picked := Adjoint.picking(entries, count)))
        numbers[entries], count = picked.rows - first, count + len(entries)
    slopes = as_matrix(sweep(at, outputs), count, formula.size)
    inner = slopes[first:]
    weights = Adjoint.joined(
        [Adjoint(rows[b.first][b.rows], rows[b.second][b.columns], b.weights) for b in bends]
    )
    if isinstance(inner, np.ndarray) and len(weights) * formula.size < 20_000:
        hessian = inner[weights.rows].T @ (weights.weights[:, None] * inner[weights.entries])
    else:
        hessian = inner.T @ (weights.matrix(count - first, count - first) @ inner)
    gradient, jacobian = dense(slopes[active : active + 1])[0], slopes[places[constraints]]
    return Derivatives(gradient, jacobian, slopes[:active], offsets, (hessian + hessian.T) / 2)


def predicted_residuals(point: Point, move: Array) -> dict[Node, Array]:
    """r + JΔ under each square. Unlike r, it lacks the part that a step is about to remove.

    With it, Newton's method is Gauss-Newton's in a valley of small residuals, and no slower.
    """
    if not (residuals := point.formula.residuals):
        return {}
    near = Point(point.formula, point.x + _DIFFERENCE * move, point.smoothing)
    return {r: point[r] + (near[r] - point[r]) / _DIFFERENCE for r in residuals}


def gauss_newton_root(point: Point, kept: list[Kept]) -> Any:
    """R, where RᵀR is the convex atoms' diagonal curvature, through their arguments' tangents."""
    outputs, count = [], 0
    for bend in _bends(point, np.zeros(0), {k.node: k.entries for k in kept}, convex_only=True):
        used = np.flatnonzero((bend.rows == bend.columns) & (bend.weights > 0))
        rows = Adjoint.picking(bend.rows[used], count)
        outputs.append((bend.first, rows.through(rows.entries, np.sqrt(bend.weights[used]))))
        count += len(used)
    return sweep(point, outputs).matrix(count, point.formula.size)


def _weights(at: Point, y: Array) -> dict[Node, tuple[Array, Array]]:
    """For each bent node, its entries that count in the Lagrangian, and their adjoints."""
    formula, used = at.formula, y.nonzero()[0]
    if formula.has_few_active:
        seen: dict[Node, Adjoint] = {}
        goal, rows = Adjoint.picking(np.zeros(1, dtype=int)), Adjoint(0 * used, used, y[used])
        sweep(at, [(formula.objective, goal), (formula.rows, rows)], seen=seen)
        return {node: (each.entries, each.weights) for node, each in seen.items()}
    flat = {node: each.ravel() for node, each in at.adjoints(y).items() if not node.linear}
    return {node: (each.nonzero()[0], each[each != 0]) for node, each in flat.items()}


def _bends(at: Point, y: Array, whole: Mapping[Node, Array], convex_only: bool) -> list[Bend]:
    found = []
    for node, (entries, weights) in _weights(at, y).items():
        if getattr(node, "polyhedral", False):
            continue
        if convex_only or node in whole:
            is_convex = node.curvature * weights > 0
            is_kept = np.isin(entries, whole.get(node, []))
            used = np.where(is_convex, ~is_kept, not convex_only)
            entries, weights = entries[used], weights[used]
        if len(entries):
            found += list(node.hessian(at, entries, weights))
    return found


@dataclass(frozen=True, eq=False)
class Quadratic:
    """``linear``·δ + ½δᵀ``matrix``δ, with a positive definite matrix.

    ``exact`` is the Hessian that it stands in for, if that is indefinite.
    """

    matrix: Any
    linear: Array
    exact: Any = None


def diagonal(entries: Array) -> Quadratic:
    matrix = sparse.diags_array(entries, format="csr")
    return Quadratic(matrix.toarray() if len(entries) <= DENSE_SIZE else matrix, 0 * entries)


def convexified(hessian: Any, normals: Any, offsets: Array, damping: float) -> Quadratic:
    """First add ρ/2·‖offsets + normals·δ‖², which is zero where the active rows hold and so changes
    neither step nor multipliers. Then flip the eigenvalues that are still negative.

    A sparse matrix has no eigenvalues to spare, and that sum would fill it. It is only shifted.
    """
    size = hessian.shape[0]
    if size > LARGEST_DENSE:  # rows that are full would fill a sparse factorisation
        is_full = sparse.csr_array(normals).nnz > size**2 / 2
        hessian = dense(hessian) if is_full else sparse.csr_array(hessian)
    elif sparse.issparse(hessian) and (size <= DENSE_SIZE or hessian.nnz > size**2 / 20):
        hessian = hessian.toarray()
    is_dense = isinstance(hessian, np.ndarray)
    # Equilibrated, so that round-off in a stiff coordinate does not drown a soft one.
    stiffness = dense(abs(hessian).max(axis=1)).ravel()
    if 0 < len(known := np.sort(stiffness[stiffness > 0])) < size:
        stiffness[stiffness == 0] = known[len(known) // 2]
    scale = 1 / np.sqrt(np.where(stiffness + damping, stiffness + damping, 1))
    hessian, shift = scaled(hessian, scale, scale), damping * scale**2 + _ROUND_OFF
    if not is_dense:
        damped = hessian + sparse.diags_array(shift)
        exact = scaled(damped, 1 / scale, 1 / scale)
        if is_definite(damped):
            return Quadratic(exact, np.zeros(size))
        return Quadratic(scaled(_shifted(damped), 1 / scale, 1 / scale), np.zeros(size), exact)
    normals = scaled(dense(normals), None, scale)
    lengths = row_lengths(normals)
    lengths[lengths == 0] = np.inf
    normals = scaled(normals, 1 / lengths)
    across, weights = normals.T @ normals, _AUGMENTATIONS if len(offsets) else (0,)
    weight, flipped = _augmented(hessian, across, weights)
    exact = hessian + weight * across + np.diag(shift + _ROUND_OFF * weight)
    linear = weight * (offsets / lengths) @ normals / scale
    matrix = scaled(exact + flipped, 1 / scale, 1 / scale)
    is_indefinite = np.ndim(flipped) and dpotrf(exact)[1]
    return Quadratic(matrix, linear, scaled(exact, 1 / scale, 1 / scale) if is_indefinite else None)


def _augmented(hessian: Array, across: Array, weights: Any) -> tuple[float, Any]:
    """The least weight that does nearly as well as the greatest, and what then flips the rest."""
    identity = np.eye(len(hessian))

    def least_weight(floor: float) -> float | None:
        sums = (hessian + weight * across - floor * identity for weight in weights)
        return next((w for w, each in zip(weights, sums, strict=True) if not dpotrf(each)[1]), None)

    if (weight := least_weight(-_ROUND_OFF / 2)) is not None:
        return weight, 0.0
    weight = weights[-1]
    if weight:
        lowest = np.linalg.eigvalsh(hessian + weight * across)[0]
        weight = least_weight(2 * min(lowest, 0) - 1e-10) or 0
    values, vectors = np.linalg.eigh(hessian + weight * across)
    return weight, vectors * (np.abs(values) - values) @ vectors.T


def _shifted(hessian: Any) -> Any:
    """By the least share of what each row lacks to be diagonally dominant (Gershgorin)."""
    lacking = abs(hessian).sum(axis=1) - 2 * hessian.diagonal().clip(0)
    lacking, shares = sparse.diags_array(lacking.clip(0) + _ROUND_OFF), np.logspace(-6, 0, 13)
    least = bisect(shares[:-1], False, key=lambda each: is_definite(hessian + each * lacking))
    return hessian + shares[least] * lacking
