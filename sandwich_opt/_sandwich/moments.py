"""A slab's degree-4 relaxation, and the bound that its duals prove.

With u = (w, b) and aᵢ = (xᵢ, 1), the thickness is 2/‖w‖ at the largest ‖w‖² with all (aᵢᵀu)² ≤ 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import Array
from .._modeling.linalg import row_squares
from .._modeling.subproblem import Subproblem
from .geometry import Cloud, Flat

_ENTRIES = 3.5e6  # points × (D + 1)⁴ in one relaxation
_MAX_POINTS = 200


@dataclass(frozen=True, eq=False, repr=False)
class SlabMoments(Subproblem):
    """Products of the entries of u, up to degree 4, become free variables: their moments E.

    Attributes
    ----------
    points
        Rows aᵢ, in coordinates where every feasible u has ‖u‖ ≤ 1.
    length
        The matrix Q for which uᵀQu is ‖w‖², in units of the best value known.
    """

    points: Array
    length: Array

    latex = (
        r"\max_{E}\ E[u^\top Qu] \quad\text{s.t.}\quad E[zz^\top]\succeq0,\ z=(1,uu^\top),\quad "
        r"E[(a_i^\top u)^2]\le1,\quad E[(1-(a_i^\top u)^2)\,uu^\top]\succeq0"
    )

    @cached_property
    def _monomials(self) -> Array:
        """The number of the monomial uᵢuⱼuₖuₗ, in row (i, j) and column (k, l)."""
        m = self.points.shape[1]
        factors = np.sort(np.indices((m,) * 4).reshape(4, -1), axis=0)
        numbers = np.unique(np.ravel_multi_index(tuple(factors), (m,) * 4), return_inverse=True)
        return numbers[1].reshape(m * m, m * m)

    @cached_property
    def _pairs(self) -> Array:
        """An orthonormal basis of the symmetric matrices, each as a row."""
        m = self.points.shape[1]
        basis = np.eye(m * m).reshape(m, m, m * m)
        basis = (basis + basis.swapaxes(0, 1))[np.triu_indices(m)]
        return basis / np.sqrt(row_squares(basis))[:, None]

    def declare(self) -> cp.Problem:
        m, pairs = self.points.shape[1], self._pairs
        second = cp.Variable((m, m), symmetric=True, name="second")
        fourth = cp.Variable(self._monomials.max() + 1, name="fourth")[self._monomials]
        squares = _outer(self.points)
        edge = pairs @ cp.reshape(second, (m * m, 1), order="C")
        constraints = [
            cp.bmat([[np.ones((1, 1)), edge.T], [edge, pairs @ fourth @ pairs.T]]) >> 0,
            squares @ cp.vec(second, order="C") <= 1,
            *(second >> cp.reshape(each @ fourth, (m, m), order="C") for each in squares),
        ]
        return cp.Problem(cp.Minimize(-cp.sum(cp.multiply(self.length, second))), constraints)

    def ceiling(self, duals: Any) -> float:
        """A proved upper bound on uᵀQu, from any ``duals`` whatever.

        Made positive, they give terms that are non-negative wherever u is feasible. Adding those
        to uᵀQu leaves a constant if the duals are exact. What else is left is charged at ‖u‖ = 1.
        """
        m, pairs, squares = self.points.shape[1], self._pairs, _outer(self.points)
        gram, prices, blocks = _psd(duals[0]), np.maximum(duals[1], 0), _psd(np.array(duals[2:]))
        linear = 2 * gram[0, 1:] @ pairs - prices @ squares
        quadratic = self.length + blocks.sum(axis=0) + linear.reshape(m, m)
        quartic = pairs.T @ gram[1:, 1:] @ pairs - squares.T @ blocks.reshape(-1, m * m)
        numbers = self._monomials.ravel()
        quartic = (np.bincount(numbers, quartic.ravel()) / np.bincount(numbers))[self._monomials]
        left = sum(max(np.linalg.eigvalsh(form)[-1], 0) for form in (quadratic, quartic))
        return float(gram[0, 0] + prices.sum() + left) * (1 + 1e-9)


def _outer(rows: Array) -> Array:
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)


def _psd(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return vectors * np.maximum(values, 0)[..., None, :] @ vectors.mT


def moment_relaxation(cloud: Cloud, flat: Flat) -> SlabMoments:
    """For the outermost points, most needed first: any subset gives a bound."""
    n, size = cloud.points.shape
    lifted = np.column_stack([cloud.points, np.ones(n)]) if cloud.free_center else cloud.points
    lengths = np.sqrt(row_squares(lifted.T))
    white, first = np.linalg.qr(lifted / lengths)
    weights, m = np.full(n, 1 / n), lifted.shape[1]
    for _ in range(30):  # towards the smallest ellipsoid round the points
        root = np.linalg.cholesky(white.T * weights @ white).T
        points = np.linalg.solve(root.T, white.T).T  # Σ weights·(aᵀu)² = ‖u‖², so ‖u‖ ≤ 1
        weights = weights * row_squares(points) / m
    errors = cloud.errors(flat)
    to_normal = (np.linalg.inv(root @ first) / lengths[:, None])[:size] * np.sqrt(errors.max())
    order = np.argsort(-row_squares(points) - m * (errors > 0.999 * errors.max()), kind="stable")
    count = int(np.clip(_ENTRIES / m**4, 4 * m, _MAX_POINTS))
    return SlabMoments(points[order[:count]], to_normal.T @ to_normal)
