"""The first half of a convex step: model the formula, solve the model, and set the penalties."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.result import Status
from ..graph.derivatives import row_lengths, scaled, stacked
from ..graph.formula import Point
from ..options import Options
from ..step.builder import Direction, StepBuilder, Task
from ..step.curvature import Derivatives, Quadratic, convexified, derivatives
from ..step.model import Model, Multipliers
from ..step.rules import Rules
from ..step.working import WorkingSet
from . import saddles
from .merit import Merit
from .residuals import Yardsticks
from .scales import coordinate_scale, units_at
from .state import State


@dataclass(frozen=True, eq=False, kw_only=True)
class SqpState(State):
    """``held`` marks the coordinates on their bounds. ``elastic`` is the penalty of elastic rows.

    ``pull`` is the largest of the constraints' and kinks' terms in the Lagrangian's gradient, and
    ``first`` the objective's slope at the start. Until the state ``has_multipliers``, a model's
    curvature is only that of its convex atoms.
    """

    scale: Array
    penalties: Array
    held: Array
    damping: float
    first: float
    has_multipliers: bool = False
    pull: float = 0.0
    elastic: float = 0.0


class Proposal(NamedTuple):
    """A solved model: the ``state`` with its multipliers, and the ``trial`` point of its step.

    Of the reduction of the merit that is ``predicted``, ``mended`` comes from the violations.
    """

    state: SqpState
    task: Task
    direction: Direction
    trial: Point
    merit: Merit
    predicted: float
    mended: float


class Proposer:
    """``order`` is "newton", or "first" if the formula's Hessian costs too much.

    ``treated`` records what the rules did with each atom.
    """

    def __init__(self, builder: StepBuilder, natural: Array, order: str) -> None:
        self.builder, self.natural, self.order = builder, natural, order
        self.treated: dict = {}

    def begin(self, point: Point, options: Options) -> SqpState:
        none, free = Multipliers(np.zeros(len(point.rows))), np.zeros(len(point.x))
        rows = WorkingSet(point, none, options).constraints()
        found = derivatives(point, none, rows, [], "first" if self.order == "first" else "convex")
        scale = coordinate_scale(point, found, self.natural, options)
        units = np.maximum(np.abs(point.x), scale)
        return SqpState(
            point=point,
            multipliers=none,
            yardsticks=_yardsticks(found, rows, units, 0, none.rows, free),
            scale=scale,
            penalties=none.rows,
            held=free,
            damping=options.damping,
            first=float(np.abs(found.gradient) @ units),
        )

    def task(
        self, state: SqpState, working: WorkingSet, options: Options
    ) -> tuple[Task, Derivatives, Yardsticks]:
        """The convex model at the state's point."""
        point, formula = state.point, state.point.formula
        rows, is_first = working.constraints(), not state.has_multipliers
        order = "convex" if is_first and self.order == "newton" else self.order
        if is_first or formula.has_kinks:
            rules = Rules(working, self.builder.lacks, is_first and not self.builder.is_auto)
            model = rules.model(rows)
            found = derivatives(point, state.multipliers, rows, model.kept, order)
            for node, reasons in rules.treated.items():
                self.treated.setdefault(node, set()).update(reasons)
        else:  # with nothing to keep, the model is the Jacobian
            found = derivatives(point, state.multipliers, rows, [], order)
            slopes = stacked([found.gradient[None], found.jacobian])
            model = Model(point, np.append(point.objective, point.rows[rows]), slopes, rows, [])
        units = units_at(point, state.scale, found, options)
        yardsticks = _yardsticks(found, rows, units, state.pull, state.yardsticks.sizes, state.held)
        slopes = found.gradient * units
        level = max(
            float(np.linalg.norm(slopes * (state.held == 0))),
            state.pull,
            1e-12 * yardsticks.curvatures.max(),
        )
        level = float(level or np.abs(slopes).sum() or 1.0)
        variation = max(level, np.abs(slopes).max(), yardsticks.level(point.objective))

        held = state.held.nonzero()[0]
        normals = stacked(
            [scaled(found.normals, None, units), saddles.unit_rows(held, found.normals)]
        )
        offsets, hessian = (
            np.append(found.offsets, np.zeros(len(held))),
            scaled(found.hessian, units, units),
        )
        if not np.isfinite(level + hessian.sum() + normals.sum()):
            raise FloatingPointError
        quadratic = convexified(hessian, normals, offsets, state.damping * level, options)

        shares = np.where(formula.is_open, options.to_boundary, 1)
        lower, upper = shares * [formula.lower - point.x, formula.upper - point.x]
        targets = formula.open_rows[rows] * (options.to_boundary - 1) * np.abs(point.rows[rows])
        return (
            Task(model, quadratic, units, level, variation, found.gradient, lower, upper, targets),
            found,
            yardsticks,
        )

    def _solved(
        self, task: Task, sizes: Array, elastic: float, options: Options
    ) -> tuple[Task, Direction | Status]:
        """With its rows hard if they are consistent, and else elastic."""
        rows, point = task.model.constraints, task.model.point
        if not len(rows):
            return task, self.builder.solve(task)
        reach = np.maximum(sizes[rows], point.violations[rows] / options.elastic)
        penalties = max(options.elastic * task.variation, elastic) / np.where(reach, reach, 1)
        if isinstance(hard := self.builder.solve(task, quiet=True), Direction):
            is_moderate = np.abs(hard.duals[1 : len(rows) + 1]) < options.elastic * penalties
            is_mended = _violations(task, hard) <= 0.1 * point.violations[rows] + 1e-6 * reach
            if (is_moderate & is_mended).all():
                return task, hard
        task = replace(task, penalties=penalties)
        return task, self.builder.solve(task)

    def proposal(self, state: SqpState, options: Options) -> Proposal | Status:
        """Solve the model, and again while its trial shows rows missing from the working set."""
        point, formula = state.point, state.point.formula
        working = WorkingSet(point, state.multipliers, options)
        for _ in range(options.rounds):
            task, found, yardsticks = self.task(state, working, options)
            task, solved = self._solved(task, yardsticks.sizes, state.elastic, options)
            if isinstance(solved, Status):
                return solved
            direction, rows, sizes = solved, task.model.constraints, yardsticks.sizes
            multipliers, by_row = task.model.multipliers(direction.duals)

            penalties, needed = (
                0 * state.penalties,
                options.penalty_margin * np.abs(multipliers.rows[rows]),
            )
            penalties[rows] = np.maximum(needed, (state.penalties[rows] + needed) / 2)  # Powell
            if state.ceiling < np.inf:  # a second descent gives no ground
                penalties = np.maximum(penalties, state.penalties)
            if task.penalties is not None:
                penalties[rows] = task.penalties
            violation = yardsticks.violation(point)
            allowed = np.where(sizes, (options.most_violation + violation) * sizes, np.inf)
            is_feasible = violation <= options.feasible
            merit = Merit(
                point,
                penalties,
                state.ceiling,
                allowed,
                is_feasible,
                state.damping > options.damping,
            )
            mended = penalties[rows] @ (point.violations[rows] - _violations(task, direction))
            predicted = mended - direction.rows[0]

            trial = point.moved(_onto_bounds(point, direction))
            missed = working.learn(trial)
            is_seen = not any(each in formula.conditions for each in missed)
            if not missed or (is_seen and merit(trial) < merit.now - options.agreement * predicted):
                break
        pull = _pull(state, task, direction, by_row, options)
        yardsticks = _yardsticks(found, rows, task.units, pull, sizes, direction.held)
        old, new = (np.abs(each.rows).sum() for each in (state.multipliers, multipliers))
        if new < options.push * old and 0 < state.first < options.push * state.pull:
            # The Hessian is that of multipliers which dwarfed the objective, and no longer hold.
            yardsticks = replace(yardsticks, curvatures=yardsticks.curvatures * new / old)
        here = replace(
            state,
            multipliers=multipliers,
            yardsticks=yardsticks,
            penalties=penalties,
            held=direction.held,
            pull=pull,
        )
        return Proposal(here, task, direction, trial, merit, predicted, mended)

    def refined(self, task: Task, options: Options) -> list[Multipliers]:
        """Those of a model with almost no curvature, which does not magnify a solver's error."""
        size = len(task.units)
        flat = Quadratic(options.hot_tol * task.level * np.eye(size), np.zeros(size))
        found = self.builder.solve(replace(task, quadratic=flat), quiet=True)
        return [task.model.multipliers(found.duals)[0]] if isinstance(found, Direction) else []


def _pull(
    state: SqpState, task: Task, direction: Direction, duals: Array, options: Options
) -> float:
    """The largest term of a row or a kink in the Lagrangian's gradient, but not the damping's own.

    A cusp's is unbounded, and would dwarf all that the objective can gain elsewhere.
    """
    point, units = state.point, task.units
    terms = np.abs(duals[1:]) @ abs(task.model.slopes[1:, : len(units)]) * (direction.held == 0)
    pull = (terms * units).max() / (1 + state.damping * np.abs(direction.move / units).max())
    usual = max((terms * np.abs(point.x)).max(), abs(point.objective), state.first)
    return float(min(pull, usual / options.push or np.inf))


def _yardsticks(
    found: Derivatives, rows: Array, units: Array, pull: float, sizes: Array, held: Array
) -> Yardsticks:
    sizes = sizes.copy()
    sizes[rows] = row_lengths(scaled(found.jacobian, None, units))
    slopes = np.abs(found.gradient * units)  # what a bound takes up still leaves its round-off
    slope = max(pull, float((slopes * np.where(held, 1e-8, 1)).max()))
    return Yardsticks(units, slope, np.abs(found.hessian.diagonal()) * units**2, sizes)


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
