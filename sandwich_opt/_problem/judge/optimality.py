"""Whether a point of a convex problem is its optimum, and the bound that its multipliers prove.

Multipliers leave a residual r in the Lagrangian's gradient. It is harmless if the curvature, or a
change that the multipliers can bear, would cancel it. Newton's decrement measures just that, and
no change of variables alters it.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve

from ..._modeling.checks import Array
from ..._modeling.linalg import Factors, dense
from ..._solvers.conic import ConicForm
from ..graph.adjoints import Adjoint
from ..graph.derivatives import row_lengths, scaled, stacked, sweep
from ..graph.kinks import Kink
from ..step.curvature import unit_rows
from .examination import Examination

_ROUND_OFF = 1e-14  # of a sum, beside its terms
_RIDGE = 1e-11  # on the preconditioner, beside its diagonal
_DENSE = 3000  # variables up to which a preconditioner that would fill is factorised as dense
_ITERATIONS = 25  # of conjugate gradients, which win back what that ridge hides
_CURVED = 1e-4  # the relative change that a multiplier on a curved edge of its cone can bear
_PASSES = 6  # of bound propagation


def is_harmless(residual: Array, hessian: Any, rows: Any, noise: Array) -> bool:
    """Whether rᵀB⁻¹r ≤ 1, where B = ``hessian`` + ``rows``ᵀ``rows`` + diag(``noise``²).

    Products with B keep the rows apart, since forming it would square their condition number.
    """
    hessian, rows = sparse.csc_array(hessian), sparse.csr_array(rows)
    noise = np.sqrt(noise**2 + 1e-16 * np.abs(hessian.diagonal()))
    lengths = np.sqrt(np.abs(hessian.diagonal()) + row_lengths(rows.T) ** 2 + noise**2)
    if not np.isfinite(lengths).all() or residual[lengths == 0].any():
        return False
    scale = 1 / np.where(lengths, lengths, 1)
    hessian, rows = scaled(hessian, scale, scale), scaled(rows, None, scale)
    residual, noise = residual * scale, noise * scale
    solve = _preconditioner(hessian, rows)
    decrement, direction, before = 0.0, 0 * residual, np.inf
    for _ in range(_ITERATIONS):
        preconditioned = solve(residual)
        product = residual @ preconditioned
        direction = preconditioned + product / before * direction
        images, bent = rows @ direction, hessian @ direction + noise**2 * direction
        curvature = images @ images + direction @ bent
        if not (product > 0 and curvature > 0):
            break
        length, before = (residual @ direction) / curvature, product
        decrement += length**2 * curvature
        if decrement > 1:
            return False
        residual = residual - length * (images @ rows + bent)
    return True


def _preconditioner(hessian: Any, rows: Any) -> Any:
    """A solver for B and a ridge. One full row would fill B, but not the augmented system."""
    (height, size), ridge = rows.shape, _RIDGE * sparse.eye_array(rows.shape[1])
    if size <= _DENSE and size**2 <= 20 * (rows.nnz + hessian.nnz):
        full = rows.toarray() if 10 * rows.nnz > height * size else rows
        return partial(lu_solve, lu_factor(dense(full.T @ full + (hessian + ridge))))
    system = sparse.block_array([[hessian + ridge, rows.T], [rows, -sparse.eye_array(height)]])
    solve = Factors(system).solve
    return lambda right: solve(np.append(right, np.zeros(height)))[:size]


def is_optimal(exam: Examination) -> bool:
    """For a stationary point, whose multipliers are those of the formula's rows and kinks."""
    found, at, y = exam.derivatives, exam.at, exam.multipliers.rows
    if found is None:
        return False
    formula, adjoints, level = exam.formula, at.adjoints(y), exam.level
    slack = np.where(formula.equality, level / np.maximum(exam.scaling.sizes, 1e-300), 0)
    maps: list[tuple[Any, Array]] = [(formula.rows, np.abs(y) + slack * (exam.scaling.sizes > 0))]
    for node in (each for each in adjoints if isinstance(each, Kink)):
        maps.append((node.args[0], _CURVED * np.abs(adjoints[node]).repeat(node.width)))
    outputs, count = [], 0
    for mapped, changes in maps:
        picked = Adjoint.picking(np.flatnonzero(changes), count)
        outputs.append((mapped, picked.through(picked.entries, changes[picked.entries])))
        count += len(picked)
    rows = sweep(at, outputs).matrix(count, formula.size)
    is_held = exam.held | (exam.room == 0)
    held = np.flatnonzero(is_held)
    pressures = (np.abs(exam.gradient) + exam.held * level / exam.units)[held]
    rows = stacked([rows, scaled(unit_rows(held, rows), pressures)])
    noise = _ROUND_OFF * np.abs(found.gradient)
    return is_harmless(exam.gradient * ~is_held, 2 * exam.negligible * found.hessian, rows, noise)


