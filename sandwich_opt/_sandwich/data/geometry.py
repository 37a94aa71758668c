"""Flats (affine subspaces), and the points that they are fitted to."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.blocks import blocks
from ..._modeling.checks import Array
from ..._modeling.linalg import EPS, complete, row_squares
from .margin import Margin

_GROUP = 1500  # rows of one Gram matrix


@dataclass(frozen=True, eq=False)
class Flat:
    """The points c + Wz, for an orthonormal ``basis`` W (D×k) and a ``center`` c.

    ``duals`` are the weights α of the subproblem that found it, if there was one.
    """

    basis: Array
    center: Array
    duals: Array | None = field(default=None, repr=False)

    @property
    def frame(self) -> Array:
        """[W c]."""
        return np.concatenate([self.basis, self.center[:, None]], axis=1)

    def split(self, points: Array) -> tuple[Array, Array]:
        """Each point's coordinates z along the flat, and its residual vector."""
        centred = points - self.center
        scores = centred @ self.basis
        return scores, centred - scores @ self.basis.T

    def errors(self, points: Array, squares: Array | None = None) -> Array:
        """Squared distances r = ‖(I − WWᵀ)(x − c)‖². ``squares`` are the ‖x‖², if known."""
        squares, frame = row_squares(points) if squares is None else squares, self.frame
        products, shifts = frame.T @ points.T, self.center @ frame
        along = products[:-1] - shifts[:-1, None]
        errors = squares - 2 * products[-1] + shifts[-1] - np.einsum("kn,kn->n", along, along)
        cancelled = np.flatnonzero(errors < 1e-4 * (squares + shifts[-1]))  # too few digits left
        for rows in (cancelled[part] for part in blocks(len(cancelled), len(frame))):
            errors[rows] = row_squares(self.split(points[rows])[1])
        return errors


@dataclass(frozen=True, eq=False)
class Cloud:
    """The problem: fit a flat of dimension ``rank`` to ``points``.

    ``floor`` is added to each squared distance: it is the part of a kernel's feature vector
    that ``points`` leave out.
    """

    points: Array
    rank: int
    margin: Margin
    free_center: bool = True
    floor: Array | None = None

    has_covariance = True  # a D×D matrix is affordable

    def subset(self, rows: Array) -> "Cloud":
        floor = None if self.floor is None else self.floor[rows]
        return replace(self, points=self.points[rows], margin=self.margin.subset(rows), floor=floor)

    def errors(self, flat: Flat) -> Array:
        errors = flat.errors(self.points, self.squares)
        return errors if self.floor is None else errors + self.floor

    def objective(self, flat: Flat) -> float:
        return self.margin.value(self.errors(flat))

    @cached_property
    def squares(self) -> Array:
        return row_squares(self.points)

    @cached_property
    def reach(self) -> float:
        """The largest squared length, wild points that will be trimmed aside."""
        return float(self.squares[self.margin.kept(self.squares)].max(initial=0))

    @cached_property
    def resolution(self) -> float:
        """A distance below this is round-off."""
        return 16 * EPS * np.sqrt(self.points.shape[1] * self.reach)

    def lifted(self, dtype: Any) -> tuple[Any, Any]:
        """The rows (x, 1), and their transpose."""
        rows = np.hstack([self.points, np.ones((len(self.points), 1))], dtype=dtype)
        return rows, np.ascontiguousarray(rows.T)

    def residual_gram(self, flat: Flat, rows: Array) -> Array:
        """RRᵀ."""
        residuals = flat.split(self.points[rows])[1]
        return residuals @ residuals.T

    def weighted(self, weights: Array) -> tuple[Array, Array]:
        """Rows √αᵢ(xᵢ − c) of the points with αᵢ > 0, and their weighted centre c."""
        used = weights > 0
        rows, weights = self.points[used], weights[used] / weights.sum()
        center = weights @ rows if self.free_center else np.zeros(rows.shape[1])
        rows -= center
        rows *= np.sqrt(weights)[:, None]
        return rows, center

    def principal(self, weights: Array) -> Flat:
        """Weighted PCA: the flat that minimises Σ αᵢrᵢ."""
        rows, center = self.weighted(weights)
        directions = np.linalg.svd(rows, full_matrices=False)[2][: self.rank].T
        return Flat(complete(directions, self.rank), center)

    def least_mean(self, weights: Array) -> float:
        """No flat has a smaller Σ αᵢrᵢ: the D − k smallest eigenvalues of the weighted covariance.

        Singular values keep the digits that a thin sandwich needs. Round-off is taken off.
        """
        values = np.linalg.svd(self.weighted(weights)[0], compute_uv=False)
        return max(float(np.linalg.norm(values[self.rank :])) - self.resolution / 4, 0.0) ** 2


class SparseCloud(Cloud):
    """A cloud of sparse points. Nothing here is as large as n×D or D×D."""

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
            image = points.T @ scores - np.outer(center, scores.sum(axis=0))
            basis = np.linalg.svd(image, full_matrices=False)[0]
        return Flat(basis[:, : self.rank], center)

    def least_mean(self, weights: Array) -> float:
        """From Gram matrices. Groups of points, each with a flat of its own, can only do better."""
        used, total = np.flatnonzero(weights), 0.0
        count = -(-len(used) // _GROUP)
        for rows in (used[first::count] for first in range(count)):
            shares = weights[rows] / weights.sum()
            points, roots = self.points[rows], np.sqrt(shares)
            center = shares @ points / shares.sum() * self.free_center
            values = np.linalg.eigvalsh(roots[:, None] * _gram(points, center) * roots)
            round_off = 16 * EPS * len(rows) * shares @ self.squares[rows]
            total += max(values[::-1][self.rank :].sum() - round_off, 0.0)
        return total


def _gram(points: Any, center: Array) -> Array:
    """(X − c)(X − c)ᵀ."""
    along = points @ center
    return (points @ points.T).toarray() - along - along[:, None] + center @ center
