"""Quadratic functions of z = (1, d), kept as lists of their terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.limits import limits

#: The error allowed in a sum, as a share of the sizes of its terms: some 500 roundings.
ROUND_OFF = 1e-13


def require_room(entries: float) -> None:
    limits.require("subproblem_entries", entries, "The proof", "Use fewer variables or rows")


@dataclass(frozen=True, eq=False)
class Forms:
    """``count`` functions. Each term adds weights·z[first]·z[second] to its row, first ≤ second.

    Like terms stay apart, so that their sizes show how much round-off a sum can have.
    """

    count: int
    rows: Array
    first: Array
    second: Array
    weights: Array

    @classmethod
    def affine(cls, matrix: Any) -> "Forms":
        """``matrix``·z."""
        found = sparse.coo_array(matrix)
        rows, columns = (each.astype(int) for each in found.coords)
        return cls(found.shape[0], rows, 0 * rows, columns, found.data)

    @classmethod
    def products(cls, count: int, terms: Sequence[Array], left: Any, right: Any) -> "Forms":
        """For each (row, a, b, weight) of ``terms``, weight·(left[a]·z)(right[b]·z)."""
        rows, a, b, weights = terms
        height, width = left.shape
        pairs, pair = np.unique(rows * height + a, return_inverse=True)
        require_room(np.diff(left.indptr)[pairs % height].sum())
        sums = sparse.csr_array((weights, (pair, b)), (len(pairs), right.shape[0])) @ right
        factors = left[pairs % height].tocoo()
        lines, line = np.unique((pairs // height)[factors.row] * width + factors.col, False, True)
        counts = np.bincount(line, np.diff(sums.indptr)[factors.row])
        require_room(np.minimum(counts, width).sum())
        spread = sparse.csr_array((factors.data, (line, factors.row)), (len(lines), len(pairs)))
        found = (spread @ sums).tocoo()
        row, i = np.divmod(lines[found.row], width)
        j = found.col
        return cls(count, row, np.minimum(i, j), np.maximum(i, j), found.data)

    @classmethod
    def added(cls, parts: Sequence["Forms"]) -> "Forms":
        columns = zip(*((p.rows, p.first, p.second, p.weights) for p in parts), strict=True)
        return cls(max(each.count for each in parts), *map(np.concatenate, columns))

    @classmethod
    def stacked(cls, parts: Sequence["Forms"]) -> "Forms":
        ends = np.cumsum([each.count for each in parts]).tolist()
        pairs = zip(parts, ends, strict=True)
        return cls.added([replace(p, count=end, rows=p.rows + end - p.count) for p, end in pairs])

    def where(self, kept: Array) -> "Forms":
        """Only these terms."""
        if kept.all():
            return self
        columns = self.rows, self.first, self.second, self.weights
        return Forms(self.count, *(each[kept] for each in columns))

    def __getitem__(self, marks: Array) -> "Forms":
        """Only the marked rows."""
        found = self.where(marks[self.rows])
        return replace(found, count=int(marks.sum()), rows=(marks.cumsum() - 1)[found.rows])

    def __abs__(self) -> "Forms":
        return replace(self, weights=np.abs(self.weights))

    def __neg__(self) -> "Forms":
        return replace(self, weights=-self.weights)

    def mixed(self, matrix: Any) -> "Forms":
        """``matrix`` times the rows."""
        size = len(self.rows)
        terms = sparse.csr_array((self.weights, (self.rows, np.arange(size))), (self.count, size))
        found = (sparse.csr_array(matrix) @ terms).tocoo()
        rows, term = found.row.astype(int), found.col
        return Forms(found.shape[0], rows, self.first[term], self.second[term], found.data)

    def total(self, factors: Array) -> "Forms":
        """Σ factors·rows, as one row."""
        weights = self.weights * factors[self.rows]
        found = replace(self, count=1, rows=0 * self.rows, weights=weights)
        return found.where(found.weights != 0)

    def at(self, z: Array) -> Array:
        return np.bincount(self.rows, self.weights * z[self.first] * z[self.second], self.count)

    def marked(self, terms: Array) -> Array:
        """The rows that have any of these terms."""
        return np.bincount(self.rows[terms], minlength=self.count) > 0

    def linear(self, width: int) -> Any:
        """The constants and the slopes at d = 0, as a matrix for z."""
        part = self.where(self.first == 0)
        return sparse.csr_array((part.weights, (part.rows, part.second)), (self.count, width))

    def gradient(self, width: int) -> Array:
        """The same for the sum of the rows."""
        return np.bincount(self.second, self.weights * (self.first == 0), width)

    def curved(self, width: int) -> Array:
        """The coordinates that are in any product."""
        found = np.zeros(width, dtype=bool)
        found[self.first] = found[self.second * (self.first > 0)] = True
        found[0] = False
        return found

    def matrix(self, width: int) -> Any:
        """The symmetric S for which zᵀSz is the sum of the rows."""
        half = sparse.csr_array((self.weights / 2, (self.first, self.second)), (width, width))
        return half + half.T
