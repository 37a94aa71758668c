"""A problem to look at: its values and its model, in numbers to draw."""

from collections.abc import Callable

import numpy as np
from cvxpy.constraints import Inequality

from .._modeling.checks import Array
from .graph.formula import Formula, Point
from .graph.printing import show
from .methods.run import Run
from .methods.sqp.method import SQP


class Chart:
    """The free numbers: each entry of a plain variable, and the angles of a unit vector."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula
        self.names: list[str] = []
        self.is_angle: list[bool] = []
        self._parts: list[tuple[slice, slice, bool]] = []  # in x, in the chart, and if it is round
        for variable, place in formula.variables.places.items():
            name, size = show(variable), place.stop - place.start
            is_round = size in (2, 3) and getattr(variable, "frame", None) == (size, 1)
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
    equal = point.rows[formula.equality & ~formula.of_origin("manifold")]
    return [
        formula.sign * point.objective,
        _worst(formula, x, point.rows[~formula.equality]),
        *equal,
    ]


def _worst(formula: Formula, x: Array, rows: Array) -> float:
    return np.concatenate([rows, formula.lower - x, x - formula.upper]).max()


@np.errstate(all="ignore")
def model(run: Run, x: Array) -> Callable[[Array], list[float]]:
    """The objective and the largest g of SQP's step from x, without its damping."""
    formula, step = run.formula, SQP(damping=1e-12).subproblem(run, Point(run.formula, x))
    sides = [each.expr for each in step.constraints if isinstance(each, Inequality)]

    def evaluate(other: Array) -> list:
        if not np.isfinite(other).all():
            return [np.nan, np.nan]
        for variable, value in formula.variables.unpack(other).items():
            variable.save_value(value)
        rows = np.array([np.max(each.value) for each in sides])
        return [step.objective.value, _worst(formula, other, rows)]

    return evaluate
