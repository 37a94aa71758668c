"""The nodes of a compiled formula, and those among them that are linear in each argument.

A node is an array. Its first axis runs over the like terms that it stands for.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from .adjoints import Adjoint, require_room

CONVEX, AFFINE, CONCAVE = 1, 0, -1
Shape = tuple[int, ...]


class Bend(NamedTuple):
    """Second derivatives: Σ weights·δ``first``[rows]·δ``second``[columns] is part of δ²L."""

    first: "Node"
    rows: Array
    second: "Node"
    columns: Array
    weights: Array


class Node:
    """A function of ``args``. In every method, ``at`` maps each node to its value.

    ``source`` is one of the CVXPY expressions that the node came from, and how many there were.
    ``degree`` is its degree as a polynomial in the variables, or inf.
    """

    linear = nonneg = False
    curvature = AFFINE  # stands also for "no way that a solver could keep"
    source: tuple[Any, int] | None = None

    def __init__(self, shape: Sequence[int], *args: "Node") -> None:
        self.shape = tuple(shape)
        self.size = prod(shape)
        self.args = args
        self.degree: float = max((arg.degree for arg in args), default=0) if self.linear else np.inf

    def value(self, at: Any) -> Array:
        raise NotImplementedError

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        """The adjoint of one argument: a dense vector times the Jacobian."""
        raise NotImplementedError

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        """The same for several sparse vectors, at a cost that follows their entries."""
        raise NotImplementedError

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        """The second derivatives of Σ weights·node[entries] in the arguments."""
        return iter(())

    def sparsity(self, counts: list[float]) -> float:
        """How many variables one entry can depend on, given that for each argument."""
        return sum(counts)


class Constant(Node):
    linear = True

    def __init__(self, data: Array) -> None:
        super().__init__(data.shape)
        self.data = data

    @cached_property
    def nonneg(self) -> bool:  # type: ignore[override]
        return bool((self.data >= 0).all())


class Coordinates(Node):
    """The vector x of all the variables' free entries."""

    linear = True

    def __init__(self, size: int) -> None:
        super().__init__((size,))
        self.degree = 1


class Reshape(Node):
    linear = True

    def __init__(self, arg: Node, shape: Shape) -> None:
        super().__init__(shape, arg)
        self.nonneg = arg.nonneg

    def value(self, at: Any) -> Array:
        return at[self.args[0]].reshape(self.shape)

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return adjoint.reshape(self.args[0].shape)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        return adjoint


class Gather(Node):
    """Each entry is a copy of the argument's entry ``index``."""

    linear = True

    def __init__(self, arg: Node, index: Array) -> None:
        super().__init__(index.shape, arg)
        self.index, self.nonneg = index.ravel(), arg.nonneg
        is_run = self.size > 256 and (np.diff(self.index) == 1).all()
        self._run = slice(self.index[0], self.index[-1] + 1) if is_run else None  # needs no copy

    def value(self, at: Any) -> Array:
        return at[self.args[0]].ravel()[self._run or self.index].reshape(self.shape)

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        arg = self.args[0]
        if self._run is None:
            return np.bincount(self.index, adjoint.ravel(), arg.size).reshape(arg.shape)
        found = np.zeros(arg.size)
        found[self._run] = adjoint.ravel()
        return found.reshape(arg.shape)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        return adjoint.through(self.index[adjoint.entries])


class Scatter(Node):
    """Zero, but for the argument's entries at the places ``index``, which ascend."""

    linear = True

    def __init__(self, arg: Node, index: Array, shape: Shape) -> None:
        super().__init__(shape, arg)
        self.index, self.nonneg = index, arg.nonneg

    def value(self, at: Any) -> Array:
        return np.bincount(self.index, at[self.args[0]].ravel(), self.size).reshape(self.shape)

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return adjoint.ravel()[self.index].reshape(self.args[0].shape)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        places = np.searchsorted(self.index, adjoint.entries).clip(max=len(self.index) - 1)
        return adjoint.through(places)[self.index[places] == adjoint.entries]


