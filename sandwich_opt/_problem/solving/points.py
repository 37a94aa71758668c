"""Starting points: the user's values, and random ones of the right size, inside every domain."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Formula, Point
from ..graph.nodes import Constant
from ..graph.own import Reweighted
from ..graph.printing import show
from ..methods.run import Iterate, Run
from ..sets.implied import with_smooth_balls
from ..sets.table import Ball, set_of

_RANDOM = 0.1  # the share of a random start that is kept beside a relaxation's minimum


def drawn(formula: Formula, natural: Array, rng: np.random.Generator) -> Array:
    """Within the bounds and balls, and with each symmetric matrix definite, as most must be."""
    x, variables = natural * rng.standard_normal(formula.size), formula.variables
    lower, upper = formula.lower, formula.upper
    if formula.is_bounded:  # reflected, since clipping would make entries coincide
        between = lower + (upper - lower) * rng.random(formula.size)
        beyond = np.where(x < lower, lower + np.abs(x), upper - np.abs(x))
        beyond = np.where((lower <= beyond) & (beyond <= upper), beyond, between)
        x = np.where((lower <= x) & (x <= upper), x, beyond)
    quadratic = [c for c in with_smooth_balls(formula).conditions if c.function.degree == 2]
    for condition in quadratic:
        if not condition.equality and isinstance(ball := set_of(formula, condition), Ball):
            x[ball.groups] = ball.project(x[ball.groups])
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
        x[index] = manifold.retract(rng.standard_normal(index.shape))
    return x


def not_finite(point: Point) -> ValueError:
    broken = (node for node in point.formula.nodes if not np.isfinite(point[node]).all())
    part = next((show(node.source[0]) for node in broken if node.source), "The formula")
    return ValueError(f"{part} is not finite at the start. Give the variables other values.")


def robust_nodes(formula: Formula) -> list[Any]:
    return [node for node in formula.nodes if isinstance(node, Reweighted)]


def least_squares(run: Run, point: Point) -> Point:
    """The fit without the robust losses, which is a better start for them than a random one."""
    run = run.on(run.formula.variant())
    plain = Point(run.formula, point.x, dict.fromkeys(robust_nodes(run.formula), np.inf))
    last = deque(run.roughly("auto", plain), maxlen=1)
    found = point.moved(last[0].point.x) if last else point
    return found if found.is_finite else point


def relaxed(run: Run, point: Point) -> Point:
    """Most of the way to the minimum under the linear constraints alone, if there is one.

    The rest is left random, since that minimum is often a saddle of the other constraints.
    """
    formula = run.formula
    kept = [c for c in formula.conditions if c.origin != "stated" or c.function.degree <= 1]
    inner = run.on(formula.variant(kept))
    last = deque(inner.roughly("auto", Point(inner.formula, point.x)), maxlen=1)
    if not (last and last[0].is_settled):
        return point
    near = point.moved((1 - _RANDOM) * last[0].point.x + _RANDOM * point.x)
    return near if near.is_finite else point


def restored(run: Run, latest: Iterate) -> Iterate | None:
    """A feasible point nearby, if a few steps on the constraints alone find one."""
    inner = replace(run.on(run.formula.variant(objective=Constant(np.zeros(1)))), is_warm=True)
    for iterate in inner.roughly("auto", Point(inner.formula, latest.point.x), tol=0.0):
        if iterate.is_feasible:
            return replace(latest, point=latest.point.moved(iterate.point.x), is_feasible=True)
    return None
