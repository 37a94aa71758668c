"""The first half of a step: model the formula, solve the model, and set the penalties."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...._modeling.checks import Array
from ...._modeling.result import Status
from ...graph.derivatives import scaled, stacked
from ...graph.formula import Point
from ...judge.residuals import Scaling
from ...judge.units import starting_scale, units_at
from ...step.builder import Direction, Task
from ...step.curvature import Derivatives, convexified, derivatives, unit_rows
from ...step.model import Model, Multipliers
from ...step.rules import Rules
from ...step.work import Work
from ...step.working import WorkingSet
from ..run import Run
from .merit import Merit

if TYPE_CHECKING:
    from .method import SQP

_ORDERS = {"exact": "newton", "gauss-newton": "convex", "none": "first"}
_TO_BOUNDARY = 0.99  # the share of the way that a step may go to an edge with an infinite slope
_MARGIN = 1.5  # a penalty parameter is at least this multiple of its multiplier (Powell)
_MOST_VIOLATION = 0.5  # no step may add more to it than a move of this many units mends
_CUSP = 100  # the most that the multipliers' terms count, beside the objective's usual size


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """``held`` marks the coordinates on their bounds. ``elastic`` is the penalty of elastic rows.

    ``dual_scale`` is the largest of the rows' and kinks' terms in the Lagrangian's gradient, and
    ``first`` the objective's slope at the start. Until the state ``has_multipliers``, a model's
    curvature is only that of its convex atoms. It has ``crawled`` for as many steps as round-off
    in the Hessian has kept short.
    """

    point: Point
    multipliers: Multipliers
    scaling: Scaling
    scale: Array
    penalties: Array
    held: Array
    damping: float
    first: float
    has_multipliers: bool = False
    dual_scale: float = 0.0
    elastic: float = 0.0
    crawled: int = 0


class Proposal(NamedTuple):
    """A solved model: the ``state`` with its multipliers, and the ``trial`` point of its step.

    Of the ``predicted`` reduction of the merit, ``restored`` comes from the violations.
    """

    state: State
    task: Task
    direction: Direction
    trial: Point
    merit: Merit
    predicted: float
    restored: float

    @property
    def length(self) -> Any:
        """Of the step, in units."""
        return np.linalg.norm(self.direction.move / self.task.units)

    @property
    def remaining(self) -> Any:
        """By convexity, the most that the model could gain within one unit, were it not damped."""
        return abs(self.predicted) + self.state.damping * self.task.level * self.length


class Proposer:
    """``treated`` records what the rules did with each atom."""

    def __init__(self, method: "SQP", run: Run) -> None:
        self.method, self.run, self.builder = method, run, run.builder
        if method.hessian == "auto":
            self.order = "newton" if Work.of(run.formula).affords_hessian else "first"
        else:
            self.order = _ORDERS[method.hessian]
        self.newton = run.builder.is_auto if method.newton is None else method.newton
        self.keeps_cones = not run.builder.is_auto
        self.treated: dict = {}

    def begin(self, point: Point) -> State:
        zeros, free, last = np.zeros(len(point.rows)), np.zeros(len(point.x)), self.run.last
        multipliers = last.multipliers if last else Multipliers(zeros)
        if last:
            scale, gradient, scaling = (
                last.units,
                point.gradient(),
                Scaling(last.units, 0, free, zeros),
            )
        else:
            rows = WorkingSet(point, multipliers).constraints()
            order = "first" if self.order == "first" else "convex"
            found = derivatives(point, multipliers, rows, {}, order)
            scale, gradient = starting_scale(point, found, self.run.natural), found.gradient
            scaling = Scaling.exact(found, rows, np.maximum(np.abs(point.x), scale), zeros, free)
        return State(
            point=point,
            multipliers=multipliers,
            scaling=scaling,
            scale=scale,
            penalties=zeros,
            held=free,
            damping=self.method.damping * (self.method.warm if last else 1),
            first=float(np.abs(gradient) @ scaling.units),
            has_multipliers=bool(last),
        )

    def model(self, state: State, working: WorkingSet) -> tuple[Model, Derivatives]:
        point, rows, is_first = state.point, working.constraints(), not state.has_multipliers
        order = "convex" if is_first and self.order == "newton" else self.order
        if not (is_first or point.formula.has_kinks):  # with nothing to keep, it is the Jacobian
            found = derivatives(point, state.multipliers, rows, {}, order)
            slopes = stacked([found.gradient[None], found.jacobian])
            values = np.append(point.objective, point.rows[rows])
            return Model(point, values, slopes, rows, []), found
        rules = Rules(working, self.builder.lacks, is_first and self.keeps_cones)
        model = rules.model(rows)
        for node, reasons in rules.treated.items():
            self.treated.setdefault(node, set()).update(reasons)
        for node, kind in rules.lacking:
            self.run.log.note(self.builder.substitution(node, kind), once=True)
        kept: dict = {each.node: each.entries for each in model.kept}
        return model, derivatives(point, state.multipliers, rows, kept, order)

    def task(self, state: State, model: Model, found: Derivatives) -> tuple[Task, Scaling]:
        """The model with its curvature made convex and damped."""
        point, formula, rows = state.point, state.point.formula, model.constraints
        units = units_at(point, state.scale, found)
        scaling = Scaling.exact(found, rows, units, state.scaling.sizes, state.held)
        scaling = replace(scaling, slope=max(scaling.slope, state.dual_scale))
        slopes = found.gradient * units
        length = float(np.linalg.norm(slopes * (state.held == 0)))
        level = max(length, state.dual_scale, 1e-12 * scaling.curvatures.max())
        level = float(level or np.abs(slopes).sum() or 1.0)

        held = state.held.nonzero()[0]
        normals = stacked([scaled(found.normals, None, units), unit_rows(held, found.normals)])
        offsets = np.append(found.offsets, np.zeros(len(held)))
        hessian = scaled(found.hessian, units, units)
        if not np.isfinite(level + hessian.sum() + normals.sum()):
            raise FloatingPointError
        quadratic = convexified(hessian, normals, offsets, state.damping * level)

        shares = np.where(formula.is_open, _TO_BOUNDARY, 1)
        lower, upper = shares * [formula.lower - point.x, formula.upper - point.x]
        targets = formula.open_rows[rows] * (_TO_BOUNDARY - 1) * np.abs(point.rows[rows])
        return Task(model, quadratic, units, level, found.gradient, lower, upper, targets), scaling

    def _solved(
        self, task: Task, scaling: Scaling, state: State
    ) -> tuple[Task, Direction | Status]:
        """With its rows hard if they are consistent, and else elastic."""
        rows, point, factor = task.model.constraints, task.model.point, self.method.elastic
        if not len(rows):
            return task, self.builder.solve(task, newton=self.newton)
        sizes = np.maximum(scaling.sizes[rows], point.violations[rows] / factor)
        price = max(factor * variation(task, scaling), state.elastic)
        penalties = price / np.where(sizes, sizes, 1)
        hard = self.builder.solve(task, quiet=True, newton=self.newton)
        if isinstance(hard, Direction):
            # Past its penalty a row is better broken. Without that, CUTE's optctrl6 stalls.
            is_moderate = np.abs(hard.duals[1 : len(rows) + 1]) < penalties
            is_met = _violations(task, hard) <= 0.1 * point.violations[rows] + 1e-6 * sizes
            if (is_moderate & is_met).all():
                return task, hard
        task = replace(task, penalties=penalties)
        return task, self.builder.solve(task, newton=self.newton)

    def _merit(self, state: State, task: Task, scaling: Scaling, y: Array) -> Merit:
        rows, penalties = task.model.constraints, 0 * state.penalties
        needed = _MARGIN * np.abs(y[rows])
        penalties[rows] = np.maximum(needed, (state.penalties[rows] + needed) / 2)  # Powell
        if self.run.ceiling < np.inf:  # a second descent gives no ground
            penalties = np.maximum(penalties, state.penalties)
        if task.penalties is not None:
            penalties[rows] = task.penalties
        violation = scaling.violation(state.point)
        allowed = np.where(scaling.sizes, (_MOST_VIOLATION + violation) * scaling.sizes, np.inf)
        is_feasible, may_cross = violation <= self.run.feasible, state.damping > self.method.damping
        return Merit(state.point, penalties, self.run.ceiling, allowed, is_feasible, may_cross)

    def proposal(self, state: State) -> Proposal | Status:
        """Solve the model, and again while its trial shows rows missing from the working set."""
        point, formula = state.point, state.point.formula
        working = WorkingSet(point, state.multipliers)
        for _ in range(working.ROUNDS):
            task, scaling = self.task(state, *self.model(state, working))
            task, answer = self._solved(task, scaling, state)
            if isinstance(answer, Status):
                return answer
            direction, rows = answer, task.model.constraints
            multipliers, by_row = task.model.multipliers(direction.duals)
            merit = self._merit(state, task, scaling, multipliers.rows)
            gains = point.violations[rows] - _violations(task, direction)
            restored = merit.penalties[rows] @ gains
            predicted = restored - direction.rows[0]
            trial = point.moved(_onto_bounds(point, direction))
            missed = working.learn(trial)
            is_seen = not any(each in formula.conditions for each in missed)
            enough = merit.now - self.method.agreement * predicted
            if not missed or (is_seen and merit(trial) < enough):
                break
        # An elastic step's multipliers would feed the penalties that made them.
        dual_scale = _dual_scale(state, task, direction, by_row) if task.penalties is None else 0.0
        slopes = np.abs(task.gradient * task.units) * np.where(direction.held, 1e-8, 1)
        here = replace(
            state,
            multipliers=multipliers,
            scaling=replace(scaling, slope=max(dual_scale, slopes.max())),
            penalties=merit.penalties,
            held=direction.held,
            dual_scale=dual_scale,
        )
        return Proposal(here, task, direction, trial, merit, predicted, restored)


def variation(task: Task, scaling: Scaling) -> float:
    """About how much the objective changes over one unit, also at its minimum."""
    steepest = np.abs(task.gradient * task.units).max()
    return float(max(task.level, steepest, scaling.level(task.model.point.objective)))


def _dual_scale(state: State, task: Task, direction: Direction, duals: Array) -> float:
    """The largest term of a row or a kink in the Lagrangian's gradient, but not the damping's.

    A cusp's is unbounded, and would dwarf all that the objective can gain elsewhere.
    """
    point, units = state.point, task.units
    terms = np.abs(duals[1:]) @ abs(task.model.slopes[1:, : len(units)]) * (direction.held == 0)
    largest = (terms * units).max() / (1 + state.damping * np.abs(direction.move / units).max())
    usual = max((terms * np.abs(point.x)).max(), abs(point.objective), state.first)
    return float(min(largest, _CUSP * usual or np.inf))


def _violations(task: Task, direction: Direction) -> Array:
    """Those of the model's rows, after the step."""
    point, rows = task.model.point, task.model.constraints
    values = point.rows[rows] + direction.rows[1 : len(rows) + 1]
    return np.where(point.formula.equality[rows], np.abs(values), np.maximum(values, 0))


def _onto_bounds(point: Point, direction: Direction) -> Array:
    """x + Δ, exactly on the bounds that hold it."""
    formula, x = point.formula, point.x + direction.move
    if not formula.is_bounded:
        return x
    held = direction.held * ~np.where(direction.held < 0, formula.is_open[0], formula.is_open[1])
    return np.where(held < 0, formula.lower, np.where(held > 0, formula.upper, x))
