"""Constraints that state a manifold: a formula kept on it, and the way back to their duals."""

from copy import copy
from dataclasses import replace
from itertools import compress

import numpy as np

from ..._modeling.checks import Array
from ..graph import algebra
from ..graph.compiler import Condition
from ..graph.formula import Formula, Point
from ..graph.kinks import Norm
from ..graph.nodes import Add, Constant
from ..step.active import ActiveSet
from ..step.model import Multipliers
from .manifolds import Frames
from .table import MANIFOLDS, Probe


def on_manifolds(formula: Formula) -> Formula:
    """With each such constraint replaced by its manifold's own equations."""
    for stated in formula.conditions:
        if found := _manifold(formula, stated):
            formula = copy(formula)
            formula.variables = formula.variables.on(*found)
            own = formula.on_frames(*found)
            formula = formula.variant(own if c is stated else c for c in formula.conditions)
    return formula


def _manifold(formula: Formula, condition: Condition) -> tuple[Frames, Array] | None:
    """It must take up whole variables, which nothing else confines."""
    function, variables = condition.function, formula.variables
    is_curved = condition.equality and condition.origin == "stated" and function.degree > 1
    if not is_curved or formula.counts or function.size > 2 * formula.size:
        return None
    probe = Probe(formula, condition)
    used = np.bincount(probe.used, minlength=formula.size)
    counts = np.add.reduceat(used, variables.starts)
    is_whole = ((counts == 0) | (counts == np.diff(variables.starts, append=formula.size))).all()
    is_confined = np.isfinite(formula.lower) | np.isfinite(formula.upper) | variables.on_manifold
    if not (is_whole and used.any()) or is_confined[probe.used].any():
        return None
    return next(filter(None, (match(probe) for match in MANIFOLDS)), None)


def with_smooth_balls(formula: Formula) -> Formula:
    """With each ‖u‖ ≤ r as (‖u‖² − r²)/2r ≤ 0, which has the same multiplier and no kink."""
    found = [_squared(each) for each in formula.conditions]
    return formula if found == formula.conditions else formula.variant(found)


def _squared(condition: Condition) -> Condition:
    function = algebra.core(condition.function)
    if condition.equality or not (isinstance(function, Add) and len(function.args) == 2):
        return condition
    (length, limit), weight = function.args, function.weights[0]
    is_ball = isinstance(algebra.core(length), Norm) and isinstance(limit, Constant)
    if not (is_ball and weight > 0 and (limit.data < 0).all()):  # type: ignore[attr-defined]
        return condition
    radii = -limit.data  # type: ignore[attr-defined]
    squares = algebra.multiply(Constant(weight**2 / (2 * radii)), algebra.raised(length, 2))
    rows = algebra.subtract(squares, Constant(radii / 2))
    return replace(condition, function=algebra.reshape(rows, condition.function.shape))


def as_stated(formula: Formula, point: Point, found: Multipliers) -> Multipliers:
    """From those of a ``point`` on the manifolds. The replaced rows get the least that will do."""
    own = point.formula
    replaced = [a is not b for a, b in zip(formula.conditions, own.conditions, strict=True)]
    if not any(replaced):
        return found
    is_new, y = formula.by_row(replaced), np.zeros(formula.rows.size)
    y[~is_new] = found.rows[~own.by_row(replaced)]
    gradient = found.applied(Point(formula, point.x)).gradient(y)
    rows = formula.variant(compress(formula.conditions, replaced))
    active = ActiveSet(Point(rows, point.x), Multipliers(y[is_new]), np.ones(formula.size))
    y[is_new] = active.shares(gradient)[1]
    return replace(found, rows=y)
