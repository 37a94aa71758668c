"""The ℓ1 merit function, and the line search on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ...._modeling.checks import Array
from ...graph.formula import Point
from ...judge.residuals import ROUND_OFF
from ...step.active import ActiveSet
from ...step.builder import Task
from ...step.curvature import predicted_residuals

_SHORTEST = 1e-6  # share of a step that the line search tries
_PROBE = 0.1  # the share of a step at which the residuals' second derivatives are taken


@dataclass(frozen=True, eq=False)
class Merit:
    """f + Σ ``penalties``·violations, for the points that a step from ``origin`` may reach.

    A penalty that suits the multipliers holds only nearby. So the merit is infinite past the
    ``ceiling``, and past the violations ``allowed``, or a hanging net would fall through its
    rows. From a feasible point it is also infinite across a pole, unless the step ``may_cross``
    as a last resort and stays feasible. That keeps NIST's MGH09 in its valley.
    """

    origin: Point
    penalties: Array
    ceiling: float
    allowed: Array
    is_feasible: bool
    may_cross: bool

    @cached_property
    def now(self) -> float:
        return self.origin.objective + self.penalties @ self.origin.violations

    def __call__(self, point: Point) -> float:
        if not point.is_finite or point.objective > self.ceiling:
            return np.inf
        if (point.violations > self.allowed).any():
            return np.inf
        is_guarded = self.is_feasible and (not self.may_cross or point.violations.any())
        crossings = ((point[u] * self.origin[u]).min() < 0 for u in point.formula.divisors)
        if is_guarded and any(crossings):
            return np.inf
        return point.objective + self.penalties @ point.violations


def line_search(
    merit: Merit,
    trial: Point,
    move: Array,
    predicted: float,
    bend: Callable[[], Array],
    units: Array,
    armijo: float,
) -> tuple[float, Point | None]:
    """Armijo's rule. If the straight step fails, it is along the arc x + t·move + t²·``bend``."""
    point, length, second = merit.origin, 1.0, None
    while length >= _SHORTEST and predicted > 0:
        noise = ROUND_OFF * abs(merit.now) * (length == 1)
        if merit(trial) <= merit.now - armijo * length * predicted + noise:
            return length, trial
        if second is None:  # only as far as the second order stays the smaller
            second = np.nan_to_num(bend(), posinf=0, neginf=0)
            ratio = np.linalg.norm(move / units) / np.linalg.norm(second / units)
            if ratio < _SHORTEST**0.5:
                second = 0 * second
            length = min(float(ratio), 1) if second.any() else 0.5
        else:
            length /= 2
        trial = point.moved(point.x + length * move + length**2 * second)
    return 0.0, None


def extrapolated(merit: Merit, reached: Point, correction: Callable[[Point], Array]) -> Point:
    """Double a step while the merit falls. It is too short where the model is the stiffer."""
    origin = merit.origin
    for _ in range(int(-np.log2(_SHORTEST))):
        trial = origin.moved(2 * reached.x - origin.x)
        trial = origin.moved(trial.x + correction(trial))
        # A row that has no penalty yet would be broken for free.
        if trial.violations[merit.penalties == 0].any() or not merit(trial) < merit(reached):
            break
        reached = trial
    return reached


def second_order(state: Any, task: Task, move: Array, trial: Point) -> Array:
    """What bends a step along the active rows or, with none, along a valley of squared residuals.

    The latter is geodesic acceleration (Transtrum and Sethna): the least-squares answer to the
    residuals' second derivatives along the step. It solves NIST's Bennett5, and the former saves
    a quarter of the steps of optimal control.
    """
    point, units, is_free = state.point, task.units, state.held == 0
    found = ActiveSet(point, state.multipliers, units * is_free).correction(trial)
    if found.any() or not point.formula.residuals:
        return found * (np.linalg.norm(found / units) < np.linalg.norm(move / units))
    near, straight = point.moved(point.x + _PROBE * move), predicted_residuals(point, _PROBE * move)
    bent = {r: point[r] + (near[r] - each) / _PROBE**2 for r, each in straight.items()}
    gradient = units * (point.using({}, bent).gradient() - point.gradient())
    free, matrix = np.flatnonzero(is_free), task.quadratic.matrix
    if np.isfinite(gradient).all():
        solve = spsolve if sparse.issparse(matrix) else np.linalg.solve
        found[free] = -units[free] * solve(matrix[free][:, free], gradient[free])
    return found
