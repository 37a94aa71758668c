"""Variable projection in a trust region, as for bilinear matrix inequalities."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import PSD, Inequality

from ..._modeling.result import Status
from ..sets.manifolds import Manifold
from ..transforms import fix, linearize, refresh, rewritten
from .base import Method
from .solve import StepError

# The factors on a cone's least and greatest eigenvalues in each round of phase one. A large factor
# of a product outweighs the constant terms beside it, but other constraints may forbid one.
_ROUNDS = (1e2, 1e3), (1, 10), (1e2, 1e4)


@dataclass(frozen=True)
class VariableProjection(Method):
    """The largest convex block is solved for again after each move of the other variables.

    A move minimises the formula's tangent in all the variables, so it does not stick as alternation
    does. It stays in a trust region, whose ``radius`` is a share of each moved variable's length.
    That is multiplied by ``growth`` after a gain, and by ``shrinkage`` after a move that is undone,
    down to ``min_radius``. From an infeasible start, the same steps first remove a slack.
    """

    radius: float = 0.5
    growth: float = 2.0
    shrinkage: float = 0.25
    min_radius: float = 1e-4

    def __call__(self, problem: Any, solve: Any) -> Iterator[None]:
        moved = _outside_the_block(problem)
        slack = cp.Variable(nonneg=True, name="slack", value=0.0)
        floor, ceiling = cp.Parameter(nonneg=True), cp.Parameter(nonneg=True)
        rows = [r for c in problem.constraints for r in _for_phase_one(c, slack, floor, ceiling)]
        for floor.value, ceiling.value in _ROUNDS:
            if _is_feasible(problem):
                break
            for _ in self._descent(cp.Problem(cp.Minimize(slack), rows), moved, solve):
                yield None
                if _is_feasible(problem):
                    break
        yield from self._descent(problem, moved, solve)

    def _descent(self, problem: Any, moved: list[Any], solve: Any) -> Iterator[None]:
        own = [each for each in problem.constraints if set(each.variables()) - set(moved)]
        exact = cp.Problem(fix(problem.objective, moved), fix(own, moved))
        goal, *rows = (
            part if part.is_dcp() else part.copy([linearize(arg) for arg in part.args])
            for part in (problem.objective, *problem.constraints)
        )
        limits = {x: cp.Parameter(nonneg=True, name="radius") for x in moved}
        rows += [cp.norm(cp.vec(x - fix(x, [x]), "C")) <= limits[x] for x in moved]
        model, radius = cp.Problem(goal, rows), self.radius
        least = _attempt(solve, exact)
        yield None
        while radius >= self.min_radius:
            before = {x: x.value for x in problem.variables()}
            for x in moved:
                limits[x].value = radius * (np.linalg.norm(x.value) or 1)
            cost = _attempt(solve, exact) if _attempt(solve, model) < least else np.inf
            if cost < least:
                least, radius = cost, min(radius * self.growth, 1)
                yield None
            else:
                radius *= self.shrinkage
                for x, value in before.items():
                    x.save_value(value)

    def refusal(self, problem: Any) -> str | None:
        problem = cp.Problem(problem.objective, problem.constraints)
        moved = set(_outside_the_block(problem))
        block = set(problem.variables()) - moved
        if any(isinstance(each, Manifold) for each in problem.variables()):
            return "its steps would leave a manifold"
        if not (moved and block):
            return "it needs some variables, but not all, in which the formula is convex"
        for each in (each for each in problem.constraints if not each.is_dcp()):
            if not (isinstance(each, Inequality | PSD) and block & set(each.variables())):
                return "each constraint that is not convex must be an inequality on the block"
        return None


def _is_feasible(problem: Any) -> bool:
    return all(each.value() for each in problem.constraints)


def _outside_the_block(problem: Any) -> list[cp.Variable]:
    """The block takes each variable that keeps it convex, the largest first."""
    held = {x.id: cp.Parameter(x.shape, complex=x.is_complex()) for x in problem.variables()}
    for x in sorted(problem.variables(), key=lambda x: -x.size):
        twin = held.pop(x.id)
        parts = rewritten(
            [problem.objective, *problem.constraints],
            lambda node, _: held.get(node.id) if isinstance(node, cp.Variable) else None,
        )
        if not all(part.is_dcp() for part in parts):
            held[x.id] = twin
    return [x for x in problem.variables() if x.id in held]


def _for_phase_one(constraint: Any, slack: cp.Variable, floor: Any, ceiling: Any) -> list[Any]:
    """A cone that holds stays well conditioned, as a singular factor would hide a violation."""
    if not isinstance(constraint, PSD):
        return [constraint if constraint.is_dcp() else constraint.expr <= slack]
    matrix, identity = constraint.expr, np.eye(constraint.shape[-1])
    if not constraint.is_dcp():
        return [matrix >> -slack * identity]
    spectrum = np.linalg.eigvalsh(matrix.value)
    if spectrum.min() <= 0:
        return [constraint]
    return [
        matrix >> floor * spectrum.min() * identity,
        matrix << ceiling * spectrum.max() * identity,
    ]


def _attempt(solve: Any, step: cp.Problem) -> float:
    """The step's least cost from the variables' values, which is infinite if it has no answer."""
    refresh(step)
    try:
        return float(solve(step) * (1 if isinstance(step.objective, cp.Minimize) else -1))
    except StepError as error:
        if error.status is Status.INTERRUPTED:  # a preview
            raise
        return np.inf
