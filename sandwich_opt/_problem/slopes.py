"""The chain rule, one atom at a time, for just the entries that a step needs."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise
from scipy import sparse
from scipy.special import softmax

from .._modeling.checks import Array
from .atoms import OwnAtom
from .seeds import Seed, require_room
from .vocabulary import exponent, is_a, is_constant, is_rowwise, settings_of

# Each entry of these is a copy of one entry of an argument, or zero.
_COPIES = (
    *("index", "special_index", "reshape", "transpose", "Promote", "broadcast_to", "Wrap"),
    *("Hstack", "Vstack", "Concatenate", "diag_vec", "diag_mat", "upper_tri", "real", "conj"),
)


def pull(node: Any, seed: Seed, values: list[Any], temperature: float | None) -> list[Seed | None]:
    """The seed times the Jacobian of ``node`` in each argument, at the arguments' ``values``."""
    varying = [not is_constant(arg) for arg in node.args]
    if isinstance(node, OwnAtom):
        return [node.pull(seed, values[0], temperature)]
    if is_a(node, *_COPIES):
        return _copies(node, seed)
    if isinstance(node, AddExpression | NegExpression):
        sign = 1.0 if isinstance(node, AddExpression) else -1.0
        return [
            seed.through(spread(arg, node, seed.entries), sign) if moves else None
            for arg, moves in zip(node.args, varying, strict=True)
        ]
    if isinstance(node, Elementwise | DivExpression | cp.multiply):
        sources = [spread(arg, node, seed.entries) for arg in node.args]
        slopes = _elementwise(node, [np.ravel(v)[s] for v, s in zip(values, sources, strict=True)])
        return [seed.through(sources[i], slopes[i]) if v else None for i, v in enumerate(varying)]
    if isinstance(node, MulExpression):
        return [_matmul(node, seed, values, i) if v else None for i, v in enumerate(varying)]
    if isinstance(node, Sum) or is_rowwise(node) or is_a(node, "log_sum_exp"):
        rows = fibres(node, seed.entries)
        return [seed.through(rows, _along_rows(node, np.ravel(values[0])[rows], temperature))]
    jacobians = node._grad([_off_the_edge(value) for value in values])  # in Fortran order
    matrix = seed.through(_fortran(node.shape)[seed.entries]).matrix(node.size)
    return [
        Seed.of((matrix @ _given(node, found).T)[:, _fortran(arg.shape)]) if moves else None
        for arg, found, moves in zip(node.args, jacobians, varying, strict=False)
    ]


def spread(arg: Any, node: Any, entries: Array) -> Array:
    """The entries of ``arg`` that broadcasting puts at these entries of ``node``."""
    if arg.size in (node.size, 1):
        return entries * (arg.size > 1)
    return np.broadcast_to(np.arange(arg.size).reshape(arg.shape), node.shape).flat[entries]


def fibres(node: Any, entries: Array) -> Array:
    """Row i lists the entries of the argument that a reduction gathers into ``entries[i]``."""
    arg = node.args[0]
    require_room(len(entries) * arg.size / node.size)
    if arg.ndim == 2 and node.axis == 1:  # rows of data, of which a step needs few
        return entries[:, None] * arg.shape[1] + np.arange(arg.shape[1])
    places = np.arange(arg.size).reshape(arg.shape)
    if node.axis is not None:
        axes = np.ravel(node.axis)
        places = np.moveaxis(places, axes, np.arange(-len(axes), 0))
    return places.reshape(node.size, -1)[entries]


def _copies(node: Any, seed: Seed) -> list[Seed | None]:
    if is_a(node, "Promote", "broadcast_to"):
        return [seed.through(spread(node.args[0], node, seed.entries))]
    ends = np.cumsum([0, *(arg.size for arg in node.args)])
    labels = [
        np.arange(1.0, a.size + 1).reshape(a.shape) + ends[i] for i, a in enumerate(node.args)
    ]
    found = node.numeric(labels)
    found = np.ravel(found.toarray() if sparse.issparse(found) else found)
    moved = seed.through(found[seed.entries].astype(int) - 1)
    owners = np.searchsorted(ends, moved.entries, side="right") - 1
    return [moved[owners == i].shifted(-ends[i]) for i in range(len(node.args))]


