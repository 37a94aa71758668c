"""Variables on the Stiefel manifold: their tangent space, and the way back from it."""

from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import Array, check_integer
from .._modeling.linalg import orthonormalize


class Orthonormal(cp.Variable):
    """A variable W of shape (D, k) with WᵀW = I, or a unit vector of shape D, for ``Problem``.

    A starting value that is not orthonormal is replaced by the nearest that is. A plain
    ``cvxpy.Problem`` sees an ordinary variable.
    """

    def __init__(self, shape: int | tuple[int, ...], name: str | None = None, **rest: Any) -> None:
        shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if len(shape) not in (1, 2):
            raise ValueError(f"shape must be (D, k) or D, got {shape}.")
        size = check_integer("The number of rows", shape[0], 1)
        for rank in shape[1:]:
            check_integer("The number of columns", rank, 1, size, ", as they are orthonormal")
        super().__init__(tuple(map(int, shape)), name, **rest)


def normals(value: Array) -> Array:
    """N such that a step Δ keeps WᵀW = I to first order when N·vec Δ = 0: sym(WᵀΔ) = 0."""
    basis = value.reshape(len(value), -1)
    first, second = np.triu_indices(basis.shape[1])
    rows, each = np.zeros((len(first), *basis.shape)), np.arange(len(first))
    rows[each, :, second] += basis.T[first]
    rows[each, :, first] += basis.T[second]
    return rows.reshape(len(first), -1)


def retract(value: Array) -> Array:
    """The nearest orthonormal matrix, or one nearby that keeps the exact zeros."""
    basis = value.reshape(len(value), -1)
    support, upper = basis != 0, np.triu_indices(basis.shape[1])
    if not support.all() and basis.size * len(upper[0]) < 1e6:
        found = basis
        for _ in range(8):  # Newton's method on WᵀW = I, within the support
            error = (found.T @ found - np.eye(basis.shape[1]))[upper]
            if np.abs(error).max() < 1e-14:
                return found.reshape(value.shape) * support.reshape(value.shape)
            move = np.linalg.lstsq(normals(found) * support.ravel(), error, 1e-10)[0]
            found = found - support * move.reshape(basis.shape)
    return orthonormalize(basis).reshape(value.shape)
