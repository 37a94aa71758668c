"""What the rules know about CVXPY's atoms, and the rewriting that leaves them few to know."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .atoms import OwnAtom

# f(t·u) = t·f(u) for t > 0, in all the arguments at once.
_DEGREE_ONE = (
    *("abs", "maximum", "max", "Pnorm", "sum_largest", "cummax", "normNuc", "sigma_max"),
    *("lambda_max", "GeoMean", "geo_mean", "kl_div", "rel_entr"),
)
# Scaling each argument scales f by these powers. A logarithm is only shifted.
_DEGREES = {
    "quad_over_lin": (2, -1),
    "MatrixFrac": (2, -1),
    "dotsort": (1, 1),
    "tr_inv": (-1,),
    "log": (0,),
    "log_det": (0,),
}


def is_a(node: Any, *names: str) -> bool:
    """By name, since CVXPY's releases differ in which classes they have, and where."""
    return not _lineage(type(node)).isdisjoint(names)  # type: ignore[arg-type]


@cache
def _lineage(kind: type) -> frozenset[str]:
    return frozenset(cls.__name__ for cls in kind.__mro__)


def is_constant(node: Any) -> bool:
    """For rewritten expressions, whose constant parts are folded."""
    return isinstance(node, cp.Constant)


def is_linear(node: Any) -> bool:
    """Whether the atom is an affine function of its varying arguments."""
    if is_a(node, "MulExpression", "kron", "conv", "convolve"):
        return any(map(is_constant, node.args))
    if is_a(node, "DivExpression"):
        return is_constant(node.args[1])
    return is_a(node, "AffAtom") and not is_a(node, "cumprod")


def is_rowwise(node: Any) -> bool:
    """A reduction whose entries a step can keep one by one."""
    return isinstance(node, cp.max) or (is_a(node, "Pnorm") and node.p == 2)


def repeats_a_row(node: Any) -> bool:
    """CVXPY broadcasts a row by multiplying it with a column of ones."""
    ones = node.args[0]
    is_column = is_constant(ones) and ones.shape[1:] == (1,) and not sparse.issparse(ones.value)
    is_product = type(node).__name__ == "MulExpression" and node.ndim == 2
    return is_product and is_column and bool(np.all(ones.value == 1))


def has_degree_one(node: Any) -> bool:
    return is_a(node, *_DEGREE_ONE)


def exponent(node: Any) -> float | None:
    return float(node.p.value) if is_a(node, "Power", "power") else None


def degrees(node: Any) -> tuple[float, ...] | None:
    power = exponent(node)
    return _DEGREES.get(type(node).__name__) if power is None else (power,)


def settings_of(node: Any) -> tuple[Any, ...]:
    """What an atom's constructor takes after the arguments, as plain hashable values."""
    data = [
        each.value if isinstance(each, cp.Expression) else each for each in node.get_data() or ()
    ]
    data = [each.tolist() if isinstance(each, np.ndarray) else each for each in data]
    return tuple(tuple(each) if isinstance(each, list) else each for each in data)


def walk(roots: list[Any]) -> Iterator[Any]:
    """Every node once, after its arguments."""
    seen, stack = set(), [(root, False) for root in roots[::-1]]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack += [(node, True), *((arg, False) for arg in node.args[::-1])]


def rewrite(roots: list[Any]) -> list[Any]:
    """The same functions in fewer kinds of atom, with parameters and constant parts evaluated."""
    done: dict[Any, Any] = {}
    for node in walk(roots):
        args = [done[arg] for arg in node.args]
        if isinstance(node, cp.Variable | cp.Constant):
            done[node] = node
        elif all(map(is_constant, args)):
            value = node.value
            value = value if sparse.issparse(value) else np.reshape(value, node.shape)
            done[node] = cp.Constant(value, name=None if args else node.name())
        else:
            if type(node).__name__ != "MulExpression":  # only a matrix product stays sparse
                args = [_dense(arg) for arg in args]
            found = _simpler(node, args)
            done[node] = found if found.shape == node.shape else cp.reshape(found, node.shape, "F")
    return [_dense(done[root]) for root in roots]


def _dense(node: Any) -> Any:
    is_sparse = is_constant(node) and sparse.issparse(node.value)
    return cp.Constant(node.value.toarray()) if is_sparse else node


def _simpler(node: Any, args: list[Any]) -> Any:
    u, axis = args[0], getattr(node, "axis", None)
    if isinstance(node, OwnAtom):
        return node.copy(args)
    if is_a(node, "norm1") or (is_a(node, "Pnorm") and node.p == 1):
        return cp.sum(cp.abs(u), axis=axis)
    if is_a(node, "norm_inf"):
        return cp.max(cp.abs(u), axis=axis) if node.size > 1 else largest(cp.abs(u))
    if isinstance(node, cp.max) and node.size == 1:
        return largest(u)
    if is_a(node, "min"):
        return -cp.max(-u, axis=axis)
    if is_a(node, "minimum"):
        return -cp.maximum(*(cp.Constant(-a.value) if is_constant(a) else -a for a in args))
    if is_a(node, "huber") and (width := float(node.M.value)) > 0:
        return width**2 * cp.huber(u / width)
    if is_a(node, "quad_over_lin") and is_constant(args[1]):
        total, divisor = cp.sum(cp.square(u), axis=axis), args[1].value.item()
        return total if divisor == 1 else total / divisor
    if exponent(node) == 2 and is_a(u, "Pnorm") and u.p == 2:
        return cp.sum(cp.square(u.args[0]), axis=u.axis)
    is_root = exponent(node) == 0.5 and is_a(u, "Sum") and exponent(u.args[0]) == 2
    if is_root and (u.axis is None or u.args[0].ndim == 2):
        return cp.pnorm(u.args[0].args[0], 2, axis=u.axis)
    if exponent(node) in (0, 1):
        return u if exponent(node) else 0 * u + 1
    if is_a(node, "QuadForm"):
        return _quadratic(cp.vec(u, order="F"), args[1])
    if is_a(node, "lambda_max", "log_det", "tr_inv") and u.ndim == 2:
        args = [(u + u.T) / 2]  # their domains make u symmetric, but only to a solver's tolerance
    if repeats_a_row(node):
        return cp.broadcast_to(args[1], node.shape)
    if type(node).__name__ == "MulExpression" and min(arg.ndim for arg in args) == 0:
        return cp.multiply(*args)
    return node.copy(args)


def largest(entries: Any) -> Any:
    """The largest entry. Of |u| + v it is that of (u + v, −u + v), where one side is enough."""
    first, *rest = entries.args if is_a(entries, "AddExpression") else [entries]
    if isinstance(first, cp.abs) and first.size > 1:
        entries = cp.hstack(
            [cp.vec(sum(rest, side), order="F") for side in (first.args[0], -first.args[0])]
        )
    return cp.max(entries) if entries.ndim else entries


def _quadratic(u: Any, matrix: Any) -> Any:
    """uᵀAu as one sum of squares less another, so that an indefinite A keeps its convex part."""
    if not is_constant(matrix) or is_constant(u):
        return cp.sum(cp.multiply(u, matrix @ u))
    values, vectors = np.linalg.eigh((matrix.value + matrix.value.T) / 2)
    roots, least = (vectors * np.sqrt(np.abs(values))).T, 1e-14 * np.abs(values).max()
    parts = [(sign, roots[sign * values > least]) for sign in (1, -1)]
    terms = [sign * cp.sum(cp.square(root @ u)) for sign, root in parts if len(root)]
    return sum(terms[1:], terms[0]) if terms else 0 * cp.sum(u)
