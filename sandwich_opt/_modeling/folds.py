"""Folds for cross-validation, in which the copies of a sample stay together.

A held-out sample whose copy was trained on is not new, and flatters whatever it is meant to judge.
Nor is one whose neighbours in time were.
"""

import warnings
from math import ceil
from typing import Any

import numpy as np
from pandas.util import hash_array
from scipy import sparse
from scipy.linalg import clarkson_woodruff_transform
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import AgglomerativeClustering
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from .blocks import blocks
from .checks import Array
from .linalg import dense, row_squares

FOLDS = 5
_REPEATS, _GAP = 10, 3  # the largest group of near copies, and how much farther other rows lie
_SEARCHED = 5000  # rows; among more, a search for neighbours is dear and no model fits each row
_ENOUGH = 2000  # so many held-out points fix a 5% rate to about ±0.5%
_SIGNIFICANT = 3.0  # standard errors
_SPIKE = 3.0  # standard deviations, at which a lone value is cut so as not to pass for two jumps
_DRIFT = 0.1  # of the dependence, that is left across an eighth of the rows; a random walk has 0.45
_RARE = np.log(100)  # noise passes for a jump in at most one place of 100
_SKETCH = 200  # random combinations of the columns, which keep inner products well enough
_BLOCK = 4  # a block's length in dependence ranges, so that most of it is far from its ends


def fingerprints(rows: Any) -> Array:
    """A 53-bit hash of each row of a dense or sparse matrix, as a float."""
    salts = hash_array(np.arange(1, rows.shape[1] + 1)) | np.uint64(1)  # tell the columns apart

    def mixed(values: Array) -> Array:  # adding 0 turns −0 into 0, whose hash is 0
        return hash_array(np.ravel(values).astype(float) + 0.0).reshape(values.shape)

    if sparse.issparse(rows):
        rows = sparse.csr_array(rows)
        sums = sparse.csr_array((mixed(rows.data), rows.indices, rows.indptr), rows.shape) @ salts
    else:
        sums = np.concatenate([mixed(rows[some]) @ salts for some in blocks(*rows.shape)])
    return (sums >> np.uint64(11)).astype(float)


def find_copies(samples: Any) -> Array:
    """For each sample, the index of the first one that equals it.

    ``samples`` is a vector, a matrix of rows, or a sequence of sets of frames (one matrix each).
    The order of a set's frames does not count.
    """
    if getattr(samples, "ndim", 3) == 1 and samples.dtype != object:
        keys = samples
    elif getattr(samples, "ndim", 3) == 2:
        keys = fingerprints(samples)
    else:
        keys = np.array([hash_array(fingerprints(frames)).sum() for frames in samples])
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[which]


def find_near_copies(rows: Array) -> Array:
    """As ``find_copies``, but a row that was measured again counts as a copy too."""
    copies = _same_cell(rows)
    distinct, which = np.unique(copies, return_inverse=True)
    if not 2 < len(distinct) <= _SEARCHED:
        return copies
    groups = _tight_groups(rows[distinct])
    return find_copies(groups[which])


def _tight_groups(rows: Array) -> Array:
    """Link each row to its nearest ones, if all others are several times as far from it."""
    search = NearestNeighbors(n_neighbors=min(_REPEATS, len(rows) // 2))
    distances, nearest = search.fit(rows - np.median(rows, axis=0)).kneighbors()
    gaps = distances[:, 1:] > _GAP * distances[:, :-1]
    before_a_gap = np.logical_or.accumulate(gaps[:, ::-1], axis=1)[:, ::-1]
    links = np.nonzero(before_a_gap)[0], nearest[:, :-1][before_a_gap]
    graph = sparse.csr_array((np.ones(len(links[0])), links), (len(rows), len(rows)))
    return connected_components(graph, connection="strong")[1]


def _same_cell(rows: Array) -> Array:
    """Rows count as equal if they share a cell of a fine grid.

    The grid lies in four random directions, and a cell is a hundredth of the rows' spread.
    """
    copies = find_copies(rows)  # round-off must not part the exact ones
    seen = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], 4))
    low, high = np.quantile(seen[np.unique(copies)], [0.25, 0.75], axis=0)
    return find_copies(np.round(seen[copies] / np.where(high > low, (high - low) / 100, 1)))


def dependence_range(rows: Any) -> int:
    """The least lag, a power of 2, at which the rows' autocorrelation is not significant.

    It is 1 for rows that are merely sorted by class: their order within a class is arbitrary.
    """
    if rows.shape[1] > _SKETCH:
        rows = clarkson_woodruff_transform(rows.T, _SKETCH, 0).T
    rows = StandardScaler().fit_transform(dense(rows)).clip(-_SPIKE, _SPIKE)
    lag, longest = 1, len(rows) // 8
    while lag <= longest and _is_positive(_lag_products(rows, lag)):
        lag *= 2
    if lag == 1:
        return 1
    penalty = _jump_penalty(rows)
    if not (_is_serial(_segments(rows, penalty)) or _is_gradual(rows, penalty)):
        return 1
    if _lag_products(rows, longest).mean() > _DRIFT * _lag_products(rows, 1).mean():
        warnings.warn(
            "The rows of X drift throughout, so new ones will differ "
            "from them, and more than contamination will be flagged. Train on a longer stretch.",
            stacklevel=5,
        )
    return lag


