"""Smooth atoms of square matrices: traces of functions, determinants, inverses, exponentials."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import expm

from ..._modeling.checks import Array
from ..._modeling.linalg import EPS
from .adjoints import Adjoint, require_room
from .nodes import Bend, Node
from .smooth import (
    Atom,
    Cone,
    Curve,
    Function,
    Multilinear,
    block_hessian,
    differenced,
    products_of_the_others,
)


def eigen(matrices: Array) -> tuple[Array, Array]:
    """Of the symmetric part. A matrix that is not finite has eigenvalues of NaN."""
    finite: Any = np.isfinite(matrices).all(axis=(1, 2))
    values, vectors = np.linalg.eigh(np.where(finite[:, None, None], matrices + matrices.mT, 0) / 2)
    return np.where(finite[:, None], values, np.nan), vectors


def is_definite(matrices: Array) -> Array:
    """By more than round-off, in whatever units: each is judged with a diagonal of ones."""
    with np.errstate(all="ignore"):
        roots = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        least = eigen(matrices / roots[:, None] / roots[..., None])[0][:, 0]
    return least > 10 * matrices.shape[1] * EPS


def where_valid(function: Curve, matrices: Array, valid: Any) -> Array:
    """The ``function`` of the ``valid`` matrices in a stack, and NaN for the others."""
    found = function(np.where(valid[:, None, None], matrices, np.eye(matrices.shape[1])))
    return np.where(valid, found.T, np.nan).T


def _definite_eigen(matrices: Array) -> tuple[Array, Array]:
    """From the Cholesky factor, which keeps small eigenvalues accurate. NaN unless definite."""
    valid = is_definite(matrices)
    safe = np.where(valid[:, None, None], matrices + matrices.mT, np.eye(matrices.shape[1])) / 2
    vectors, roots, _ = np.linalg.svd(np.linalg.cholesky(safe))
    return np.where(valid[:, None], roots**2, np.nan), vectors


def each_matrix(rows: Any, atom: Callable[..., Any], *settings: Any) -> Any:
    return cp.hstack([atom(matrix, *settings) for matrix in rows])


def each_symmetric(rows: Any, atom: Callable[..., Any], *settings: Any) -> Any:
    return each_matrix([cp.symmetric_wrap((m + m.T) / 2) for m in rows], atom, *settings)


class TraceFunction(Atom):
    """Σ f(λ) over the eigenvalues of each positive definite matrix, such as log det."""

    def __init__(self, function: Function, arg: Node, cone: Cone | None = None) -> None:
        super().__init__(arg, 2)
        self.function, self.curvature, self.cone = function, function.curvature, cone

    def of(self, rows: Array) -> Array:
        return self.function.value(_definite_eigen(rows)[0]).sum(axis=1)

    def gradient(self, rows: Array) -> Array:
        values, vectors = _definite_eigen(rows)
        return vectors * self.function.slope(values)[:, None] @ vectors.mT

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        """In the eigenvectors' basis it is diagonal: the divided differences of f′."""
        require_room(len(entries) * self.width**2)
        values, vectors = _definite_eigen(self.rows(at)[entries])
        a, b = values[:, :, None], values[:, None]
        differences = (self.function.slope(a) - self.function.slope(b)) / (a - b)
        differences = np.where(np.isclose(a, b, 1e-6, 0), self.function.second(a), differences)
        pairs = np.einsum("nia,njb->nijab", vectors, vectors)
        pairs = (pairs + pairs.swapaxes(1, 2)).reshape(-1, self.width, self.width) / 2
        diagonal = (weights[:, None, None] * differences).reshape(-1, 1, self.width)
        blocks = pairs * diagonal @ pairs.mT
        yield block_hessian(self.args[0], self.sources(entries), blocks)


class Determinant(Multilinear):
    def __init__(self, arg: Node) -> None:
        super().__init__(arg, 2)
        self.degree = arg.shape[-1] * arg.degree

    def of(self, rows: Array) -> Array:
        return np.linalg.det(rows)

    def gradient(self, rows: Array) -> Array:
        """The cofactors, from A = USVᵀ, so that A may be singular."""
        left, values, right = np.linalg.svd(np.nan_to_num(rows, posinf=0, neginf=0))
        signs = np.linalg.det(left @ right)[:, None]
        return left * (signs * products_of_the_others(values))[:, None] @ right


