"""The nodes of the field's own atoms. ``at.smoothing`` may give one a temperature."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from ..._modeling.blocks import blocks
from ..._modeling.checks import Array
from ..._modeling.losses import Loss
from ..._modeling.views import SubspaceView, images_of
from .adjoints import Adjoint, require_room
from .nodes import Bend, Node
from .smooth import Atom, differenced


class Reweighted(Atom):
    """ρ of each cost. ``holder`` has the ``loss``. At an infinite temperature it is the cost."""

    def __init__(self, arg: Node, holder: Any) -> None:
        super().__init__(arg, 0)
        self.holder, self.nonneg, self.schedule = holder, arg.nonneg, holder.loss.schedule[:-1]

    def temperature(self, stage: float, at: Any) -> float:
        return stage

    def _loss(self, at: Any) -> Loss:
        loss, temperature = self.holder.loss, at.smoothing.get(self)
        if temperature == np.inf:
            return Loss("squared", 1.0)
        return loss.fixed(np.maximum(self.rows(at), 0), temperature or loss.schedule[-1])

    def value(self, at: Any) -> Array:
        values = at[self.args[0]]
        if not np.isfinite(values).all():
            return values * np.nan
        costs, loss = np.maximum(values, 0), self._loss(at)
        return loss(costs) + loss.weight(np.zeros(1))[0] * (values - costs)  # straight below 0

    def slopes(self, at: Any, entries: Any = slice(None)) -> Array:
        return self._loss(at).weight(np.maximum(self.rows(at)[entries], 0))

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        loss, costs = self._loss(at), np.maximum(self.rows(at)[entries], 0)
        step = 1e-4 * (costs + loss.scale_for(costs))
        low, high = np.maximum(costs - step, 0), costs + step
        second = (loss.weight(high) - loss.weight(low)) / (high - low)
        yield Bend(self.args[0], entries, self.args[0], entries, weights * second)


class Trimming(Atom):
    """The costs, with those that make up the largest ``fraction`` of the ``shares`` set to 0."""

    def __init__(self, arg: Node, fraction: float, shares: Array) -> None:
        super().__init__(arg, 0)
        self.fraction, self.shares, self.nonneg = fraction, shares, arg.nonneg

    def of(self, rows: Array) -> Array:
        return rows * self.gradient(rows)

    def gradient(self, rows: Array) -> Array:
        order, kept = np.argsort(-rows, kind="stable"), np.empty(self.size)
        kept[order] = self.shares[order].cumsum() > self.fraction * (1 + 1e-9)  # 5% of 100 are 5
        return kept

    def slopes(self, at: Any, entries: Any = slice(None)) -> Array:
        return self.gradient(self.rows(at))[entries]


class Selection(Atom):
    """Each row's least entry. Annealed, it is −T·log mean exp(−u/T): the mean field.

    It is concave, so its tangent lies above it, as in EM, and it gives no Hessian.
    """

    def __init__(self, arg: Node, schedule: Any) -> None:
        super().__init__(arg)
        self.schedule, self.nonneg = schedule, arg.nonneg

    def temperature(self, stage: float, at: Any) -> float:
        # Smoothing draws the options together. Their spread shrinks too, so they never merge.
        rows = self.rows(at)
        return stage * float(np.mean(rows - rows.min(axis=1, keepdims=True)))

    def value(self, at: Any) -> Array:
        if not (temperature := at.smoothing.get(self)):
            return at[self.args[0]].min(axis=-1)
        return -temperature * logsumexp(-at[self.args[0]] / temperature, -1, 1 / self.width)

    def slopes(self, at: Any, entries: Any = slice(None)) -> Array:
        rows, temperature = self.rows(at)[entries], at.smoothing.get(self)
        if temperature:
            return softmax(-rows / temperature, axis=1)
        return np.eye(self.width)[rows.argmin(axis=1)]


class _Mapping(Node):
    """Any entry may depend on any of the argument's. It gives ``backward``, its adjoint map."""

    def backward(self, u: Array, adjoint: Array) -> Array:
        raise NotImplementedError

    def vjp(self, at: Any, adjoint: Array, index: int) -> Array:
        arg = self.args[0]
        return self.backward(at[arg][0], adjoint.ravel()).reshape(arg.shape)

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        arg, adjoint = self.args[0], np.bincount(entries, weights, self.size)
        sources = np.arange(arg.size)[None]
        yield differenced(arg, sources, lambda u: self.backward(u[0], adjoint), at[arg])

    def sparsity(self, counts: list[float]) -> float:
        return counts[0] * self.args[0].size


class Distances(_Mapping):
    nonneg = True

    def __init__(self, arg: Node, bases: Array, pairs: Array) -> None:
        super().__init__((1, len(pairs)), arg)
        self.bases, self.pairs = bases, pairs

    def value(self, at: Any) -> Array:
        matrix = at[self.args[0]][0]
        if not np.isfinite(matrix).all():
            return np.full(self.shape, np.nan)
        return SubspaceView(images_of(self.bases, matrix)).costs(self.pairs)[None]

    def backward(self, u: Array, adjoint: Array) -> Array:
        moves = SubspaceView(images_of(self.bases, u)).gradient(self.pairs, adjoint)
        return np.tensordot(self.bases, moves, ((0, 1), (0, 1)))

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        matrix = at[self.args[0]][0]
        rows, which = np.unique(adjoint.rows, return_inverse=True)
        require_room(len(rows) * matrix.size)
        weights = Adjoint(which, adjoint.entries, adjoint.weights).matrix(len(rows), self.size)
        view, used = SubspaceView(images_of(self.bases, matrix)), np.unique(adjoint.entries)
        total = np.zeros((len(rows), matrix.size))
        for part in blocks(len(used), matrix.size):
            i, j = self.pairs[used[part]].T
            first, second = view.derivatives(i, j)
            jacobian = self.bases[i].mT @ first + self.bases[j].mT @ second
            total += weights[:, used[part]] @ jacobian.reshape(len(i), -1)
        found = Adjoint.of(total)
        return Adjoint(rows[found.rows], found.entries, found.weights)


class UserFunction(_Mapping):
    """``jacobian`` gives a matrix, dense or sparse, with a row for each entry of the value."""

    def __init__(self, arg: Node, shape: Any, value: Callable, jacobian: Callable) -> None:
        super().__init__((1, *shape), arg)
        self._value, self._jacobian = value, jacobian

    def value(self, at: Any) -> Array:
        return np.reshape(self._value(at[self.args[0]][0]), self.shape)

    def backward(self, u: Array, adjoint: Array) -> Array:
        return adjoint @ self._jacobian(u)

    def sparse_vjp(self, at: Any, adjoint: Adjoint, index: int) -> Adjoint:
        jacobian = sparse.csr_array(self._jacobian(at[self.args[0]][0]))
        return Adjoint.of(adjoint.matrix(adjoint.rows.max() + 1, self.size) @ jacobian)
