"""A threshold on the distance that flags a given share of new normal points."""

from math import ceil

import numpy as np

from .._modeling.checks import Array, check_number

_FOLDS, _ENOUGH = 5, 2000  # so many held-out points fix a 5% rate to about ±0.5%


def check_contamination(share: float, count: int) -> float:
    check_number("contamination", share, 0, 1, positive=True)
    if count < (least := max(ceil(1 / share - 1 - 1e-9), 2)):
        raise ValueError(
            f"contamination={share:g} needs at least {least} points, but n_samples = {count}."
        )
    return share


def split_into_folds(rows: Array, share: float, rng: np.random.Generator) -> list[Array]:
    """Disjoint groups to hold out in turn: all the rows, or enough of them."""
    enough, size = int(max(_ENOUGH, 20 / share)), ceil(len(rows) / _FOLDS)
    chosen = rng.permutation(rows)[:enough]
    return [np.sort(fold) for fold in np.array_split(chosen, ceil(len(chosen) / size))]


def conformal_threshold(distances: Array, weights: Array, share: float) -> float:
    """Of m equally weighted distances, the ⌈(1 − share)(m + 1)⌉-th smallest."""
    order, m = np.argsort(distances), len(distances)
    below = np.cumsum(weights[order]) / weights.sum()
    rank = int(np.searchsorted(below, (1 - share) * (m + 1) / m - 1e-9))
    return float(distances[order[min(rank, m - 1)]]) * (1 + 1e-9)
