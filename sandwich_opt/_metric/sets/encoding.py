"""From sets of frames to subspaces, and from those to projectors under a map P."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.projectors import Projectors
from ..._modeling.views import SubspaceView, images_of
from .frames import directions, frame_weights, in_unit_range
from .scaling import Scaling

_READING = 0.7  # of the time limit; the start and its classifier need the rest


def default_subspace_dim(sets: list[Array], n_components: int) -> int:
    """About the square root of a typical set's length, and well below the ambient dimension."""
    typical = np.median([len(frames) for frames in sets])
    return int(max(min(np.round(np.sqrt(typical)), 10, n_components // 4), 1))


class Encoded(NamedTuple):
    """Each set's leading ``directions`` (n, q, D) and singular ``values``, and its frames'
    ``weights``. A set that has fewer directions gets zeros. The first ``rank`` are its subspace."""

    directions: Array
    values: Array
    weights: list[Array]
    rank: int

    @property
    def bases(self) -> Array:
        """Each Hᵢᵀ."""
        return np.ascontiguousarray(self.directions[:, : self.rank])

    def subset(self, rows: Array) -> "Encoded":
        return self._replace(directions=self.directions[rows], values=self.values[rows], weights=[])

    def projectors(self, matrix: Array) -> Projectors:
        """Under P. With directions past ``rank`` they are soft: Π ∝ L(LᵀL + κI)⁻¹Lᵀ.

        L = PᵀH·diag(s), and κ is the first s² past ``rank``, stretched as L is. At an orthonormal
        P a direction weighs s²/(s² + κ), and with κ = 0 this is the plain projector.
        """
        images = images_of(self.directions, matrix)
        if self.values.shape[1] == self.rank:
            return Projectors(SubspaceView(images).bases)
        roots, soft = np.zeros_like(images), self.values[:, self.rank] > 0
        roots[~soft] = SubspaceView(images[~soft]).bases
        scaled, squares = images[soft] * self.values[soft, :, None], self.values[soft] ** 2
        values, vectors = np.linalg.eigh(scaled @ scaled.mT)
        values = np.maximum(values, 0)
        knees = (squares[:, self.rank] * values.sum(axis=1) / squares.sum(axis=1))[:, None]
        inverse = 1 / np.maximum(values + knees, 1e-100)
        sizes = np.linalg.norm(values * inverse, axis=1, keepdims=True).clip(1e-100)
        roots[soft] = (vectors * np.sqrt(inverse * np.sqrt(self.rank) / sizes)[:, None]).mT @ scaled
        return Projectors(roots)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Weighs frames by ``table``, scales them, and keeps ``depth`` directions of each set."""

    rank: int
    depth: int
    table: Array | None
    residual_test: bool
    scaling: Scaling | None = None

    def __call__(self, sets: list[Array], clock: Deadline | None = None) -> Encoded:
        """Late on the ``clock``, a set is read at only as many frames as it needs."""
        if max(map(len, sets)) == 1:
            return self._lines(np.vstack(sets))
        size = self.scaling(sets[0][:1]).size if self.scaling else sets[0].shape[1]
        found = np.zeros((len(sets), self.depth, size))
        values, weights = np.zeros(found.shape[:2]), [np.zeros(len(each)) for each in sets]
        for index, whole in enumerate(sets):
            late = clock is not None and not clock.before(_READING)
            read = slice(None, None, max(len(whole) // self.rank, 1) if late else 1)
            raw = in_unit_range(whole[read])
            frames = in_unit_range(self.scaling(whole[read])) if self.scaling else raw
            trust = frame_weights(raw, None if late else self.table, self.residual_test)
            sizes, rows = directions(frames * np.sqrt(trust)[:, None], self.depth)
            values[index, : len(rows)], found[index, : len(rows)] = sizes, rows
            weights[index][read] = trust
        return Encoded(found, values, weights, self.rank)

    def _lines(self, frames: Array) -> Encoded:
        """The same for sets of one frame, all at once."""
        frames = self.scaling(frames) if self.scaling else frames.astype(float)
        peaks = np.abs(frames).max(axis=1, keepdims=True)
        frames = frames / np.where(peaks > 0, peaks, 1)  # now no square can overflow
        frames /= np.linalg.norm(frames, axis=1, keepdims=True).clip(1)
        found = np.pad(frames[:, None], [(0, 0), (0, self.depth - 1), (0, 0)])
        return Encoded(found, np.sum(found**2, axis=2), list(np.ones_like(peaks)), self.rank)
