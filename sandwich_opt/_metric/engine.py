"""Descent by ``Problem`` on a round's formula, where the model's own steps do not suffice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from .._drivers.loop import CTRL_C, Step, Steps
from .._modeling.checks import TooLargeError, UnsupportedError
from .._modeling.deadline import Deadline
from .._modeling.result import Result, Status
from .._modeling.terms import FEASIBLE, cleaned, worst_violation
from .formula import formula
from .learning.objective import Objective, State
from .learning.proximal import sparsest

_TRIAL_STEPS = 25  # that must gain nothing, for a plateau to count as a minimum


@dataclass
class Engine:
    """``between`` declares the distances. ``results`` keeps the account of each solve."""

    between: Callable[[Objective, cp.Expression], cp.Expression]
    solver: Any
    clock: Deadline
    max_iter: int
    results: list[Result] = field(default_factory=list)

    def descent(self, state: State, tol: float, phase: str) -> Steps:
        """A whole round, for terms that are not convex."""
        yield self._step(state, phase)
        found, status = self._solve(state, self.max_iter, tol / 100)
        yield self._step(found, "so.Problem")
        self._pass_on_ctrl_c()
        return status

    def go_on(self, state: State, tol: float, small: bool) -> Steps:
        """From a plateau of the own steps, which lack the distances' curvature.

        A ``small`` P is solved to the end. A large one gets L-BFGS steps while they gain much.
        """
        method, worthwhile = ("auto", tol / 10) if small else ("lagrangian", 5 * tol)
        while True:
            try:
                found, status = self._solve(state, _TRIAL_STEPS, tol / 1000, method)
            except (UnsupportedError, TooLargeError):  # by a solver that takes only the own steps
                return Status.CONVERGED
            found = found if small else sparsest(found, worthwhile)
            step = self._step(found, "so.Problem")
            gain = state.value - found.value if step.feasible else 0.0
            if gain > 0:
                state = found
                yield step
            self._pass_on_ctrl_c()
            self.clock.check()
            if status.ok or gain <= worthwhile * state.objective.size(state.value):
                return Status.CONVERGED

    def _solve(
        self, state: State, max_iter: int, tol: float, method: str = "auto"
    ) -> tuple[State, Status]:
        goal = state.objective
        problem = formula(goal, self.between, state.matrix, goal.strength, goal.terms)
        limits: Any = {"max_iter": max_iter, "tol": tol, "time_limit": self.clock.left}
        result = problem._solve(self.solver, method=method, **limits)
        self.results.append(result)
        (found,) = result.point.values()
        return goal.at(goal.gauge.retract(cleaned(goal.terms, found))), result.status

    def _step(self, state: State, phase: str) -> Step:
        holds = worst_violation(state.objective.terms, state.matrix) <= FEASIBLE
        return Step(state, state.value if holds else np.inf, phase, feasible=holds)

    def _pass_on_ctrl_c(self) -> None:
        if CTRL_C in self.results[-1].notes:
            raise KeyboardInterrupt
