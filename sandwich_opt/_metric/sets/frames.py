"""Sets of frames: checking them, distrusting odd frames, and finding their leading directions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array as check_table

from ..._modeling.checks import Array, check_array
from ..._modeling.losses import Loss

_MIN_FRAMES = 6  # fewer cannot say which of them is odd
_MAX_REFERENCE = 128
_RIDGE = 0.01
_ODD_FROM = 3.0  # robust standard deviations


def samples_of(X: Any) -> Sequence[Any]:
    if sparse.issparse(X):
        raise TypeError("X is sparse, but dense data is required. Use X.toarray().")
    samples = X if isinstance(X, list | tuple) else np.asanyarray(X)
    if getattr(samples, "ndim", 1) == 0:
        raise ValueError(f"X must be a list of arrays or an array, got {type(X).__name__}.")
    if not len(samples):
        raise ValueError("X is empty: it has 0 samples, while a minimum of 1 is required.")
    return samples  # type: ignore[return-value]


def check_sets(X: Any, size: int | None = None, owner: str = "") -> list[Array]:
    """One (frames, D) array for each set. Rows of a table are sets of one; images are flattened."""
    samples = samples_of(X)
    first = np.asarray(samples[0], dtype=object) if isinstance(samples[0], list) else samples[0]
    if np.ndim(first) < 2:
        if isinstance(samples, np.ndarray) and samples.dtype == object and samples.ndim == 1:
            samples = list(samples)
        if not np.ma.is_masked(samples):
            samples = check_table(samples, ensure_all_finite=False, input_name="X")
        sets = list(check_array("X", samples, 2)[:, None])
    else:
        sets = [_frames(f"X[{index}]", each) for index, each in enumerate(samples)]
    for index, frames in enumerate(sets):
        if frames.shape[1] != sets[0].shape[1]:
            raise ValueError(
                f"X[{index}] has {frames.shape[1]} features, but X[0] has {sets[0].shape[1]}. "
                "Each set must be shaped (frames, features)."
            )
    if size is not None and sets[0].shape[1] != size:
        raise ValueError(
            f"X has {sets[0].shape[1]} features, but {owner} is expecting {size} features as input."
        )
    return sets


def _frames(name: str, frames: Any) -> Array:
    """Checked, but left in its own type: a long video need not be copied to floats."""
    checked = check_array(name, frames, max(getattr(frames, "ndim", 2), 2))
    plain = isinstance(frames, np.ndarray) and frames.dtype.kind in "fiu"
    return (np.asarray(frames) if plain else checked).reshape(len(checked), -1)


def weight_table(loss: Loss) -> Array | None:
    """Rows: a frame's oddness, and its weight. A saved model keeps this in place of the loss."""
    if loss.shape == "squared":
        return None
    excess = np.append(0, np.geomspace(0.02, 50, 200))
    weights = replace(loss, scale=loss.scale or 1.0).weight(excess**2)
    return np.array([_ODD_FROM + excess, weights / (weights[0] or 1.0)])


def frame_weights(frames: Array, table: Array | None, residual_test: bool) -> Array:
    """ρ′ of how unusually far each frame is from its second neighbour, or from the others' span."""
    lengths = np.sqrt(np.einsum("td,td->t", frames, frames))
    weights, lit = np.ones(len(frames)), lengths > 0
    if table is None or lit.sum() < _MIN_FRAMES:
        return weights
    units = frames[lit] / lengths[lit, None]
    every = -(-len(units) // _MAX_REFERENCE)
    cosines = units @ units[::every].T
    spans_little = 2 * cosines.shape[1] <= units.shape[1]
    tests = [_residuals(cosines, every)] if residual_test and spans_little else []
    oddness = np.max([_oddness(each) for each in (*tests, _sines(cosines, every))], axis=0)
    weights[lit] = np.interp(oddness, *table)
    return weights


def _sines(cosines: Array, every: int) -> Array:
    cosines = np.abs(cosines)
    np.fill_diagonal(cosines[::every], 0)
    cosines[np.arange(len(cosines)), cosines.argmax(axis=1)] = 0
    return np.sqrt(np.maximum(1 - cosines.max(axis=1) ** 2, 0))


def _residuals(cosines: Array, every: int) -> Array:
    """What is left of each unit frame after ridge regression on the other reference frames."""
    gram = cosines[::every]
    inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(gram)))
    shares = cosines @ inverse
    shares[::every] = np.eye(len(gram)) - inverse / np.diag(inverse)[:, None]  # leave one out
    return np.sqrt(np.maximum(1 + np.sum(shares * (shares @ gram - 2 * cosines), axis=1), 0))


def _oddness(distances: Array) -> Array:
    typical = np.median(distances)
    spread = max(1.48 * np.median(np.abs(distances - typical)), 0.3 * typical, 0.02)
    return (distances - typical) / spread


def in_unit_range(frames: Array) -> Array:
    frames = frames / (float(max(frames.max(), -float(frames.min()))) or 1.0)
    return frames.astype(float, copy=False)


def directions(rows: Array, count: int) -> tuple[Array, Array]:
    """At most ``count`` singular values, relative to the first, and their right vectors."""
    wide = len(rows) < rows.shape[1]
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    if values[-1] > 1e-6 * values[0]:
        values = np.sqrt(values)
        return values / values[0], vectors.T @ rows / values[:, None] if wide else vectors.T
    # Squaring has lost the last directions, if there are any.
    _, values, found = np.linalg.svd(rows, full_matrices=False)
    kept = np.flatnonzero(values[:count] > 1e-7 * values[0])
    return values[kept] / values[0], found[kept]
