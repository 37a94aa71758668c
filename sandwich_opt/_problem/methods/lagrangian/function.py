"""The augmented Lagrangian: a smooth function whose least point is near the formula's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...._drivers.lbfgs import Sample
from ...._modeling.checks import Array
from ...graph.formula import Formula, Point
from ...graph.nodes import Node
from ...sets.orthants import Orthants


class Augmented:
    """f + Σ (y⁺² − y²)/2ρ, where y⁺ = y + ρc, but not below 0 for an inequality.

    ``smoothing`` replaces each kink by its Moreau envelope, which is the same thing for a kink.
    """

    def __init__(
        self,
        formula: Formula,
        orthants: Orthants,
        smoothing: Mapping[Node, Any],
        y: Array,
        penalties: Array,
    ) -> None:
        self.formula, self.orthants, self.smoothing = formula, orthants, smoothing
        self.y, self.penalties = y, penalties
        self._floors = np.where(formula.equality, -np.inf, 0)
        self._is_boxed = bool(orthants.hinges) or formula.is_bounded

    def __call__(self, x: Array) -> Sample:
        formula, y = self.formula, self.y
        at = Point(formula, x := formula.valid(x), self.smoothing)
        value = at.objective
        if len(y):
            y = np.maximum(y + self.penalties * at.rows, self._floors)
            value += (y - self.y) @ ((y + self.y) / self.penalties) / 2
        if not np.isfinite(value):
            return Sample(x, np.inf, 0 * x, 0 * x, None, None, None, at, y)
        smooth = formula.variables.tangent(x, self.gradient(at, y))
        if not self._is_boxed:
            return Sample(x, value, smooth, smooth, None, None, None, at, y)
        gradient, lower, upper = smooth, formula.lower, formula.upper
        if (orthants := self.orthants).hinges:
            ahead, behind = smooth + orthants.right, smooth + orthants.left
            rises = (x > 0) | ((x == 0) & (ahead < 0))
            falls = (x < 0) | ((x == 0) & (behind > 0))
            gradient = rises * ahead + falls * behind
            lower = np.maximum(lower, _ZERO_OR_BELOW[(falls | ~orthants.kinked).view(np.int8)])
            upper = np.minimum(upper, -_ZERO_OR_BELOW[(rises | ~orthants.kinked).view(np.int8)])
        free = ((x > lower) | (gradient < 0)) & ((x < upper) | (gradient > 0))
        return Sample(x, value, gradient * free, smooth, free, lower, upper, at, y)

    def gradient(self, at: Point, y: Array) -> Array:
        """Of the Lagrangian, without the orthants' hinges."""
        at.multipliers.update({node: np.zeros(node.size) for node in self.orthants.hinges})
        return np.array(at.gradient(y))


_ZERO_OR_BELOW = np.array([0, -np.inf])
