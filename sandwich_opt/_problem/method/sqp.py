"""Sequential convex programming, with the Lagrangian's curvature and an ℓ1 line search.

This is Nocedal and Wright's Algorithm 18.3, for Fletcher's composite functions. Each step:

1. models the formula at x, with its kinks kept and the Lagrangian's Hessian made convex;
2. solves the model with its constraints hard, or elastic if they are inconsistent;
3. stops if the new multipliers meet the first-order conditions at x, and x is no saddle;
4. sets each row's penalty above its multiplier, and backtracks until the merit falls.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.result import Status
from ..graph.derivatives import row_lengths, scaled, stacked
from ..graph.formula import Point
from ..options import Options
from ..step.builder import Direction, StepBuilder, Task
from ..step.curvature import Derivatives, Quadratic, convexified, derivatives, predicted_residuals
from ..step.model import Model, Multipliers
from ..step.rules import Rules
from ..step.working import WorkingSet
from . import saddles
from .correction import second_order
from .merit import Merit, line_search
from .residuals import Yardsticks, residuals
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


class Sqp:
    """``order`` is "newton", or "first" if the formula's Hessian costs too much."""

    State: ClassVar[type] = SqpState

    def __init__(self, builder: StepBuilder, natural: Array, order: str, seed: int) -> None:
        self.builder, self.natural, self.order, self.seed = builder, natural, order, seed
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

    def step(self, state: SqpState, options: Options) -> SqpState:
        try:
            proposal = self._proposal(state, options)
        except (FloatingPointError, np.linalg.LinAlgError):
            proposal = Status.FAILED
        if isinstance(proposal, Status):
            return _tightened(state, proposal, options)
        here, task, direction, trial, merit, predicted, mended = proposal
        point, is_elastic, is_solved = state.point, task.penalties is not None, direction.status.ok

        def is_stationary(at: Point) -> bool:
            return is_solved and residuals(at, here.multipliers, here.yardsticks).are_within(
                options
            )

        # By convexity, the model could gain no more than this within one unit, were it not damped.
        remaining = abs(predicted) + state.damping * task.level * np.linalg.norm(
            direction.move / task.units
        )
        negligible = here.yardsticks.negligible(point.objective, options, point.x)
        if remaining <= negligible and is_stationary(point):
            is_closer = here.yardsticks.violation(trial) < here.yardsticks.violation(point) / 2
            is_closer = is_closer or merit(trial) < merit.now - options.round_off * abs(merit.now)
            if is_closer and merit(trial) <= merit.now + negligible and is_stationary(trial):
                here = replace(here, point=trial)
            return self._concluded(here, merit, Status.CONVERGED, options)
        if self._has_vanished(here, direction, options):
            here = replace(
                here, yardsticks=replace(here.yardsticks, slope=options.tol * state.first)
            )
            if is_stationary(point):
                return self._concluded(here, merit, Status.CONVERGED, options)
        if is_elastic and is_solved and not here.is_feasible(options):
            # If the rows will not mend, raise their penalty. At the last, they cannot.
            here = replace(here, elastic=max(state.elastic, options.elastic * task.variation))
            if mended <= options.residual_tol * (merit.penalties @ point.violations):
                if here.elastic >= options.elastic**3 * task.variation:
                    return self._concluded(here, merit, Status.INFEASIBLE, options)
                return replace(state, elastic=options.elastic * here.elastic, has_multipliers=True)

        bend = partial(second_order, here, task, direction.move, trial, options)
        length, reached = line_search(
            merit, trial, direction.move, predicted, bend, task.units, options
        )
        actual = 0.0 if reached is None else merit.now - merit(reached)
        is_spent = length < 1 and actual <= negligible / 100
        if is_spent and is_stationary(point):
            return self._concluded(here, merit, Status.CONVERGED, options)
        is_conic = any(each.cone.kind == "PSD" for each in task.model.kept)
        if is_conic and is_solved and max(actual, predicted) <= negligible:
            for each in (here.multipliers, *self._refined(task, options)):
                if residuals(point, each, here.yardsticks).are_within(
                    options, options.conic_factor
                ):
                    return self._concluded(
                        replace(here, multipliers=each), merit, Status.CONVERGED, options
                    )
        if is_elastic:  # its multipliers are the penalties, which say nothing of the answer
            unknown = replace(here.multipliers, rows=0 * state.penalties)
            here = replace(here, multipliers=unknown, pull=0.0, penalties=state.penalties)
        if reached is None:
            return _tightened(here, direction.status, options)
        agrees = actual >= options.agreement * predicted
        factor = options.tighten if length < 1 else options.relax if agrees else 1
        damping = min(max(state.damping * factor, options.least_damping), options.most_damping)
        y = state.multipliers.rows + length * (here.multipliers.rows - state.multipliers.rows)
        squared = predicted_residuals(point, direction.move, options)
        multipliers = Multipliers(y * (here.multipliers.rows != 0), here.multipliers.kinks, squared)
        return replace(
            here, point=reached, multipliers=multipliers, damping=damping, has_multipliers=True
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

    def _proposal(self, state: SqpState, options: Options) -> Proposal | Status:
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
        terms = np.abs(by_row[1:]) @ abs(task.model.slopes[1:, : formula.size]) * task.units
        pull = float(terms[direction.held == 0].max(initial=0))
        pull /= (
            1 + state.damping * np.abs(direction.move / task.units).max()
        )  # not the damping's own
        yardsticks = _yardsticks(found, rows, task.units, pull, sizes, direction.held)
        here = replace(
            state,
            multipliers=multipliers,
            yardsticks=yardsticks,
            penalties=penalties,
            held=direction.held,
            pull=pull,
        )
        return Proposal(here, task, direction, trial, merit, predicted, mended)

    def _refined(self, task: Task, options: Options) -> list[Multipliers]:
        """Those of a model with almost no curvature, which does not magnify a solver's error."""
        size = len(task.units)
        flat = Quadratic(options.hot_tol * task.level * np.eye(size), np.zeros(size))
        found = self.builder.solve(replace(task, quadratic=flat), quiet=True)
        return [task.model.multipliers(found.duals)[0]] if isinstance(found, Direction) else []

    def _has_vanished(self, state: SqpState, direction: Direction, options: Options) -> bool:
        """At a degenerate minimum of 0 the derivatives vanish too: only the start gives a scale."""
        sizes = np.minimum(state.yardsticks.units, np.maximum(np.abs(state.point.x), self.natural))
        is_zero = abs(state.point.objective) <= options.tol**3 * state.first
        return is_zero and bool((np.abs(direction.move) <= options.residual_tol * sizes).all())

    def _concluded(
        self, state: SqpState, merit: Merit, status: Status, options: Options
    ) -> SqpState:
        """End with the ``status``, unless the point is a saddle that can be left."""
        lower = saddles.descent(state, merit, self.order, np.random.default_rng(self.seed), options)
        if lower is None:
            return replace(state, status=status)
        return replace(
            state,
            point=lower,
            damping=options.damping,
            has_multipliers=True,
            held=0 * state.held,
            elastic=0.0,
        )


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


def _tightened(state: SqpState, failure: Status, options: Options) -> SqpState:
    """No step was taken. Try again with more damping, if there is more to be had."""
    if state.damping >= options.most_damping or failure is Status.TIME_LIMIT:
        at_limit = failure in (Status.MAX_ITER, Status.TIME_LIMIT)
        return replace(state, status=failure if at_limit else Status.STALLED)
    return replace(state, damping=max(100 * state.damping, 1e-4), has_multipliers=True)
