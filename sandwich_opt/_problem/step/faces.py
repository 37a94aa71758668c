"""The stationary point of a QP on one face of its rows."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgetrf, dgetrs, dsytrf

from ..._modeling.checks import Array
from ..._modeling.forms import MatrixQP
from ..._modeling.linalg import Factors

_PROXIMAL = 1e-11  # lets dependent rows through; iterative refinement takes its bias out again
_REFINEMENTS = 3
_BLOCK = 64  # columns that LAPACK factorises at once


class Face(ABC):
    """The KKT equations of a ``qp``, with its ``active`` rows as equalities."""

    active: Array

    def __init__(self, qp: MatrixQP) -> None:
        self.qp, self.size = qp, len(qp.linear)

    @abstractmethod
    def hold(self, active: Array) -> None:
        """Factorise them. If they are singular, that may raise a ``RuntimeError``."""

    @abstractmethod
    def _solve(self, right: Array) -> Array: ...

    @abstractmethod
    def _inertia(self) -> Array:
        """Numbers with the signs of the eigenvalues."""

    @property
    def has_minimum(self) -> bool:
        """One positive eigenvalue for each variable."""
        return bool((self._inertia() > 0).sum() == self.size)

    def solution(self, x: Array, y: Array) -> tuple[Array, Array]:
        """By iterative refinement of (x, y)."""
        qp, y, columns = self.qp, y * self.active, self.qp.rows.T
        for _ in range(_REFINEMENTS):
            gradient = qp.quadratic @ x + qp.linear + columns @ y
            step = self._solve(np.concatenate([gradient, (qp.rows @ x + qp.offsets) * self.active]))
            x, y = x - step[: self.size], y - step[self.size :]
        return x, y


class DenseFace(Face):
    def hold(self, active: Array) -> None:
        rows, size = self.qp.rows[active], self.size
        self.active, self.kept = active, np.append(np.ones(size, dtype=bool), active)
        self.kkt = kkt = np.diag(np.repeat([_PROXIMAL, -_PROXIMAL], [size, len(rows)]))
        kkt[:size, :size] += self.qp.quadratic
        kkt[size:, :size], kkt[:size, size:] = rows, rows.T
        self.factors: Any = None  # a face that has no minimum needs none

    def _solve(self, right: Array) -> Array:
        self.factors = self.factors or dgetrf(self.kkt)[:2]
        right[self.kept] = dgetrs(*self.factors, right[self.kept])[0]
        return right

    def _inertia(self) -> Array:
        # In Bunch and Kaufman's LDLᵀ, each 2×2 block of D has one eigenvalue of either sign.
        factors, swaps, _ = dsytrf(self.kkt, lwork=_BLOCK * len(self.kkt))
        is_single = swaps > 0
        return np.append(factors.diagonal()[is_single], np.resize([1, -1], np.sum(~is_single)))


class SparseFace(Face):
    """An idle row keeps its place with zeros, so that the elimination order is found once."""

    def __init__(self, qp: MatrixQP) -> None:
        super().__init__(qp)
        entries, rows = sparse.triu(qp.quadratic), qp.rows.tocoo()
        shift = np.repeat([_PROXIMAL, -_PROXIMAL], [self.size, len(qp.offsets)])
        diagonal = np.arange(len(shift))
        i = np.concatenate([entries.row, rows.col, diagonal])
        j = np.concatenate([entries.col, rows.row + self.size, diagonal])
        self.upper = sparse.csc_matrix((np.concatenate([entries.data, rows.data, shift]), (i, j)))
        self.entries = self.upper.data
        self.ldl: Any = None

    def hold(self, active: Array) -> None:
        self.active, starts = active, self.upper.indptr
        is_kept = np.append(np.ones(self.size, dtype=bool), active).repeat(np.diff(starts))
        is_kept[starts[1:] - 1] = True  # the diagonal
        self.upper.data = self.entries * is_kept
        if self.ldl:
            self.ldl.update(self.upper)
        else:
            self.ldl = Factors(self.upper, upper=True)

    def _solve(self, right: Array) -> Array:
        return self.ldl.solve(right)

    def _inertia(self) -> Array:
        return self.ldl.pivots


def face_of(qp: MatrixQP) -> Face:
    return SparseFace(qp) if sparse.issparse(qp.rows) else DenseFace(qp)
