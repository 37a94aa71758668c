"""Proximal points: how terms act on a P that is too large to be a subproblem's variable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, TypeGuard

import numpy as np
from scipy.optimize import brentq

from ..._modeling.checks import Array
from ..._modeling.regularizers import REGULARIZERS
from ..._modeling.result import Solution, Status
from ..._modeling.subproblem import Subproblem
from ..._modeling.terms import Constraint, Penalty, Term, total_penalty, worst_violation
from ..._solvers.base import BuiltinSolver, judge
from .subproblems import Proximal


def is_named(term: Term) -> bool:
    return not isinstance(term, Constraint) and isinstance(term.regularizer, str)


def is_ridge(term: Term) -> TypeGuard[Penalty]:
    return isinstance(term, Penalty) and term.regularizer == "frobenius"


@dataclass
class Threshold(BuiltinSolver):
    """Solves ``Proximal`` for named terms by soft thresholds, which leave exact zeros."""

    @property
    def name(self) -> str:
        return "threshold"

    def refusal(self, subproblem: Subproblem) -> str | None:
        if type(subproblem) is Proximal and all(map(is_named, subproblem.terms)):
            return None
        return "threshold implements only Proximal, with named regularisers."

    def solve(self, subproblem: Subproblem) -> Solution:
        self.require(subproblem)
        assert isinstance(subproblem, Proximal)
        start, target, anchor = perf_counter(), subproblem.target, subproblem.anchor
        maps = [_map(term, subproblem.length) for term in sorted(subproblem.terms, key=_order)]
        level = float(np.sum(anchor**2))

        def excess(multiplier: float) -> float:  # it rises with the gauge's multiplier
            return float(np.vdot(_dykstra(target + multiplier * anchor, maps), anchor)) - level

        multiplier = 0.0
        if level and abs(first := excess(0)) > 1e-13 * level:
            reach = -2 * first / level
            while abs(reach) < 1e9 and excess(reach) * first > 0:
                reach *= 4
            found = abs(reach) < 1e9
            multiplier = brentq(excess, 0, reach, xtol=1e-13, rtol=1e-13) if found else reach
        matrix = _dykstra(target + multiplier * anchor, maps)
        gauge = abs(np.vdot(matrix, anchor) - level) / max(level, 1)
        violation = max(worst_violation(subproblem.terms, matrix), gauge)
        penalty = subproblem.length * total_penalty(subproblem.terms, matrix)
        solution = Solution(
            {"matrix": matrix},
            Status.INFEASIBLE if violation > 1e-4 else Status.CONVERGED,
            float(np.sum((matrix - target) ** 2) / 2 + penalty),
            violation,
            solver=self.name,
            solve_time=perf_counter() - start,
        )
        return judge(solution, subproblem, self.tol)


def _order(term: Any) -> int:
    """Maps that make zeros go last, so that nothing fills them in."""
    return ["nuclear", "frobenius", "l1", "l21"].index(term.regularizer)


def _map(term: Any, length: float) -> Callable[[Array], Array]:
    regularizer = REGULARIZERS[term.regularizer]
    if isinstance(term, Penalty):
        return partial(regularizer.shrink, strength=length * term.strength)
    return partial(regularizer.project, limit=term.limit)


def _dykstra(matrix: Array, maps: list[Callable[[Array], Array]]) -> Array:
    """The proximal map of a sum, from the maps of its parts."""
    if len(maps) == 1:
        return maps[0](matrix)
    corrections = [np.zeros_like(matrix) for _ in maps]
    for _ in range(300):
        moved = 0.0
        for index, apply in enumerate(maps):
            after = apply(matrix + corrections[index])
            corrections[index] += matrix - after
            moved, matrix = max(moved, np.abs(matrix - after).max()), after
        if moved <= 1e-10 * np.abs(matrix).max():
            break
    return matrix
