"""Proximal points: how terms act on a P that is too large to be a subproblem's variable."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeGuard

import numpy as np
from scipy.optimize import brentq

from ..._modeling.checks import Array
from ..._modeling.regularizers import REGULARIZERS
from ..._modeling.terms import Bound, Constraint, Penalty, Term
from .objective import State
from .subproblems import Proximal


def is_named(term: Term, name: str | None = None) -> bool:
    """Whether its regulariser has this name, or else any."""
    names = [name] if name else list(REGULARIZERS)
    return not isinstance(term, Constraint) and term.regularizer in names


def is_ridge(term: Term) -> TypeGuard[Penalty]:
    return isinstance(term, Penalty) and term.regularizer == "frobenius"


def by_thresholds(problem: Proximal) -> Array | None:
    """Its answer for named terms, with exact zeros; or None if they cannot keep the gauge."""
    target, anchor, level = problem.target, problem.anchor, float(np.sum(problem.anchor**2))
    maps = [_map(term, problem.length) for term in sorted(problem.terms, key=_order)]

    def excess(multiplier: float) -> float:  # it rises with the gauge's multiplier
        return float(np.vdot(_dykstra(target + multiplier * anchor, maps), anchor)) - level

    multiplier = 0.0
    if level and abs(first := excess(0)) > 1e-13 * level:
        reach = -2 * first / level
        while abs(reach) < 1e9 and excess(reach) * first > 0:
            reach *= 4
        multiplier = brentq(excess, 0, reach, xtol=1e-13, rtol=1e-13) if abs(reach) < 1e9 else reach
    matrix = _dykstra(target + multiplier * anchor, maps)
    return matrix if abs(np.vdot(matrix, anchor) - level) <= 1e-5 * max(level, 1) else None


def sparsest(state: State, allowance: float) -> State:
    """Smoothing leaves no zeros. Threshold P for as long as its value rises by under this share."""
    goal, best = state.objective, state
    named: list[Any] = [term for term in goal.terms if is_named(term)]
    if len(named) < len(goal.terms):
        return state
    bounds = [term for term in named if isinstance(term, Bound)]
    terms: Any = *bounds, *(Penalty(term.regularizer, 1.0) for term in named)
    for threshold in np.geomspace(1e-7, 0.1, 25) * np.abs(state.matrix).max():
        found = by_thresholds(Proximal(state.matrix, state.normal, threshold, terms))
        trial = None if found is None else goal.at(found)
        if trial is None or trial.value > state.value + allowance * abs(state.value):
            break
        best = trial
    return best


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
