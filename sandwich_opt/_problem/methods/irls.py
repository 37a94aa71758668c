"""Iteratively reweighted least squares, written with public names alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp

from ..atoms import Robust
from ..transforms import linearize, refresh
from .base import Method


@dataclass(frozen=True)
class IRLS(Method):
    """Each step replaces every robust loss by its tangent, which gives the costs fixed weights.

    What remains is one solve if it is convex, and else ``inner_steps`` of the ``inner`` method.
    """

    inner: Any = "auto"
    inner_steps: int = 5

    def __call__(self, problem: Any, solve: Any) -> Iterator[None]:
        parts = [problem.objective, *problem.constraints]
        objective, *constraints = (linearize(each, only=Robust) for each in parts)
        step = cp.Problem(objective, constraints)
        while True:
            solve(step, method=self.inner, max_iter=self.inner_steps)
            yield None
            refresh(step)

    def refusal(self, problem: Any) -> str | None:
        if Robust not in cp.Problem(problem.objective, problem.constraints).atoms():
            return "the formula has no sandwich_opt.robust loss to reweight"
        return None
