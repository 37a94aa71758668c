"""CVXPY's kinds of constraint: each as a function g, and its multipliers as CVXPY's duals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array, UnsupportedError
from . import algebra as al
from .compiler import Compiler, Condition
from .kinks import Hinge, Largest, Norm, Spectral
from .nodes import Add, Concatenate, Constant, Coordinates, Gather, Multiply, Node, Reshape
from .printing import show
from .table import embedded
from .trees import is_a

_EQUALITIES = ("Equality", "Zero")


class _ConeEntropy(cp.rel_entr):
    """It implies no domain: its cone states that, so that the multipliers reach the cone's dual."""

    word = "rel_entr"


def operand(constraint: Any) -> Any:
    """The one expression that a constraint is about."""
    if is_a(constraint, *_EQUALITIES, "Inequality", "NonPos", "NonNeg", "PSD"):
        return constraint.expr
    if is_a(constraint, "SOC"):  # each row is (t, u)
        t, u = constraint.args
        u = cp.reshape(u, (1, -1), "C") if u.ndim < 2 else u if constraint.axis else u.T
        parts = [cp.real(u), cp.imag(u)] if u.is_complex() else [u]
        return cp.hstack([cp.reshape(t, (-1, 1), "C"), *parts])
    if is_a(constraint, "ExpCone"):
        return constraint.x + _ConeEntropy(constraint.y, constraint.z)
    raise UnsupportedError(
        f"Problem cannot model the constraint {show(constraint)}. Write it with <=, >=, == or >>."
    )


def conditions(compiler: Compiler, stated: Sequence[tuple[Any, Any]]) -> Iterator[Condition]:
    """One for each kind among the pairs of a constraint and its ``operand``."""
    kinds: dict[Any, list[tuple[Any, Any]]] = {}
    for constraint, expression in stated:
        term = compiler.catalogue[expression]
        if expression.size:
            kinds.setdefault((type(constraint), term.kind), []).append((constraint, term))
    for pairs in kinds.values():
        constraints, terms = zip(*pairs, strict=True)
        value, first = compiler.whole(terms, len(terms)), constraints[0]
        function = value[0] if len(value) == 1 else al.stack(value)
        if is_a(first, "NonNeg"):
            function = al.scale(function, -1)
        elif is_a(first, "PSD"):
            function = Spectral(al.scale(embedded(value), -1))
        elif is_a(first, "SOC"):
            index = al.places(function.shape)
            t, u = al.gather(function, index[..., 0]), al.gather(function, index[..., 1:])
            function = al.subtract(Norm(u), t)
        yield Condition(function, is_a(first, *_EQUALITIES), "stated", constraints)
        for part in (1, 2) if is_a(first, "ExpCone") else ():  # y ≥ 0 and z ≥ 0
            sides = [compiler.catalogue[each.args[part]] for each in constraints]
            (side,) = compiler.whole(sides, len(sides))
            if side.degree:
                yield Condition(al.scale(side, -1), False, "open", constraints, first, part)


