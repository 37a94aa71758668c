"""Starts that hand the whole formula to a solver: a convex one, or CVXPY's nonlinear route."""

from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..._drivers.loop import Step
from ..._modeling.checks import UnsupportedError
from ..._modeling.deadline import OutOfTime
from ..._modeling.result import Result, Solution, Status
from ..._solvers.base import STANDARD
from ..._solvers.nlp import solve_nlp
from ..graph.formula import Point
from ..graph.kinks import Hinge, Norm
from ..options import Options
from ..step.model import Multipliers
from . import points
from .convex import WholeProblem, copied
from .descent import Descending, Descent
from .residuals import Yardsticks, residuals
from .scales import by_variable
from .start import Start
from .state import State

_SAFETY = 10  # times the residuals of a convex solve, which are taken off its bound


@dataclass(frozen=True, eq=False, kw_only=True)
class Solved(State):
    """A point as the solver gave it. ``error`` is how far its ``solution`` is from a proof."""

    solution: Solution
    error: float


def _measured(point: Point, descent: Descent) -> State:
    """With rough yardsticks, from a small move each way."""
    formula, push = point.formula, descent.options.push
    units = by_variable(formula, point.x)
    units = np.where(
        units > descent.options.zero_threshold * descent.natural, units, descent.natural
    )
    moves = push * units * np.random.default_rng(0).standard_normal((2, formula.size))
    rows = [Point(formula, point.x + move).rows - point.rows for move in moves]
    # The objective's is of relative moves, since one variable's entries may differ in their units.
    gains = [Point(formula, point.x * (1 + m / units)).objective - point.objective for m in moves]
    sizes, slope = (np.nan_to_num(np.abs(c), posinf=0).max(axis=0) / push for c in (rows, gains))
    yardsticks = Yardsticks(units, slope, 0 * units, sizes)
    return State(
        point=point, multipliers=Multipliers(np.zeros(len(point.rows))), yardsticks=yardsticks
    )


@dataclass(frozen=True, eq=False)
class ConvexStart(Start):
    """One solve. A solver's tolerances are absolute below 1, so its answer is judged again in the
    problem's own units, and the local method finishes one that fails.
    """

    problem: WholeProblem = field(kw_only=True)

    def steps(self, descent: Descent) -> Descending:
        log, options = descent.builder.log, self.options
        start = _measured(self.draw(descent), descent)
        yield descent.report(start, "start")
        if self.is_tiny(descent) and start.point.is_finite:
            end = yield from descent.steps(descent.at(start.point.x), hot=True)
            if end.status is Status.CONVERGED:
                return replace(end, status=Status.OPTIMAL)
        by_name = isinstance(self.solver, str)
        try:
            solver = replace(log.solver, tol=options.tol) if by_name else None
            solution = descent.in_time(lambda: log.solve(self.problem, solver))
        except OutOfTime:
            solution = Solution({}, Status.TIME_LIMIT)
        except UnsupportedError:  # the convex steps can do without a cone
            solution = Solution({}, Status.UNSUPPORTED)
        state, status = start, solution.status
        if solution.values:
            values = {v: solution[f"x{index}"] for index, v in enumerate(self.written.variables)}
            state = _measured(start.point.moved(self.formula.variables.pack(values)), descent)
            is_loose = log.solver.tol > STANDARD or getattr(log.solver, "options", None)
            is_users = status.ok and is_loose  # their own tolerance
            if (error := self._error(state, solution)) <= STANDARD or is_users:
                status = status if error <= STANDARD else Status.CONVERGED
                ended = replace(self._cleared(state), status=status)
                state = Solved(**vars(ended), solution=solution, error=error)
                yield Step(state, state.point.objective, "convex", reset=True)
                return state
            yield descent.report(state, "convex")
        is_verdict = status in (Status.INFEASIBLE, Status.UNBOUNDED)
        is_large = self.formula.size > options.dense_size
        if status in (Status.MAX_ITER, Status.TIME_LIMIT) or (is_verdict and is_large):
            return replace(state, status=status)
        if not (point := points.entered(descent, state.point)).is_finite:
            return replace(state, status=status if is_verdict else Status.INFEASIBLE)
        descent.builder.require("QP")
        end = yield from descent.steps(descent.at(point.x), hot=False)
        if end.status is Status.CONVERGED:  # with convexity, the first-order conditions prove it
            return replace(descent.cleared(end), status=Status.OPTIMAL)
        return replace(end, status=status) if is_verdict else end

    def is_tiny(self, descent: Descent) -> bool:
        """Whether Newton's steps would end before CVXPY had compiled the problem."""
        formula, builder = self.formula, descent.builder
        is_small = (
            max(node.size for node in [formula.variables.x, *formula.nodes])
            <= self.options.working_rows
        )
        return is_small and builder.is_auto and not (builder.explicit or formula.has_kinks)

    def others(self, count: int, first: Result) -> list[Start]:
        return []

    def _error(self, state: State, solution: Solution) -> float:
        """The largest of the solver's residuals, in the problem's own units."""
        point, yardsticks = state.point, state.yardsticks
        level = abs(point.objective) + yardsticks.slope
        errors = [
            solution.gap * max(1, abs(solution.objective)) / level if level else 0,
            solution.dual_residual / min(1, 10 * level / yardsticks.units.max()) if level else 0,
            yardsticks.violation(point),
        ]
        return float(np.max(errors)) if solution.status is Status.OPTIMAL else np.inf

    def _cleared(self, state: State) -> State:
        """With exact zeros where a kink may hold entries at zero, if that costs nothing."""
        point, yardsticks = state.point, state.yardsticks
        dust = np.abs(point.x) <= self.options.zero_threshold * yardsticks.units
        if not (dust.any() and any(isinstance(n, Hinge | Norm) for n in self.formula.nodes)):
            return state
        clean = point.moved(point.x * ~dust)
        is_as_low = clean.objective <= point.objective + self.options.tol * abs(point.objective)
        is_feasible = yardsticks.violation(clean) <= max(
            yardsticks.violation(point), self.options.tol
        )
        return replace(state, point=clean) if is_as_low and is_feasible else state

    def account(self, result: Result, state: State, descent: Descent) -> Result:
        result = super().account(result, state, descent)
        if isinstance(state, Solved):
            solution = state.solution
            result = replace(
                result, stationarity=solution.dual_residual, complementarity=solution.gap
            )
            result = replace(result, point=replace(result.point, given=solution.duals))
        if result.status is not Status.OPTIMAL:
            return self._audited(result)
        level = abs(result.objective) + state.yardsticks.level(result.objective)
        level += state.yardsticks.curvatures.sum()  # which stationarity is relative to as well
        residuals = result.stationarity + result.complementarity + result.violation
        error = state.error if isinstance(state, Solved) else residuals
        bound = result.objective - (_SAFETY * error + self.options.round_off) * level
        return replace(result, lower_bound=float(bound) if np.isfinite(bound) else -np.inf)

    def _audited(self, result: Result) -> Result:
        """Loose duals prove nothing, so a small problem is solved again for its bound."""
        is_small = self.formula.size <= self.options.largest_dense
        if not (self.first and is_small and result.status in (Status.CONVERGED, Status.STALLED)):
            return result
        again = replace(self, solver="auto", options=Options(), first=False).run()
        if again.status is Status.INTERRUPTED:
            return replace(result, status=again.status)
        note = "the solver's duals are too loose for a bound, so that is from a second solve"
        return replace(
            result,
            lower_bound=min(again.lower_bound, result.objective),
            notes=(*result.notes, *[note] * bool(np.isfinite(again.lower_bound))),
        )