def _lag_products(rows: Array, lag: int) -> Array:
    return np.sum(rows[lag:] * rows[:-lag], axis=1)


def _is_positive(terms: Array, errors: float = _SIGNIFICANT) -> bool:
    return bool(terms.sum() > errors * np.linalg.norm(terms))


def _jump_penalty(rows: Array) -> float:
    """The sum of squares that a jump explains in pure noise, at most (Laurent and Massart)."""
    steps = np.diff(rows, axis=0)
    sizes = row_squares(steps)
    shares = np.linalg.svd(steps, compute_uv=False) ** 2 / sizes.sum()
    noise = shares * np.median(sizes) / 2  # the jumps themselves would inflate a mean
    return noise.sum() + 2 * np.linalg.norm(noise) * np.sqrt(_RARE) + 2 * noise[0] * _RARE


def _segments(rows: Array, penalty: float) -> list[Array]:
    """The rows between the jumps of their mean, less that mean; by Ward's method on a chain."""
    chain, height = sparse.eye_array(len(rows), k=1, format="csr"), np.sqrt(2 * penalty)
    ward = AgglomerativeClustering(None, connectivity=chain, distance_threshold=height)
    jumps = np.flatnonzero(np.diff(ward.fit_predict(rows))) + 1
    return [segment - segment.mean(axis=0) for segment in np.split(rows, jumps)]


def _is_serial(segments: list[Array]) -> bool:
    """Von Neumann's test, pooled. Each term has mean 0 if a segment's order is arbitrary."""
    terms = []
    for segment in segments:
        bias = row_squares(segment).mean() / max(len(segment) - 1, 1)  # from removing the mean
        terms.append(_lag_products(segment, 1) + bias)
    return _is_positive(np.concatenate(terms))


def _is_gradual(rows: Array, penalty: float) -> bool:
    """Whether a moving average predicts every other row better than jumps of the mean do."""
    widths, gains = 2.0 ** np.arange(np.log2(len(rows) / 4)), []
    for known, between in ((rows[::2], rows[1::2]), (rows[1::2], rows[2::2])):
        by_jumps = _errors(known - np.vstack(_segments(known, penalty)), between)
        by_averages = (_errors(gaussian_filter1d(known, width, 0), between) for width in widths)
        gains.append(by_jumps - min(by_averages, key=np.sum))
    return _is_positive(np.concatenate(gains), errors=1)  # the one-standard-error rule


def _errors(means: Array, between: Array) -> Array:
    """The squared distance of each row ``between`` two others from the middle of their means."""
    middles = (means[1:] + means[:-1]) / 2
    return row_squares(between[: len(middles)] - middles)


def assign_folds(
    copies: Array, rng: np.random.Generator, labels: Array | None = None, count: int = FOLDS
) -> Array:
    """Each sample's fold, from 0 to ``count`` − 1, given the answer of ``find_copies``.

    The distinct samples get the folds that they would get without their copies. With ``labels``
    (integers from 0) the folds are stratified, and the only distinct sample of a class gets −1:
    it is never held out. Copies that differ in their labels go by the first one's.
    """
    _, firsts, which = np.unique(copies, return_index=True, return_inverse=True)
    classes = np.zeros(len(firsts), dtype=int) if labels is None else labels[firsts]
    order, folds = rng.permutation(len(firsts)), np.empty(len(firsts), dtype=int)
    folds[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(firsts)) % count
    folds[np.bincount(classes)[classes] < 2] = -1
    return folds[which]


def held_out(
    rows: Array, copies: Array, lag: int, share: float, rng: np.random.Generator
) -> list[Array]:
    """Disjoint groups to hold out in turn: all the ``rows``, or enough of them.

    If ``lag``, their dependence range, is over 1, they go in blocks of consecutive rows.
    """
    distinct, groups = np.unique(copies[rows], return_inverse=True)
    if share * (len(distinct) + 1) < 1 - 1e-9:
        text = f"X has only {len(distinct)} distinct rows, too few to fix contamination={share:g}."
        warnings.warn(text, stacklevel=5)
    count = ceil(len(distinct) / max(_ENOUGH, 20 / share))  # of folds, if one is to be enough
    total = max(count, FOLDS)
    if lag > 1:
        each = max(len(distinct) // (_BLOCK * lag * total), 1)  # blocks in a fold
        groups = groups * each * total // len(distinct)
    folds = assign_folds(groups, rng, count=total)
    return [rows[folds == fold] for fold in range(ceil(FOLDS / count)) if fold in folds]
