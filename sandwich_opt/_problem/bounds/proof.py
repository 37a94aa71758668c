"""The routes to a bound, cheapest first, and what they add to a result."""

from collections.abc import Callable
from dataclasses import replace
from time import time
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array, TooLargeError, UnsupportedError
from ..._modeling.deadline import Deadline, OutOfTime
from ..._modeling.result import Result, Solution, Status
from ..._solvers.ledger import Ledger
from ..graph.formula import Formula, Point
from ..graph.printing import show
from ..method.multistart import best_of, charged
from ..method.scales import by_variable, natural_units
from ..method.start import Start
from .duality import CLOSED, Goal
from .forms import ROUND_OFF
from .lifting import lift
from .multipliers import from_multipliers
from .program import Expansion
from .relaxation import Relaxation
from .squares import signed_square, squared

_TIGHT = 1e-9  # the relaxation's tolerance, which must be well inside the gap that counts as closed
_ROUNDINGS = 50  # of which the best is the start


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
    except TooLargeError:
        raise
    except UnsupportedError as error:
        raise UnsupportedError(f"The problem has no semidefinite relaxation: {error}.") from None
    cost, constraints = Relaxation(lifting).unscaled()
    cost = -cp.sqrt(-cost) if is_root else cost
    return cp.Problem(cp.Minimize(cost) if formula.sign > 0 else cp.Maximize(-cost), constraints)


def _refuse_counts(start: Start) -> None:
    for each in start.written.counted:
        raise UnsupportedError(f"{show(each)} is neither quadratic nor convex")


def _units(formula: Formula, x: Array) -> Array:
    """The size of each coordinate at x, unless that is next to nothing beside its variable's."""
    natural, typical = natural_units(formula, x), by_variable(formula, x)
    typical = np.where(typical > 1e-6 * natural, typical, natural)
    found = np.where(np.abs(x) > 1e-6 * typical, np.maximum(np.abs(x), 1e-3 * typical), typical)
    return np.where(formula.variables.on_manifold, typical, found)


class Proof:
    """The ``result`` of a ``start``'s formula, which minimises, and the best bound on it so far.

    A length is bounded through its square. ``run`` runs one more start.
    """

    def __init__(self, start: Start, result: Result, run: Callable[[Start], Result]) -> None:
        self.start, self.result, self.run = start, result, run
        self.square = signed_square(start.formula.objective)
        self.formula = squared(start.formula, self.square)
        left = start.deadline - time()
        self.deadline = Deadline(max(left, 1e-9) if left < np.inf else None)
        self.bound, self.route = -np.inf, ""
        self.variation = 0.0
        self.notes: list[str] = []

    @property
    def goal(self) -> Goal:
        value = self.result.objective * (abs(self.result.objective) if self.square else 1)
        slack = CLOSED * min(abs(value), self.variation or np.inf)
        slack += 20 * ROUND_OFF * (abs(value) + self.variation)
        return Goal(value, slack, self.deadline.check)

    def certified(self) -> Result:
        if self.result.lower_bound > -np.inf:
            note = "the bound is from the duals, since the problem is convex"
            return replace(self.result, notes=(*self.result.notes, note))
        try:
            _refuse_counts(self.start)
            for route in (self._multipliers, self._relaxation):
                if not self.goal.is_met(self.bound):
                    route()
        except (UnsupportedError, TooLargeError) as error:
            self.notes.append(f"no {'tighter ' * bool(self.route)}bound: {str(error).rstrip('.')}")
        except OutOfTime:
            self.notes.append("time ran out before the proof was finished")
        except KeyboardInterrupt:
            self.result = replace(self.result, status=Status.INTERRUPTED)
        result, bound = self.result, self.bound
        is_proved = self.goal.is_met(bound) and result.status is not Status.INTERRUPTED
        notes = [f"the bound is from {self.route}"] * bool(self.route) + self.notes
        bound = np.copysign(np.sqrt(abs(bound)), bound) if self.square else bound
        return replace(
            result,
            status=Status.OPTIMAL if is_proved else result.status,
            lower_bound=float(min(bound, result.objective)),
            notes=(*result.notes, *notes),
        )

    def _raise(self, bound: float, route: str) -> None:
        if self.formula.objective.nonneg and bound > -np.inf:
            bound = max(bound, 0.0)
        if bound > self.bound:
            self.bound, self.route = bound, route

    def _within(self, work: Callable[[], Any]) -> Any:
        return self.deadline.within(np.errstate(all="ignore")(work))

    def _multipliers(self) -> None:
        formula, x = self.formula, self.result.point.x
        if max(formula.objective.degree, formula.rows.degree) > 2:
            return
        program = self._within(lambda: Expansion(formula, x).program())
        units = np.append(1, _units(formula, x))
        self.variation = abs(program.objective.where(program.objective.second > 0)).at(units)[0]
        bound = self._within(lambda: from_multipliers(formula, program, units, self.goal))
        self._raise(bound, "the multipliers")

    def _relaxation(self) -> None:
        formula, x = self.formula, self.result.point.x
        lifting = self._within(lambda: lift(formula, x, _units(formula, x), self.goal.level))
        relaxed, objective = Relaxation(lifting), lifting.program.objective
        self.variation = self.variation or abs(objective).at(lifting.units)[0]
        solution = self._solved(relaxed)
        if not solution.values or any(each is None for each in solution.duals or [None]):
            ending = solution.status if not solution.values else "with no duals"
            raise UnsupportedError(f"{solution.solver} ended {ending} on the relaxation")
        bound = self._within(lambda: relaxed.bound(solution, self.goal))
        self._raise(bound, "the semidefinite relaxation")
        if not self.goal.is_met(self.bound):
            self._round(relaxed, solution)
        if not self.route:
            raise UnsupportedError(
                "the relaxation's duals prove none, since the variables have no known limits"
            )

    def _solved(self, relaxed: Relaxation) -> Solution:
        ledger = Ledger(self.start.solver, _TIGHT, self.start.deadline)
        if self._within(lambda: ledger.solver.refusal(relaxed)):  # it may lack the cone
            ledger = Ledger("auto", _TIGHT, self.start.deadline)
        solution: Solution = self._within(lambda: ledger.solve(relaxed, quiet=True))
        self.result = charged(self.result, [self.result, ledger.sign(self.result)])
        return solution

    @np.errstate(all="ignore")
    def _round(self, relaxed: Relaxation, solution: Solution) -> None:
        """One more start, from the rounding that is nearest to feasible, and then lowest."""
        formula, rng = self.start.formula, self.start.rng
        points = [
            Point(formula, formula.valid(x)) for x in relaxed.roundings(solution, rng, _ROUNDINGS)
        ]
        if not (points := [each for each in points if each.is_finite]):
            return
        rows = np.array([each.violations for each in points])
        excess = rows / np.where(rows.any(axis=0), np.abs([p.rows for p in points]).mean(0), 1)
        merits = np.array([each.objective for each in points])
        merits += (merits.std() or 1) * np.max(
            excess * ~formula.of_origin("manifold"), 1, initial=0
        )
        given = formula.variables.unpack(points[int(np.argmin(merits))].x)
        self.deadline.check()
        before = self.result
        self.result = best_of([before, self.run(replace(self.start, given=given, hot=False))])
        if self.result.objective < before.objective - self.start.options.tol * abs(
            self.result.objective
        ):
            self.notes.append("the answer is from the relaxation's rounding")
            if not self.goal.is_met(self.bound):
                self._multipliers()
