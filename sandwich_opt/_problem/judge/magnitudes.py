"""The size of the terms of which each value is made, by running error analysis (Higham, 3.3)."""

from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Point
from ..graph.kinks import Spectral
from ..graph.nodes import Add, Constant, MatMul, Multiply, Node, SparseProduct
from ..graph.smooth import Atom, Elementwise

_ROUND_OFF = 1e-15  # of a sum, beside its terms


def round_off(point: Point) -> tuple[float, Array]:
    """The error that floating point may have left in the objective, and in each row."""
    objective, rows = _magnitudes(point, np.abs(point.x), np.inf)
    return _ROUND_OFF * objective, _ROUND_OFF * rows


def term_sizes(point: Point, units: Array) -> tuple[float, Array]:
    """The terms that the objective and each row add up, with each coordinate as large as its unit.

    A curved term that vanishes has the size that its arguments give it, but no more than 1: they
    may be large only because the user's origin is far away.
    """
    return _magnitudes(point, units, 1.0)


def constant_term(objective: Node) -> float:
    if not isinstance(objective, Add):
        return 0.0
    terms = zip(objective.args, objective.weights, strict=True)
    return sum(weight * term.data.item() for term, weight in terms if isinstance(term, Constant))


def _magnitudes(point: Point, sizes: Array, cap: float) -> tuple[float, Array]:
    formula = point.formula
    found: dict[Node, Any] = {node: np.abs(data) for node, data in formula.constants.items()}
    found[formula.variables.x] = sizes
    for node in formula.nodes:
        if isinstance(node, Add):
            pairs = zip(node.args, node.weights, strict=True)
            found[node] = sum(abs(weight) * found[arg] for arg, weight in pairs)
        elif isinstance(node, SparseProduct):
            found[node] = abs(node.matrix) @ found[node.args[0]]
        elif node.linear:
            found[node] = node.value(found)
        else:
            found[node] = np.abs(point[node]) + np.fmin(_inherited(node, point, found), cap)
    return float(found[formula.objective].item()), found[formula.rows]


def _inherited(node: Node, point: Point, found: dict[Node, Any]) -> Any:
    """The arguments' magnitudes, times the absolute slopes."""
    if isinstance(node, Multiply | MatMul):
        product: Any = np.multiply if isinstance(node, Multiply) else np.matmul
        left, right = node.args
        from_left = product(found[left], np.abs(point[right]))
        return from_left + product(np.abs(point[left]), found[right])
    arg = node.args[0]
    if isinstance(node, Elementwise):  # just beside the argument, where a root's slope is finite
        return np.abs(node.function.slope(point[arg] + _ROUND_OFF * found[arg])) * found[arg]
    if isinstance(node, Spectral):  # an eigenvalue is only as exact as the largest entry (Weyl)
        return found[arg].reshape(node.size, -1).max(axis=1).reshape(node.shape)
    if isinstance(node, Atom):
        slopes = np.abs(node.slopes(point)).reshape(node.size, -1)
        return np.vecdot(slopes, found[arg].reshape(node.size, -1)).reshape(node.shape)
    return np.abs(point[node]).max()
