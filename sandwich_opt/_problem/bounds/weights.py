"""The bound from weights, for a convex and increasing function f of costs r ≥ 0.

Any subgradient w gives f(r) ≥ f(r̄) + wᵀ(r − r̄). The caller knows the least that wᵀr can be.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Formula, Point, Written
from ..graph.kinks import Kink, Smoothing
from ..method.convex import copied
from .forms import ROUND_OFF
from .lengths import in_squared_lengths

_HOT = 1e4  # a temperature, in spreads, at which a kink is all but its multiplier's plane


@dataclass(frozen=True, eq=False)
class ConvexCost:
    """An ``expression`` in ``r``. If ``is_root``, the user's cost is its square root."""

    expression: Any
    r: cp.Variable
    is_root: bool

    @classmethod
    def of(cls, cost: Any, R: cp.Variable) -> "ConvexCost | None":
        """If the ``cost`` is convex in the squared lengths of R's rows, by CVXPY's rules."""
        r = cp.Variable(R.shape[0], nonneg=True)
        if len(cost.variables()) > 1 or (found := in_squared_lengths(cost, R, r)) is None:
            return None
        return cls(found[0], r, found[1]) if found[0].is_convex() else None

    def __call__(self, costs: Any) -> cp.Expression:
        (found,) = copied([self.expression], {self.r.id: costs})
        return cp.sqrt(found) if self.is_root else found

    def bound(self, costs: Array, multipliers: list[Array], least: Callable[[Array], float]) -> float:
        """From the ``costs`` at an answer, and the ``multipliers`` of its kinks, in their order."""
        formula = Formula(Written(cp.Minimize(self.expression), []))
        exact, kinks = Point(formula, costs), [n for n in formula.nodes if isinstance(n, Kink)]
        smoothing = {}
        for node, y in zip(kinks, multipliers, strict=False):
            rows = node.rows(exact)
            if y.shape == rows.shape and np.isfinite(y).all():
                smoothing[node] = Smoothing(_HOT * (node.spread(rows) or 1.0), y)
        point = Point(formula, costs, smoothing)
        adjoints = point.adjoints()
        w = adjoints[formula.variables.x]
        # Each atom's tangent is below it, and so below f, only if its weight has the right sign.
        atoms = [node for node in formula.nodes if not node.linear and node in adjoints]
        if not all(n.curvature and (n.curvature * adjoints[n] >= 0).all() for n in atoms):
            return -np.inf
        if not (np.isfinite(w).all() and (w >= 0).all()):
            return -np.inf
        found = point.objective - w @ costs + (least(w) if w.any() else 0.0)
        found -= ROUND_OFF * (abs(point.objective) + w @ costs)
        return float(np.sqrt(max(found, 0)) if self.is_root else found)
