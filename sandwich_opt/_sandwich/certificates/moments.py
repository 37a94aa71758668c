"""Degree-4 relaxations, and the bound that their duals prove.

With u = (w, b) and aᵢ = (xᵢ, 1), a slab's thickness is 2/‖w‖ at the largest ‖w‖² for which all
(aᵢᵀu)² ≤ 1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.linalg import row_squares
from ..._modeling.subproblem import Subproblem
from ..data.geometry import Cloud, Flat
from .ascent import best_weights

_ENTRIES = 3.5e6  # points × (D + 1)⁴ in one relaxation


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

    @property
    def normals(self) -> int:
        """D − k, which also bounds the trace of N = uuᵀ."""
        return 1

    def _sorted(self, factors: Array) -> Array:
        """One order for all the indices (i, j, k, l) that give the same monomial."""
        return np.sort(factors, axis=0)

    @cached_property
    def _monomials(self) -> Array:
        """The number of the monomial NᵢⱼNₖₗ, in row (i, j) and column (k, l)."""
        m = self.points.shape[1]
        factors = self._sorted(np.indices((m,) * 4).reshape(4, -1))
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
            *self._products(second, fourth),
        ]
        return cp.Problem(cp.Minimize(-cp.sum(cp.multiply(self.length, second))), constraints)

    def _products(self, second: Any, fourth: Any) -> list[Any]:
        return [slack >> 0 for slack in self._slacks(second, fourth)]

    def _slacks(self, second: Any, fourth: Any) -> list[Any]:
        """E[(1 − aᵢᵀNaᵢ)N] for each point."""
        return [second - cp.reshape(a @ fourth, second.shape, "C") for a in _outer(self.points)]

    def _multipliers(self, duals: Any) -> tuple[Array, Any]:
        """Each slack's multiplier, and any further form in N that vanishes where N is feasible."""
        return _psd(np.array(duals)), 0.0

    def ceiling(self, duals: Any) -> float:
        """A proved upper bound on ⟨Q, N⟩, from any ``duals`` whatever.

        Made positive, they give terms that are non-negative wherever N is feasible. Adding those
        to ⟨Q, N⟩ gives a quadratic, which is then maximised over a ball that holds every such N.
        """
        m, pairs, squares = self.points.shape[1], self._pairs, _outer(self.points)
        gram, multipliers = _psd(duals[0])[1:, 1:], np.maximum(duals[1], 0)
        blocks, zero = self._multipliers(duals[2:])
        quadratic = self.length + blocks.sum(axis=0) - (multipliers @ squares).reshape(m, m)
        quartic = pairs.T @ gram @ pairs - squares.T @ blocks.reshape(-1, m * m) + zero
        numbers = self._monomials.ravel()
        quartic = (np.bincount(numbers, quartic.ravel()) / np.bincount(numbers))[self._monomials]
        # The maximum is at most the Lagrangian's, for any multiplier μ above the curvatures.
        curvatures, axes = np.linalg.eigh(pairs @ quartic @ pairs.T - gram)
        gradient, least = pairs @ quadratic.ravel() @ axes, max(curvatures[-1], 0)
        mu = least + np.geomspace(1e-12, 10, 2000) * (np.abs(curvatures).max() + 1e-9)
        left = mu * self.normals**2 + np.sum(gradient**2 / (mu[:, None] - curvatures), axis=1) / 4
        return float(multipliers.sum() + left.min()) * (1 + 1e-9)


