"""Sparse linear maps of a node's entries, which the chain rule carries to the variables."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.limits import limits


class Adjoint:
    """The matrix S with S[rows, entries] = weights. Entries count in C order, and repeats add."""

    __slots__ = ("entries", "rows", "weights")

    def __init__(self, rows: Array, entries: Array, weights: Array) -> None:
        self.rows, self.entries, self.weights = rows, entries, weights

    @classmethod
    def picking(cls, entries: Array, first: int = 0) -> "Adjoint":
        """One row for each of the entries, numbered from ``first``."""
        return cls(np.arange(first, first + entries.size), entries.ravel(), np.ones(entries.size))

    @classmethod
    def of(cls, matrix: Any) -> "Adjoint":
        if sparse.issparse(matrix):
            found = matrix.tocoo()
            return cls(found.row.astype(int), found.col.astype(int), found.data)
        rows, entries = np.nonzero(matrix)
        return cls(rows, entries, matrix[rows, entries])

    @classmethod
    def joined(cls, parts: list["Adjoint"]) -> "Adjoint":
        if len(parts) < 2:
            return parts[0] if parts else cls.picking(np.zeros(0, dtype=int))
        return cls(
            np.concatenate([each.rows for each in parts]),
            np.concatenate([each.entries for each in parts]),
            np.concatenate([each.weights for each in parts]),
        )

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, kept: Array) -> "Adjoint":
        return Adjoint(self.rows[kept], self.entries[kept], self.weights[kept])

    def times(self, values: Array, count: int = 0) -> Array:
        """S·values, with at least ``count`` rows."""
        return np.bincount(self.rows, self.weights * values.ravel()[self.entries], count)

    def lowered(self, rows: int) -> "Adjoint":
        return Adjoint(self.rows + rows, self.entries, self.weights)

    def matrix(self, height: int, width: int, dense: bool = False) -> Any:
        if not dense:
            return sparse.csr_array((self.weights, (self.rows, self.entries)), (height, width))
        cells = np.bincount(self.rows * width + self.entries, self.weights, height * width)
        return cells.astype(float, copy=False).reshape(height, width)

    def through(self, sources: Array, partials: Any = None) -> "Adjoint":
        """S·J, where the entry ``entries[i]`` has ``partials[i]`` in its ``sources[i]``."""
        if sources.ndim == 1:
            weights = self.weights if partials is None else self.weights * partials
            return Adjoint(self.rows, sources, weights)
        weights = self.weights.repeat(sources.shape[1])
        found = Adjoint(self.rows.repeat(sources.shape[1]), sources.ravel(), weights)
        if partials is None:
            return found
        weights *= partials.ravel()
        return found if weights.all() else found[weights != 0]

    def merged(self) -> "Adjoint":
        """The same map with each (row, entry) once, in order, and no zero weight."""
        low, width = self.rows.min(), self.entries.max() + 1
        codes = (self.rows - low) * width + self.entries
        if (codes[1:] > codes[:-1]).all():
            return self if self.weights.all() else self[self.weights != 0]
        if codes.max() < 8 * len(codes):
            weights = np.bincount(codes, self.weights)
            codes = np.flatnonzero(weights)
            weights = weights[codes]
        else:
            order = codes.argsort(kind="stable")  # which is quick on runs that are in order
            starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
            codes, weights = codes[order[starts]], np.add.reduceat(self.weights[order], starts)
            codes, weights = codes[weights != 0], weights[weights != 0]
        return Adjoint(codes // width + low, codes % width, weights)


def require_room(entries: float) -> None:
    advice = 'Use fewer variables or rows, or solver="auto"'
    limits.require("subproblem_entries", entries, "The convex step", advice)
