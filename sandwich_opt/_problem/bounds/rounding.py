"""From the relaxation's roundings, which are seldom feasible, to one good start."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import Bounds, minimize

from ..._modeling.checks import Array
from ..graph.formula import Formula, Point

#: Penalty parameters, in the objective's variation. One that starts high sticks near its start.
_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
_ITERATIONS = 60  # of L-BFGS, for each of them


def best_rounding(
    formula: Formula,
    roundings: Iterable[Array],
    units: Array,
    eased: int,
    check: Callable[[], None],
) -> Array | None:
    """The lowest by a quadratic penalty, after the ``eased`` lowest have followed its path.

    A row is weighed by its spread over the roundings, so those of a tight relaxation stay put.
    """
    points = [point for x in roundings if (point := Point(formula, formula.valid(x))).is_finite]
    if not points:
        return None
    spreads = np.mean([each.rows**2 for each in points], axis=0)
    variation = np.mean([np.abs(each.gradient()) @ units for each in points]) or 1.0
    is_penalised = ~formula.of_origin("manifold")
    weights = is_penalised / np.where(spreads, spreads, np.inf) / max(len(spreads), 1)

    def merit(point: Point, penalty: float = _PENALTIES[-1]) -> float:
        return point.objective / variation + penalty / 2 * weights @ point.violations**2

    def smooth(z: Array, penalty: float) -> tuple[float, Array]:
        check()
        point = Point(formula, z * units)
        y = penalty * weights * np.copysign(point.violations, point.rows)
        return merit(point, penalty), point.gradient(y, 1 / variation) * units

    points.sort(key=merit)
    box, limits = Bounds(formula.lower / units, formula.upper / units), {"maxiter": _ITERATIONS}
    for point in points[: eased if weights.any() and not formula.variables.manifolds else 0]:
        z = point.x / units
        for penalty in _PENALTIES:
            z = minimize(smooth, z, (penalty,), "L-BFGS-B", True, bounds=box, options=limits).x
        points.append(point.moved(z * units))
    return min((each for each in points if each.is_finite), key=merit).x
