"""The convex atoms with kinks. Each is a support function: φ(u) = max yᵀu over a convex set C.

A y in C is the atom's multiplier. It is a subgradient when φ(u) − yᵀu = 0, so one formula gives
every kink its complementarity, and the projection on C gives it a smooth stand-in.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from .adjoints import Adjoint
from .matrices import each_matrix, each_symmetric, eigen
from .nodes import CONVEX, Bend, Node
from .smooth import Atom, Cone

_EDGE = 1e-6  # a multiplier this near to the boundary of C is on it


class Smoothing(NamedTuple):
    """max yᵀu − ``temperature``/2·‖y − ``centre``‖² over C (Moreau's envelope), plus ``offset``."""

    temperature: Any
    centre: Any = 0.0
    offset: Any = 0.0


class Kink(Atom):
    """``gradient`` gives some subgradient. ``at.multipliers`` may hold others to use instead."""

    curvature = CONVEX
    polyhedral = False

    def project(self, rows: Array) -> Array:
        """The nearest points of C."""
        raise NotImplementedError

    def face(self, multipliers: Array, entries: Array) -> Adjoint:
        """Rows of the argument that are zero while these entries' multipliers are subgradients."""
        raise NotImplementedError

    def spread(self, rows: Array) -> float:
        """A temperature at which the atom is smooth throughout its rows."""
        return float(np.abs(self.of(rows)).mean())

    def inner(self, first: Array, second: Array) -> Array:
        return np.vecdot(first.reshape(-1, self.width), second.reshape(-1, self.width))

    def value(self, at: Any) -> Array:
        rows, smoothing = self.rows(at), at.smoothing.get(self)
        if smoothing is None or not np.isfinite(rows).all():
            return self.of(rows).reshape(self.shape)
        temperature, centre, offset = smoothing
        y = at.multipliers[self] = self.project(centre + rows / temperature)
        moved = y - centre
        terms = y * rows - temperature / 2 * moved * moved
        if not self.row_shape:
            return terms.reshape(self.shape)
        return terms.reshape(*self.shape, -1).sum(-1) + offset

    def slopes(self, at: Any, entries: Any = slice(None)) -> Array:
        known = at.multipliers.get(self)
        return super().slopes(at, entries) if known is None else known[entries]


class Hinge(Kink):
    """max(``low``·u, u), entry by entry: |u| if ``low`` is −1, and [u]₊ if it is 0."""

    polyhedral = nonneg = True

    def __init__(self, arg: Node, low: float) -> None:
        super().__init__(arg, 0)
        self.low, self.monotony = low, int(low == 0)

    def of(self, rows: Array) -> Array:
        return np.abs(rows) if self.low else np.maximum(rows, 0)

    def gradient(self, rows: Array) -> Array:
        return np.where(rows >= 0 if self.low else rows > 0, 1.0, self.low)

    def project(self, rows: Array) -> Array:
        return rows.clip(self.low, 1)

    def face(self, multipliers: Array, entries: Array) -> Adjoint:
        inside = (multipliers > self.low + _EDGE) & (multipliers < 1 - _EDGE)
        return Adjoint.picking(entries[inside])

    def spread(self, rows: Array) -> float:
        return float(np.abs(rows).mean())


class Largest(Kink):
    """The sum of each row's ``k`` largest entries. C is the simplex, capped at 1."""

    monotony = 1

    def __init__(self, arg: Node, k: float = 1) -> None:
        super().__init__(arg)
        self.k, self.nonneg = min(k, self.width), arg.nonneg
        self.polyhedral, self.cone = k == 1, Cone("LP", each_matrix, (cp.sum_largest, self.k), 1)

    def of(self, rows: Array) -> Array:
        return rows.max(axis=1) if self.k == 1 else np.vecdot(self.gradient(rows), rows)

    def gradient(self, rows: Array) -> Array:
        return _leading(rows, self.k)

    def project(self, rows: Array) -> Array:
        return _capped_simplex(rows, self.k)

    def face(self, multipliers: Array, entries: Array) -> Adjoint:
        """The differences between neighbours among the entries that tie."""
        row, column = np.nonzero((multipliers > _EDGE) & (multipliers < 1 - _EDGE))
        tied, pairs = entries[row] * self.width + column, np.flatnonzero(row[1:] == row[:-1])
        sources = np.column_stack([tied[pairs], tied[pairs + 1]])
        return Adjoint.picking(pairs).through(sources, np.tile([1.0, -1.0], (len(pairs), 1)))

    def spread(self, rows: Array) -> float:
        return float(rows.std(axis=1).mean() or np.abs(rows).mean()) * self.width / self.k


def _leading(rows: Array, k: float) -> Array:
    """Ones at each row's k largest entries, and any fraction of k at the next."""
    found = np.zeros(rows.shape)
    count = int(np.ceil(k))
    each = np.arange(len(rows))
    if count == 1:
        found[each, rows.argmax(axis=1)] = k
        return found
    top = np.argpartition(-rows, count - 1, axis=1)[:, :count]
    found[each[:, None], top] = np.minimum(k - np.arange(count), 1)
    return found


def _capped_simplex(rows: Array, k: float) -> Array:
    """clip(u − τ, 0, 1), with the τ at which each row adds up to k."""
    count, each = int(np.ceil(k)), np.arange(len(rows))
    rows = rows - np.partition(rows, -count, axis=1)[:, -count, None]  # so −1 ≤ τ < 1
    near = np.sort(rows, axis=1)[:, ::-1][:, : (rows > -1).sum(axis=1).max()].clip(-1, 2)
    # As τ falls past these knots, an entry starts to grow, or reaches its cap.
    knots = np.hstack([near, near - 1])
    order = np.argsort(-knots, axis=1, kind="stable")
    knots, growing = knots[each[:, None], order], np.where(order < near.shape[1], 1, -1).cumsum(1)
    totals = (growing[:, :-1] * -np.diff(knots, axis=1)).cumsum(axis=1)
    last = (totals >= k * (1 - 1e-12)).argmax(axis=1)
    tau = knots[each, last + 1] + (totals[each, last] - k) / np.maximum(growing[each, last], 1)
    return (rows - tau[:, None]).clip(0, 1)


class Norm(Kink):
    """The length of each row. It is smooth but at 0, and C is the unit ball."""

    nonneg, cone = True, Cone("SOC", cp.pnorm, (2, 1), 1)

    def __init__(self, arg: Node) -> None:
        super().__init__(arg)
        self.monotony = int(arg.nonneg)

    def of(self, rows: Array) -> Array:
        return np.sqrt(np.vecdot(rows, rows))

    def gradient(self, rows: Array) -> Array:
        lengths = self.of(rows)
        if not lengths.all():  # at 0, any unit vector will do
            rows = np.where(lengths[:, None] > 0, rows, np.cos(np.arange(self.width)))
            lengths = self.of(rows)
        return rows / lengths[:, None]

    def project(self, rows: Array) -> Array:
        return rows / np.maximum(self.of(rows), 1)[:, None]

    def is_inside(self, multipliers: Array) -> Array:
        return self.of(multipliers) < 1 - np.sqrt(_EDGE)

    def face(self, multipliers: Array, entries: Array) -> Adjoint:
        return Adjoint.picking(self.sources(entries[self.is_inside(multipliers)]))

    def hessian(self, at: Any, entries: Array, weights: Array) -> Iterator[Bend]:
        """(I − nnᵀ)/‖u‖, where n is the gradient."""
        lengths = at[self].ravel()[entries]
        weights = weights / np.where(lengths > 0, lengths, np.inf)
        arg, sources = self.args[0], self.sources(entries).ravel()
        yield Bend(arg, sources, arg, sources, weights.repeat(self.width))
        yield Bend(self, entries, self, entries, -weights)


class Spectral(Kink):
    """The sum of the ``k`` largest eigenvalues of each matrix's symmetric part."""

    def __init__(self, arg: Node, k: float = 1) -> None:
        super().__init__(arg, 2)
        atom = (cp.lambda_max,) if k == 1 else (cp.lambda_sum_largest, k)
        self.k, self.cone = k, Cone("PSD", each_symmetric, atom, 1)

    def factors(self, rows: Array) -> tuple[Array, Array, Array]:
        """U, the spectrum in ascending order, and V."""
        values, vectors = eigen(rows)
        return vectors, values, vectors

    def shares(self, spectrum: Array) -> Array:
        """C in terms of the spectrum: the nearest point of it."""
        return _capped_simplex(spectrum, self.k)

    def of(self, rows: Array) -> Array:
        spectrum = self.factors(rows)[1]
        return np.vecdot(_leading(spectrum, self.k), spectrum)

    def gradient(self, rows: Array) -> Array:
        left, spectrum, right = self.factors(rows)
        return left * _leading(spectrum, self.k)[:, None] @ right.mT

    def project(self, rows: Array) -> Array:
        left, spectrum, right = self.factors(rows)
        return left * self.shares(spectrum)[:, None] @ right.mT

    def face(self, multipliers: Array, entries: Array) -> Adjoint:
        """On the vectors whose values tie, the matrix stays a multiple of the identity."""
        normals, sources = [np.zeros((0, self.width))], [np.zeros((0, self.width), dtype=int)]
        factors = zip(*self.factors(multipliers), self.sources(entries), strict=True)
        for left, shares, right, source in factors:
            tied = (shares > np.sqrt(_EDGE) / 10) & (shares < 1 - np.sqrt(_EDGE) / 10)
            i, j = np.triu_indices(tied.sum())
            pairs = np.einsum("ai,bj->ijab", left[:, tied], right[:, tied])
            rows = (pairs[i, j] + pairs[j, i]).reshape(len(i), self.width) / 2
            normals.append(self._traceless(rows, i == j))
            sources.append(np.tile(source, (len(normals[-1]), 1)))
        every = np.vstack(sources)
        return Adjoint.picking(every[:, 0]).through(every, np.vstack(normals))

    def _traceless(self, rows: Array, diagonal: Array) -> Array:
        return (rows - diagonal[:, None] * rows[:1])[1:]

    def spread(self, rows: Array) -> float:
        return float(np.abs(self.factors(rows)[1]).mean())


class Singular(Spectral):
    """The largest singular value of each matrix, or if ``nuclear`` their sum."""

    nonneg = True

    def __init__(self, arg: Node, nuclear: bool) -> None:
        super().__init__(arg, min(arg.shape[-2:]) if nuclear else 1)
        self.cone = Cone("PSD", each_matrix, (cp.normNuc if nuclear else cp.sigma_max,), 1)

    def factors(self, rows: Array) -> tuple[Array, Array, Array]:
        finite: Any = np.isfinite(rows).all(axis=(1, 2))
        left, values, right = np.linalg.svd(np.where(finite[:, None, None], rows, 0), False)
        values = np.where(finite[:, None], values, np.nan)
        return left[..., ::-1], values[:, ::-1], right.mT[..., ::-1]

    def shares(self, spectrum: Array) -> Array:
        capped = spectrum.clip(0, 1)
        inside = capped.sum(axis=1, keepdims=True) <= self.k
        return np.where(inside, capped, _capped_simplex(spectrum, self.k))

    def _traceless(self, rows: Array, diagonal: Array) -> Array:
        return rows if self.k > 1 else super()._traceless(rows, diagonal)  # a nuclear tie is at 0
