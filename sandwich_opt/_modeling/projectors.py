"""Sets as projectors Π = RᵀR, at the squared distance ½‖Πᵢ − Πⱼ‖². No Π is built unless small."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from .blocks import blocks
from .checks import Array
from .limits import limits

Blocks = Iterator[tuple[slice, Array]]  # some rows, and their squared distances to all columns


@dataclass(frozen=True, eq=False)
class Projectors:
    """``roots`` holds each R, shaped (sets, rows, d). For a subspace it is an orthonormal basis."""

    roots: Array

    def __len__(self) -> int:
        return len(self.roots)

    def __getitem__(self, sets: Array | slice) -> "Projectors":
        return Projectors(self.roots[sets])

    @cached_property
    def sizes(self) -> Array:
        """‖Π‖², which for a subspace is its dimension."""
        return np.sum((self.roots @ self.roots.mT) ** 2, axis=(1, 2))

    @cached_property
    def embedding(self) -> Array:
        """The upper triangle of each projector, scaled to give Euclidean distances."""
        size = self.roots.shape[2]
        entries = len(self) * size * (size + 1) / 2
        limits.require("kernel_entries", entries, "The embedding", "Lower n_components")
        rows, columns = np.triu_indices(size)
        scale = np.where(rows == columns, np.sqrt(0.5), 1.0)
        embedding = np.empty((len(self), len(rows)))
        for part in blocks(len(self), size**2):
            embedding[part] = (self.roots[part].mT @ self.roots[part])[:, rows, columns] * scale
        return embedding

    def blocks(self, other: Self) -> Blocks:
        """The squared distances to ``other``, by whichever product is cheaper."""
        _, rank, size = other.roots.shape
        flat = size <= min(2 * rank**2, 128)
        for rows in blocks(len(self), len(other) * (1 if flat else rank**2), 2**20 * (1 + flat)):
            if flat:
                shared = self.embedding[rows] @ other.embedding.T
            else:  # ⟨Πᵢ, Πⱼ⟩ = ‖RᵢRⱼᵀ‖²
                shared = self.roots[rows].reshape(-1, size) @ other.roots.reshape(-1, size).T
                shared = np.square(shared, out=shared).reshape(-1, rank, shared.shape[1])
                shared = shared.sum(axis=1).reshape(len(shared), -1, rank) @ np.full(rank, 0.5)
            shared *= -2
            shared += self.sizes[rows, None] / 2
            shared += other.sizes / 2
            yield rows, np.maximum(shared, 0, out=shared)

    def squares(self, other: Self) -> Array:
        return np.vstack([block for _, block in self.blocks(other)])

    def refined(self, other: Self, i: Array, j: Array, squares: Array) -> Array:
        """The pairs' ``squares``, recomputed in each pair's own span where they are tiny."""
        i, j = np.broadcast_arrays(i, j)
        squares, rank = squares.copy(), self.roots.shape[1]
        spoilt = np.nonzero(squares < 1e-6)
        for part in blocks(len(spoilt[0]), 2 * self.roots[0].size):
            at = tuple(each[part] for each in spoilt)
            rows = np.hstack([self.roots[i[at]], other.roots[j[at]]])
            both: Any = np.linalg.qr(rows.mT, mode="r")
            first, second = both[:, :, :rank], both[:, :, rank:]
            squares[at] = np.sum((first @ first.mT - second @ second.mT) ** 2, axis=(1, 2)) / 2
        return squares

    def coordinates(self, landmarks: Self) -> Array:
        """Coordinates in the span of the ``landmarks``' projectors, then the distance from it."""

        def products(sets: Projectors) -> Array:
            return (sets.sizes[:, None] + landmarks.sizes) / 4 - sets.squares(landmarks) / 2

        factor = np.linalg.cholesky(products(landmarks) + 1e-10 * np.eye(len(landmarks)))
        inside = solve_triangular(factor, products(self).T, lower=True).T
        outside = np.maximum(self.sizes / 2 - np.sum(inside**2, axis=1), 0)
        return np.column_stack([inside, np.sqrt(outside)])
