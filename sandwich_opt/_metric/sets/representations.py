"""From raw data to subspaces, as scikit-learn transformers.

All but the last turn each sample into a set of frames. ``Subspaces`` turns sets into bases.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..._modeling.blocks import blocks
from ..._modeling.checks import Array, check_array, check_integer
from ..._modeling.limits import limits
from ..._modeling.losses import as_loss
from .encoding import Encoder, default_subspace_dim
from .frames import check_sets, frame_weights, in_unit_range, samples_of, weight_table


class _Stateless(TransformerMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Nothing is learned."""
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


@dataclass(eq=False, repr=False)
class TimeLagged(_Stateless):
    """Join each run of ``lags`` consecutive frames into one, so that a subspace sees motion."""

    lags: int = 2

    def transform(self, X: Any) -> list[Array]:
        """From sequences (T, D) to sets (T − lags + 1, lags·D)."""
        lags = check_integer("lags", self.lags, 1)
        sets = enumerate(check_sets(X))
        return [_patches(f"X[{i}]", frames, (lags, frames.shape[1]), 1) for i, frames in sets]


@dataclass(eq=False, repr=False)
class SpaceTimePatches(_Stateless):
    """Cut each clip into blocks of ``size`` (frames, rows, columns), every ``stride`` steps.

    The set then describes local motion, wherever it happens. ``remove_mean`` first subtracts
    the clip's mean frame, which is its static background.
    """

    size: tuple[int, int, int] = (4, 4, 4)
    stride: int = 2
    remove_mean: bool = True

    def transform(self, X: Any) -> list[Array]:
        """From clips (T, height, width) to sets of flattened blocks."""
        clips = (check_array(f"X[{i}]", clip, 3) for i, clip in enumerate(samples_of(X)))
        clips = (clip - clip.mean(axis=0) * bool(self.remove_mean) for clip in clips)
        return [_patches(f"X[{i}]", clip, self.size, self.stride) for i, clip in enumerate(clips)]


@dataclass(eq=False, repr=False)
class ImagePatches(_Stateless):
    """Make a set of one image's patches of ``size`` (rows, columns): the paper's Remark 1."""

    size: tuple[int, int] = (4, 4)
    stride: int = 2

    def transform(self, X: Any) -> list[Array]:
        """From images (height, width) to sets of flattened patches."""
        images = (check_array(f"X[{i}]", image, 2) for i, image in enumerate(samples_of(X)))
        return [_patches(f"X[{i}]", each, self.size, self.stride) for i, each in enumerate(images)]


@dataclass(eq=False, repr=False)
class GradientHistograms(_Stateless):
    """Describe each frame by the directions of its edges, which depend little on the lighting.

    The frame is cut into ``cells`` by ``cells`` overlapping regions, each with a histogram of
    ``bins`` unsigned directions. The result is their square root, at unit length. Histograms hide
    noise, so ``loss`` tests the pixels as in ``Subspaces``, and shortens the frames it distrusts.
    """

    cells: int = 10
    bins: int = 9
    loss: Any = "welsch"

    def transform(self, X: Any) -> list[Array]:
        """From sets of grey images (T, height, width) to sets (T, cells²·bins)."""
        cells, bins = check_integer("cells", self.cells, 1), check_integer("bins", self.bins, 2)
        table, sets = weight_table(as_loss(self.loss)), []
        for index, each in enumerate(samples_of(X)):
            name = f"X[{index}] (frames, height, width)"
            images = in_unit_range(check_array(name, each, 3))
            if min(images.shape[1:]) < max(cells, 2):
                raise ValueError(f"{name} has shape {images.shape}, too small for cells={cells}.")
            parts = blocks(len(images), images[0].size * bins)
            found = np.vstack([_histograms(images[part], cells, bins) for part in parts])
            weights = frame_weights(images.reshape(len(images), -1), table, residual_test=True)
            sets.append(np.sqrt(found * (weights / found.sum(axis=1).clip(1e-300))[:, None]))
        return sets


def _histograms(images: Array, cells: int, bins: int) -> Array:
    """Each gradient's length, shared linearly between the nearest directions and cells."""
    down, across = np.gradient(images, axis=(1, 2))
    turns = np.arctan2(down, across)[..., None] * (bins / np.pi) - np.arange(bins)
    votes = _tent((turns + bins / 2) % bins - bins / 2) * np.hypot(down, across)[..., None]
    rows, columns = (
        _tent((np.arange(size) + 0.5) * cells / size - 0.5 - np.arange(cells)[:, None])
        for size in images.shape[1:]
    )
    pooled = np.einsum("tijb,ri,cj->trcb", votes, rows, columns, optimize=True)
    return pooled.reshape(len(images), -1)


def _tent(offsets: Array) -> Array:
    return np.maximum(1 - np.abs(offsets), 0)


def _patches(name: str, values: Array, size: Any, stride: Any) -> Array:
    if np.shape(size) != (values.ndim,):
        raise ValueError(f"size must have {values.ndim} entries, got {size!r}.")
    size = tuple(check_integer("Each entry of size", each, 1) for each in size)
    if any(np.greater(size, values.shape)):
        raise ValueError(f"{name} has shape {values.shape}, too small for a window of {size}.")
    every = (slice(None, None, check_integer("stride", stride, 1)),) * values.ndim
    windows = sliding_window_view(values, size)[every]
    limits.require("input_bytes", windows.nbytes, f"The patches of {name}", "Use a larger stride")
    return windows.reshape(-1, int(np.prod(size)))


@dataclass(eq=False, repr=False)
class Subspaces(TransformerMixin, BaseEstimator):
    """Turn each set into an orthonormal basis of its leading ``subspace_dim`` directions.

    ``loss`` distrusts frames that are far from their neighbours or, with ``residual_test``, from
    the others' span; ``"squared"`` is the plain SVD. Ready-made bases, one row for each direction,
    are sets like any other and keep their span. A set that has fewer directions gets rows of zeros.
    """

    subspace_dim: int | None = None
    loss: Any = "welsch"
    _: KW_ONLY
    residual_test: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle ``subspace_dim_``."""
        sets, rank = check_sets(X), self.subspace_dim
        size, table = sets[0].shape[1], weight_table(as_loss(self.loss))
        rank = default_subspace_dim(sets, size) if rank is None else rank
        self.subspace_dim_ = rank = check_integer("subspace_dim", rank, 1, size)
        self.n_features_in_ = size
        self._encoder = Encoder(rank, rank, table, bool(self.residual_test))
        return self

    def transform(self, X: Any) -> Array:
        """The bases, shaped (sets, subspace_dim, D)."""
        check_is_fitted(self)
        return self._encoder(check_sets(X, self.n_features_in_, type(self).__name__)).bases
