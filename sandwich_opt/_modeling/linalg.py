"""Small pieces of linear algebra that several layers use."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import svd
from scipy.sparse.linalg import splu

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


def factorised(matrix: Any) -> Any:
    """A sparse LDLᵀ factorisation. It exchanges no rows, since a full one would fill the rest."""
    return splu(sparse.csc_array(matrix), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})


def definite_factors(matrix: Any) -> Any:
    """That factorisation if its pivots show the matrix positive definite, and else None."""
    try:
        found = factorised(matrix)
    except RuntimeError:  # a pivot of zero
        return None
    is_positive = (found.U.diagonal().real > 0).all()
    return found if is_positive and (found.perm_r == found.perm_c).all() else None


def is_definite(matrix: Any) -> bool:
    return definite_factors(matrix) is not None
