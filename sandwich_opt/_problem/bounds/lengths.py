"""A formula in a matrix R, rewritten in the squared lengths r of R's rows."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.linalg import dense
from ..graph.nodes import walk
from ..graph.trees import is_a


@dataclass(frozen=True, eq=False)
class _Entries:
    """``factors`` times the entries ``index`` of R, each to this ``power``, but for their signs."""

    index: Array
    factors: Any = 1.0
    power: int = 1

    def squared(self) -> "_Entries":
        return _Entries(self.index, np.square(self.factors), 2)


@dataclass(frozen=True, eq=False)
class _Root:
    """The square root of each entry."""

    of: Any


class _Other(Exception):
    """The formula depends on R in some other way."""


def in_squared_lengths(cost: Any, R: Any, r: cp.Variable) -> tuple[Any, bool] | None:
    """An expression in ``r``, if there is one, and whether ``cost`` is its square root."""
    found: dict[int, Any] = {id(R): _Entries(np.arange(R.size).reshape(R.shape))}
    try:
        for node in walk([cost]):
            if any(id(arg) in found for arg in node.args):
                args = [found.get(id(arg), arg) for arg in node.args]
                if any(isinstance(arg, _Entries) for arg in args):
                    found[id(node)] = _of_entries(node, args, r, R.shape[1])
                else:
                    found[id(node)] = _of_lengths(node, args)
    except _Other:
        return None
    last = found.get(id(cost))
    if isinstance(last, _Root):
        return last.of, True
    return (last, False) if isinstance(last, cp.Expression) else None


def _exponent(node: Any) -> float | None:
    return float(node.p.value) if is_a(node, "Power") else None


def _is_euclidean(node: Any) -> bool:
    return is_a(node, "Pnorm") and node.p == 2


def _of_lengths(node: Any, args: list[Any]) -> Any:
    """A root stays outside for as long as it can, since it is not convex."""
    first = args[0]
    if isinstance(first, _Root):
        if (p := _exponent(node)) and p >= 2:
            return first.of if p == 2 else cp.power(first.of, p / 2)
        if is_a(node, "max", "norm_inf", "index", "special_index", "reshape"):
            return _Root(node.copy([first.of]))
        if is_a(node, "quad_over_lin") and node.args[1].is_constant():
            return cp.sum(first.of, node.axis, node.keepdims) / args[1]
    if is_a(node, "Hstack", "Vstack", "maximum") and all(isinstance(a, _Root) for a in args):
        return _Root(node.copy([each.of for each in args]))
    return node.copy([cp.sqrt(each.of) if isinstance(each, _Root) else each for each in args])


def _of_entries(node: Any, args: list[Any], r: cp.Variable, width: int) -> Any:
    own = next(arg for arg in args if isinstance(arg, _Entries))
    others = [arg for arg in args if arg is not own]
    if not all(isinstance(each, cp.Expression) and each.is_constant() for each in others):
        raise _Other
    values = [dense(each.value) for each in others]
    if is_a(node, "index", "special_index", "transpose", "reshape"):
        factors = own.factors
        if np.ndim(factors):
            factors = node.numeric([np.broadcast_to(factors, own.index.shape)])
        index = np.reshape(node.numeric([own.index]), node.shape)
        return replace(own, index=index, factors=factors)
    if is_a(node, "multiply", "DivExpression") and values and node.shape == own.index.shape:
        if is_a(node, "multiply") or args[0] is own:
            factors = node.numeric([own.factors if each is own else values[0] for each in args])
            return replace(own, factors=factors)
    elif own.power == 1 and (_exponent(node) == 2 or (is_a(node, "multiply") and not others)):
        return own.squared()
    elif own.power == 1 and is_a(node, "abs"):
        return own
    elif own.power == 1 and _is_euclidean(node):
        return _Root(_summed(node, own.squared(), r, width))
    elif own.power == 1 and is_a(node, "quad_over_lin") and args[0] is own and values:
        return _summed(node, own.squared(), r, width) / values[0]
    elif own.power == 2 and is_a(node, "Sum"):
        return _summed(node, own, r, width)
    raise _Other


def _summed(node: Any, squares: _Entries, r: cp.Variable, width: int) -> cp.Expression:
    """Their sums along the node's axis, if each takes all of a row's entries with one weight."""
    shape = squares.index.shape
    axes = tuple(range(len(shape))) if node.axis is None else np.ravel(node.axis) % len(shape)
    kept = [1 if axis in axes else size for axis, size in enumerate(shape)]
    sums = np.broadcast_to(np.arange(node.size).reshape(kept), shape).ravel()
    factors = np.broadcast_to(squares.factors, shape).ravel()
    size = node.size, r.size * width
    entries = sparse.csr_array((factors, (sums, squares.index.ravel())), size)
    if entries.nnz % width:
        raise _Other
    places, weights = entries.indices.reshape(-1, width), entries.data.reshape(-1, width)
    is_whole = (places[:, 0] % width == 0).all() and (np.diff(places) == 1).all()
    if not (is_whole and (entries.indptr % width == 0).all() and (weights == weights[:, :1]).all()):
        raise _Other
    rows = places[:, 0] // width
    if (np.diff(entries.indptr) == width).all() and (weights[:, 0] == 1).all():
        found = r if np.array_equal(rows, np.arange(r.size)) else r[rows]
    elif node.size == 1:
        found = weights[:, 0] @ r[rows]
    else:
        parts = weights[:, 0], rows, entries.indptr // width
        found = sparse.csr_array(parts, (node.size, r.size)) @ r
    return found if found.shape == node.shape else cp.reshape(found, node.shape, order="C")
