"""Folds for cross-validation, in which the copies of a sample stay together.

A held-out sample whose copy was trained on is not new, and flatters whatever it is meant to judge.
"""

import warnings
from math import ceil
from typing import Any

import numpy as np
from pandas.util import hash_array
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from .blocks import blocks
from .checks import Array

FOLDS = 5
_REPEATS, _GAP = 10, 3  # the largest group of near copies, and how much farther other rows lie
_SEARCHED = 5000  # rows; among more, a search for neighbours is dear and no model fits each row
_ENOUGH = 2000  # so many held-out points fix a 5% rate to about ±0.5%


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


def held_out(rows: Array, copies: Array, share: float, rng: np.random.Generator) -> list[Array]:
    """Disjoint groups to hold out in turn: all the ``rows``, or enough of them."""
    if share * ((distinct := len(np.unique(copies[rows]))) + 1) < 1 - 1e-9:
        text = f"X has only {distinct} distinct rows, too few to fix contamination={share:g}."
        warnings.warn(text, stacklevel=3)
    count = ceil(distinct / max(_ENOUGH, 20 / share))  # of folds, if one is to be enough
    folds = assign_folds(copies[rows], rng, count=max(count, FOLDS))
    return [rows[folds == fold] for fold in range(ceil(FOLDS / count)) if fold in folds]
