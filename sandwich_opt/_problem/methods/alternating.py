"""Alternating minimisation, written with public names alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp

from ..transforms import fix, refresh
from .base import Method


@dataclass(frozen=True)
class Alternating(Method):
    """Each block of variables is solved for in turn, with the others fixed.

    That is one solve if it is convex, and else ``inner_steps`` of the ``inner`` method. ``blocks``
    lists the variables of each; by default they are found. ``proximal`` weighs half the squared
    distance from a block's last values.
    """

    blocks: Sequence[Sequence[cp.Variable]] | None = None
    proximal: float = 0.0
    inner: Any = "auto"
    inner_steps: int = 20

    def __call__(self, problem: Any, solve: Any) -> Iterator[None]:
        steps = [self.step(problem, block) for block in self.blocks or convex_blocks(problem)]
        while True:
            for step in steps:
                refresh(step)
                solve(step, method=self.inner, max_iter=self.inner_steps)
            yield None

    def step(self, problem: Any, block: Sequence[cp.Variable]) -> cp.Problem:
        """The problem in one block."""
        others = set(problem.variables()) - set(block)
        objective = fix(problem.objective, others)
        if self.proximal:
            term = self.proximal / 2 * sum(cp.sum_squares(x - fix(x, [x])) for x in block)
            is_cost = isinstance(objective, cp.Minimize)
            objective += cp.Minimize(term) if is_cost else cp.Maximize(-term)
        own = [each for each in problem.constraints if set(each.variables()) - others]
        return cp.Problem(objective, [fix(each, others) for each in own])

    def refusal(self, problem: Any) -> str | None:
        variables = set(cp.Problem(problem.objective, problem.constraints).variables())
        if self.blocks is None:
            return None if len(variables) > 1 else "it needs two variables or more"
        if not all(isinstance(block, list | tuple) and block for block in self.blocks):
            return "blocks must be lists of variables, as in [[W], [H]]"
        for odd in variables ^ {each for block in self.blocks for each in block}:
            return f"{odd} is {'in no block' if odd in variables else 'not in the formula'}"
        return None


def convex_blocks(problem: Any) -> list[list[cp.Variable]]:
    """One for each variable that no earlier block has, with all the others that keep it convex."""
    blocks: list[list[cp.Variable]] = []
    for first in problem.variables():
        if not any(first in set(block) for block in blocks):
            blocks.append([first])
            for other in problem.variables():
                wider = [*blocks[-1], other]
                if other is not first and Alternating().step(problem, wider).is_dcp():
                    blocks[-1] = wider
    return blocks
