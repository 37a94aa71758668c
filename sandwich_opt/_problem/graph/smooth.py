"""The smooth atoms: for each, its value, its two derivatives, and its conic form if it has one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special
from scipy.linalg import expm

from ..._modeling.checks import Array
from ..._modeling.linalg import EPS
from ..._modeling.losses import softplus
from .adjoints import Adjoint, require_room
from .nodes import AFFINE, CONCAVE, CONVEX, Bend, Node

Curve = Callable[[Array], Any]
_TINY = 1e-30  # stands for the edge of a domain, where a slope can be infinite
_DIFFERENCE = 1e-6  # the relative step of a difference quotient


@dataclass(frozen=True)
class Cone:
    """How a step declares an atom: ``function``(rows, *``settings``), of the given ``kind``.

    The atom is homogeneous of this ``degree``, if it has one, so its argument can be rescaled.
    """

    kind: str
    function: Callable[..., Any]
    settings: tuple[Any, ...] = ()
    degree: float | None = None


@dataclass(frozen=True)
class Function:
    """f, f′ and f″. ``monotony`` is 1 if it increases; "sign" if it does so for u ≥ 0."""

    value: Curve
    slope: Curve
    second: Curve
    curvature: int = AFFINE
    monotony: Any = 0
    cone: Cone | None = None
    nonneg: bool = False


def _inside(u: Array) -> Array:
    return np.maximum(u, _TINY)


def _density(u: Array) -> Array:
    return np.exp(-u * u / 2) / np.sqrt(2 * np.pi)


FUNCTIONS = {
    "exp": Function(np.exp, np.exp, np.exp, CONVEX, 1, Cone("EXP", cp.exp), True),
    "log": Function(np.log, np.reciprocal, lambda u: -1 / u**2, CONCAVE, 1, Cone("EXP", cp.log)),
    "log1p": Function(
        np.log1p,
        lambda u: 1 / (1 + u),
        lambda u: -1 / (1 + u) ** 2,
        CONCAVE,
        1,
        Cone("EXP", cp.log1p),
    ),
    "entr": Function(
        lambda u: np.where(u < 0, np.nan, special.entr(u)),
        lambda u: -1 - np.log(_inside(u)),
        lambda u: -1 / _inside(u),
        CONCAVE,
        cone=Cone("EXP", cp.entr),
    ),
    "logistic": Function(
        softplus,
        special.expit,
        lambda u: special.expit(u) * special.expit(-u),
        *(CONVEX, 1, Cone("EXP", cp.logistic), True),
    ),
    "huber": Function(
        lambda u: 2 * special.huber(1, u),
        lambda u: 2 * u.clip(-1, 1),
        lambda u: 2.0 * (np.abs(u) <= 1),
        *(CONVEX, "sign", Cone("SOC", cp.huber), True),
    ),
    "sin": Function(np.sin, np.cos, lambda u: -np.sin(u)),
    "cos": Function(np.cos, lambda u: -np.sin(u), lambda u: -np.cos(u)),
    "tan": Function(np.tan, lambda u: np.cos(u) ** -2, lambda u: 2 * np.tan(u) / np.cos(u) ** 2),
    "atan": Function(np.arctan, lambda u: 1 / (1 + u * u), lambda u: -2 * u / (1 + u * u) ** 2),
    "sinh": Function(np.sinh, np.cosh, np.sinh),
    "tanh": Function(
        np.tanh, lambda u: np.cosh(u) ** -2, lambda u: -2 * np.tanh(u) / np.cosh(u) ** 2
    ),
    "asinh": Function(np.arcsinh, lambda u: (1 + u * u) ** -0.5, lambda u: -u / (1 + u * u) ** 1.5),
    "atanh": Function(np.arctanh, lambda u: 1 / (1 - u * u), lambda u: 2 * u / (1 - u * u) ** 2),
    "normcdf": Function(special.ndtr, _density, lambda u: -u * _density(u), nonneg=True),
}


@cache
def power(p: float, signed: bool) -> Function:
    """uᵖ: of either sign of u if ``signed``, for a whole p; else of u ≥ 0."""
    cone = Cone("SOC", cp.power, (p,), p)
    if p == 2:
        return Function(np.square, lambda u: 2 * u, lambda u: 0 * u + 2, CONVEX, "sign", cone, True)
    base = np.asarray if signed else _inside
    curves = (
        lambda u: u**p if signed or p % 1 else np.where(u < 0, np.nan, u**p),
        lambda u: p * base(u) ** (p - 1),
        lambda u: p * (p - 1) * base(u) ** (p - 2),
    )
    if not signed:
        return Function(*curves, CONCAVE if 0 < p < 1 else CONVEX, int(np.sign(p)), cone, True)
    if p > 0 and not np.log2(p) % 1:  # the powers that CVXPY takes of a negative number
        return Function(*curves, CONVEX, "sign", cone, True)
    return Function(*curves, nonneg=not p % 2)


class Atom(Node):
    """One number from each row of the argument, whose rows have ``width`` entries."""

    cone: Cone | None = None
    monotony = 0

    def __init__(self, arg: Node, axes: int = 1) -> None:
        """A row is the last ``axes`` axes."""
        super().__init__(arg.shape[: len(arg.shape) - axes], arg)
        self.width, self.row_shape = arg.size // max(self.size, 1), arg.shape[len(self.shape) :]

    def rows(self, at: Any) -> Array:
        return at[self.args[0]].reshape(self.size, *self.row_shape)

    def sources(self, entries: Array) -> Array:
        require_room(len(entries) * self.width)
        return entries[:, None] * self.width + np.arange(self.width)

    def of(self, rows: Array) -> Array:
        raise NotImplementedError

    def gradient(self, rows: Array) -> Array:
        raise NotImplementedError

    def slopes(self, at: Any, entries: Any = slice(None)) -> Array:
        return self.gradient(self.rows(at)[entries])

    def value(self, at: Any) -> Array:
        return self.of(self.rows(at)).reshape(self.shape)

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        found = adjoint.reshape(-1, 1) * self.slopes(at).reshape(self.size, -1)
        return found.reshape(self.args[0].shape)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        if not self.row_shape:
            return adjoint.through(adjoint.entries, self.slopes(at, adjoint.entries))
        return adjoint.through(self.sources(adjoint.entries), self.slopes(at, adjoint.entries))

    def sparsity(self, counts: list[float]) -> float:
        return counts[0] * self.width


def differenced(arg: Node, sources: Array, gradient: Curve, rows: Array) -> Bend:
    """Each row's Hessian, from central differences of its gradient."""
    count, width = sources.shape
    require_room(count * width**2)
    flat, found = rows.reshape(count, width), np.empty((count, width, width))
    typical = np.abs(flat).mean(axis=1, keepdims=True)
    steps = _DIFFERENCE * np.maximum(np.abs(flat), np.where(typical, 1e-2 * typical, 1))
    for j in range(width):
        move = (steps * (np.arange(width) == j)).reshape(rows.shape)
        change = (gradient(rows + move) - gradient(rows - move)).reshape(count, width)
        found[:, j] = np.nan_to_num(change / (2 * steps[:, j, None]), posinf=0, neginf=0)
    return _blocks(arg, sources, found)


