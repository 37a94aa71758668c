"""Small pieces of linear algebra that several layers use."""

from typing import Any

import numpy as np
import qdldl
from scipy import sparse
from scipy.linalg import svd

from .checks import Array

EPS = float(np.finfo(float).eps)


def dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def row_squares(rows: Any) -> Array:
    if sparse.issparse(rows):
        return rows.multiply(rows).sum(axis=1)
    return np.einsum("...j,...j->...", rows, rows)


def orthonormalize(matrix: Array) -> Array:
    """The nearest matrix with orthonormal columns."""
    try:
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # the fast driver can fail when all singular values are near 1
        left, _, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return left @ right


def complete(basis: Array, size: int) -> Array:
    """``size`` orthonormal columns, the first of which span ``basis``."""
    filler = np.eye(len(basis), size - basis.shape[1])
    return np.linalg.qr(np.hstack([basis, filler]))[0]


def leading_signs(directions: Array) -> Array:
    """Signs that make each column's largest entry positive."""
    largest = directions[np.abs(directions).argmax(axis=0), np.arange(directions.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)


class Factors:
    """A sparse LDLᵀ factorisation with no pivoting. A pivot of zero raises a ``RuntimeError``."""

    def __init__(self, matrix: Any, upper: bool = False) -> None:
        self._solver, self._upper = qdldl.Solver(sparse.csc_matrix(matrix), upper=upper), upper

    def update(self, matrix: Any) -> None:
        """To a matrix of the same pattern, so that the elimination order is kept."""
        self._solver.update(matrix, upper=self._upper)

    @property
    def pivots(self) -> Array:
        return self._solver.factors()[1]

    def solve(self, right: Array) -> Array:
        solve = self._solver.solve
        return solve(right) if right.ndim == 1 else np.apply_along_axis(solve, 0, right)


def definite_factors(matrix: Any) -> Factors | None:
    """The factors if their pivots show the matrix positive definite, and else None."""
    try:
        found = Factors(matrix)
    except RuntimeError:
        return None
    return found if (found.pivots > 0).all() else None


def is_definite(matrix: Any) -> bool:
    if np.iscomplexobj(matrix):
        matrix = sparse.block_array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
    return definite_factors(matrix) is not None
