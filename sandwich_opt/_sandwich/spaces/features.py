"""Explicit coordinates in a kernel's feature space: exact, or through landmarks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._drivers.working import WorkingSet
from ..._modeling.blocks import blocks
from ..._modeling.checks import Array, check_integer
from ..._modeling.limits import limits
from ..._modeling.linalg import row_squares
from ..data.geometry import Flat

_INDEFINITE = 1e-5  # of the largest eigenvalue; float32 round-off stays below it


@dataclass(frozen=True, eq=False)
class Features:
    """Coordinates φ(x) = k(x, landmarks)·``weights`` in an orthonormal basis of their span.

    ``floor`` is k(x, x) − ‖φ(x)‖² for each training point, or None if the span holds them all.
    """

    points: Array
    landmarks: Array
    weights: Array
    floor: Array | None = None

    def along(self, axes: Array) -> "Features":
        return replace(self, points=self.points @ axes, weights=self.weights @ axes)


def _spectrum(gram: Array, scale: float = 0.0) -> tuple[Array, Array]:
    """The eigenpairs of a Gram matrix that rise above its round-off."""
    if np.abs(gram - gram.T).max() > _INDEFINITE * max(np.abs(gram).max(), scale):
        raise ValueError("The kernel matrix is not symmetric.")
    values, vectors = np.linalg.eigh(gram)
    scale = max(values[-1], scale)
    if values[0] < -_INDEFINITE * scale:
        raise ValueError(
            f"The kernel is not positive semidefinite: its matrix has the eigenvalue "
            f"{values[0]:.4g}, against a largest of {values[-1]:.4g}."
        )
    kept = values > max(1e-11 * scale, -3 * values[0])
    return values[kept], vectors[:, kept]


def kernel_features(
    columns: Callable[[Array], Array],
    diagonal: Array,
    n_landmarks: Any,
    rng: np.random.Generator,
) -> Features:
    """Exact features if every point is a landmark; else a randomly pivoted Cholesky factor.

    ``columns(rows)`` is the kernel between every point and those rows.
    """
    n = len(diagonal)
    count = min(n, check_integer("n_landmarks", n_landmarks, 1))
    limits.require("kernel_entries", n * count, "The kernel matrix", "Lower n_landmarks")
    if count == n:
        values, vectors = _spectrum(columns(np.arange(n)))
        return Features(vectors * np.sqrt(values), np.arange(n), vectors / np.sqrt(values))
    points, weights = np.zeros((n, count)), np.zeros((count, count))
    landmarks, floor, rank = np.zeros(0, dtype=int), diagonal.copy(), 0
    while len(landmarks) < count and floor.max() > 1e-8 * diagonal.max():
        chances = np.maximum(floor, 0)
        rows = np.unique(rng.choice(n, min(50, count - len(landmarks)), p=chances / chances.sum()))
        known, block = points[rows, :rank].T, columns(rows)
        values, vectors = _spectrum(block[rows] - known.T @ known, 100 * diagonal.max())
        whiten, new = vectors / np.sqrt(values), slice(rank, rank + len(values))
        for part in blocks(n, 8 * count):
            points[part, new] = found = (block[part] - points[part, :rank] @ known) @ whiten
            floor[part] -= row_squares(found)
        weights[:, new] = -weights[:, :rank] @ known @ whiten
        weights[len(landmarks) : len(landmarks) + len(rows), new] = whiten
        landmarks, rank = np.concatenate([landmarks, rows]), new.stop
    if floor.min() < -1e-2 * diagonal.max():
        raise ValueError(f"The kernel is not positive semidefinite: a pivot is {floor.min():.4g}.")
    kept = weights[: len(landmarks), :rank]
    return Features(points[:, :rank], landmarks, kept, np.maximum(floor, 0))


def onto_support(
    features: Features, flat: Flat, support: Array, edge: float
) -> tuple[Array, Array, Flat]:
    """Re-express an exact model on its support points; return them, the coefficients and the flat.

    Projecting the flat onto their span moves it no farther from any of them. Other points may
    lose a little, and join the support if that takes them past the margin ``edge``.
    """
    points, allowed = features.points, np.maximum(flat.errors(features.points), edge) * (1 + 1e-7)
    working = WorkingSet(support)
    for support in working.rounds():
        left, values, right = np.linalg.svd(points[support], full_matrices=False)
        kept = values > 1e-6 * values[0]
        span, to_points = right[kept].T, left[:, kept] / values[kept]
        basis, center = np.linalg.qr(span.T @ flat.basis)[0], span.T @ flat.center
        projected = Flat(span @ basis, span @ center)
        errors = projected.errors(points)
        lost = np.setdiff1d(np.flatnonzero(errors > allowed + 1e-13), support)
        working.add(lost[np.argsort(-errors[lost])[: 1 + len(lost) // 2]])
    return support, to_points @ np.column_stack([basis, center]), projected
