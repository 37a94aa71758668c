"""Iteratively reweighted least squares, written with public names alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..atoms import Robust
from ..transforms import linearize, refresh
from .base import Method


@dataclass(frozen=True)
class IRLS(Method):
    """Each step replaces every robust loss by its tangent, which gives the costs fixed weights.

    What remains is one solve if it is convex, and else ``inner_steps`` of the ``inner`` method.
    A loss with a minus sign does not lie below its tangent, so a step from a feasible point that
    raises the objective is halved, up to so many ``halvings``.
    """

    inner: Any = "auto"
    inner_steps: int = 5
    halvings: int = 8

    def __call__(self, problem: Any, solve: Any) -> Iterator[None]:
        parts = [problem.objective, *problem.constraints]
        objective, *constraints = (linearize(each, only=Robust) for each in parts)
        step = cp.Problem(objective, constraints)
        cost = problem.objective.expr * (1 if isinstance(objective, cp.Minimize) else -1)
        while True:
            before = {each: each.value for each in problem.variables()}
            is_feasible = all(each.value(1e-6) for each in problem.constraints)
            least = cost.value if is_feasible else np.inf
            solve(step, method=self.inner, max_iter=self.inner_steps)
            for _ in range(self.halvings):
                if cost.value <= least + 1e-9 * abs(least):
                    break
                for variable, value in before.items():
                    variable.value = variable.project((value + variable.value) / 2)
            yield None
            refresh(step)

    def refusal(self, problem: Any) -> str | None:
        if Robust not in cp.Problem(problem.objective, problem.constraints).atoms():
            return "the formula has no sandwich_opt.robust loss to reweight"
        return None
