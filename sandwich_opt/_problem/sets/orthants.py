"""Penalties on single coordinates, which first-order methods take exactly."""

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Formula
from ..graph.kinks import Hinge
from ..graph.nodes import Node
from .separable import Penalty


class Orthants:
    """The ``hinges`` of single coordinates that the objective adds up, as in an ℓ1 penalty.

    On each side of zero they are linear, with the slopes ``left`` and ``right``. So they need no
    smoothing, and give exact zeros, if a step stays in one orthant (Andrew and Gao).
    """

    def __init__(self, formula: Formula) -> None:
        self.hinges: dict[Hinge, Array] = {}
        self.left, self.right = np.zeros((2, formula.size))
        for each in Penalty.each_of(formula):
            node, index = each.node, each.groups
            if isinstance(node, Hinge) and not formula.variables.on_manifold[index].any():
                self.hinges[node] = index
                self.right += np.bincount(index, each.weights, formula.size)
                self.left += np.bincount(index, node.low * each.weights, formula.size)
        self.kinked = self.right > self.left

    def multipliers(self, x: Array, smooth: Array) -> dict[Node, tuple[Array, Array]]:
        """For each hinge, the subgradients that cancel the most of the ``smooth`` gradient."""
        shares = (-smooth - self.left) / np.where(self.kinked, self.right - self.left, 1)
        shares = np.where(x, x > 0, shares.clip(0, 1))
        return {
            node: (np.arange(node.size), node.low + (1 - node.low) * shares[index])
            for node, index in self.hinges.items()
        }
