"""Squared distances under a map P, and their derivatives.

Data are stacks of shape (n, p, D): the rows of each Hᵢᵀ, or one vector each. A *view* holds
their images Lᵢᵀ = HᵢᵀP, of shape (n, p, d). Nothing here builds a D×D array.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from .blocks import blocks
from .checks import Array
from .losses import Loss
from .projectors import Blocks, Projectors


def images_of(data: Array, matrix: Array) -> Array:
    return (data.reshape(-1, data.shape[2]) @ matrix).reshape(*data.shape[:2], -1)


class VectorView:
    """Vectors, with the squared distance ‖Pᵀ(xᵢ − xⱼ)‖²."""

    def __init__(self, images: Array) -> None:
        self.images = images

    def of(self, images: Array) -> "VectorView":
        """The same view of other images."""
        return VectorView(images)

    def blocks(self, rows: Array) -> Blocks:
        """The squared distances from the samples in ``rows`` to all, up to round-off."""
        points = self.images[:, 0] - self.images[:, 0].mean(axis=0)
        sizes, ones = np.einsum("nd,nd->n", points, points), np.ones(len(points))
        # ‖a‖² + ‖b‖² − 2a·b as one product, since each pass over the block costs as much.
        left, right = np.c_[-2 * points, sizes, ones][rows], np.c_[points, ones, sizes]
        return ((part, left[part] @ right.T) for part in blocks(len(rows), len(points), 2**20))

    def costs(self, pairs: Array) -> Array:
        """The squared distance of each pair."""
        parts = blocks(len(pairs), self._entries_per_pair())
        return np.concatenate([np.zeros(0), *(self._costs(*pairs[part].T) for part in parts)])

    def gradient(self, pairs: Array, weights: Array) -> Array:
        """The derivative of Σ weights·costs with respect to the images."""
        used = np.flatnonzero(weights)
        total = np.zeros((len(self.images), self.images[0].size))
        for part in blocks(len(used), self._entries_per_pair()):
            rows = used[part]
            for ends, parts in zip(pairs[rows].T, self.derivatives(*pairs[rows].T), strict=True):
                starts = np.arange(len(rows) + 1)
                scatter = sparse.csc_array((weights[rows], ends, starts), (len(total), len(rows)))
                total += scatter @ parts.reshape(len(rows), -1)
        return total.reshape(self.images.shape)

    def slopes(self, pairs: Array, moves: Array) -> Array:
        """The derivative of each pair's cost along each of the images' ``moves`` (n, B, p·d)."""
        slopes = np.zeros((len(pairs), moves.shape[1]))
        for part in blocks(len(pairs), moves[0].size):
            for ends, parts in zip(pairs[part].T, self.derivatives(*pairs[part].T), strict=True):
                slopes[part] += (moves[ends] @ parts.reshape(len(ends), -1, 1))[:, :, 0]
        return slopes

    def _entries_per_pair(self) -> int:
        return int(self.images[0].size)

    def _costs(self, i: Array, j: Array) -> Array:
        difference = self.images[i, 0] - self.images[j, 0]
        return np.einsum("md,md->m", difference, difference)

    def derivatives(self, i: Array, j: Array) -> tuple[Array, Array]:
        """The derivatives of each pair's cost with respect to its two images."""
        half = self.images[i] - self.images[j]
        return 2 * half, -2 * half

    def jacobians(self, i: Array, j: Array, moves: Array) -> Array:
        """W∘J of each pair, shaped (pairs, B, entries): its cost's curvature is ‖(W∘J)Δ‖²."""
        return moves[i] - moves[j]

    def gram(self, moves: Array) -> Array:
        """The mean inner products of the ``moves`` (n, B, p·d): the metric of a proximal term."""
        total = np.zeros((moves.shape[1],) * 2)
        for part in blocks(len(moves), moves[0].size):
            felt = self._felt(part, moves[part]).swapaxes(0, 1).reshape(len(total), -1)
            total += felt @ felt.T
        return total / len(moves)

    def _felt(self, rows: slice, moves: Array) -> Array:
        return moves

    def typical_size(self) -> float:
        """The squared size that a move of the images is measured against."""
        return 1.0