def box_bound(exam: Examination) -> float:
    """The least of the Lagrangian's tangent plane, within the variables' bounds."""
    sloped, formula = exam.gradient != 0, exam.formula
    if not np.isfinite(formula.upper - formula.lower).all():
        return -np.inf
    fall = np.abs(exam.gradient[sloped]) @ exam.room[sloped]
    terms = np.abs(exam.at.gradient()) + exam.scaling.curvatures / exam.units
    noise = _ROUND_OFF * (abs(exam.point.objective) + terms @ (formula.upper - formula.lower))
    return exam.point.objective - exam.residuals.gap - fall - noise - exam.noise


def is_conic_optimal(form: ConicForm, objective: float, negligible: float) -> bool:
    """For the solver's own multipliers. ``objective`` is the formula's, at the point."""
    y, slacks = form.y, form.b - form.A @ form.x
    terms = abs(form.A) @ np.abs(form.x) + np.abs(form.b)
    gap = abs(objective - form.lagrangian)
    if not gap <= negligible + _ROUND_OFF * np.abs(y) @ terms:
        return False
    # A multiplier may fall to zero; an equality's is free, but for the price of its residual.
    changes = np.abs(y)
    equal, curved = slice(form.equalities), slice(len(y) - form.cones.sum(), None)
    free = negligible / (np.abs(slacks) + _CURVED * terms + (terms == 0))
    changes[equal] += free[equal]
    if len(form.cones):
        sizes, depths = (_cone_lengths(each[curved], form.cones) for each in (y, slacks))
        changes[curved] = np.fmin(sizes, _CURVED * sizes + negligible / depths).repeat(form.cones)
    noise = _ROUND_OFF * form.gradient_terms
    return is_harmless(form.residual, 2 * negligible * form.P, scaled(form.A, changes), noise)


def _cone_lengths(values: Array, cones: Array) -> Array:
    return np.sqrt(np.add.reduceat(values**2, cones.cumsum() - cones))


def conic_bound(form: ConicForm, level: float) -> float:
    """The least of the Lagrangian within limits that every point below the ``level`` has."""
    lower, upper = _limits(form, level)
    errors, residual = _ROUND_OFF * form.gradient_terms, form.residual
    is_diagonal = sparse.triu(form.P, 1).count_nonzero() == 0
    curvatures = form.P.diagonal() * is_diagonal  # else its tangent plane lies below it
    falls = []
    for slope, room in ((errors + residual, form.x - lower), (errors - residual, upper - form.x)):
        linear = np.where(slope > 0, slope * np.maximum(room, 0), 0)
        falls.append(np.fmin(linear, slope.clip(0) ** 2 / (2 * curvatures)))
    constants = np.abs(form.y) @ np.abs(form.b) + abs(form.offset)
    noise = errors @ np.abs(form.x) + _ROUND_OFF * constants
    return float(min(form.lagrangian - np.maximum(*falls).sum() - noise, level))


def _limits(form: ConicForm, level: float) -> tuple[Array, Array]:
    """By bound propagation: each term of a row is at most what the least of the others leave."""
    matrix, limits = form.linear_rows()
    matrix = sparse.vstack([matrix, sparse.csr_array(form.c[None])]).tocoo()  # as P ⪰ 0
    matrix.eliminate_zeros()
    limits = np.append(limits, level - form.offset)
    (rows, columns), weights, rises = matrix.coords, matrix.data, matrix.data > 0
    lower, upper = np.full(len(form.x), -np.inf), np.full(len(form.x), np.inf)
    for _ in range(_PASSES):
        known = np.isfinite([lower, upper]).sum()
        least = weights * np.where(rises, lower[columns], upper[columns])
        is_open = np.isinf(least)
        least[is_open] = 0
        errors = _ROUND_OFF * (np.bincount(rows, np.abs(least), len(limits)) + np.abs(limits))
        room = limits + errors - np.bincount(rows, least, len(limits))
        edges = (room[rows] + least) / weights
        is_found = np.bincount(rows, is_open)[rows] == is_open
        np.minimum.at(upper, columns[is_found & rises], edges[is_found & rises])
        np.maximum.at(lower, columns[is_found & ~rises], edges[is_found & ~rises])
        if np.isfinite([lower, upper]).sum() in (known, 2 * len(lower)):
            break
    return lower, upper
