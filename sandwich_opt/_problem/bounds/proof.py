"""The routes to a bound, cheapest first, and what they add to a result."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any

import cvxpy as cp
import numpy as np

from ..._drivers.loop import CTRL_C
from ..._modeling.checks import Array, TooLargeError, UnsupportedError
from ..._modeling.deadline import OutOfTime
from ..._modeling.result import Result, Solution, Status
from ..._solvers.log import SolveLog
from ..graph.formula import Formula, Point
from ..graph.printing import show
from ..judge.units import by_variable, natural_units
from ..solving.multistart import best_of, charged
from ..solving.start import Start
from .duality import CLOSED, Goal
from .enclosure import tightened
from .forms import ROUND_OFF
from .lifting import lift
from .multipliers import from_multipliers
from .program import Expansion, Program
from .relaxation import Relaxation
from .rounding import best_rounding
from .squares import signed_square, squared

_TIGHT = 1e-9  # the relaxation's tolerance, which must be well inside the gap that counts as closed
_BRANCHED = 16  # the order of a relaxation, up to which it is quick enough to branch on
_BOXES = 80  # relaxations that branching may solve: a few seconds
_PATIENCE = 5  # boxes for each start from a rounding
_NEAR = 100  # times the gap that counts as closed
_ROUNDINGS, _EASED = 30, 6  # those that are drawn, and those that follow a penalty's path


class _Stopped(Exception):
    """A further start was cut short, and the result says why."""


def relaxation(start: Start) -> cp.Problem:
    """In the user's own sense and units."""
    formula, square = start.formula, signed_square(start.formula.objective)
    x = formula.variables.pack(start.given)
    # The root of a linear function can be maximised, but not minimised.
    is_root = square is not None and Point(formula, 1 + np.cos(np.arange(len(x)))).objective < 0
    try:
        _refuse_counts(start)
        with np.errstate(all="ignore"):
            lifting = lift(squared(formula, square if is_root else None), x, _units(formula, x))
    except UnsupportedError as error:
        raise UnsupportedError(f"The problem has no semidefinite relaxation: {error}.") from None
    cost, constraints = Relaxation(lifting).unscaled()
    cost = -cp.sqrt(-cost) if is_root else cost
    return cp.Problem(cp.Minimize(cost) if formula.sign > 0 else cp.Maximize(-cost), constraints)


def _refuse_counts(start: Start) -> None:
    for each in start.written.counted:
        raise UnsupportedError(f"{show(each)} is neither quadratic nor convex")
    for each, _ in start.formula.variables.manifolds:
        if each.is_complex():
            raise UnsupportedError(f"{show(each)} is complex; state its manifold as a constraint")


def _units(formula: Formula, x: Array) -> Array:
    """The size of each coordinate at x, unless that is next to nothing beside its variable's."""
    natural, typical = natural_units(formula, x)[0], by_variable(formula, x)
    typical = np.where(typical > 1e-6 * natural, typical, natural)
    found = np.where(np.abs(x) > 1e-6 * typical, np.maximum(np.abs(x), 1e-3 * typical), typical)
    return np.where(formula.variables.on_manifold, typical, found)


def _variation(program: Program, units: Array) -> float:
    """Of the objective over one unit, or over the variables' limits if those are closer."""
    radii = np.minimum(units, np.maximum(-program.lower, program.upper))
    return float(abs(program.objective.where(program.objective.second > 0)).at(radii)[0])


