"""The data's principal directions: they give the start, and steer the steps."""

from dataclasses import dataclass

import numpy as np

from ..._drivers.working import rows_in_time
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.linalg import complete, leading_signs

LEADING = 256  # directions that steer the steps


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The non-zero eigenpairs of the data's second moment ΣHᵢHᵢᵀ/n."""

    values: Array
    vectors: Array

    @classmethod
    def of(cls, data: Array, clock: Deadline, least: int = 1) -> "Spectrum":
        """Short of time, that of a sample of at ``least`` so many rows."""
        rows, count = data.reshape(-1, data.shape[2]), float(len(data))
        sample = rows_in_time(rows.shape, clock, least)
        if len(sample) < len(rows):
            rows, count = rows[sample], count * len(sample) / len(rows)
        wide = len(rows) < rows.shape[1]
        values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
        kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
        values, vectors = values[kept], vectors[:, kept]
        return cls(values / count, rows.T @ vectors / np.sqrt(values) if wide else vectors)

    def leading(self, count: int) -> "Spectrum":
        return Spectrum(self.values[:count], self.vectors[:, :count])

    def diagonal(self) -> "Spectrum":
        """In its own coordinates."""
        return Spectrum(self.values, np.eye(len(self.values)))

    def span(self, start: Array) -> "Span | None":
        """None unless the first columns of ``start`` lie in its span, and the rest outside."""
        sizes = np.sum(start**2, axis=0).clip(1e-300)
        shares = np.sum((self.vectors.T @ start) ** 2, axis=0) / sizes
        live = int(np.sum(shares > 0.5))
        clean = live and np.allclose(shares, np.arange(len(shares)) < live, rtol=0, atol=1e-9)
        return Span.of(self.vectors, start, np.eye(len(shares), live)) if clean else None

    def principal(self, count: int) -> Array:
        """The leading directions. Past those that the data reach, any will do."""
        vectors = self.vectors[:, :count] * leading_signs(self.vectors[:, :count])
        return complete(vectors, count) if count > len(self.values) else vectors

    def whitening(self, count: int, power: float) -> Array:
        """Each eigenvalue, plus a tenth of their mean, to the power −``power``/2."""
        values = np.pad(self.values, (0, count))[:count]
        return (values + 0.1 * self.values.sum() / len(self.vectors)) ** (-power / 2)

    def solve(self, right: Array, factor: float, shift: float) -> Array:
        """About (factor·moment + shift·I)⁻¹·right: the eigenvalues left out count as the least."""
        top = self.leading(LEADING)
        inverse = 1 / (factor * top.values + shift)
        change = (inverse - inverse[-1])[:, None] * (top.vectors.T @ right)
        return inverse[-1] * right + top.vectors @ change


@dataclass(frozen=True, eq=False)
class Span:
    """Coordinates Q for P = ``rest`` + ``axes``·Q·``columns``ᵀ. No step changes the rest."""

    axes: Array
    columns: Array
    rest: Array

    @classmethod
    def of(cls, axes: Array, start: Array, columns: Array) -> "Span":
        return cls(axes, columns, start - axes @ (axes.T @ start @ columns) @ columns.T)

    def inward(self, matrix: Array) -> Array:
        return self.axes.T @ matrix @ self.columns

    def outward(self, inner: Array) -> Array:
        return self.rest + self.axes @ inner @ self.columns.T
