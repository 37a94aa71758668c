"""The check for a saddle: look for descent along negative curvature, and along a seeded nudge."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph.adjoints import Adjoint
from ..graph.derivatives import scaled
from ..graph.formula import Point
from ..options import Options
from ..step.curvature import derivatives
from .correction import Correction
from .lbfgs import Sample
from .residuals import Yardsticks


def unit_rows(coordinates: Array, like: Any) -> Any:
    rows = Adjoint.picking(coordinates)
    return rows.matrix(len(coordinates), like.shape[1], isinstance(like, np.ndarray))


def lowest_curvature(
    product: Callable[[Array], Array], start: Array, count: int
) -> tuple[float, Array]:
    """The least Ritz value and its vector, after ``count`` steps of Lanczos from ``start``."""
    basis, images, vector = np.zeros((0, len(start))), [], start
    for _ in range(count):
        before = np.linalg.norm(vector)
        vector = vector - basis.T @ (basis @ vector)
        if not np.linalg.norm(vector) > 1e-6 * before:
            break
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
        images.append(vector := np.nan_to_num(product(basis[-1]), posinf=0, neginf=0))
    if not images:
        return 0.0, start
    values, vectors = np.linalg.eigh(basis @ np.array(images).T)
    return float(values[0]), vectors[:, 0] @ basis


def descent(
    state: Any, merit: Callable[[Point], float], order: str, rng: Any, options: Options
) -> Point | None:
    """A nearby point of clearly lower merit, if one is found."""
    point, yardsticks = state.point, state.yardsticks
    units, correction = yardsticks.units, Correction(state, yardsticks.units)
    nudge = rng.standard_normal(len(units))
    directions = [correction.along(nudge)]
    if np.linalg.norm(directions[0]) < 1e-4 * np.linalg.norm(nudge):  # a vertex
        if state.is_feasible(options):
            return None
        directions = [nudge]
    elif order != "first":
        none = np.zeros(0, dtype=int)
        hessian = scaled(
            derivatives(point, state.multipliers, none, [], order).hessian, units, units
        )
        count = min(len(units), 3 * options.lanczos)
        value, vector = lowest_curvature(
            lambda v: correction.along(hessian @ v), directions[0], count
        )
        if value < options.residual_tol * yardsticks.level(point.objective):
            directions.insert(0, correction.along(vector))

    # A row with no multiplier has no penalty, and breaking it would look like descent.
    level = yardsticks.level(point.objective) + yardsticks.curvatures.max() or 1.0
    sizes = np.where(yardsticks.sizes, yardsticks.sizes, options.round_off)
    guards = np.where(
        point.formula.equality | (state.multipliers.rows > 0), 0, options.elastic * level / sizes
    )

    def guarded(trial: Point) -> float:
        return merit(trial) + guards @ trial.violations if trial.is_finite else np.inf

    def nudged(move: Array) -> Point:
        trial = point.moved(point.x + move)
        is_bent = (bend := correction.move(trial)).any() and state.is_feasible(options)
        return point.moved(trial.x + bend) if is_bent else trial

    bar = guarded(point) - 10 * yardsticks.negligible(merit(point), options)
    for direction in directions:
        move = units * direction / (np.abs(direction).max() or 1)
        for length in (*options.nudges, *np.multiply(options.nudges, options.nudges[-1])):
            trials = [nudged(length * move), nudged(-length * move)]
            if guarded(lower := min(trials, key=guarded)) < bar:
                return lower
            if length <= options.nudges[-1] and not all(guards @ t.violations for t in trials):
                break  # shorter ones are only for a feasible set that is narrow beside the units
    return None


def descent_by_products(
    function: Any, here: Sample, yardsticks: Yardsticks, rng: Any, options: Options
) -> Sample | None:
    """The same for a smooth ``function``, with differences of its gradient for Hessian products."""
    units, h = yardsticks.units * (1 if here.free is None else here.free), options.difference
    tangent = function.formula.variables.tangent

    def product(direction: Array) -> Array:
        length = h / np.abs(direction).max()
        there = function(here.x + length * units * direction)
        return tangent(here.x, units * (there.smooth - here.smooth) / length)

    start = tangent(here.x, (units > 0) * (rng.random(len(units)) - 0.5))
    value, vector = lowest_curvature(product, start, options.lanczos)
    move = units * vector / (np.abs(vector).max() or 1)
    bar = here.value - 10 * yardsticks.negligible(here.value, options)
    lengths = [sign * each for each in options.nudges for sign in (1, -1)] if value <= 0 else []
    trials = (function(here.x + length * move) for length in lengths)
    return next((trial for trial in trials if trial.value < bar), None)