class MatrixFunction(Node):
    """A function ``of`` each square matrix in a stack, whose value is a matrix too."""

    def __init__(self, arg: Node) -> None:
        super().__init__(arg.shape, arg)
        self._width = arg.shape[1] ** 2

    def of(self, matrices: Array) -> Array:
        raise NotImplementedError

    def backward(self, matrices: Array, values: Array, adjoint: Array) -> Array:
        """The adjoint of the ``matrices``, given that of the function's ``values`` at them."""
        raise NotImplementedError

    def value(self, at: Any) -> Array:
        return self.of(at[self.args[0]])

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return self.backward(at[self.args[0]], at[self], adjoint)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        count, order, _ = self.shape
        which, entry = np.divmod(adjoint.entries, self._width)
        groups, group = np.unique(adjoint.rows * count + which, return_inverse=True)
        require_room(len(groups) * self._width)
        stack = Adjoint(group, entry, adjoint.weights).matrix(len(groups), self._width, dense=True)
        rows, met = np.divmod(groups, count)
        matrices, values = at[self.args[0]][met], at[self][met]
        partials = self.backward(matrices, values, stack.reshape(-1, order, order))
        sources = met[:, None] * self._width + np.arange(self._width)
        return Adjoint(rows, groups, np.ones(len(groups))).through(sources, partials)

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        adjoint = np.bincount(entries, weights, self.size).reshape(self.shape)
        yield self._second(at, adjoint, np.arange(self.size).reshape(-1, self._width))

    def _second(self, at: Any, adjoint: Array, sources: Array) -> Bend:
        arg = self.args[0]
        return differenced(arg, sources, lambda u: self.backward(u, self.of(u), adjoint), at[arg])

    def sparsity(self, counts: list[float]) -> float:
        return counts[0] * self._width


class Inverse(MatrixFunction):
    """NaN for a singular matrix and, if ``definite``, for any that is not positive definite."""

    def __init__(self, arg: Node, definite: bool) -> None:
        super().__init__(arg)
        self.definite = definite

    def of(self, matrices: Array) -> Array:
        valid = is_definite(matrices) if self.definite else _is_regular(matrices)
        return where_valid(np.linalg.inv, matrices, valid)

    def backward(self, matrices: Array, values: Array, adjoint: Array) -> Array:
        return -values.mT @ adjoint @ values.mT

    def _second(self, at: Any, adjoint: Array, sources: Array) -> Bend:
        require_room(self.size * self._width)
        slopes = self.vjp(at, adjoint, 0)
        return block_hessian(
            self.args[0], sources, np.einsum("nil,njk->nijkl", -2 * slopes, at[self])
        )


def _is_regular(matrices: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.isfinite(np.linalg.slogdet(matrices)[1])


class Exponential(MatrixFunction):
    def of(self, matrices: Array) -> Array:
        return where_valid(expm, matrices, np.isfinite(matrices).all(axis=(1, 2)))

    def backward(self, matrices: Array, values: Array, adjoint: Array) -> Array:
        """The Fréchet derivative at Aᵀ along G is a corner of exp([[Aᵀ, G], [0, Aᵀ]])."""
        order, size = self.shape[1], np.abs(adjoint).max() or 1.0  # a large G would cost digits
        doubled = np.block([[matrices.mT, adjoint / size], [0 * matrices, matrices.mT]])
        return size * self.of(doubled)[:, :order, order:]


class LogAbsDeterminant(Atom):
    def __init__(self, arg: Node) -> None:
        super().__init__(arg, 2)

    def of(self, rows: Array) -> Array:
        return np.linalg.slogdet(rows)[1]

    def gradient(self, rows: Array) -> Array:
        return where_valid(np.linalg.inv, rows, _is_regular(rows)).mT

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        """−tr(A⁻¹ δA A⁻¹ δA)."""
        require_room(len(entries) * self.width**2)
        slopes = self.slopes(at, entries)
        blocks = np.einsum("n,nil,nkj->nijkl", -weights, slopes, slopes)
        yield block_hessian(self.args[0], self.sources(entries), blocks)
