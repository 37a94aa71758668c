"""A threshold on the distance that flags a given share of new normal points."""

import warnings
from math import ceil
from typing import Any

import numpy as np

from .._modeling.checks import Array, check_number

_UNEVEN = 20  # the ratio of two columns' spreads at which a distance is blind to the smaller
_FAR_OUT = 4  # interquartile ranges past the upper quartile; Tukey's 3 catches Gaussians


def check_contamination(share: float, count: int) -> float:
    check_number("contamination", share, 0, 1, positive=True)
    if count < (least := max(ceil(1 / share - 1 - 1e-9), 2)):
        raise ValueError(
            f"contamination={share:g} needs at least {least} points, but n_samples = {count}."
        )
    return share


def conformal_threshold(distances: Array, weights: Array, share: float, distinct: int) -> float:
    """Of m ``distinct``, equally weighted distances, the ⌈(1 − share)(m + 1)⌉-th smallest."""
    order = np.argsort(distances)
    below = np.cumsum(weights[order]) / weights.sum()
    rank = int(np.searchsorted(below, (1 - share) * (distinct + 1) / distinct - 1e-9))
    return float(distances[order[min(rank, len(order) - 1)]]) * (1 + 1e-9)


def warn_of_blind_spots(X: Array, mass: Array, accepts: Any) -> None:
    """Say what in the training rows ``X`` would make a kernel detector miss novel points."""
    low, median, high = np.quantile(X[mass > 0], [0.25, 0.5, 0.75], axis=0)
    deviations = X[mass > 0].std(axis=0)[varies := np.ptp(X[mass > 0], axis=0) > 0]
    spreads = np.where((high > low)[varies], (high - low)[varies], deviations)
    # Heavy tails alone make one of the two measures uneven, however the columns are scaled.
    if varies.any() and min(each.max() / each.min() for each in (spreads, deviations)) > _UNEVEN:
        warnings.warn(
            f"The columns' spreads run from {spreads.min():.2g} to {spreads.max():.2g}, so the "
            "kernel hardly sees the small ones. Scale them first, as StandardScaler does.",
            stacklevel=3,
        )
    radii = np.linalg.norm(X - median, axis=1)
    low, high = np.quantile(radii[mass > 0], [0.25, 0.75])
    far = np.flatnonzero((radii > high + _FAR_OUT * (high - low)) & (mass > 0))
    if len(far) and len(learned := far[accepts(X[far])]):
        warnings.warn(
            f"{len(learned)} training rows lie far from the rest (such as row {learned[0]}), and "
            "the model takes them as normal: contamination is the rate of false alarms on new "
            "points. If they are outliers, drop them or give them sample_weight 0.",
            stacklevel=3,
        )