def _elementwise(node: Any, values: list[Array]) -> list[Any]:
    if isinstance(node, cp.multiply):
        return values[::-1]
    if isinstance(node, DivExpression):
        return [1 / values[1], -values[0] / values[1] / values[1]]
    if isinstance(node, cp.abs):
        return [np.where(values[0] < 0, -1.0, 1.0)]
    if isinstance(node, cp.maximum):  # a tie goes to the last, so pos(0) has no slope
        winner = len(values) - 1 - np.argmax(values[::-1], axis=0)
        return [winner == index for index in range(len(values))]
    if (power := exponent(node)) is not None:
        base = values[0] if power >= 1 and power == round(power) else _inside(values[0])
        return [power * base ** (power - 1)]
    flat = type(node)(*(cp.Variable(len(value)) for value in values), *settings_of(node))
    inside = _inside if flat._domain() and not is_a(node, "log1p", "atanh", "tan") else np.asarray
    return [_given(node, found).diagonal() for found in flat._grad(list(map(inside, values)))]


def _along_rows(node: Any, rows: Array, temperature: float | None) -> Any:
    if isinstance(node, Sum):
        return 1.0
    if temperature or is_a(node, "log_sum_exp"):
        return softmax(rows / (temperature or 1), axis=1)
    if isinstance(node, cp.max):
        return np.arange(rows.shape[1]) == rows.argmax(axis=1)[:, None]
    rows = np.where(rows.any(axis=1, keepdims=True), rows, np.cos(np.arange(rows.shape[1])))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)  # at 0, any unit vector is a slope


def _matmul(node: Any, seed: Seed, values: list[Any], index: int) -> Seed:
    """d(AB) = dA·B + A·dB. The seed meets the other factor in one sparse product."""
    left = values[0].reshape(1, -1) if values[0].ndim == 1 else values[0]
    right = values[1].reshape(-1, 1) if values[1].ndim == 1 else values[1]
    (height, inner), width = left.shape, right.shape[1]
    i, j = np.divmod(seed.entries, width)
    own, met, other = (j, i, left) if index else (i, j, right.T)
    span = width if index else height
    if not sparse.issparse(other) and seed.count * node.size <= 4 * len(seed):  # nearly full
        require_room(seed.count * span * inner)
        full = seed.dense(node.size).reshape(-1, height, width)
        return Seed.of((left.T @ full if index else full @ right.T).reshape(seed.count, -1))
    groups, which = np.unique(seed.rows * span + own, return_inverse=True)
    if not sparse.issparse(other):
        require_room(len(groups) * inner)
    if len(groups) == len(seed) and not sparse.issparse(other):
        found = Seed.of(seed.weights[:, None] * other[met])
        rows, own = seed.rows[found.rows], own[found.rows]
    else:
        found = Seed.of(Seed(len(groups), which, met, seed.weights).matrix(other.shape[0]) @ other)
        rows, own = np.divmod(groups[found.rows], span)
    entries = found.entries * width + own if index else own * inner + found.entries
    return Seed(seed.count, rows, entries, found.weights)


def _fortran(shape: tuple[int, ...]) -> Array:
    """Each entry's place in Fortran order."""
    return np.arange(int(np.prod(shape))).reshape(shape, order="F").ravel()


def _inside(values: Array) -> Array:
    """Just inside the domain u ≥ 0, on whose edge a slope can be infinite."""
    return np.maximum(values, 1e-12 * (np.abs(values).max() or 1.0))


def _off_the_edge(value: Any) -> Array:
    value = value.toarray() if sparse.issparse(value) else np.asarray(value)
    return np.where(value == 0, 1e-14 * (np.abs(value).max() or 1.0), value)


def _given(node: Any, jacobian: Any) -> Any:
    if jacobian is None:
        raise NoSlope(node)
    return jacobian if sparse.issparse(jacobian) else sparse.csr_array(np.atleast_2d(jacobian))


class NoSlope(ArithmeticError):
    """An atom, ``args[0]``, has no slope at this point."""
