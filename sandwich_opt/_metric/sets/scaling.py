"""Features made comparable, with the labels' help, before frames become subspaces."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from .spectrum import Spectrum

_FLOOR = 0.1  # on a variance, as a share of the typical one
_SHRINKAGE = 5.0  # a direction is damped if it varies this many times more than the mean
_MAX_FRAMES = 100  # of each set, to fit by
_HEIGHT = 0.7  # of the appended constant, in root mean square lengths


@dataclass(frozen=True, eq=False)
class Scaling:
    """x ↦ (I + A·diag(``changes``)·Aᵀ)((√x − ``center``)/``spread``), and then ``constant``."""

    sqrt: bool
    center: Any = 0.0
    spread: Any = 1.0
    axes: Array | None = None
    changes: Any = None
    constant: float | None = None

    def __call__(self, frames: Array) -> Array:
        frames = np.asarray(frames, dtype=float)
        frames = np.sign(frames) * np.sqrt(np.abs(frames)) if self.sqrt else frames
        frames = (frames - self.center) / self.spread
        if self.axes is not None:
            frames = frames + (frames @ self.axes * self.changes) @ self.axes.T
        if self.constant is None:
            return frames
        return np.column_stack([frames, np.full(len(frames), self.constant)])


class Recipe(NamedTuple):
    """Which steps a ``Scaling`` takes. RLMNN documents them."""

    sqrt: bool
    standardize: bool
    decorrelate: bool
    affine: bool

    @classmethod
    def of(cls, names: tuple[str, ...]) -> "Recipe":
        return cls(*(each in names for each in cls._fields))

    @property
    def uses_labels(self) -> bool:
        return self.standardize or self.decorrelate

    def fit(self, sets: list[Array], labels: Any, given: Any, clock: Deadline) -> Scaling | None:
        """Variation within classes comes from ``labels``, or else from the similar pairs given."""
        if not (self.uses_labels or self.affine):
            return Scaling(True) if self.sqrt else None
        sets = [each[:: 1 + len(each) // _MAX_FRAMES] for each in sets]
        scaling, lengths = Scaling(self.sqrt), [len(each) for each in sets]
        frames = scaling(np.vstack(sets))
        unit = float(np.abs(frames).max()) or 1.0
        center = (frames / unit).mean(axis=0) if self.standardize or self.affine else 0.0
        frames, spread = frames / unit - center, np.ones(frames.shape[1])
        within = _differences(frames, lengths, labels, given)
        within[:, np.abs(within).max(axis=0) < 1e-14] = 0  # round-off in a constant feature
        if self.standardize and within.any():
            variances = np.mean(within**2, axis=0)
            spread = np.sqrt(variances + _FLOOR * np.median(variances[variances > 0]))
        scaling = replace(scaling, center=center * unit, spread=spread * unit)
        if self.decorrelate and within.any():
            found = Spectrum.of((within / spread)[:, None], clock)
            ratios = found.values / (_SHRINKAGE * found.values.sum() / len(spread))
            scaling = replace(scaling, axes=found.vectors, changes=(1 + ratios) ** -0.5 - 1)
        if self.affine:
            length = np.linalg.norm(scaling(np.vstack(sets))) / np.sqrt(len(frames))
            scaling = replace(scaling, constant=_HEIGHT * float(length) or 1.0)
        return scaling


def _differences(frames: Array, lengths: list[int], labels: Any, given: Any) -> Array:
    if labels is None:
        firsts = np.cumsum([0, *lengths])[given[:, :2]]
        return frames[firsts[:, 0]] - frames[firsts[:, 1]]
    labels = np.repeat(labels, lengths)
    sums = np.zeros((labels.max() + 1, frames.shape[1]))
    np.add.at(sums, labels, frames)
    return frames - sums[labels] / np.bincount(labels)[labels, None]
