"""The data's principal directions: they give the start, and steer the steps."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._modeling.checks import Array
from .._modeling.linalg import complete, leading_signs

LEADING = 256  # directions that steer the steps


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The non-zero eigenpairs of the data's second moment ΣHᵢHᵢᵀ/n."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, data: Array) -> "Spectrum":
        rows = data.reshape(-1, data.shape[2])
        wide = len(rows) < rows.shape[1]
        values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
        kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
        values, vectors = values[kept], vectors[:, kept]
        return cls(values / len(data), rows.T @ vectors / np.sqrt(values) if wide else vectors)

    def leading(self, count: int) -> "Spectrum":
        return Spectrum(self.values[:count], self.vectors[:, :count])

    def holds(self, matrices: Iterable[Array]) -> bool:
        """Whether the eigenvectors span these matrices' columns."""
        return all(np.allclose(self.vectors @ (self.vectors.T @ each), each) for each in matrices)

    def diagonal(self) -> "Spectrum":
        """The spectrum of the data's coordinates along the eigenvectors."""
        return Spectrum(self.values, np.eye(len(self.values)))

    def principal(self, count: int, whiten: float) -> Array:
        """The leading directions, each divided by its singular value to the power ``whiten``."""
        values, vectors = self.values[:count], self.vectors[:, :count]
        vectors = vectors * leading_signs(vectors)
        if count > len(values):  # the data do not reach the rest, so any will do
            vectors = complete(vectors, count)
            values = np.pad(values, (0, count - len(values)), mode="edge")
        return vectors * np.maximum(values / values[0], 1e-6) ** (-whiten / 2)

    def solve(self, right: Array, factor: float, shift: float) -> Array:
        """About (factor·moment + shift·I)⁻¹·right: the eigenvalues left out count as the least."""
        top = self.leading(LEADING)
        inverse = 1 / (factor * top.values + shift)
        change = (inverse - inverse[-1])[:, None] * (top.vectors.T @ right)
        return inverse[-1] * right + top.vectors @ change
