"""A formula in variables that are centred on a point, and whose effects are orthonormal there.

Columns in raw units, such as Unix times beside an intercept, can be too nearly dependent for any
Hessian to be formed. The Jacobian still tells them apart.
"""

from copy import copy
from dataclasses import replace

import cvxpy as cp
import numpy as np

from ...._modeling.checks import Array
from ...graph import algebra
from ...graph.adjoints import Adjoint
from ...graph.compiler import Condition
from ...graph.derivatives import sweep
from ...graph.formula import Point
from ...graph.nodes import Constant, Node, walk
from ...graph.smooth import Elementwise
from ...graph.variables import Variables
from ...judge.units import rms
from ...step.model import Multipliers
from ..run import Iterate

_RANK = 1e-15  # a singular value, beside the largest, that is round-off
_LEAST = 1e-13  # the least size of a value, beside the terms that cancel in it


class Whitened:
    """x = x₀ + Tz. One unit of z changes the atoms' arguments, and the rows, by their own sizes."""

    def __init__(self, point: Point) -> None:
        self.point, old = point, point.formula
        self.formula = formula = copy(old)
        formula.variables = Variables([cp.Variable(old.size)])
        column = algebra.reshape(formula.variables.x, (1, old.size, 1))
        move = algebra.reshape(algebra.matmul(Constant(_basis(point)[None]), column), (old.size,))
        self.x = algebra.add([move, Constant(point.x)])
        self.twins: dict[Node, Node] = {old.variables.x: self.x}
        for node in walk([old.objective, old.rows]):
            if node not in self.twins:
                self.twins[node] = twin = copy(node)
                twin.args = tuple(self.twins[arg] for arg in node.args)
        conditions = [replace(each, function=self.twins[each.function]) for each in old.conditions]
        sides = (-1.0, old.lower, old.is_open[0]), (1.0, old.upper, old.is_open[1])
        for side, edges, is_open in sides:
            for origin, marks in (("open", is_open), ("stated", np.isfinite(edges) & ~is_open)):
                if len(index := np.flatnonzero(marks)):
                    gaps = algebra.subtract(algebra.gather(self.x, index), Constant(edges[index]))
                    conditions.append(Condition(algebra.scale(gaps, side), origin=origin))
        formula.lower, formula.upper = np.outer([-np.inf, np.inf], np.ones(old.size))
        formula.is_open, formula.is_bounded, formula.bounds = old.is_open & False, False, []
        self.formula = formula.variant(conditions, self.twins[old.objective])
        smoothing = {self.twins[node]: each for node, each in point.smoothing.items()}
        self.origin = Point(self.formula, np.zeros(old.size), smoothing)

    def restored(self, iterate: Iterate) -> Iterate:
        """In the user's variables."""
        point, found = self.point.moved(iterate.point[self.x]), iterate.multipliers
        assert found
        kinks = {
            node: found.kinks[twin] for node, twin in self.twins.items() if twin in found.kinks
        }
        return replace(
            iterate, point=point, multipliers=Multipliers(found.rows[: len(point.rows)], kinks)
        )


def _basis(point: Point) -> Array:
    formula, size = point.formula, point.formula.size
    weights: dict[Node, Array] = {each.function: np.zeros(1) for each in formula.conditions}
    for node in (each for each in formula.nodes if not each.linear):
        for arg in (each for each in node.args if each.degree):
            weights.setdefault(arg, np.zeros(1))
        if isinstance(node, Elementwise) and (node.exponent or 0) < 1:  # how soon its slope changes
            u, function = point[node.args[0]].ravel(), node.function
            rates = np.nan_to_num(np.abs(function.bend(u) / function.slope(u)), posinf=0)
            weights[node.args[0]] = rates * bool(node.curvature)
    blocks = []
    for node, least in weights.items():
        every = Adjoint.picking(np.arange(node.size))
        rows = sweep(point, [(node, every)]).matrix(node.size, size, dense=True)
        floor = _LEAST * rms(np.abs(rows) @ np.abs(point.x))
        blocks.append(np.maximum(least, 1 / (max(rms(point[node]), floor) or 1))[:, None] * rows)
    room = np.minimum(point.x - formula.lower, formula.upper - point.x)
    blocks.append(np.diag(1 / np.where(room > 0, room, np.inf) * formula.is_open.any(axis=0)))
    matrix = np.nan_to_num(np.vstack(blocks), posinf=0, neginf=0)
    lengths = np.linalg.norm(matrix, axis=0)
    scale = np.where(lengths, 1 / lengths, np.maximum(np.abs(point.x), 1))
    _, values, vectors = np.linalg.svd(matrix * scale, full_matrices=False)
    return scale[:, None] * vectors.T / np.where(values > _RANK * values[0], values, 1)
