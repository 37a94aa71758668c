"""The four named regularisers: each in CVXPY, with the closed forms that large problems need.

Three of them are the sum of some magnitudes (of entries, rows or singular values), so their
proximal maps and projections all soft-threshold those magnitudes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from .checks import Array

Split = tuple[Array, Callable[[Array], Array]]


def _entries(matrix: Array) -> Split:
    return np.abs(matrix), lambda sizes: np.sign(matrix) * sizes


def _rows(matrix: Array) -> Split:
    norms = np.linalg.norm(matrix, axis=1, keepdims=True)
    return norms, lambda sizes: matrix * (sizes / np.where(norms > 0, norms, 1))


def _singular_values(matrix: Array) -> Split:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return values, lambda sizes: (left * sizes) @ right


@dataclass(frozen=True)
class Norm:
    """Λ(P) = the sum of the magnitudes that ``split`` finds in P."""

    declare: Callable[[cp.Expression], cp.Expression]
    split: Callable[[Array], Split]

    def value(self, matrix: Array) -> float:
        return float(self.split(matrix)[0].sum())

    def shrink(self, matrix: Array, strength: float) -> Array:
        """argmin ½‖P − matrix‖² + strength·Λ(P)."""
        sizes, rebuild = self.split(matrix)
        return rebuild(np.maximum(sizes - strength, 0))

    def project(self, matrix: Array, limit: float) -> Array:
        """The nearest P with Λ(P) ≤ limit."""
        sizes, rebuild = self.split(matrix)
        if sizes.sum() <= limit:
            return matrix
        ordered = np.sort(sizes, axis=None)[::-1]
        threshold = np.max((np.cumsum(ordered) - limit) / np.arange(1, ordered.size + 1))
        return rebuild(np.maximum(sizes - threshold, 0))

    def least(self, normal: Array, level: float) -> float:
        """min Λ(P) subject to ⟨P, normal⟩ = level: the level over the dual norm."""
        return level / float(self.split(normal)[0].max())


class SquaredFrobenius:
    """Λ(P) = ‖P‖², with the methods of ``Norm``."""

    def declare(self, matrix: cp.Expression) -> cp.Expression:
        return cp.sum_squares(matrix)

    def value(self, matrix: Array) -> float:
        return float(np.vdot(matrix, matrix))

    def shrink(self, matrix: Array, strength: float) -> Array:
        return matrix / (1 + 2 * strength)

    def project(self, matrix: Array, limit: float) -> Array:
        size = self.value(matrix)
        return matrix if size <= limit else matrix * np.sqrt(limit / size)

    def least(self, normal: Array, level: float) -> float:
        return level**2 / self.value(normal)


REGULARIZERS: dict[str, Norm | SquaredFrobenius] = {
    "frobenius": SquaredFrobenius(),
    "l1": Norm(lambda matrix: cp.sum(cp.abs(matrix)), _entries),
    "l21": Norm(lambda matrix: cp.sum(cp.norm(matrix, 2, axis=1)), _rows),
    "nuclear": Norm(cp.normNuc, _singular_values),
}