def duals(condition: Condition, multipliers: Array, at: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Each constraint, with the values of its dual variables. Take the conditions in order."""
    function, first = condition.function, condition.constraints[0]
    y = multipliers.reshape(*function.shape, -1).sum(axis=-1)  # over the pieces of a bound
    if is_a(first, "PSD"):
        assert isinstance(function, Spectral)
        y = y[..., None, None] * function.slopes(at).reshape(function.args[0].shape)
        if first.shape[-1] < y.shape[-1]:  # it is the real embedding of a complex matrix
            (a, b), (c, d) = (np.split(half, 2, axis=-1) for half in np.split(y, 2, axis=-2))
            y = a + d + 1j * (c - b)
    elif is_a(first, "SOC"):
        norm = next(arg for arg in function.args if isinstance(arg, Norm))
        u = -y[..., None] * norm.slopes(at).reshape(norm.args[0].shape)
        if first.args[1].is_complex():
            real, imag = np.split(u, 2, axis=-1)
            u = real + 1j * imag
        for constraint, rows in zip(condition.constraints, np.dstack([y, u]), strict=True):
            constraint.save_dual_value(rows)  # its shapes differ between CVXPY's versions
            yield constraint, [each.value for each in constraint.dual_variables]
        return
    elif is_a(first, "ExpCone"):
        for constraint, own in zip(condition.constraints, y, strict=True):
            yield constraint, _exponential_dual(constraint, own, condition.part)
        return
    elif y.ndim > len(first.shape) + 1:
        y = y[..., 0] + 1j * y[..., 1]
    for constraint, own in zip(condition.constraints, y, strict=True):
        yield constraint, [own]


def _exponential_dual(cone: Any, multiplier: Array, part: int) -> list[Any]:
    """Minus the multiplier times the gradient of x + y·log(y/z). Those of y, z ≥ 0 add to it."""
    if part:
        values = [each.value for each in cone.dual_variables]
        values[part] = values[part] + multiplier
    else:
        ratio = np.where(multiplier, cone.y.value / cone.z.value, 1)
        values = [-multiplier, -multiplier - multiplier * np.log(ratio), multiplier * ratio]
    for variable, value in zip(cone.dual_variables, values, strict=True):
        variable.save_value(value)
    return values


@dataclass(frozen=True, eq=False)
class SimpleBound:
    """A ``condition`` whose entries are ``slopes``·x[``index``] + ``offsets``."""

    condition: Condition
    index: Array
    slopes: Array
    offsets: Array

    @classmethod
    def of(cls, condition: Condition) -> "SimpleBound | None":
        function = _pieces(condition.function)
        found = None if condition.equality or function.degree != 1 else _single(function)
        if found is None or not found[1].all():
            return None
        index, *terms = (np.broadcast_to(each, function.shape).ravel() for each in found)
        return cls(condition, index, *terms)

    @property
    def edges(self) -> Array:
        return -self.offsets / self.slopes + 0.0  # not −0, whose inverse is −inf


def _pieces(function: Node) -> Node:
    """|u| ≤ c and max(u) ≤ c as one row for each piece, along a last axis."""
    inner = al.core(function)
    args, weight = (inner.args, inner.weights[0]) if isinstance(inner, Add) else ((inner,), 1)
    term, *limits = args
    kink = al.core(term)
    if weight <= 0 or any(each.degree for each in limits):
        return function
    if isinstance(kink, Hinge) and kink.low == -1:
        pieces, signs = al.reshape(kink.args[0], (*term.shape, 1)), [1.0, -1.0]
    elif isinstance(kink, Largest) and kink.k == 1:
        pieces, signs = al.reshape(kink.args[0], (*term.shape, kink.width)), [1.0]
    else:
        return function
    slopes = Constant(weight * np.reshape(signs, (*[1] * len(term.shape), -1)))
    return al.add([al.multiply(slopes, pieces), *(al.reshape(c, (*c.shape, 1)) for c in limits)])


def coordinates_of(node: Node) -> Array | None:
    """Which coordinate each entry is, if the node is no more than that."""
    found = _single(node) if node.degree == 1 else None
    if found is None or np.any(found[1] != 1) or np.any(found[2]):
        return None
    return np.broadcast_to(found[0], node.shape).ravel()


def _single(node: Node) -> Any:
    """The index, slopes and offsets, if each entry depends on one coordinate."""
    if isinstance(node, Coordinates):
        return np.arange(node.size), np.ones(node.size), np.zeros(node.size)
    if isinstance(node, Concatenate) and all(arg.degree for arg in node.args):
        parts = [_single(arg) for arg in node.args]
        if any(part is None for part in parts):
            return None
        full = [
            np.broadcast_arrays(*part, np.empty(arg.shape))[:3]
            for part, arg in zip(parts, node.args, strict=True)
        ]
        return [np.concatenate([*map(np.ravel, side)]) for side in zip(*full, strict=True)]
    varying = [arg for arg in node.args if arg.degree]
    if len(varying) != 1 or not isinstance(node, Add | Multiply | Gather | Reshape):
        return None
    if isinstance(node, Gather) and isinstance(varying[0], Coordinates):
        return node.index.reshape(node.shape), np.ones(node.shape), np.zeros(node.shape)
    if (inner := _single(varying[0])) is None:
        return None
    if isinstance(node, Gather | Reshape):
        return [node.value({varying[0]: np.broadcast_to(e, varying[0].shape)}) for e in inner]
    data = {arg: arg.data for arg in node.args if isinstance(arg, Constant)}
    if len(data) + 1 < len(node.args):
        return None
    if isinstance(node, Add):
        factor: Any = node.weights[node.args.index(varying[0])]
    else:
        (factor,) = data.values()
    return inner[0], factor * inner[1], node.value(data | {varying[0]: inner[2]})