@dataclass(frozen=True, eq=False, repr=False)
class SandwichMoments(SlabMoments):
    """The same for a flat of any dimension, with D − k normals U and N = UUᵀ in place of uuᵀ.

    Attributes
    ----------
    to_normal
        The matrix G for which GNGᵀ is s times a projector, where s = ⟨Q, N⟩/(D − k) and Q = GᵀG.
    rank
        k.
    """

    to_normal: Array
    rank: int

    latex = (
        r"\max_{E}\ E\langle Q,N\rangle \quad\text{s.t.}\quad E[zz^\top]\succeq0,\ z=(1,N),\quad "
        r"E[NQN]=E[sN],\quad E[a_i^\top Na_i]\le1,\quad E[(1-a_i^\top Na_i)\,N]\succeq0,\quad "
        r"E[(1-a_i^\top Na_i)(sI-GNG^\top)]\succeq0"
    )

    @property
    def normals(self) -> int:
        return len(self.to_normal) - self.rank

    def _sorted(self, factors: Array) -> Array:
        first, last = np.sort(factors[:2], axis=0), np.sort(factors[2:], axis=0)
        swap = (first[0] > last[0]) | ((first[0] == last[0]) & (first[1] > last[1]))
        return np.where(swap, np.vstack([last, first]), np.vstack([first, last]))

    def _products(self, second: Any, fourth: Any) -> list[Any]:
        (size, m), G = self.to_normal.shape, self.to_normal
        share, half = self.length.ravel() / self.normals, np.triu_indices(m)
        crossed = np.arange(m**4).reshape((m,) * 4).transpose(1, 2, 0, 3).reshape(m * m, m * m)
        given = self._slacks(second, fourth)  # as variables they keep the rows of the cones short
        slacks = [cp.Variable((m, m), f"slack{i}", symmetric=True) for i in range(len(given))]
        return [
            self.length.ravel() @ cp.vec(fourth, "C")[crossed] == share @ fourth,
            *(each >> 0 for each in slacks),
            *(share @ cp.vec(each, "C") * np.eye(size) >> G @ each @ G.T for each in slacks),
            *(each[half] == value[half] for each, value in zip(slacks, given, strict=True)),
        ]

    def _multipliers(self, duals: Any) -> tuple[Array, Any]:
        n, G, share = len(self.points), self.to_normal, self.length / self.normals
        free = duals[0].reshape(self.length.shape)
        lower, upper = _psd(np.array(duals[1 : n + 1])), _psd(np.array(duals[n + 1 : 2 * n + 1]))
        squared = np.einsum("il,jk->ijkl", free, self.length).reshape(share.size, -1)
        zero = np.outer(share, free) - squared  # ⟨free, sN − NQN⟩
        return lower + np.trace(upper, 0, 1, 2)[:, None, None] * share - G.T @ upper @ G, zero


def _outer(rows: Array) -> Array:
    return (rows[:, :, None] * rows[:, None]).reshape(len(rows), -1)


def _psd(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return vectors * np.maximum(values, 0)[..., None, :] @ vectors.mT


def moment_relaxation(cloud: Cloud, flat: Flat) -> SlabMoments:
    """For the points that matter most, the most needed first: any subset gives a bound."""
    white, spread, _ = np.linalg.svd(cloud.points - cloud.points[0] * cloud.free_center, False)
    size = max(int(np.sum(spread > cloud.resolution * len(white) ** 0.5)), cloud.rank + 1)
    n, normals = len(white), size - cloud.rank  # a shadow on the points' span is no thicker
    lifted = np.column_stack([white[:, :size], np.ones((n, int(cloud.free_center)))])
    weights, m = np.full(n, 1 / n), lifted.shape[1]
    for _ in range(30):  # towards the smallest ellipsoid round the points
        root = np.linalg.cholesky(normals * lifted.T * weights @ lifted).T
        # Σ weights·aᵀNa = tr N/normals, so that is at most 1.
        points = np.linalg.solve(root.T, lifted.T).T
        lengths = normals * row_squares(points) / m
        weights = weights * lengths
    errors = cloud.errors(flat) / cloud.objective(flat)
    G = np.linalg.inv(root)[:size] / spread[:size, None] * np.sqrt(cloud.objective(flat))
    if normals == 1:
        order = np.argsort(-lengths - (errors > 0.999), kind="stable")
        return SlabMoments(points[order[: int(np.clip(_ENTRIES / m**4, 4 * m, 200))]], G.T @ G)
    *_, alpha = best_weights(cloud, flat)
    order = np.argsort(-errors - np.sqrt(alpha / alpha.max()))
    rows = order[: int(np.clip(_ENTRIES / 3 / m**4, 3 * m, 60))]
    return SandwichMoments(points[rows], G.T @ G, G, cloud.rank)