class SubspaceView(VectorView):
    """Subspaces, with the squared distance ½‖Πᵢ − Πⱼ‖² between their projectors.

    With ``loss``, each entry e of Πᵢ − Πⱼ counts ρ(e²) in place of e². Rows of zeros stand for
    the directions that a short set lacks.
    """

    def __init__(self, images: Array, loss: Loss | None = None) -> None:
        self.images, self.loss = images, loss
        values, vectors = np.linalg.eigh(images @ images.mT)
        present = values > np.maximum(1e-12 * values[:, -1:], 1e-28)
        inverse = (vectors * (present / np.sqrt(np.where(present, values, 1)))[:, None]).mT
        bases = inverse @ images
        polish = 1.5 * np.eye(images.shape[1]) - 0.5 * bases @ bases.mT  # undoes eigh's round-off
        self.inverse, self.bases = polish @ inverse, polish @ bases
        self.ranks = present.sum(axis=1)

    def of(self, images: Array) -> "SubspaceView":
        return SubspaceView(images, self.loss)

    def blocks(self, rows: Array) -> Blocks:
        return Projectors(self.bases[rows]).blocks(Projectors(self.bases))

    def _crowded(self, pairs: Array) -> bool:
        """Whether one product of all the bases is cheaper than gathering the pairs'."""
        n, rank, _ = self.bases.shape
        return not self.loss and n**2 <= 40 * len(pairs) and n * rank <= 700

    @cached_property
    def _overlaps(self) -> Array:
        """Each QᵢᵀQⱼ, shaped (n, p, n, p)."""
        rows = self.bases.reshape(-1, self.bases.shape[2])
        return (rows @ rows.T).reshape(self.bases.shape[:2] * 2)

    def costs(self, pairs: Array) -> Array:
        if not self._crowded(pairs):
            return super().costs(pairs)
        i, j = pairs.T
        return self._from_overlaps(i, j, self._overlaps[i, :, j])

    def gradient(self, pairs: Array, weights: Array) -> Array:
        # It depends on the others only through QᵢᵀΣⱼwᵢⱼΠⱼ, for which there are two shortcuts.
        n, rank, size = self.bases.shape
        if self._crowded(pairs):
            table = np.bincount(pairs @ [n, 1], weights, n * n).reshape(n, n)
            table = np.repeat(table + table.T, rank, axis=1)[:, None]
            weighted = (self._overlaps.reshape(n, rank, -1) * table).reshape(n * rank, -1)
            adjoints = (weighted @ self.bases.reshape(-1, size)).reshape(self.bases.shape)
        elif size <= 10 * rank and not self.loss:
            links = sparse.csr_array((weights, pairs.T), (n, n))
            links, sums = links + links.T, np.empty((n, size, size))
            for part in blocks(size, n * size):  # a few rows of each Π, from the diagonal on
                rest = slice(part.start, None)
                rows = self.bases[:, :, part].mT @ self.bases[:, :, rest]
                sums[:, part, rest] = found = (links @ rows.reshape(n, -1)).reshape(rows.shape)
                sums[:, rest, part] = found.mT
            adjoints = self.bases @ sums
        else:
            return super().gradient(pairs, weights)
        return 2 * self.inverse.mT @ (adjoints @ self.bases.mT @ self.bases - adjoints)

    def _projectors(self, sets: Array) -> Array:
        return self.bases[sets].mT @ self.bases[sets]

    def differences(self, i: Array, j: Array) -> Array:
        """E = Πᵢ − Πⱼ."""
        return self._projectors(i) - self._projectors(j)

    def _entries_per_pair(self) -> int:
        return int(self.images.shape[2] ** 2 if self.loss else self.images[0].size)

    def _costs(self, i: Array, j: Array) -> Array:
        if self.loss:
            return self.loss(self.differences(i, j) ** 2).sum(axis=(1, 2)) / 2
        return self._from_overlaps(i, j, self.bases[i] @ self.bases[j].mT)

    def _from_overlaps(self, i: Array, j: Array, overlap: Array) -> Array:
        costs = (self.ranks[i] + self.ranks[j]) / 2 - np.einsum("mab,mab->m", overlap, overlap)
        return np.maximum(costs, 0)

    def derivatives(self, i: Array, j: Array) -> tuple[Array, Array]:
        # dΠ = (I − Π)·dL·L⁺ + its transpose, so the derivative of ⟨S, Π⟩ is 2(I − Π)S·L⁺ᵀ.
        first, second = self.bases[i], self.bases[j]
        if self.loss:
            entries = self.differences(i, j)
            entries *= self.loss.weight(entries**2)
            left, right = first @ entries, -second @ entries
            left, right = left - left @ first.mT @ first, right - right @ second.mT @ second
            return 2 * self.inverse[i].mT @ left, 2 * self.inverse[j].mT @ right
        overlap = first @ second.mT
        return (
            (2 * self.inverse[i].mT @ overlap) @ (overlap.mT @ first - second),
            (2 * self.inverse[j].mT @ overlap.mT) @ (overlap @ second - first),
        )

    def jacobians(self, i: Array, j: Array, moves: Array) -> Array:
        change = self._projector_moves(i, moves) - self._projector_moves(j, moves)
        if self.loss:
            change *= np.sqrt(self.loss.weight(self.differences(i, j) ** 2))[:, None]
        return change.reshape(*change.shape[:2], -1) * np.sqrt(0.5)

    def _projector_moves(self, sets: Array, moves: Array) -> Array:
        bases = self.bases[sets, None]
        turn = self.inverse[sets, None] @ moves[sets].reshape(len(sets), -1, *bases.shape[2:])
        half = bases.mT @ (turn - turn @ bases.mT @ bases)
        return half + half.mT

    def _felt(self, rows: slice, moves: Array) -> Array:
        """The angles turned. To charge a move within a subspace would stop descent on plateaus."""
        bases = self.bases[rows]
        turns = self.inverse[rows, None] @ moves.reshape(*moves.shape[:2], *bases.shape[1:])
        flat = turns.reshape(len(bases), -1, bases.shape[2])
        return (flat - flat @ bases.mT @ bases).reshape(moves.shape)

    def typical_size(self) -> float:
        return float(self.ranks.sum() / max(np.sum(self.inverse**2), 1e-300))


def squared_distances(a: Array, b: Array, exact: bool = False) -> Array:
    """Between the rows of two embeddings. ``exact`` recomputes what cancellation has spoilt."""
    middle = b.mean(axis=0)
    a, b = a - middle, b - middle
    sizes = np.einsum("nd,nd->n", a, a)[:, None] + np.einsum("nd,nd->n", b, b)
    squares = (-2 * a) @ b.T
    np.maximum(np.add(squares, sizes, out=squares), 0, out=squares)
    if exact:
        rows, columns = np.nonzero(squares < 1e-6 * sizes)
        for part in blocks(len(rows), a.shape[1]):
            i, j = rows[part], columns[part]
            squares[i, j] = np.sum((a[i] - b[j]) ** 2, axis=1)
    return squares