class Concatenate(Node):
    """The arguments' entries, one after another."""

    linear = True

    def __init__(self, args: Sequence[Node]) -> None:
        self.ends = np.cumsum([0, *(arg.size for arg in args)]).tolist()
        super().__init__((self.ends[-1],), *args)
        self.nonneg = all(arg.nonneg for arg in args)

    def value(self, at: Any) -> Array:
        return np.concatenate([np.zeros(0), *(at[arg].ravel() for arg in self.args)])

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return adjoint[self.ends[index] : self.ends[index + 1]].reshape(self.args[index].shape)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        entries = adjoint.entries - self.ends[index]
        return adjoint.through(entries)[(entries >= 0) & (entries < self.args[index].size)]

    def sparsity(self, counts: list[float]) -> float:
        return float(np.dot(counts, np.diff(self.ends))) / max(self.size, 1)


class _Broadcasting(Node):
    """Its arguments have its own number of axes, each of its own length or of length 1."""

    def __init__(self, *args: Node) -> None:
        lengths = zip(*(arg.shape for arg in args), strict=True)
        super().__init__([max(each) for each in lengths], *args)
        self._spread = [
            tuple(i for i, size in enumerate(arg.shape) if size != self.shape[i]) for arg in args
        ]

    def _summed(self, adjoint: Array, index: int) -> Array:
        axes = self._spread[index]
        return np.add.reduce(adjoint, axes, keepdims=True) if axes else adjoint

    def sources(self, entries: Array, index: int) -> Array:
        """The argument's entries that broadcasting puts at these entries."""
        arg = self.args[index]
        if not self._spread[index] or arg.size == 1:
            return 0 * entries if arg.size == 1 else entries
        return np.ravel_multi_index(np.unravel_index(entries, self.shape), arg.shape, "clip")


class Add(_Broadcasting):
    """Σ ``weights``·``args``."""

    linear = True

    def __init__(self, args: Sequence[Node], weights: Sequence[float]) -> None:
        super().__init__(*args)
        self.weights = weights
        self.nonneg = min(weights) >= 0 and all(arg.nonneg for arg in args)

    def value(self, at: Any) -> Array:
        total: Any = None
        for arg, weight in zip(self.args, self.weights, strict=True):
            if total is not None and weight == -1:
                total = total - at[arg]
            else:
                term = at[arg] if weight == 1 else weight * at[arg]
                total = term if total is None else total + term
        return total

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        adjoint, weight = self._summed(adjoint, index), self.weights[index]
        return adjoint if weight == 1 else weight * adjoint

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        weight = self.weights[index]
        sources = self.sources(adjoint.entries, index)
        return adjoint.through(sources, None if weight == 1 else weight)


class Multiply(_Broadcasting):
    def __init__(self, left: Node, right: Node) -> None:
        super().__init__(left, right)
        self.degree, self.linear = left.degree + right.degree, not (left.degree and right.degree)
        self.nonneg = left is right or (left.nonneg and right.nonneg)

    def value(self, at: Any) -> Array:
        return at[self.args[0]] * at[self.args[1]]

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return self._summed(adjoint * at[self.args[1 - index]], index)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        other = at[self.args[1 - index]].ravel()[self.sources(adjoint.entries, 1 - index)]
        return adjoint.through(self.sources(adjoint.entries, index), other)

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        left, right = self.args
        yield Bend(left, self.sources(entries, 0), right, self.sources(entries, 1), 2 * weights)


class Sum(Node):
    """Along the middle one of the argument's three axes."""

    linear = True

    def __init__(self, arg: Node) -> None:
        super().__init__(arg.shape[::2], arg)
        self.nonneg, self._ones = arg.nonneg, np.ones(arg.shape[1])

    def value(self, at: Any) -> Array:
        terms = at[self.args[0]]  # a product with ones is far quicker than a short reduction
        return (terms[..., 0] @ self._ones)[:, None] if self.shape[1] == 1 else self._ones @ terms

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return adjoint[:, None].repeat(len(self._ones), axis=1)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        _, count, step = self.args[0].shape
        require_room(len(adjoint) * count)
        first = adjoint.entries // step * (count - 1) * step + adjoint.entries
        return adjoint.through(first[:, None] + np.arange(0, count * step, step))

    def sparsity(self, counts: list[float]) -> float:
        return counts[0] * len(self._ones)


