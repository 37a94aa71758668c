"""The ``"selection"`` method: one direction at a time, by 0/1 variables that choose signs.

A line through the centre is within ε of xᵢ when |wᵀxᵢ| ≥ ρᵢ = √[‖xᵢ‖² − ε²]₊. Each choice of
signs is a polyhedron, so the problem is convex over a union of polyhedra.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from ..._drivers.descent import anneal
from ..._drivers.loop import Step
from ..._modeling.checks import Array
from ..._modeling.forms import HingeQP, SelectionQP
from ..._modeling.linalg import complete, row_squares
from ..._solvers.log import SolveLog
from ..data.geometry import Cloud, Flat
from .annealing import Finalists, starting_flats

SCHEDULE = (2.0, 1.0, 0.5, 0.25, 0.12, 0.05, 0.02)
_MAX_POINTS = 150


def explore(search: Any, count: int, schedule: Sequence[float]) -> Finalists:
    cloud, rng = search.cloud, search.rng
    centres = starting_flats(search, 20 if cloud.margin.trim else 1)
    start, flats = min(centres, key=cloud.objective), []
    for index in range(count):
        # A high temperature forgets the start, so most restarts begin part of the way down.
        cooler = schedule[index % max(len(schedule), 1) :]
        flats.append(select_flat(cloud, start, cooler, search.log, rng))
        yield search.step(flats[-1], "selection")
    return sorted(flats, key=cloud.objective)[:10]  # the centre has yet to move, so keep many


def _reach(points: Array, direction: Array) -> Array:
    """ρ for the half-thickness that ``direction`` attains."""
    squares = row_squares(points)
    return np.sqrt(np.maximum(squares - _worst(points, direction), 0))


def _worst(points: Array, direction: Array) -> float:
    return float(np.max(row_squares(points) - (points @ direction) ** 2))


def mean_field(
    points: Array, schedule: Sequence[float], log: SolveLog, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Alternate soft-assign and the QP as the temperature falls; list each selection σ and w.

    The QP is ½‖w‖² + C·Σ σᵢ[ρᵢ − uᵢ]₊ + (1 − σᵢ)[ρᵢ + uᵢ]₊ with u = Xw, and C = 1/T. The list
    begins at σ = ½. That is a fixed point, so a random w breaks the symmetry.
    """
    _, spread, axes = np.linalg.svd(points, full_matrices=False)
    # ρ is for PCA's thickness. Even a useless guess must ask something of the longest vectors.
    reach = np.maximum(_reach(points, axes[0]), 0.1 * (row_squares(points) > 0.999))
    typical = float(np.sqrt(np.mean(reach**2))) or 1.0

    def stage(point: tuple[Array, Array], temperature: float) -> Any:
        w = point[1]
        u = points @ w
        advantage = np.maximum(reach + u, 0) - np.maximum(reach - u, 0)
        selection = expit(4 * advantage / (typical * temperature))
        weights = np.concatenate([selection, 1 - selection]) / (typical * temperature)
        slopes = weights[:, None] * np.vstack([-points, points])
        solution = log.solve(HingeQP(np.zeros_like(w), weights * np.tile(reach, 2), slopes))
        moved = solution.values and np.linalg.norm(solution["x"]) > 1e-6
        yield Step((selection, solution["x"] if moved else w), solution.objective)

    axes = axes[spread >= 1e-8 * spread[0]][:8]
    w = rng.standard_normal(len(axes)) @ axes
    start = np.full(len(points), 0.5), w / np.linalg.norm(w)
    return [start, *(step.point for step in anneal(start, stage, schedule))]


def longest(points: Array) -> Array:
    """The vectors that constrain a direction, scaled so that the first has length 1."""
    points = points[np.argsort(-row_squares(points), kind="stable")[:_MAX_POINTS]]
    return points / (np.linalg.norm(points[0]) or 1.0)


def settle(points: Array, direction: Array, log: SolveLog) -> Array:
    """Search over ε with hard selections: while ‖w‖ < 1 there is slack, and ε shrinks."""
    for _ in range(40):
        if not (reach := _reach(points, direction)).any():
            break
        signs = np.where(points @ direction < 0, -1.0, 1.0)
        w = log.solve(SelectionQP(signs[:, None] * points, reach)).values.get("w", direction)
        trial = w / np.linalg.norm(w) if w.any() else direction
        reduction = _worst(points, direction) - _worst(points, trial)
        direction = trial if reduction > 0 else direction
        if reduction <= 1e-4 * _worst(points, direction):
            break
    return direction


def select_flat(
    cloud: Cloud, start: Flat, schedule: Sequence[float], log: SolveLog, rng: np.random.Generator
) -> Flat:
    """Find directions through the start's centre one by one, deflating the points after each."""
    errors = cloud.errors(start)
    points = cloud.points[errors <= cloud.margin.threshold(errors)] - start.center
    basis = np.zeros((points.shape[1], 0))
    for _ in range(cloud.rank):
        log.deadline.check()
        if row_squares(points).max() <= cloud.resolution**2:
            break
        far = longest(points)
        _, w = mean_field(far, schedule, log, rng)[-1]
        direction = settle(far, w / np.linalg.norm(w), log)
        basis = np.column_stack([basis, direction])
        points = points - np.outer(points @ direction, direction)
    return Flat(complete(basis, cloud.rank), start.center)
