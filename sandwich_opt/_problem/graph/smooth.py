"""Smooth atoms of numbers and rows: each one's value, two derivatives, and any conic form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from ..._modeling.checks import Array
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
    return block_hessian(arg, sources, found)


def block_hessian(arg: Node, sources: Array, hessians: Array) -> Bend:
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


class Multilinear(Atom):
    """Its gradient is linear in each entry, so differences give its Hessian exactly."""

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        factors = weights.reshape(-1, *[1] * len(self.row_shape))
        rows, sources = self.rows(at)[entries], self.sources(entries)
        yield differenced(self.args[0], sources, lambda u: factors * self.gradient(u), rows)


class Product(Multilinear):
    def __init__(self, arg: Node) -> None:
        super().__init__(arg)
        self.degree, self.nonneg = self.width * arg.degree, arg.nonneg

    def of(self, rows: Array) -> Array:
        return rows.prod(axis=1)

    def gradient(self, rows: Array) -> Array:
        return products_of_the_others(rows)


def products_of_the_others(rows: Array) -> Array:
    padded = np.pad(rows, ((0, 0), (1, 1)), constant_values=1)  # no division, since u may be 0
    return padded[:, :-2].cumprod(axis=1) * padded[:, :1:-1].cumprod(axis=1)[:, ::-1]
