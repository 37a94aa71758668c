"""A cloud of sparse points. Nothing here is as large as n×D or D×D."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.linalg import EPS
from .geometry import Cloud, Flat

_GROUP = 1500  # rows of one Gram matrix


class SparseCloud(Cloud):
    points: Any
    has_covariance = False

    def lifted(self, dtype: Any) -> tuple[Any, Any]:
        rows = sparse.hstack([self.points, np.ones((len(self.squares), 1))], "csr", dtype)
        return rows, rows.T

    def residual_gram(self, flat: Flat, rows: Array) -> Array:
        points = self.points[rows]
        scores = points @ flat.basis - flat.center @ flat.basis
        return _gram(points, flat.center) - scores @ scores.T

    def principal(self, weights: Array) -> Flat:
        """By subspace iteration, which is close enough for a start."""
        used = np.flatnonzero(weights)
        points, weights = self.points[used], weights[used] / weights.sum()
        center = weights @ points * self.free_center
        basis = np.random.default_rng(0).standard_normal((len(center), self.rank + 5))
        for _ in range(8):
            scores = weights[:, None] * (points @ basis - center @ basis)
            pulled = points.T @ scores - np.outer(center, scores.sum(axis=0))
            basis = np.linalg.svd(pulled, full_matrices=False)[0]
        return Flat(basis[:, : self.rank], center)

    def least_mean(self, weights: Array) -> float:
        """From Gram matrices. Groups of points, each with a flat of its own, can only do better."""
        used, total = np.flatnonzero(weights), 0.0
        count = -(-len(used) // _GROUP)
        for rows in (used[first::count] for first in range(count)):
            points, roots = self.points[rows], np.sqrt(shares := weights[rows] / weights.sum())
            center = shares @ points / shares.sum() * self.free_center
            values = np.linalg.eigvalsh(roots[:, None] * _gram(points, center) * roots)
            round_off = 16 * EPS * len(rows) * shares @ self.squares[rows]
            total += max(values[::-1][self.rank :].sum() - round_off, 0.0)
        return total


def _gram(points: Any, center: Array) -> Array:
    """(X − c)(X − c)ᵀ."""
    along = points @ center
    return (points @ points.T).toarray() - along - along[:, None] + center @ center