def _blocks(arg: Node, sources: Array, hessians: Array) -> Bend:
    """From a dense Hessian for each row of ``sources``."""
    first, second = sources.repeat(sources.shape[1], axis=1), np.tile(sources, sources.shape[1])
    return Bend(arg, first.ravel(), arg, second.ravel(), hessians.ravel())


class Elementwise(Atom):
    """``exponent`` is that of a power, and None for any other ``function``."""

    def __init__(self, function: Function, arg: Node, exponent: float | None = None) -> None:
        super().__init__(arg, 0)
        self.function, self.exponent, self.cone = function, exponent, function.cone
        self.curvature, self.nonneg = function.curvature, function.nonneg
        self.monotony = int(arg.nonneg) if function.monotony == "sign" else function.monotony
        if exponent and exponent > 0 and not exponent % 1:
            self.degree = exponent * arg.degree

    def of(self, rows: Array) -> Array:
        return self.function.value(rows)

    def gradient(self, rows: Array) -> Array:
        return self.function.slope(rows)

    def value(self, at: Any) -> Array:
        return self.function.value(at[self.args[0]])

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return adjoint * self.function.slope(at[self.args[0]])

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        diagonal = weights * self.function.second(self.rows(at)[entries])
        yield Bend(self.args[0], entries, self.args[0], entries, diagonal)


class LogSumExp(Atom):
    curvature, monotony = CONVEX, 1
    cone = Cone("EXP", cp.log_sum_exp, (1,))

    def of(self, rows: Array) -> Array:
        top = rows.max(axis=1)
        return top + np.log(np.exp(rows - top[:, None]).sum(axis=1))

    def gradient(self, rows: Array) -> Array:
        return special.softmax(rows, axis=1)

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        """diag(p) − ppᵀ, where p is the gradient."""
        arg, sources = self.args[0], self.sources(entries).ravel()
        diagonal = weights[:, None] * self.slopes(at, entries)
        yield Bend(arg, sources, arg, sources, diagonal.ravel())
        yield Bend(self, entries, self, entries, -weights)


class _Multilinear(Atom):
    """Its gradient is linear in each entry, so differences give its Hessian exactly."""

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        factors = weights.reshape(-1, *[1] * len(self.row_shape))
        rows, sources = self.rows(at)[entries], self.sources(entries)
        yield differenced(self.args[0], sources, lambda u: factors * self.gradient(u), rows)


class Product(_Multilinear):
    def __init__(self, arg: Node) -> None:
        super().__init__(arg)
        self.degree, self.nonneg = self.width * arg.degree, arg.nonneg

    def of(self, rows: Array) -> Array:
        return rows.prod(axis=1)

    def gradient(self, rows: Array) -> Array:
        return _products_of_the_others(rows)


def _products_of_the_others(rows: Array) -> Array:
    padded = np.pad(rows, ((0, 0), (1, 1)), constant_values=1)  # no division, since u may be 0
    return padded[:, :-2].cumprod(axis=1) * padded[:, :1:-1].cumprod(axis=1)[:, ::-1]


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
        yield _blocks(self.args[0], self.sources(entries), blocks)


class Determinant(_Multilinear):
    def __init__(self, arg: Node) -> None:
        super().__init__(arg, 2)
        self.degree = arg.shape[-1] * arg.degree

    def of(self, rows: Array) -> Array:
        return np.linalg.det(rows)

    def gradient(self, rows: Array) -> Array:
        """The cofactors, from A = USVᵀ, so that A may be singular."""
        left, values, right = np.linalg.svd(np.nan_to_num(rows, posinf=0, neginf=0))
        signs = np.linalg.det(left @ right)[:, None]
        return left * (signs * _products_of_the_others(values))[:, None] @ right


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
        return _blocks(self.args[0], sources, np.einsum("nil,njk->nijkl", -2 * slopes, at[self]))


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
        yield _blocks(self.args[0], self.sources(entries), blocks)
