"""From a point at which the formula has no value, into the domains of its atoms."""

from dataclasses import replace

import numpy as np

from ..graph import algebra
from ..graph.formula import INSIDE, Point
from ..graph.nodes import Constant
from ..judge.units import by_variable
from .run import Run

_DOMAINS = ("domain", "open", "definite")
_NESTING = 6  # of atoms, each of whose domains can only be seen from inside the last


def entered(run: Run, point: Point) -> Point:
    """As far inside each domain as the point is outside it, or a little."""
    formula = point.formula
    if not point.is_finite and formula.is_bounded:
        sizes = np.maximum(by_variable(formula, point.x), run.natural)
        point = point.moved(formula.within(point.x, sizes))
    for _ in range(_NESTING):
        if point.is_finite:
            break
        wanted = []
        for each in formula.conditions:
            if each.origin in _DOMAINS and np.isfinite(g := point[each.function]).all():
                depth = np.maximum(g, 0) + INSIDE * (np.abs(g).mean() or 1.0)
                inside = algebra.add([each.function, Constant(depth)])
                wanted.append(replace(each, function=inside, origin="stated"))
        if not wanted:
            break
        manifolds = [each for each in formula.conditions if each.origin == "manifold"]
        inner = run.on(formula.variant(wanted + manifolds, Constant(np.zeros(1))))
        for iterate in inner.roughly("auto", Point(inner.formula, point.x)):
            point = point.moved(iterate.point.x)
            if point.is_finite:
                break
    return point
