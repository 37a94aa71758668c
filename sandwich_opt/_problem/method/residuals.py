"""How far a point is from the first-order conditions, recomputed from the formula."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Point
from ..options import Options
from ..step.model import Multipliers


@dataclass(frozen=True, eq=False)
class Yardsticks:
    """What residuals are relative to. All are per ``units``, so that the user's do not matter.

    ``slope`` is the largest of the terms that cancel in the Lagrangian's gradient, ``curvatures``
    the diagonal of its Hessian, and ``sizes`` the length of each row's gradient.
    """

    units: Array
    slope: float
    curvatures: Array
    sizes: Array

    def level(self, objective: float) -> float:
        """The objective's variation. A constant in it, or a minimum of 0, does not distort that."""
        bend = self.curvatures.max()
        return self.slope + min(max(abs(objective), 1e-6 * bend), bend)

    def negligible(self, objective: float, options: Options, x: Array | None = None) -> float:
        """A reduction that is not worth another step. Units may be stale, but ``x`` is not."""
        bend, size = self.curvatures.sum(), abs(objective)
        own = float(bend if x is None else self.curvatures @ (x / self.units) ** 2)
        zero = (0.1 * options.tol) ** 2 * own  # an objective below this has reached a minimum of 0
        noise = options.round_off * size + (zero if size <= zero else options.tol**3 * own)
        return (
            0.1 * options.tol * min(size, self.slope + bend)
            + noise
            + 1e-5 * options.tol * self.slope
        )

    def violation(self, point: Point) -> float:
        broken = point.violations > 0
        if not (point.is_finite and self.sizes[broken].all()):
            return np.inf
        return float((point.violations[broken] / self.sizes[broken]).max(initial=0))


class Residuals(NamedTuple):
    stationarity: float
    violation: float
    complementarity: float

    def are_within(self, options: Options, factor: float = 1.0) -> bool:
        is_small = (
            np.max([self.stationarity / factor, self.complementarity]) <= options.residual_tol
        )
        return bool(is_small and self.violation <= options.feasible)


def residuals(point: Point, multipliers: Multipliers, yardsticks: Yardsticks) -> Residuals:
    formula, x, at = point.formula, point.x, multipliers.applied(point)
    adjoints, level = at.adjoints(multipliers.rows), yardsticks.level(point.objective) or 1.0
    gradient = adjoints[formula.variables.x] * (formula.lower < formula.upper)
    gradient = formula.variables.tangent(x, gradient)
    # A bound takes up the gradient as far as it is near (Coleman and Li).
    room = np.minimum(
        yardsticks.units, np.where(gradient > 0, x - formula.lower, formula.upper - x)
    )
    stationarity = np.max(np.abs(gradient) * room / (level + yardsticks.curvatures))
    used = ~formula.equality & (multipliers.rows > 0)
    gap = multipliers.rows[used] @ np.abs(point.rows[used])
    for node, (entries, y) in multipliers.kinks.items():  # φ(u) − yᵀu
        rows = node.rows(point)[entries]
        weights = np.abs(adjoints[node].ravel()[entries]) if node in adjoints else 0 * entries
        gap += weights @ np.abs(point[node].ravel()[entries] - node.inner(y, rows))
    total = min(max(abs(point.objective), level), len(x) * level)  # over all the coordinates
    return Residuals(float(stationarity), yardsticks.violation(point), float(gap / total))