class NlpStart(Start):
    """It starts where any other solver would, and its answer is judged in the same way."""

    def steps(self, descent: Descent) -> Descending:
        written, variables = self.written, self.formula.variables
        ours = [node.word for node in written.nodes if hasattr(node, "likeness")]
        if ours := ours + ["nonzeros"] * len(written.counted):
            raise UnsupportedError(f"nlp cannot take the formula: CVXPY has no atom {ours[0]}.")
        start = _measured(self.point(descent), descent)
        yield descent.report(start, "start")
        # Plain copies, so that a solver's inexact values do not reach the user's variables.
        values = variables.unpack(start.point.x)
        twins: dict[int, Any] = {v.id: cp.Variable(v.shape, value=values[v].real) for v in values}
        stated = [*written.constraints, *(each for each, _ in written.implied)]
        goal, *constraints = copied(
            [written.objective.expr, *stated], twins, self.formula.has_real_powers
        )
        for each in written.variables:
            if each.is_complex():
                raise UnsupportedError(f"nlp cannot take the formula: {each.name()} is complex.")
            constraints += each.written(twins[each.id]) if hasattr(each, "frame") else []
        problem = cp.Problem(
            cp.Minimize(goal) if self.formula.sign > 0 else cp.Maximize(goal), constraints
        )
        solution = solve_nlp(problem, self.options.tol / 10, self.deadline.left or 1e9)
        descent.builder.log.enter("Problem", solution)
        values = {variable: twins[variable.id].value for variable in values}
        if any(value is None or not np.isfinite(value).all() for value in values.values()):
            return replace(start, status=solution.status)
        end = descent.examined(start.point.moved(variables.pack(values)))
        found = residuals(end.point, end.multipliers, end.yardsticks)
        is_near = np.max(found) <= descent.options.hot_tol and found.violation <= STANDARD
        ok = solution.status.ok and bool(is_near)
        yield Step(end, end.point.objective, "nlp", reset=ok, feasible=found.violation <= STANDARD)
        return replace(
            end, status=solution.status if ok or not solution.status.ok else Status.INACCURATE
        )
