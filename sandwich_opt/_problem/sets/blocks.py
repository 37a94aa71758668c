"""A smooth formula as a function of one block of its coordinates."""

from copy import copy

import numpy as np

from ..._modeling.checks import Array
from ..graph import algebra as al
from ..graph.formula import Formula, Point
from ..graph.nodes import Add, Constant, Gather, MatMul, Node, Sum, walk

_THIN = 4  # the least ratio of a product's sides to its rank, for its Gram matrices to be cheaper


class Block:
    """Only the nodes that depend on the ``marks`` are differentiated, or evaluated again.

    ``constant`` is the part of the objective that its other terms nearly cancel.
    """

    def __init__(self, smooth: Formula, marks: Array) -> None:
        self.marks, self.constant, self._x = marks, 0.0, smooth.variables.x
        goal = smooth.objective
        terms, weights = (goal.args, goal.weights) if isinstance(goal, Add) else ([goal], [1.0])
        terms = [self._expanded(term, weight) for term, weight in zip(terms, weights, strict=True)]
        self.formula = formula = smooth.variant([], al.add(terms, weights))
        self._changing = moving = self._moving(formula.objective)
        self._changes = copy(formula)
        formula.backwards = [
            (node, [each for each in args if each[1] in moving])
            for node, args in formula.backwards
            if node in moving
        ]

    def _moving(self, root: Node) -> set[Node]:
        found: set[Node] = {self._x}
        for node in walk([root]):
            is_read = isinstance(node, Gather) and node.args[0] is self._x
            if self.marks[node.index].any() if is_read else found.intersection(node.args):  # type: ignore[attr-defined]
                found.add(node)
        return found

    def _expanded(self, term: Node, weight: float) -> Node:
        """‖X − WH‖² = ‖X‖² − 2⟨W, XHᵀ⟩ + ⟨WᵀW, HHᵀ⟩, in which only W moves, or its transpose."""
        total = al.core(term)
        square = al.core(total.args[0]) if isinstance(total, Sum) else None
        error = al.core(square.args[0]) if getattr(square, "exponent", 0) == 2 else None  # type: ignore[union-attr]
        if not (isinstance(error, Add) and len(error.args) == 2):
            return term
        (product, data), factor = map(al.core, error.args), error.weights[0]
        if not (isinstance(product, MatMul) and isinstance(data, Constant)):
            return term
        W, H = product.args
        is_thin = _THIN * W.shape[-1] <= min(product.shape[1:])
        if not (is_thin and data.size == product.size == error.size and product.shape[0] == 1):
            return term
        X = data.data.reshape(product.shape)
        if W not in self._moving(W):
            X, W, H = X.mT.copy(), al.transposed(H), al.transposed(W)
        crossed = al.multiply(W, al.matmul(Constant(X), al.transposed(H)))
        grams = al.multiply(al.matmul(al.transposed(W), W), al.matmul(H, al.transposed(H)))
        parts = [al.reshape(al.total(each, (0, 1, 2)), term.shape) for each in (crossed, grams)]
        squares = float(np.sum(X * X))
        self.constant += abs(weight) * squares
        return al.add([al.scalar(squares, term), *parts], [1.0, 2 * factor, factor**2])

    def moved(self, point: Point, x: Array) -> Point:
        """From a point of any block's formula, to an x that differs only in this block."""
        nodes = self.formula.nodes
        known = {
            node: point[node] for node in nodes if node in point and node not in self._changing
        }
        self._changes.constants = self.formula.constants | known
        self._changes.nodes = [node for node in nodes if node not in known]
        found = Point(self._changes, x, point.smoothing)
        found.formula = self.formula
        return found