class RunningSum(Node):
    """Along the last of the argument's two axes."""

    linear = True

    def __init__(self, arg: Node) -> None:
        super().__init__(arg.shape, arg)
        self.nonneg = arg.nonneg

    def value(self, at: Any) -> Array:
        return at[self.args[0]].cumsum(axis=1)

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return adjoint[:, ::-1].cumsum(axis=1)[:, ::-1]

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        counts = adjoint.entries % self.shape[1] + 1
        require_room(counts.sum())
        each = np.arange(len(adjoint)).repeat(counts)
        back = counts.cumsum()[each] - 1 - np.arange(len(each))
        return adjoint[each].through(adjoint.entries[each] - back)

    def sparsity(self, counts: list[float]) -> float:
        return counts[0] * (self.shape[1] + 1) / 2


class MatMul(Node):
    """A stack of matrix products. A factor that all of them share is a stack of one."""

    def __init__(self, left: Node, right: Node) -> None:
        stack = max(left.shape[0], right.shape[0])
        super().__init__((stack, left.shape[1], right.shape[2]), left, right)
        self.degree, self.linear = left.degree + right.degree, not (left.degree and right.degree)
        self.nonneg, self.inner = left.nonneg and right.nonneg, left.shape[2]

    def value(self, at: Any) -> Array:
        return at[self.args[0]] @ at[self.args[1]]

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        other = at[self.args[1 - index]].mT
        found = other @ adjoint if index else adjoint @ other
        return found if len(found) == self.args[index].shape[0] else found.sum(0, keepdims=True)

    def lines(self, entries: Array) -> tuple[Array, Array]:
        """Which row of the left factors, and which column of the right, meet in each entry."""
        _, height, width = self.shape
        left, right = self.args
        row, column = np.divmod(entries, width)
        return row % (left.shape[0] * height), column + row // height % right.shape[0] * width

    def sources(self, lines: Array, index: int) -> Array:
        """The entries of these rows of the left factors, or of these columns of the right."""
        along, width = np.arange(self.inner), self.shape[2]
        if index:
            return (lines // width * width * self.inner + lines % width)[:, None] + along * width
        return lines[:, None] * self.inner + along

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        """d(AB) = dA·B + A·dB. Entries that share a line are added in one sparse product."""
        lines, other = self.lines(adjoint.entries), at[self.args[1 - index]]
        other = (other if index else other.mT).reshape(-1, self.inner)
        own, met = lines[index], lines[1 - index]
        if len(adjoint) * self.inner <= 4000:
            return adjoint.through(self.sources(own, index), other[met])
        count = self.args[index].size // self.inner
        groups, which = np.unique(adjoint.rows * count + own, return_inverse=True)
        require_room(len(groups) * self.inner)
        partials = Adjoint(which, met, adjoint.weights).matrix(len(groups), len(other)) @ other
        grouped = Adjoint(groups // count, groups % count, np.ones(len(groups)))
        return grouped.through(self.sources(grouped.entries, index), partials)

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        require_room(len(entries) * self.inner)
        rows, columns = (self.sources(x, i).ravel() for i, x in enumerate(self.lines(entries)))
        yield Bend(self.args[0], rows, self.args[1], columns, 2 * weights.repeat(self.inner))

    def sparsity(self, counts: list[float]) -> float:
        return self.inner * sum(counts)


class SparseProduct(Node):
    """A constant sparse ``matrix`` times a matrix."""

    linear = True

    def __init__(self, matrix: Any, arg: Node) -> None:
        super().__init__((matrix.shape[0], arg.shape[1]), arg)
        self.matrix, self._transposed = sparse.csr_array(matrix), sparse.csr_array(matrix.T)

    def value(self, at: Any) -> Array:
        return self.matrix @ at[self.args[0]]

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        return self._transposed @ adjoint

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        row, column = np.divmod(adjoint.entries, self.shape[1])
        found = Adjoint.of(self.matrix[row])
        sources = found.entries * self.shape[1] + column[found.rows]
        return adjoint[found.rows].through(sources, found.weights)

    def sparsity(self, counts: list[float]) -> float:
        return counts[0] * self.matrix.nnz / self.shape[0]


def walk(roots: Sequence[Any]) -> list[Any]:
    """Every node once, after its arguments. It serves CVXPY's trees as well as ours."""
    seen = set()
    found = []
    stack = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if id(node) not in seen:
                seen.add(id(node))
                if node.args:
                    stack.append((node, iter(node.args)))
                    break
                found.append(node)
        else:
            found.append(stack.pop()[0])
    return found[:-1]
