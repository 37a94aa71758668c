"""The bound from the multipliers of the answer itself, for a quadratic formula."""

import numpy as np
from scipy.optimize import lsq_linear
from scipy.sparse.linalg import lsmr

from ..._modeling.checks import Array
from ..graph.derivatives import row_lengths, scaled
from ..graph.formula import Formula
from .duality import Goal, Lagrangian
from .enclosure import tightened
from .forms import Forms, require_room
from .program import Program

_ACTIVE = 1e-5  # a row is active if a move of this many units reaches its edge
_EXACT = 100_000  # entries of a Jacobian up to which the multipliers' signs are imposed


def from_multipliers(formula: Formula, program: Program, units: Array, goal: Goal) -> float:
    """``program`` is centred on the answer."""
    if not formula.variables.on_manifold.all():
        program = tightened(program, goal.cutoff) or program
    has_lower, has_upper = np.isfinite([program.lower, program.upper]) & (np.arange(len(units)) > 0)
    below, above = program.edges()
    sides = Forms.affine(below[has_lower & ~has_upper]), Forms.affine(above[has_upper & ~has_lower])
    # The product of a coordinate's two bounds says the same as they do, and adds curvature.
    program = program.joined(Forms.stacked([program.boxes(has_lower & has_upper), *sides]))
    y = _stationary(program, units)
    if _acts_on_columns(formula, program.objective):
        program, y = _with_projectors(formula, program, y)
    return Lagrangian(program, y, units, goal).bound()


def _acts_on_columns(formula: Formula, objective: Forms) -> bool:
    """Whether each product of two frames' entries is within one column, as in tr WᵀCW."""
    columns = np.full(1 + formula.size, -1)
    for manifold, index in formula.variables.manifolds:
        columns[1 + index] = np.arange(manifold.frame[1]) if manifold.frame[1] > 1 else -1
    first, second = columns[objective.first], columns[objective.second]
    within = (first >= 0) & (second >= 0) & (objective.first != objective.second)
    return bool(within.any() and (first == second)[within].all())


def _stationary(program: Program, units: Array) -> Array:
    """The multipliers of the active rows that leave the least gradient."""
    rows = scaled(program.rows.linear(program.width), None, units)
    values, rows = rows[:, [0]].toarray().ravel(), rows[:, 1:]
    lengths, y = row_lengths(rows), np.zeros(len(values))
    active = (program.equality | (values >= -_ACTIVE * lengths)) & (lengths > 0)
    gradient = (program.objective.gradient(program.width) * units)[1:]
    if not (active.any() and (size := np.abs(gradient).max())):
        return y
    normals, is_free = scaled(rows[active], 1 / lengths[active]).T, program.equality[active]
    if np.prod(normals.shape) <= _EXACT and not is_free.all():
        signs = np.where(is_free, -np.inf, 0), np.inf
        found = lsq_linear(normals.toarray(), -gradient / size, signs, "bvls").x
    else:
        found = lsmr(normals, -gradient / size, atol=1e-14, btol=1e-14, maxiter=1000)[0]
    y[active] = found * size / lengths[active]
    return y


def _with_projectors(formula: Formula, program: Program, y: Array) -> tuple[Program, Array]:
    """The same gradient from the redundant WWᵀ ⪯ I (Anstreicher and Wolkowicz).

    With Λ the multiplier of WᵀW = I and μ its least eigenvalue, μI takes its place, and that of
    WWᵀ ⪯ I is Z = W(Λ − μI)Wᵀ.
    """
    y = y.copy()
    parts, frames = [], formula.variables.manifolds
    ends = formula.rows.ends[-len(frames) - 1 :]
    for (manifold, index), start, end in zip(frames, ends, ends[1:], strict=False):
        height, k = manifold.frame
        if k == 1:
            continue
        require_room(index.size * height)
        halves = np.zeros((len(index), k, k))
        i, j = np.triu_indices(k)
        halves[:, i, j] = y[start:end].reshape(len(index), -1) / 2
        values, vectors = np.linalg.eigh(halves + halves.mT)
        y[start:end] = (values[:, :1] * (i == j)).ravel()
        root = program.centre[index] @ vectors * np.sqrt(values - values[:, :1])[:, None]
        Z = root @ root.mT
        a, b = np.triu_indices(height)
        # ⟨Z, WWᵀ − I⟩ about the answer.
        first, second, own = (1 + each.ravel() for each in (index[:, a], index[:, b], index))
        weights, slopes = (2 - (a == b)) * Z[:, a, b], 2 * Z @ program.centre[index]
        parts.append(Forms(1, 0 * first, first, second, weights.repeat(k)))
        parts.append(Forms(1, 0 * own, 0 * own, own, slopes.ravel()))
        parts.append(Forms.affine([[np.sum(slopes * program.centre[index]) / 2 - np.sum(root**2)]]))
    return program.joined(Forms.added(parts)), np.append(y, 1)
