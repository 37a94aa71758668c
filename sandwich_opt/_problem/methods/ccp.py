"""The convex-concave procedure, written with public names alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from ..sets.manifolds import Manifold
from ..transforms import linearize, refresh
from .base import Method


@dataclass(frozen=True)
class CCP(Method):
    """Each step keeps the convex atoms, and takes the tangents of the concave ones.

    From an infeasible start, or under a curved equality, the non-convex constraints get slacks.
    Their price starts at ``penalty``, and is multiplied by ``growth`` until they vanish or it
    passes ``max_penalty`` (Lipp and Boyd, 2016, Algorithm 3.1).
    """

    penalty: float = 0.05
    growth: float = 1.2
    max_penalty: float = 1e8

    def __call__(self, problem: Any, solve: Any) -> Iterator[None]:
        cost, *sides = curved_parts(problem)
        rows = [each for each in problem.constraints if each.is_dcp()]
        rows += [c for g in (cost, *sides) for c in g.domain if c.variables() and c.is_dcp()]
        rows += [g <= 0 for g in sides if g.is_convex()]  # one side of an equality may be
        sides = [g for g in sides if not g.is_convex()]
        penalty: Any = cp.Parameter(nonneg=True, value=self.penalty, name="penalty")
        goal = above(cost)
        slacks: list[Any] = []
        if sides and needs_slacks(problem):
            slacks = [cp.Variable(g.shape, nonneg=True, name="slack") for g in sides]
            rows += [above(g) <= slack for g, slack in zip(sides, slacks, strict=True)]
            goal += penalty * sum(map(cp.sum, slacks))
        else:
            rows += [above(g) <= 0 for g in sides]
        step = cp.Problem(cp.Minimize(goal), rows)
        while penalty.value <= self.max_penalty:
            solve(step)
            yield None
            refresh(step)
            if sum(np.sum(slack.value) for slack in slacks) > 1e-9:
                penalty.value *= self.growth

    def refusal(self, problem: Any) -> str | None:
        for each in problem.constraints:
            if not (each.is_dcp() or isinstance(each, Equality | Inequality)):
                return (
                    f"it has no tangent for a {type(each).__name__} constraint that is not convex"
                )
        for part in curved_parts(problem):
            if any(isinstance(each, Manifold) for each in part.variables()):
                return "its steps would leave a manifold; state that as constraints"
            for term in misfits(part):
                return f"no tangent lies above its {type(term).__name__}, which bends neither way"
        return None


def needs_slacks(problem: Any) -> bool:
    """The two tangents of a curved equality leave a step no room."""
    rows = problem.constraints
    return any(not c.value() or (isinstance(c, Equality) and not c.is_dcp()) for c in rows)


def curved_parts(problem: Any) -> list[Any]:
    """The objective that is minimised, and g for each constraint g ≤ 0 that is not convex."""
    goal = problem.objective
    parts = [goal.expr if isinstance(goal, cp.Minimize) else -goal.expr]
    for each in (each for each in problem.constraints if not each.is_dcp()):
        parts += [each.expr, -each.expr] if isinstance(each, Equality) else [each.expr]
    return parts


def above(expression: Any) -> Any:
    """A convex expression that lies above this one, and touches it at the variables' values."""
    if expression.is_convex():
        return expression
    if expression.is_concave():
        return linearize(expression)
    if not expression.is_atom_convex():  # as log(|x| + ε) is, which gives reweighted ℓ1
        return above(linearize(expression, only=type(expression)))
    args = enumerate(expression.args)
    return expression.copy([above(a) if expression.is_incr(i) else below(a) for i, a in args])


def below(expression: Any) -> Any:
    """The same, but concave and below."""
    if expression.is_concave():
        return expression
    if expression.is_convex():
        return linearize(expression)
    if not expression.is_atom_concave():
        return below(linearize(expression, only=type(expression)))
    args = enumerate(expression.args)
    return expression.copy([below(a) if expression.is_incr(i) else above(a) for i, a in args])


def misfits(expression: Any) -> Iterator[Any]:
    """The parts that are no monotone function of convex and concave ones."""
    if expression.is_convex() or expression.is_concave():
        return
    for index, arg in enumerate(expression.args):
        is_monotone = arg.is_affine() or expression.is_incr(index) or expression.is_decr(index)
        if not (is_monotone and (expression.is_atom_convex() or expression.is_atom_concave())):
            yield expression
        yield from misfits(arg)
