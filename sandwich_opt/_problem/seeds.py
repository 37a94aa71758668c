"""Sparse linear maps of an expression's entries, which the chain rule carries to the variables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .._modeling.checks import Array
from .._modeling.limits import limits


@dataclass(frozen=True, eq=False)
class Seed:
    """The map S with ``count`` rows, and S[rows, entries] = weights. Entries count in C order."""

    count: int
    rows: Array
    entries: Array
    weights: Array

    @classmethod
    def picking(cls, entries: Any, weights: Any = 1.0) -> "Seed":
        """One row for each of the entries."""
        size = np.size(entries)
        return cls(size, np.arange(size), np.ravel(entries), np.ravel(weights) * np.ones(size))

    @classmethod
    def of(cls, matrix: Any) -> "Seed":
        if sparse.issparse(matrix):
            found = matrix.tocoo()
            return cls(matrix.shape[0], found.row.astype(int), found.col.astype(int), found.data)
        rows, entries = np.nonzero(matrix)
        return cls(len(matrix), rows, entries, matrix[rows, entries])

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, kept: Array) -> "Seed":
        return Seed(self.count, self.rows[kept], self.entries[kept], self.weights[kept])

    def __matmul__(self, values: Array) -> Array:
        return np.bincount(self.rows, self.weights * np.ravel(values)[self.entries], self.count)

    def matrix(self, size: int) -> sparse.csr_array:
        return sparse.csr_array((self.weights, (self.rows, self.entries)), (self.count, size))

    def dense(self, size: int) -> Array:
        cells = self.rows * size + self.entries
        return np.bincount(cells, self.weights, self.count * size).reshape(self.count, size)

    def shifted(self, offset: int) -> "Seed":
        return replace(self, entries=self.entries + offset)

    def through(self, sources: Array, slopes: Any = 1.0) -> "Seed":
        """S·J, where the entry ``entries[i]`` has the ``slopes[i]`` in its ``sources[i]``."""
        if sources.ndim == 1:
            found = Seed(self.count, self.rows, sources, self.weights * slopes)
        else:
            weights = np.broadcast_to(self.weights[:, None] * slopes, sources.shape)
            rows = np.repeat(self.rows, sources.shape[1])
            found = Seed(self.count, rows, sources.ravel(), weights.ravel())
        return found if found.weights.all() else found[found.weights != 0]

    def merged(self) -> "Seed":
        """The same map with each (row, entry) once, in order."""
        codes = self.rows * (self.entries.max(initial=0) + 1) + self.entries
        if (codes[1:] > codes[:-1]).all():
            return self
        if codes.max() < 4 * len(codes):
            return Seed.of(self.dense(self.entries.max() + 1))
        _, first, which = np.unique(codes, return_index=True, return_inverse=True)
        found = replace(self[first], weights=np.bincount(which, self.weights))
        return found[found.weights != 0]


def require_room(entries: float) -> None:
    advice = "Use fewer variables or rows"
    limits.require("subproblem_entries", entries, "The convex step", advice)
