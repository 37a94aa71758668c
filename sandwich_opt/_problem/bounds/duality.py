"""The bound that any multipliers prove: the least value of their Lagrangian, which is quadratic.

Inexact multipliers leave it slightly indefinite. So δ times an ellipsoid round the feasible set is
added, and a factorisation confirms that the sum is definite. Round-off is taken off throughout.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from ..._modeling.checks import Array
from ..._modeling.linalg import definite_factors
from .enclosure import ellipsoid
from .forms import ROUND_OFF, Forms, require_room
from .program import Program

#: The relative gap at which an answer is proved, as for a solver's ``OPTIMAL``.
CLOSED = 1e-6
_FIRST = 0.8  # the share of that gap which the first δ may cost
_REPAIRS = 8  # rounds of least squares on the multipliers
_BISECTIONS = 11  # which find δ, among 16 orders of magnitude, to 2%
_DENSE = 0.1  # the share of non-zeros from which a dense factorisation is quicker


@dataclass(frozen=True)
class Goal:
    """The best ``value`` known, and the ``slack`` within which a bound proves it.

    Only points below the ``cutoff``, a little above the value, need to be covered.
    ``check`` raises if time has run out.
    """

    value: float
    slack: float
    check: Callable[[], None]

    @property
    def cutoff(self) -> float:
        return self.value + 1e3 * self.slack

    def is_met(self, bound: float) -> bool:
        return bool(np.isfinite(self.value) and bound >= self.value - self.slack)


class Lagrangian:
    """f + yᵀc. ``units`` are any positive sizes for z; good ones keep the margin small."""

    def __init__(self, program: Program, y: Array, units: Array, goal: Goal) -> None:
        self.goal, width = goal, program.width
        y = np.where(program.equality, y, np.maximum(y, 0))
        curved = program.objective.curved(width) | program.rows.total(y).curved(width)
        is_boxed = np.isfinite(program.lower) & np.isfinite(program.upper)
        y = _repaired(program, y, ~curved & ~is_boxed)
        total = Forms.added([program.objective, program.rows.total(y)])
        self.linear = _least_of_linear(program, total, ~curved & (np.arange(width) > 0))
        parts = total.where(curved[total.second] | (total.second == 0))
        pair = parts, ellipsoid(program, goal.cutoff, units, curved)
        self.enclosure, self.size = pair[1], float(abs(total).at(units)[0])
        errors = np.array([_round_off(each, program, units) for each in pair])
        self.columns = np.array([each.gradient(width) / 2 for each in pair])
        self.columns[:, 0] = 2 * self.columns[:, 0] - errors[:, 0]
        matrices = [each.where(each.first > 0).matrix(width) for each in pair]
        self.blocks = list(_blocks(matrices, errors, np.flatnonzero(curved)))

    def least(self, delta: float) -> tuple[float, bool]:
        """min of the Lagrangian + δ·ellipsoid, and whether a larger δ would give more."""
        if self.linear == -np.inf:
            return -np.inf, False
        self.goal.check()
        column, z = self.columns[0] + delta * self.columns[1], np.zeros(len(self.columns[0]))
        for index, (curvature, enclosure) in self.blocks:
            if (solve := _definite_solver(curvature + delta * enclosure)) is None:
                return -np.inf, True
            z[index] = -solve(column[index])
        value, z[0] = column[0] + column @ z * (1 + ROUND_OFF) + self.linear, 1
        value = float(min(value, self.goal.cutoff)) if np.isfinite(value) else -np.inf
        return value, bool(self.enclosure.at(z)[0] > 0)

    def bound(self) -> float:
        """The best over δ, in which it is concave. The first δ is one that can close the gap."""
        slack = self.goal.slack if np.isfinite(self.goal.slack) else CLOSED * self.size
        delta = _FIRST * slack
        best, is_low = self.least(delta)
        low, high = (delta, 1e16 * delta) if is_low else (1e-8 * delta, delta)
        for _ in range(_BISECTIONS):
            if self.goal.is_met(best):
                break
            delta = np.sqrt(low) * np.sqrt(high)
            value, is_low = self.least(delta)
            best = max(best, value)
            low, high = (delta, high) if is_low else (low, delta)
        return best


def _repaired(program: Program, y: Array, loose: Array) -> Array:
    """The nearest multipliers that leave no slope in the ``loose`` coordinates.

    Those are linear and unbounded, so the least slope would be fatal. Each multiplier moves in
    proportion to its size, which keeps its sign.
    """
    if not loose.any():
        return y
    rows = program.rows.linear(program.width)[:, loose]
    slopes = program.objective.gradient(program.width)[loose]
    for _ in range(_REPAIRS):
        normal = rows.T @ sparse.diags_array(np.abs(y)) @ rows
        diagonal = np.where(normal.diagonal() > 0, ROUND_OFF * normal.diagonal(), 1)
        if (solve := _definite_solver(normal + sparse.diags_array(diagonal))) is None:
            break
        moved = y - np.abs(y) * (rows @ solve(slopes + y @ rows))
        y = moved * (np.where(program.equality, np.abs(moved), moved) > 1e-9 * np.abs(y))
    return y


def _least_of_linear(program: Program, total: Forms, linear: Array) -> float:
    """Over the bounds. With no bound to meet, a slope may only be round-off."""
    slopes, sizes = total.gradient(program.width), abs(total).gradient(program.width)
    edges = np.where(slopes > 0, program.lower, program.upper)
    used = linear & (np.isfinite(edges) | (np.abs(slopes) > ROUND_OFF * sizes))
    terms = slopes[used] * edges[used] - ROUND_OFF * sizes[used] * np.abs(edges[used])
    return float(terms.sum())


def _round_off(forms: Forms, program: Program, units: Array) -> Array:
    """A diagonal that outweighs any round-off in the form's matrix (Gershgorin).

    The value at the centre was a sum of terms that grow with the centre's distance from 0.
    """
    i, j = forms.first, forms.second
    sizes = np.abs(forms.weights)
    terms = sizes * units[i] * units[j] / 2
    radii = np.append(1, np.abs(program.origin[1:]))
    errors = (np.bincount(i, terms, len(units)) + np.bincount(j, terms, len(units))) / units**2
    errors[0] += sizes @ (radii[i] * radii[j])
    return ROUND_OFF * errors


def _blocks(matrices: list[Any], errors: Array, index: Array) -> Iterator[tuple[Array, list[Any]]]:
    """Independent parts of the coordinates, each with its matrices less their ``errors``.

    Copies of one part, as in S ⊗ I, are the columns of its index, and share one factorisation.
    """
    pattern = abs(matrices[0]) + abs(matrices[1])
    labels = csgraph.connected_components(pattern, connection="strong")[1][index]
    sizes = np.bincount(labels)[labels]
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        group = index[members[np.argsort(labels[members], kind="stable")]]
        parts, margins = [each[group][:, group] for each in matrices], errors[:, group]
        if all(_is_repeated(*pair, size) for pair in zip(parts, margins, strict=True)):
            group, parts = group.reshape(-1, size).T, [each[:size, :size] for each in parts]
            margins = errors[:, group].max(axis=2)
        yield group, [p - sparse.diags_array(m) for p, m in zip(parts, margins, strict=True)]


def _is_repeated(matrix: Any, errors: Array, size: int) -> bool:
    copies = sparse.kron(sparse.eye_array(len(errors) // size), matrix[:size, :size], "csr")
    return bool((abs(matrix - copies).sum(axis=1) <= errors / 10).all())


def _definite_solver(matrix: Any) -> Callable[[Array], Array] | None:
    """A solver of its systems, if the matrix is positive definite."""
    order = matrix.shape[0]
    if not (np.isfinite(matrix.data).all() and (matrix.diagonal() > 0).all()):
        return None
    if matrix.nnz < _DENSE * order**2:
        require_room(_envelope(sparse.csr_array(matrix)))
        return None if (found := definite_factors(matrix)) is None else found.solve
    try:
        factor = linalg.cho_factor(matrix.toarray())
    except linalg.LinAlgError:  # a pivot that is not positive
        return None
    return lambda right: linalg.cho_solve(factor, right, check_finite=False)


def _envelope(matrix: Any) -> int:
    """Entries of the factor in a banded order, which the order that is used seldom passes."""
    places = np.argsort(csgraph.reverse_cuthill_mckee(matrix, True))
    return int((places - np.minimum.reduceat(places[matrix.indices], matrix.indptr[:-1])).sum())
