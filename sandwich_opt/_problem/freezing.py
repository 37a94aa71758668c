"""From models to the arrays of a step."""

from typing import Any

import numpy as np
from scipy import sparse

from .._modeling.checks import Array
from .layout import Atom, Layout, Sum, proximal_term, squared_length
from .rules import Kept, Model
from .seeds import Seed, require_room
from .step import DerivedStep

_DENSE_ENTRIES = 60_000  # up to here, a step's data are CVXPY parameters


def proximal(root: Any) -> Kept:
    """‖root·Δ‖², as an atom."""
    move = Model(np.zeros(root.shape[0]), [Seed.of(root)])
    return Kept(Seed.picking(0), proximal_term, (), [move], [move.offset.shape])


class Freezer:
    """Gathers models of a step of ``size`` numbers into one matrix and one vector."""

    def __init__(self, size: int) -> None:
        self._size, self._height = size, 0
        self._slopes: list[tuple[Array, Array, Array]] = []
        self._offsets: list[Array] = []
        self._length = 0

    def add(self, model: Model) -> Sum:
        slopes = offsets = None
        if model.slopes:
            slopes, self._height = self._height, self._height + len(model.offset)
            self._slopes += [(s.rows + slopes, s.entries, s.weights) for s in model.slopes]
        if model.slopes or model.offset.any():
            offsets, self._length = self._length, self._length + len(model.offset)
            self._offsets.append(model.offset)
        return Sum(len(model.offset), slopes, offsets, tuple(map(self._atom, model.kept)))

    def _atom(self, kept: Kept) -> Atom:
        kept = self._grouped(kept)
        rows, entries = (each.astype(int).tobytes() for each in (kept.mix.rows, kept.mix.entries))
        args = tuple(zip(map(self.add, kept.args), kept.shapes, strict=True))
        return Atom((rows, entries, kept.mix.weights.tobytes()), kept.function, kept.settings, args)

    def _grouped(self, kept: Kept) -> Kept:
        """Squares that are only added up need one cone for each sum, and few rows in it."""
        mix, (model, *_) = kept.mix, kept.args
        if kept.function.__name__.lower()[:5] != "power" or kept.settings[0] != 2:
            return kept
        rows, count = np.unique(mix.rows), len(model.offset)
        in_blocks = len(mix) == count and np.array_equal(mix.rows, rows.repeat(count // len(rows)))
        if not (in_blocks and (mix.entries == np.arange(count)).all() and len(rows) < count):
            return kept
        mix = Seed(mix.count, rows, np.arange(len(rows)), mix.weights[: len(rows)])
        if len(rows) > 1:
            return Kept(mix, squared_length, (), [model], [(len(rows), count // len(rows))])
        stored = sum(map(len, model.slopes))
        if not model.kept and count > self._size + 1 and 2 * stored > self._size**2:
            model = _compressed(model, self._size)
        return Kept(mix, squared_length, (), [model], [model.offset.shape])

    def freeze(self, layout: Layout, whiten: bool = True) -> tuple[DerivedStep, Any]:
        """The step, and the matrix T for which its solution x means Δ = Tx.

        T makes the columns of the slopes orthonormal, or at least of one length. First-order
        solvers need that, and it frees the step of the variables' units.
        """
        parts = self._slopes or [(np.zeros(0, dtype=int), np.zeros(0, dtype=int), np.zeros(0))]
        seed = Seed(max(self._height, 1), *map(np.concatenate, zip(*parts, strict=True)))
        require_room(len(seed))
        offsets, entries = np.concatenate([np.zeros(0), *self._offsets]), seed.count * self._size
        if not (np.isfinite(seed.weights).all() and np.isfinite(offsets).all()):
            raise FloatingPointError
        thin = not whiten or entries > max(_DENSE_ENTRIES, 2 * len(seed))
        slopes: Any = seed.matrix(self._size) if thin else seed.dense(self._size)
        lengths = np.sqrt((slopes**2).sum(axis=0))
        factors = 1 / np.where(whiten & (lengths > 0), lengths, 1)
        if thin:
            basis = sparse.diags_array(factors)
            return DerivedStep(sparse.csr_array(slopes @ basis), offsets, layout), basis
        slopes *= factors
        values, vectors = np.linalg.eigh(slopes.T @ slopes)
        turn = vectors / np.sqrt(np.maximum(values, 1e-14)) @ vectors.T
        turn *= np.sqrt(seed.count / self._size)
        return DerivedStep(slopes @ turn, offsets, layout), factors[:, None] * turn


def _compressed(model: Model, size: int) -> Model:
    """‖AΔ + b‖ = ‖R(Δ, 1)‖, where [A b] = QR."""
    require_room(len(model.offset) * size)
    slopes = sum(seed.dense(size) for seed in model.slopes)
    root: Any = np.linalg.qr(np.column_stack([slopes, model.offset]), mode="r")
    return Model(root[:, -1], [Seed.of(root[:, :-1])])
