"""Lower bounds. For any α in the capped simplex, no flat beats α-weighted PCA's mean error."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import expit

from ..._modeling.checks import Array
from ..._modeling.linalg import row_squares
from ..._problem.bounds.weights import ascend
from ..data.geometry import Cloud, Flat
from ..data.margin import Margin, capped_softmax

_WORK = 6e8  # multiplications for the whole ascent
_STEP = 6.0  # of the logits, for each objective by which a cost is above it
_CUTS = np.linspace(-5, 5, 41)


def best_weights(cloud: Cloud, flat: Flat) -> Iterator[Array]:
    """The best α so far. Each step is a D×D eigenvalue problem."""
    errors = cloud.errors(flat)
    caps, level, (n, size) = (
        cloud.margin.caps(errors),
        cloud.margin.value(errors),
        cloud.points.shape,
    )
    count = int(np.clip(_WORK / (size**2 * (2 * n + 10 * size)), 6, 200))
    logits = errors / level * (3 if count > 60 else 30)
    softnesses = iter(level * np.geomspace(0.03, 0.002, count) / np.sqrt(size - cloud.rank))

    def weigh(costs: Array, length: float) -> tuple[Array, float]:
        logits[:] += _STEP * length * np.clip(costs / level - 1, -1, 1)
        return capped_softmax(logits, caps, cloud.margin.mass)[0], 0.0

    def least(alpha: Array) -> tuple[float, Array]:
        """The step function that picks the smallest eigenvalues is smoothed, less and less."""
        heavy, center = cloud.weighted(alpha * (alpha > 1e-6 / n))
        values, vectors = np.linalg.eigh(heavy.T @ heavy)
        across = vectors * np.sqrt(_smallest(values, size - cloud.rank, next(softnesses)))
        costs = row_squares(cloud.points @ across - center @ across)
        return values[: size - cloud.rank].sum(), costs

    return (alpha for _, alpha in islice(ascend(weigh, least, errors, on_simplex=True), count))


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
