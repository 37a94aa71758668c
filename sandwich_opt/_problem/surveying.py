"""A small problem in numbers that can be drawn: its values, its convex model and its iterates."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import Array
from .formula import Formula, Point
from .orthonormal import Orthonormal
from .printing import show
from .search import Search


class Chart:
    """The free numbers: each entry of a plain variable, and the angles of a unit vector."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.names: list[str] = []
        self.is_angle: list[bool] = []
        self._parts: list[tuple[slice, slice, bool]] = []  # in x, in the chart, and if it is round
        for variable, place in formula.places.items():
            name, size = show(variable), variable.size
            is_round = isinstance(variable, Orthonormal) and size == variable.shape[0] in (2, 3)
            if is_round:
                names = [f"angle of {name}", f"latitude of {name}"][: size - 1]
            else:
                names = [name] if size == 1 else [f"{name}[{j}]" for j in range(size)]
            self._parts.append((place, slice(len(self.names), len(self.names + names)), is_round))
            self.names += names
            self.is_angle += [is_round] * len(names)

    def numbers(self, x: Array) -> Array:
        found = [_angles(x[place]) if is_round else x[place] for place, _, is_round in self._parts]
        return np.concatenate(found)

    def point(self, numbers: Array, tangent_at: Array | None = None) -> Array:
        """``tangent_at`` gives the point of that tangent space which retracts to this one."""
        x = np.empty(self.formula.size)
        for place, own, is_round in self._parts:
            x[place] = _direction(*numbers[own]) if is_round else numbers[own]
            if is_round and tangent_at is not None:
                along = x[place] @ tangent_at[place]
                x[place] /= along if along > 0.2 else np.nan
        return x


def _angles(unit: Array) -> Array:
    return np.array([np.arctan2(unit[1], unit[0]), *np.arcsin(unit[2:].clip(-1, 1))])


def _direction(angle: float, *latitude: float) -> Array:
    level = np.array([np.cos(angle), np.sin(angle)])
    return np.append(np.prod(np.cos(latitude)) * level, np.sin(latitude))


def truth(formula: Formula, x: Array) -> list[float]:
    """The objective, the largest g of the constraints g ≤ 0, and each entry of those with g = 0."""
    point = Point(formula, x)
    below = [float(point[each.worst]) for each in formula.conditions if not each.equality]
    equal = [np.ravel(point[each.function]) for each in formula.conditions if each.equality]
    worst = np.max(below, initial=-np.inf)
    return [formula.sign * point.objective, worst, *np.concatenate([[], *equal])]


def model(search: Search, x: Array) -> Callable[[Array], list[float]]:
    """The objective and the largest g of the step from x, without its proximal term."""
    point, move = Point(search.formula, x), cp.Variable(len(x))
    stage, free = search.stage(point), 1e-200 * search.poser.penalised  # modelled, but not charged
    step = search.poser.pose(point, stage.scales, 1.0, 0, free, False).step
    change, constraints = step.over(move, np.zeros(len(step.layout.penalised)))
    below: list[Any] = [
        each.expr
        for each in constraints
        if isinstance(each, cp.constraints.Inequality)
        and move.id in [v.id for v in each.variables()]
    ]

    def evaluate(other: Array) -> list[float]:
        if not np.isfinite(other).all():
            return [np.nan, np.nan]
        move.save_value(other - x)
        worst = max((np.max(each.value) for each in below), default=-np.inf)
        return [search.formula.sign * (point.objective + float(change.value)), worst]  # type: ignore[arg-type]

    return evaluate
