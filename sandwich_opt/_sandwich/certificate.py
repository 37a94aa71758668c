"""Lower bounds. For any α in the capped simplex, no flat beats α-weighted PCA's mean error."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from .._modeling.checks import Array
from .._modeling.limits import limits
from .._modeling.linalg import row_squares
from .._solvers.ledger import Ledger
from .geometry import Cloud, Flat
from .margin import Margin, capped_softmax, into_simplex
from .subproblems import SandwichSDP

_WORK = 6e8  # multiplications for the whole ascent
_CUTS = np.linspace(-5, 5, 41)


def weighted_bound(cloud: Cloud, alpha: Array) -> float:
    """The sum of the D − k smallest eigenvalues of the α-weighted covariance.

    Singular values keep the digits that a thin sandwich needs. Round-off is taken off.
    """
    rows = cloud.weighted(alpha)[0]
    if len(rows) > rows.shape[1]:
        values = np.linalg.eigvalsh(rows.T @ rows)
        if (least := values[: len(values) - cloud.rank].sum()) > 1e-3 * values.sum():
            return float(least * (1 - 1e-9))
    values = np.linalg.svd(rows, compute_uv=False)
    return max(float(np.linalg.norm(values[cloud.rank :])) - cloud.resolution / 4, 0.0) ** 2


def ascend(cloud: Cloud, flat: Flat) -> Array:
    """Good weights α by accelerated mirror ascent: no SDP, only D×D eigenvalue problems.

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
        centred = cloud.points - (alpha @ cloud.points if cloud.free_center else 0)
        values, vectors = np.linalg.eigh(centred.T * alpha @ centred)
        value = values[: size - cloud.rank].sum()
        if value > best_value:
            best, best_value = alpha, value
        shares = _smallest(values, size - cloud.rank, softness)
        gradient = (centred @ vectors) ** 2 @ shares / level
        if value < previous - 1e-4 * level:
            velocity, length = 0 * velocity, length * 0.6
        else:
            length *= 1.05
        velocity = 0.85 * velocity + length * (gradient - alpha @ gradient).clip(-1, 1)
        logits, previous = logits + velocity, value
    return best


def _smallest(values: Array, count: int, softness: float) -> Array:
    """A soft indicator of the ``count`` smallest of the sorted values, summing to ``count``."""
    if count == len(values):
        return np.ones(count)
    cuts = softness * _CUTS + (values[count - 1] + values[count]) / 2
    totals = expit((cuts[:, None] - values) / softness).sum(axis=1)
    return expit((np.interp(count, totals, cuts) - values) / softness)


def relax(cloud: Cloud, flat: Flat, ledger: Ledger) -> Array | None:
    """The best weights α: the duals of the declared SDP. None if the solver gave none."""
    solution = ledger.solve(relaxation(cloud, flat))
    if not solution.duals or solution.duals[0] is None:
        return None
    return into_simplex(solution.duals[0], cloud.margin.caps(cloud.errors(flat)))


def relaxation(cloud: Cloud, flat: Flat) -> SandwichSDP:
    n, size = cloud.points.shape
    advice = "Use certificate='ascent'"
    limits.require("subproblem_entries", n * size**2, "The SDP relaxation", advice)
    errors = cloud.errors(flat)
    points = cloud.points - flat.center
    points /= np.sqrt(max(cloud.margin.value(errors), 1e-4 * row_squares(points).max(), 1e-300))
    if cloud.free_center:
        points = np.column_stack([points, np.ones(n)])
    return SandwichSDP(points, cloud.margin.caps(errors), cloud.rank, cloud.free_center)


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
        least = min(least, share * weighted_bound(untrimmed, group.margin.mass))
        if least == 0:
            break
    return least
