"""A problem to look at: its next step in CVXPY, and its values and model in numbers to draw."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from .._modeling.checks import Array
from .graph.formula import Formula, Point
from .graph.printing import show
from .method import points
from .method.descent import Descent
from .method.start import Start
from .method.whole import ConvexStart
from .step.builder import Task
from .step.working import Everything


def here(start: Start, descent: Descent) -> Point:
    """At the variables' values, or at a start of its own where they cannot serve."""
    if not (point := points.entered(descent, start.draw(descent))).is_finite:
        raise points.not_finite(point)
    return point


def _task(descent: Descent, point: Point) -> Task:
    """The first step from the point, with every atom whole that the solver can take."""
    descent.builder.is_auto, options = False, descent.options
    state = descent.explicit.begin(point, options)
    return descent.explicit.task(state, Everything(point, state.multipliers, options), options)[0]


@np.errstate(all="ignore")
def next_step(start: Start) -> cp.Problem:
    descent, formula = start.descent(), start.formula
    if isinstance(start, ConvexStart) and not descent.builder.log.solver.refusal(start.problem):
        goal, constraints = start.problem.objective, list(start.problem.constraints)
    else:
        task = _task(descent, point := here(start, descent))
        x = formula.variables.expression()
        rows, move = task.model.over(x - point.x), cp.multiply(1 / task.units, x - point.x)
        curvature = cp.quad_form(
            move, cp.psd_wrap((task.quadratic.matrix + task.quadratic.matrix.T) / 2)
        )
        goal = cp.sum(rows(slice(1))) + curvature / 2
        equal = formula.equality[task.model.constraints]
        low, high = np.isfinite(formula.lower), np.isfinite(formula.upper)
        constraints = [rows(1 + np.flatnonzero(equal)) == 0] if equal.any() else []
        constraints += [rows(1 + np.flatnonzero(~equal)) <= 0] if not equal.all() else []
        constraints += [x[low] >= formula.lower[low]] if low.any() else []
        constraints += [x[high] <= formula.upper[high]] if high.any() else []
    return cp.Problem(cp.Minimize(goal) if formula.sign > 0 else cp.Maximize(-goal), constraints)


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
def model(descent: Descent, x: Array) -> Callable[[Array], list[float]]:
    """The objective and the largest g of the step from x, without its damping."""
    formula, move = descent.formula, cp.Variable(len(x))
    task = _task(descent, Point(formula, x))
    below = 1 + np.flatnonzero(~formula.equality[task.model.constraints])
    rows = task.model.over(move)(np.append(0, below))
    undamped = task.quadratic.matrix - descent.options.damping * task.level * np.eye(len(x))

    def evaluate(other: Array) -> list[float]:
        if not np.isfinite(other).all():
            return [np.nan, np.nan]
        move.save_value(other - x)
        (value, *others), scaled = rows.value, (other - x) / task.units
        value += scaled @ undamped @ scaled / 2
        return [formula.sign * value, _worst(formula, other, np.array(others))]

    return evaluate
