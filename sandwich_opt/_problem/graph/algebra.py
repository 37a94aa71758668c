"""Array operations that build nodes, and leave out what need not be computed."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from .kinks import Hinge, Largest, Norm
from .matrices import Inverse
from .nodes import (
    Add,
    Concatenate,
    Constant,
    Gather,
    MatMul,
    Multiply,
    Node,
    Reshape,
    Scatter,
    Shape,
    SparseProduct,
    Sum,
)
from .smooth import Elementwise, power

_LARGE = 20_000  # entries of an array that is worth not forming
_SPARSE = 0.05  # the share of non-zeros below which sparse arithmetic beats BLAS


def places(shape: Shape) -> Array:
    return np.arange(prod(shape)).reshape(shape)


def scalar(value: float, like: Node) -> Node:
    return Constant(np.full((1,) * len(like.shape), float(value)))


def core(node: Node) -> Node:
    return node.args[0] if isinstance(node, Reshape) else node


def reshape(node: Node, shape: Sequence[int]) -> Node:
    shape = tuple(shape)
    if node.shape == shape:
        return node
    if isinstance(node, Constant):
        return Constant(node.data.reshape(shape))
    if isinstance(node, Gather):
        return Gather(node.args[0], node.index.reshape(shape))
    if isinstance(node, Scatter):
        return Scatter(node.args[0], node.index, shape)
    return core(node) if core(node).shape == shape else Reshape(core(node), shape)


def gather(node: Node, index: Array) -> Node:
    """The entries ``index``. A few entries of a large product are computed by themselves."""
    node = core(node)
    if isinstance(node, Constant):
        return Constant(node.data.ravel()[index])
    if isinstance(node, Gather):
        return gather(node.args[0], node.index[index])
    if index.size == node.size and (index.ravel() == np.arange(node.size)).all():
        return reshape(node, index.shape)
    if index.size < _SPARSE * node.size and _is_large_product(node):
        entries = index.ravel()
        if isinstance(node, MatMul):
            lines = enumerate(zip(node.args, node.lines(entries), strict=True))
            terms = multiply(*(gather(arg, node.sources(line, i)) for i, (arg, line) in lines))
            return reshape(total(terms, (1,)), index.shape)
        assert isinstance(node, Add)
        parts = [gather(arg, node.sources(entries, i)) for i, arg in enumerate(node.args)]
        return reshape(add(parts, node.weights), index.shape)
    return Gather(node, index)


def _is_large_product(node: Node) -> bool:
    terms = node.args if isinstance(node, Add) else [node]
    return any(isinstance(core(each), MatMul) and each.size >= _LARGE for each in terms)


def broadcast(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    return gather(node, np.broadcast_to(places(node.shape), shape))


def transposed(node: Node) -> Node:
    """Of each matrix along the last two axes."""
    return gather(node, places(node.shape).mT)


def stack(nodes: Sequence[Node]) -> Node:
    """Along a new last axis, after broadcasting."""
    shape = np.broadcast_shapes(*(each.shape for each in nodes))
    if all(isinstance(each, Constant) for each in nodes):
        return Constant(np.stack([np.broadcast_to(n.data, shape) for n in nodes], axis=-1))  # type: ignore[attr-defined]
    joined = Concatenate(nodes)
    parts = [np.broadcast_to(places(n.shape) + joined.ends[i], shape) for i, n in enumerate(nodes)]
    return gather(joined, np.stack(parts, axis=-1))


def add(nodes: Sequence[Node], weights: Sequence[float] | None = None) -> Node:
    """Σ weights·nodes, as one node with at most one constant among its arguments."""
    terms: dict[Node, float] = {}
    constant: Any = None
    for node, weight in zip(nodes, weights or [1.0] * len(nodes), strict=True):
        is_short = isinstance(node, Add) and (len(node.args) == 1 or node.size <= 64)
        parts = zip(node.args, node.weights, strict=True) if is_short else [(node, 1.0)]  # type: ignore[attr-defined]
        for part, factor in parts:
            if isinstance(part, Constant):
                term = part.data if weight * factor == 1 else weight * factor * part.data
                constant = term if constant is None else constant + term
            else:
                terms[part] = terms.get(part, 0) + weight * factor
    if constant is not None:
        if not terms:
            return Constant(constant)
        if constant.size > 1 or constant.any():
            terms[Constant(constant)] = 1
    return next(iter(terms)) if [*terms.values()] == [1] else Add([*terms], [*terms.values()])


def scale(node: Node, factor: float) -> Node:
    if isinstance(node, Scatter):
        return Scatter(scale(node.args[0], factor), node.index, node.shape)
    return add([node], [factor])


def subtract(left: Node, right: Node) -> Node:
    return add([left, right], [1.0, -1.0])


def multiply(left: Node, right: Node) -> Node:
    if isinstance(right, Constant):
        left, right = right, left
    if not isinstance(left, Constant):
        return raised(left, 2) if left is right else Multiply(left, right)
    if left.size == 1:
        return scale(right, left.data.item())
    if isinstance(right, Constant):
        return Constant(left.data * right.data)
    is_large = left.shape == right.shape and left.size >= _LARGE
    if is_large and 0 < np.count_nonzero(left.data) < _SPARSE * left.size:
        return masked(np.flatnonzero(left.data), left.data[left.data != 0], right)
    return Multiply(left, right)


def masked(index: Array, weights: Array, node: Node) -> Node:
    """The product with an array that is zero but for ``weights`` at ``index``, which ascends."""
    return Scatter(multiply(Constant(weights), gather(node, index)), index, node.shape)


def raised(node: Node, p: float, signed: bool = True) -> Node:
    if p in (0, 1):
        return node if p else add([node, scalar(1, node)], [0.0, 1.0])
    inner = core(node)
    if isinstance(node, Constant):
        return Constant(node.data**p)
    if p == 2 and isinstance(node, Scatter):
        return Scatter(raised(node.args[0], 2), node.index, node.shape)
    if p > 0 and not p % 2 and isinstance(inner, Norm):  # ‖u‖² has no kink
        squares = total(raised(inner.args[0], 2), (len(inner.shape),))
        return raised(reshape(squares, node.shape), p / 2)
    if p > 0 and not p % 2 and isinstance(inner, Hinge) and inner.low:
        return raised(reshape(inner.args[0], node.shape), p)
    if p == 0.5 and isinstance(inner, Sum) and _is_square(core(inner.args[0])):
        bases = reshape(core(inner.args[0]).args[0], inner.args[0].shape)
        return reshape(Norm(last(bases, (1,))), node.shape)
    return Elementwise(power(p, signed and not (node.nonneg and p < 0)), node, p)


def _is_square(node: Node) -> bool:
    return isinstance(node, Elementwise) and node.exponent == 2


def absolute(node: Node) -> Node:
    if isinstance(node, Scatter):
        return Scatter(absolute(node.args[0]), node.index, node.shape)
    return node if node.nonneg else Hinge(node, -1.0)


def last(node: Node, axes: Sequence[int]) -> Node:
    """With these axes, which ascend, made into one last axis."""
    shape = [size for axis, size in enumerate(node.shape) if axis not in axes]
    shape.append(prod(node.shape[axis] for axis in axes))
    is_one_sparse_row = len(shape) == 2 and shape[0] == 1 and isinstance(node, Scatter)
    if is_one_sparse_row or not axes or axes[0] == len(shape) - 1:
        return reshape(node, shape)
    moved = np.moveaxis(places(node.shape), axes, range(-len(axes), 0))
    return gather(node, moved.reshape(shape))


def total(node: Node, axes: Sequence[int]) -> Node:
    """The sum along these axes, which ascend."""
    shape = [size for axis, size in enumerate(node.shape) if axis not in axes]
    if prod(shape) == node.size:
        return reshape(node, shape)
    if prod(shape) == 1 and isinstance(node, Scatter):
        return reshape(Sum(reshape(node.args[0], (1, node.args[0].size, 1))), shape)
    if axes[-1] - axes[0] >= len(axes):
        return total(last(node, axes), (len(shape),))
    before, after = prod(node.shape[: axes[0]]), prod(node.shape[axes[-1] + 1 :])
    node = reshape(node, (before, node.size // before // after, after))
    if isinstance(node, Constant):
        return Constant(node.data.sum(axis=1).reshape(shape))
    return reshape(Sum(node), shape)


def largest(rows: Node) -> Node:
    """Along the last axis. Of |u| it is that of (u, −u), which has one kink less."""
    if rows.shape[-1] == 1:
        return reshape(rows, rows.shape[:-1])
    inner = core(rows)
    if isinstance(inner, Hinge) and inner.low:
        signed = reshape(inner.args[0], rows.shape)
        found = Largest(last(stack([signed, scale(signed, -1)]), range(len(rows.shape) + 1)[-2:]))
        found.nonneg = True
        return found
    return Largest(rows)


def matmul(left: Node, right: Node) -> Node:
    """Of two stacks of matrices."""
    if _is_sparse(left):
        return sparse_matmul(sparse.csr_array(left.data[0]), right)  # type: ignore[attr-defined]
    if _is_sparse(right):
        return transposed(matmul(transposed(right), transposed(left)))
    if isinstance(left, Constant) and isinstance(right, Constant):
        return Constant(left.data @ right.data)
    if right.shape[0] == 1 < left.shape[0]:  # one product serves the whole stack
        tall = MatMul(reshape(left, (1, left.size // left.shape[2], left.shape[2])), right)
        return reshape(tall, (*left.shape[:2], right.shape[2]))
    if left.shape[0] == right.shape[2] == 1 < right.shape[0]:
        rows = reshape(right, (1, *right.shape[:2]))
        return reshape(MatMul(rows, transposed(left)), (right.shape[0], left.shape[1], 1))
    return MatMul(left, right)


def inverse(node: Node, definite: bool = False) -> Node:
    """Of a stack of matrices."""
    found = Inverse(node, definite)
    return Constant(found.of(node.data)) if isinstance(node, Constant) else found


def _is_sparse(node: Node) -> bool:
    if not (isinstance(node, Constant) and node.shape[0] == 1 and node.size >= _LARGE):
        return False
    return bool(np.count_nonzero(node.data) < _SPARSE * node.size)


def sparse_matmul(matrix: Any, right: Node) -> Node:
    """A sparse matrix times each matrix of a stack."""
    count, height, width = right.shape
    wide = gather(right, places(right.shape).transpose(1, 0, 2).reshape(height, -1))
    found = SparseProduct(matrix, wide)
    return gather(found, places((matrix.shape[0], count, width)).transpose(1, 0, 2))
