"""Penalties on single coordinates, which first-order methods take exactly."""

import numpy as np

from ..._modeling.checks import Array
from ..graph.constraints import coordinates_of
from ..graph.formula import Formula, Point
from ..graph.kinks import Hinge
from ..graph.nodes import Node, walk


class Orthants:
    """The ``hinges`` of single coordinates that the objective adds up, as in an ℓ1 penalty.

    On each side of zero they are linear, with the slopes ``left`` and ``right``. So they need no
    smoothing, and give exact zeros, if a step stays in one orthant (Andrew and Gao).
    """

    def __init__(self, formula: Formula) -> None:
        inner = [arg for node in formula.nodes if not node.linear for arg in node.args]
        nested = set(walk([formula.rows, *inner]))
        self.hinges: dict[Hinge, tuple[Array, Array]] = {}
        self.left, self.right = np.zeros((2, formula.size))
        candidates = [n for n in formula.nodes if isinstance(n, Hinge) and n not in nested]
        adjoints = Point(formula, np.ones(formula.size)).adjoints() if candidates else {}
        for node in candidates:
            index, weights = coordinates_of(node.args[0]), adjoints[node].ravel()
            if index is None or formula.variables.on_manifold[index].any() or weights.min() < 0:
                continue
            self.hinges[node] = index, np.zeros(node.size)
            self.right += np.bincount(index, weights, formula.size)
            self.left += np.bincount(index, node.low * weights, formula.size)
        self.kinked = self.right > self.left

    def multipliers(self, x: Array, smooth: Array) -> dict[Node, tuple[Array, Array]]:
        """For each hinge, the subgradients that cancel the most of the ``smooth`` gradient."""
        shares = (-smooth - self.left) / np.where(self.kinked, self.right - self.left, 1)
        shares = np.where(x, x > 0, shares.clip(0, 1))
        return {
            node: (np.arange(node.size), node.low + (1 - node.low) * shares[index])
            for node, (index, _) in self.hinges.items()
        }
