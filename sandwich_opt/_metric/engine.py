"""Descent by ``Problem`` on a round's formula, where the model's own steps do not suffice."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import cvxpy as cp
import numpy as np

from .._drivers.loop import CTRL_C, Follower, Step, Steps
from .._modeling.checks import TooLargeError, UnsupportedError
from .._modeling.deadline import Deadline
from .._modeling.result import Result, Status
from .._modeling.terms import FEASIBLE, cleaned, have_variables, worst_violation
from .formula import formula
from .learning.gauges import Sphere
from .learning.objective import Objective, State
from .learning.proximal import sparsest
from .learning.steps import Stepper

_TRIAL_STEPS = 25  # that must gain nothing, for a plateau to count as a minimum
_RETRIES, _FURTHER_STEPS = 4, 50  # descents after a failed check, and the steps of each
_LEFT = 0.007  # of the objective, that they may gain on a converged fit; a whole solve gains more
_SHORT = "the steps stopped short of a minimum: model.problem(X, y).solve() goes on from here"
_FADES = "under a trace norm that can cost accuracy, by fading directions that the distance needs"


@dataclass
class Engine:
    """``between`` declares the distances. ``results`` keeps the account of each solve."""

    between: Callable[[Objective, cp.Expression], cp.Expression]
    solver: Any
    clock: Deadline
    max_iter: int
    results: list[Result] = field(default_factory=list)

    def descent(self, state: State, tol: float, phase: str) -> Steps:
        """A whole round, for terms that are not convex or have variables of their own."""
        lifted = have_variables(state.objective.terms, state.matrix.shape)
        yield Step(state, np.inf, phase, feasible=False) if lifted else self._step(state, phase)
        found, result = self._solve(state, self.max_iter, tol / 100)
        self.results.append(result)
        step = self._step(found, "so.Problem")
        if lifted:  # P alone tells neither their value nor whether they hold
            holds = step.feasible and result.violation <= FEASIBLE
            value = result.objective + state.objective.constant
            step = replace(step, objective=value if holds else np.inf, feasible=holds)
        yield step
        _pass_on_ctrl_c(result)
        return result.status

    def go_on(self, state: State, tol: float, stepper: Stepper, small: bool) -> Steps:
        """From a plateau of the own steps, which lack the distances' curvature.

        A ``small`` P is solved to the end. A large one gets L-BFGS steps while they gain much.
        """
        method, worthwhile = ("auto", tol / 10) if small else ("lagrangian", 5 * tol)
        while True:
            try:
                found, result = self._solve(state, _TRIAL_STEPS, tol / 1000, method=method)
            except (UnsupportedError, TooLargeError):  # by a solver that takes only the own steps
                return (yield from self.check(state, tol, stepper))
            self.results.append(result)
            found = found if small else sparsest(found, worthwhile)
            step = self._step(found, "so.Problem")
            gain = state.value - found.value if step.feasible else 0.0
            if gain > 0:
                state = found
                yield step
            _pass_on_ctrl_c(result)
            self.clock.check()
            if result.status.ok or gain <= worthwhile * state.objective.size(state.value):
                return Status.CONVERGED

    def check(self, state: State, tol: float, stepper: Stepper) -> Steps:
        """For a fit that only its own steps may move. If they stopped short, they try harder.

        Not so under a trace norm. A projector ignores the size of a direction, so the infimum
        fades all but the first of them, at no cost to the risk and much to the accuracy.
        """
        lower, fades = self._trial(state, tol, stepper), isinstance(state.objective.gauge, Sphere)
        for _ in range(0 if fades else _RETRIES):
            if not _is_short(state, lower.objective):
                break
            stepper.suggest(state, lower.point.matrix - state.matrix)
            steps = Follower(stepper.descend(Step(state, state.value, "going on"), tol / 100))
            yield from islice(steps, 1, _FURTHER_STEPS)
            state = steps.best.point
            if not _is_short(state, lower.objective):
                lower = self._trial(state, tol, stepper)
        if not _is_short(state, lower.objective):
            return Status.CONVERGED
        stepper.log.note(f"{_SHORT}; {_FADES}" if fades else _SHORT)
        return Status.STALLED

    def _trial(self, state: State, tol: float, stepper: Stepper) -> Step:
        """Where some L-BFGS steps lead. They are not kept, and count as no solves."""
        if not state.objective.terms:
            step = Step(state, state.value)
            for step in stepper.further(state, tol):
                if _is_short(state, step.objective):
                    break
            return step

        def stop_once_short(step: Step) -> None:
            if step.feasible and _is_short(state, step.objective + state.objective.constant):
                raise StopIteration

        run = {"method": "lagrangian", "solver": "auto", "callback": stop_once_short}
        try:
            found, result = self._solve(state, _TRIAL_STEPS, 1e-6, **run)
        except (UnsupportedError, TooLargeError):  # so nothing shows that it has converged
            return Step(state, -np.inf)
        _pass_on_ctrl_c(result)
        self.clock.check()
        return self._step(found, "")

    def _solve(self, state: State, max_iter: int, tol: float, **run: Any) -> tuple[State, Result]:
        goal = state.objective
        problem = formula(goal, self.between, state.matrix, goal.strength, goal.terms)
        limits: Any = {"max_iter": max_iter, "tol": tol, "time_limit": self.clock.left}
        result = problem._solve(**{"solver": self.solver} | limits | run)
        found = result.point[problem.variables()[0]]
        return goal.at(goal.gauge.retract(cleaned(goal.terms, found))), result

    def _step(self, state: State, phase: str) -> Step:
        holds = worst_violation(state.objective.terms, state.matrix) <= FEASIBLE
        return Step(state, state.value if holds else np.inf, phase, feasible=holds)


def _is_short(state: State, lower: float) -> bool:
    return state.value - lower > _LEFT * state.objective.size(state.value)


def _pass_on_ctrl_c(result: Result) -> None:
    if CTRL_C in result.notes:
        raise KeyboardInterrupt
