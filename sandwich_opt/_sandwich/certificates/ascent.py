"""Lower bounds. For any α in the capped simplex, no flat beats α-weighted PCA's mean error."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ..._modeling.checks import Array
from ..._modeling.linalg import row_squares
from ..data.geometry import Cloud, Flat
from ..data.margin import Margin, capped_softmax

_WORK = 6e8  # multiplications for the whole ascent
_CUTS = np.linspace(-5, 5, 41)


def ascend(cloud: Cloud, flat: Flat) -> Iterator[Array]:
    """The best weights α so far, by accelerated mirror ascent: only D×D eigenvalue problems.

    The step function that picks the smallest eigenvalues is smoothed, less and less.
    """
    errors = cloud.errors(flat)
    caps, mass = cloud.margin.caps(errors), cloud.margin.mass
    level = cloud.margin.value(errors)
    n, size = cloud.points.shape
    count = int(np.clip(_WORK / (size**2 * (2 * n + 10 * size)), 6, 200))
    logits = errors / level * (3 if count > 60 else 30)
    velocity, length, previous = np.zeros(n), 1.0, -np.inf
    best, best_value = capped_softmax(logits, caps, mass)[0], -np.inf
    for softness in level * np.geomspace(0.03, 0.002, count) / np.sqrt(size - cloud.rank):
        alpha = capped_softmax(logits, caps, mass)[0]
        heavy, center = cloud.weighted(alpha * (alpha > 1e-6 / n))
        values, vectors = np.linalg.eigh(heavy.T @ heavy)
        value = values[: size - cloud.rank].sum()
        if value > best_value:
            best, best_value = alpha, value
        shares = _smallest(values, size - cloud.rank, softness)
        across = vectors * np.sqrt(shares)
        gradient = row_squares(cloud.points @ across - center @ across) / level
        if value < previous - 1e-4 * level:
            velocity, length = 0 * velocity, length * 0.6
        else:
            length *= 1.05
        velocity = 0.85 * velocity + length * (gradient - alpha @ gradient).clip(-1, 1)
        logits, previous = logits + velocity, value
        yield best


def _smallest(values: Array, count: int, softness: float) -> Array:
    """A soft indicator of the ``count`` smallest of the sorted values, summing to ``count``."""
    if count == len(values):
        return np.ones(count)
    cuts = softness * _CUTS + (values[count - 1] + values[count]) / 2
    totals = expit((cuts[:, None] - values) / softness).sum(axis=1)
    return expit((np.interp(count, totals, cuts) - values) / softness)


def trimmed_bound(cloud: Cloud, errors: Array) -> float:
    """A bound that survives trimming: of m + 1 disjoint groups, one loses no point."""
    margin = cloud.margin
    groups = int(np.sum(np.cumsum(np.sort(margin.mass)) <= margin.trim * (1 + 1e-9))) + 1
    order, least = np.argsort(-errors), np.inf
    for first in range(groups):
        group = cloud.subset(order[first::groups])
        # Weights above mass/ν are not allowed; the missing weight may count for nothing.
        share = min(1.0, group.margin.mass.sum() / margin.nu) if margin.nu else 1.0
        untrimmed = replace(group, margin=Margin(group.margin.mass))
        least = min(least, share * untrimmed.least_mean(group.margin.mass))
        if least == 0:
            break
    return least
