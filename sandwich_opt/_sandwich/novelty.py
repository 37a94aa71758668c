"""A threshold on the distance that flags a given share of new normal points."""

import warnings
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from .._modeling.checks import Array, check_number
from .._modeling.choices import Choice
from .._modeling.folds import dependence_range, held_out
from .data.rows import rows_of

_STRETCH, _STRETCH_ENTRIES = 5000, 2_000_000  # rows that show a dependence in time, and their size
_UNEVEN = 20  # the ratio of two columns' spreads at which a distance is blind to the smaller
_FAR_OUT = 4  # interquartile ranges past the upper quartile; Tukey's 3 catches Gaussians


def check_contamination(share: float, count: int) -> float:
    check_number("contamination", share, 0, 1, positive=True)
    if count < (least := max(ceil(1 / share - 1 - 1e-9), 2)):
        raise ValueError(
            f"contamination={share:g} needs at least {least} points, but n_samples = {count}."
        )
    return share


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows ``held_out`` in turn, for a ``share`` of false alarms.

    ``copies`` has each row's first copy, and ``lag`` is how far rows depend on those before them.
    """

    held_out: list[Array]
    share: float
    copies: Array
    lag: int

    @classmethod
    def of(cls, X: Any, space: Any, mass: Array, share: Any, rng: np.random.Generator) -> "Folds":
        rows, copies = np.flatnonzero(mass), space.copies(X)
        share = check_contamination(share, len(rows))
        distinct = np.unique(copies[rows])
        stretch = distinct[: min(_STRETCH, max(_STRETCH_ENTRIES // X.shape[1], 100))]
        lag = dependence_range(rows_of(X).take(stretch, np.zeros(X.shape[1]), dense=False))
        folds = held_out(rows, copies, lag, share, rng)
        known = len(distinct) - max(len(np.unique(copies[fold])) for fold in folds)
        space.require_determined(X.shape[1], known)
        return cls(folds, share, copies, lag)

    def count(self, rows: Array, distances: Array) -> float:
        """How many independent points the ``distances`` of these ``rows`` are worth.

        That is the distinct ones, over their integrated autocorrelation time.
        """
        series = distances[np.unique(self.copies[rows], return_index=True)[1]]
        series = series - series.mean()
        shared = sum(series[lag:] @ series[:-lag] for lag in range(1, self.lag))
        return len(series) / (1 + 2 * max(shared, 0) / (series @ series or 1.0))

    def choices(self) -> list[Choice]:
        why = f"each row resembles about {self.lag} before it, as readings in time order do"
        blocks = Choice("folds", "blocks of consecutive rows", why, "shuffle the rows")
        return [blocks] if self.lag > 1 else []


def conformal_threshold(distances: Array, weights: Array, share: float, distinct: float) -> float:
    """Of m ``distinct``, equally weighted distances, the ⌈(1 − share)(m + 1)⌉-th smallest."""
    order = np.argsort(distances)
    below = np.cumsum(weights[order]) / weights.sum()
    rank = int(np.searchsorted(below, (1 - share) * (distinct + 1) / distinct - 1e-9))
    return float(distances[order[min(rank, len(order) - 1)]]) * (1 + 1e-9)


def warn_of_blind_spots(X: Array, mass: Array, accepts: Any) -> None:
    """Say what in the training rows ``X`` would make a kernel detector miss novel points."""
    low, median, high = np.quantile(X[mass > 0], [0.25, 0.5, 0.75], axis=0)
    varies = np.ptp(X[mass > 0], axis=0) > 0
    deviations = X[mass > 0].std(axis=0)[varies]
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
