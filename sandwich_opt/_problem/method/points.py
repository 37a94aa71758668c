"""Starting points: the user's values, and random ones of the right size, inside every domain."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.result import Status
from ..graph import algebra
from ..graph.formula import Formula, Point
from ..graph.nodes import Constant
from ..graph.own import Reweighted
from ..graph.printing import show
from .descent import Descent, finish
from .scales import by_variable

_DOMAINS = ("domain", "open", "definite")


def drawn(formula: Formula, natural: Array, rng: np.random.Generator) -> Array:
    """Within the bounds, and with each symmetric matrix definite, which most of them must be."""
    x, variables = natural * rng.standard_normal(formula.size), formula.variables
    lower, upper = formula.lower, formula.upper
    if formula.is_bounded:  # reflected, since clipping would make entries coincide
        between = lower + (upper - lower) * rng.random(formula.size)
        beyond = np.where(x < lower, lower + np.abs(x), upper - np.abs(x))
        beyond = np.where((lower <= beyond) & (beyond <= upper), beyond, between)
        x = np.where((lower <= x) & (x <= upper), x, beyond)
    kinds = "PSD", "NSD", "symmetric", "hermitian"
    if squares := [v for v in variables.all if any(v.attributes[kind] for kind in kinds)]:
        values, found = variables.unpack(x), {}
        for each in squares:
            spectrum, vectors = np.linalg.eigh(values[each])
            spectrum = (np.abs(spectrum) + np.abs(spectrum).mean()) / 2
            sign = -1 if each.attributes["NSD"] else 1
            found[each] = sign * vectors * spectrum[..., None, :] @ vectors.conj().mT
        x = variables.pack(found, x)
    for manifold, index in variables.manifolds:
        x[index] = manifold.random(rng, len(index))
    return x


def entered(descent: Descent, point: Point) -> Point:
    """Into the atoms' domains: as far inside each as the point is outside it, or a little."""
    formula, options = descent.formula, descent.options
    if not point.is_finite and formula.is_bounded:
        sizes = np.maximum(by_variable(formula, point.x), descent.natural)
        room = options.push * np.minimum(sizes, formula.upper - formula.lower)
        point = point.moved(np.clip(point.x, formula.lower + room, formula.upper - room))
    for _ in range(options.rounds):
        if point.is_finite:
            break
        wanted = []
        for each in formula.conditions:
            if each.origin in _DOMAINS and np.isfinite(g := point[each.function]).all():
                depth = np.maximum(g, 0) + options.push * (np.abs(g).mean() or 1.0)
                inside = algebra.add([each.function, Constant(depth)])
                wanted.append(replace(each, function=inside, origin="stated"))
        if not wanted:
            break
        manifolds = [each for each in formula.conditions if each.origin == "manifold"]
        inner = descent.of(formula.variant(wanted + manifolds, Constant(np.zeros(1))))
        for step in inner.briefly(Point(inner.formula, point.x)):
            if (point := point.moved(step.point.point.x)).is_finite:
                break
    return point


def not_finite(point: Point) -> ValueError:
    sources = [
        n.source for n in point.formula.nodes if n.source and not np.isfinite(point[n]).all()
    ]
    part = show(sources[0][0]) if sources else "The formula"
    return ValueError(f"{part} is not finite at the start. Give the variables other values.")


def robust_nodes(formula: Formula) -> list[Any]:
    return [node for node in formula.nodes if isinstance(node, Reweighted)]


def least_squares(descent: Descent, point: Point) -> Point:
    """The fit without the robust losses, which is a better start for them than a random one."""
    heat = dict.fromkeys(robust_nodes(descent.formula), np.inf)
    found = point.moved(finish(descent.briefly(Point(descent.formula, point.x, heat))).point.x)
    return found if found.is_finite else point


def relaxed(descent: Descent, point: Point) -> Point:
    """Most of the way to the minimum under the linear constraints alone, if there is one.

    The rest is left random, since that minimum is often a saddle of the other constraints.
    """
    formula = descent.formula
    kept = [c for c in formula.conditions if c.origin != "stated" or c.function.degree <= 1]
    inner = descent.of(formula.variant(kept))
    state = finish(inner.briefly(Point(inner.formula, point.x)))
    near = point.moved(state.point.x + descent.options.least_unit * (point.x - state.point.x))
    return near if state.status is Status.CONVERGED and near.is_finite else point