class Proof:
    """The ``result`` of a ``start``'s formula, which minimises, and the best bound on it so far.

    A length is bounded through its square. ``run`` runs one more start.
    """

    def __init__(self, start: Start, result: Result, run: Callable[[Start], Result]) -> None:
        self.start, self.result, self.run = start, result, run
        self.square = signed_square(start.formula.objective)
        self.formula = squared(start.formula, self.square)
        self.deadline = start.deadline
        self.bound, self.route = -np.inf, ""
        self.variation, self.boxes = 0.0, 0
        self.notes: list[str] = []

    @property
    def goal(self) -> Goal:
        value = self.result.objective * (abs(self.result.objective) if self.square else 1)
        slack = CLOSED * min(abs(value), self.variation or np.inf)
        slack += 20 * ROUND_OFF * (abs(value) + self.variation)
        return Goal(float(value), float(slack), self.deadline.check)

    @np.errstate(all="ignore")
    def certified(self) -> Result:
        if self.result.status is Status.OPTIMAL and self.result.lower_bound > -np.inf:
            note = "the bound is from the duals, since the problem is convex"
            return replace(self.result, notes=(*self.result.notes, note))
        try:
            _refuse_counts(self.start)
            for attempt in (self._multipliers, self._relaxation):
                if not self.goal.is_met(self.bound):
                    attempt()
        except (UnsupportedError, TooLargeError) as error:
            lacking = "no tighter bound" if self.route else "no bound"
            self.notes.append(f"{lacking}: {str(error).rstrip('.')}")
        except OutOfTime:
            self.notes.append("time ran out before the proof was finished")
        except _Stopped:
            pass
        except KeyboardInterrupt:
            notes = (*self.result.notes, CTRL_C)
            self.result = replace(self.result, status=Status.INTERRUPTED, notes=notes)
        result, bound = self.result, self.bound
        is_proved = self.goal.is_met(bound) and result.status is not Status.INTERRUPTED
        route = [f"the bound is from {self.route}"] if self.route else []
        bound = np.copysign(np.sqrt(abs(bound)), bound) if self.square else bound
        return replace(
            result,
            status=Status.OPTIMAL if is_proved else result.status,
            lower_bound=float(min(max(bound, result.lower_bound), result.objective)),
            notes=(*result.notes, *route, *self.notes),
        )

    def _raise(self, bound: float, route: str) -> None:
        if self.formula.objective.nonneg and bound > -np.inf:
            bound = max(bound, 0.0)
        if bound > self.bound:
            self.bound, self.route = bound, route

    def _multipliers(self, may_refine: bool = True) -> None:
        self.deadline.check()
        formula, x = self.formula, self.result.point.x
        if max(formula.objective.degree, formula.rows.degree) > 2:
            return
        program = Expansion(formula, x).program()
        units = np.append(1, _units(formula, x))
        is_unit = formula.variables.on_manifold.all()  # which needs no limits for its size
        box = None if is_unit else tightened(program, np.inf)
        self.variation = _variation(box or program, units)
        goal = self.goal
        bound = from_multipliers(formula, program, units, goal)
        self._raise(bound, "the multipliers")
        # The bound's error is of first order in the answer's, so a near miss is worth more steps.
        is_near = goal.slack < goal.value - bound < _NEAR * goal.slack
        if may_refine and is_near and self.result.status.ok:
            self._again(x, tol=self.start.tol / _NEAR)
            self._multipliers(may_refine=False)

    def _relaxation(self) -> None:
        """Of the whole set. If that is small, branch and bound follows, lowest bound first."""
        whole = self.formula.lower, self.formula.upper
        boxes, settled = [(self.bound, 0, *whole)], np.inf
        for number in range(_BOXES):
            bound, _, lower, upper = heappop(boxes)
            found, split = self._box(lower, upper, is_root=not number)
            bound = max(bound, found)
            if split is None or self.goal.is_met(bound):
                settled = min(settled, bound)
            else:
                cut = np.where(np.arange(len(lower)) == split[0], split[1], np.nan)
                heappush(boxes, (bound, 2 * number + 1, lower, np.fmin(upper, cut)))
                heappush(boxes, (bound, 2 * number + 2, np.fmax(lower, cut), upper))
            route = f"branching on the semidefinite relaxation, in {number + 1} boxes"
            least = min(settled, boxes[0][0] if boxes else np.inf)
            self._raise(least, route if number else "the semidefinite relaxation")
            if least in (settled, -np.inf) or self.goal.is_met(self.bound):
                break
        if not self.route:
            raise UnsupportedError("the relaxation's duals prove none; give the variables limits")

    def _box(self, lower: Array, upper: Array, is_root: bool) -> tuple[float, Any]:
        """The bound within these limits, and where to split them, if that is worth while."""
        formula = copy(self.formula)
        x, cutoff = self.result.point.x, self.goal.cutoff
        formula.lower, formula.upper = lower, upper
        self.deadline.check()
        lifting = lift(formula, x, _units(formula, x), cutoff)
        if lifting.is_empty and not is_root:
            return cutoff, None
        relaxed = Relaxation(lifting)
        self.variation = self.variation or _variation(lifting.program, lifting.units)
        solution = self._solved(relaxed)
        if not solution.values or any(each is None for each in solution.duals or [None]):
            if is_root:
                ending = solution.status if not solution.values else "with no duals"
                raise UnsupportedError(f"{solution.solver} ended {ending} on the relaxation")
            return -np.inf, lifting.widest()
        bound = relaxed.bound(solution, self.goal)
        if is_root:
            self._raise(bound, "the semidefinite relaxation")
        if not self.goal.is_met(bound) and (is_root or self.boxes % _PATIENCE == 0):
            self._round(relaxed, solution, _EASED if is_root else 0)
        self.boxes += 1
        if lifting.lifted.sum() > _BRANCHED or cutoff == np.inf:
            return bound, None
        if not solution.status.ok:  # smaller boxes will not help a solver that fails on the whole
            return bound, None if is_root else lifting.widest()
        # If the relaxation is tight, only its duals fall short, and branching would not mend them.
        is_tight = self.goal.is_met(relaxed.value(solution.objective))
        return bound, None if is_tight and is_root else relaxed.split(solution) or lifting.widest()

    def _solved(self, relaxed: Relaxation) -> Solution:
        log = SolveLog(self.start.solver, _TIGHT, self.start.deadline)
        if log.solver.refusal(relaxed):  # it may lack the cone
            log = SolveLog("auto", _TIGHT, self.start.deadline)
        solution: Solution = log.solve(relaxed, quiet=True)
        self.result = charged(self.result, [self.result, log.sign(self.result)])
        return solution

    def _round(self, relaxed: Relaxation, solution: Solution, eased: int) -> None:
        """One more start."""
        before, roundings = self.goal, relaxed.roundings(solution, self.start.rng, _ROUNDINGS)
        units = relaxed.lifting.units[1 : 1 + self.formula.size]
        x = best_rounding(self.formula, roundings, units, eased, self.deadline.check)
        if x is None:
            return
        self._again(x)
        if self.goal.value + self.goal.slack < before.value:
            self.notes = ["the answer is from the relaxation's rounding"]
            if not self.goal.is_met(self.bound):
                self._multipliers()

    def _again(self, x: Array, **changes: Any) -> None:
        self.deadline.check()
        given = self.start.formula.variables.unpack(x)
        found = self.run(replace(self.start, given=given, is_warm=True, answer=None, **changes))
        self.result = best_of([found, self.result])
        if found.status in (Status.INTERRUPTED, Status.FAILED):
            raise _Stopped
