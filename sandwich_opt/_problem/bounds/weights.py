"""The bound from weights, for a convex and increasing function f of costs r ≥ 0.

Any subgradient w gives f(r) ≥ f(r̄) + wᵀ(r − r̄). The caller knows the least that wᵀr can be.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.result import Result, Status
from ..convexity import copied
from ..graph.formula import Formula, Point, Written
from ..graph.kinks import Kink, Smoothing
from .duality import CLOSED
from .forms import ROUND_OFF
from .lengths import in_squared_lengths

#: From weights w to the least wᵀr, and the costs r that have it.
Least = Callable[[Array], tuple[float, Array]]
#: From costs and a step's length to new weights w, and the b for which f(r) ≥ wᵀr + b; or None.
Weigh = Callable[[Array, float], tuple[Array, float] | None]

_STEP = 0.5  # the temperature, in spreads, which is one over the step of the multipliers
_MOMENTUM = 0.85
_FALL = 1e-4  # of the bound, which counts as a fall
_NEAR = 1e-3  # a relative gap that is not worth another round
_HOT = 1e4  # a temperature, in spreads, at which a kink is all but its multiplier's plane


def ascend(
    weigh: Weigh, least: Least, costs: Array, on_simplex: bool = False
) -> Iterator[tuple[float, Array]]:
    """The best bound so far and its weights, by mirror ascent with momentum.

    The costs of least wᵀr are the bound's gradient in w, and the weights follow their running
    mean. The first step has length 0. If the bound falls, the steps shorten. Weights
    ``on_simplex`` then also lose their momentum, since equal costs do not move them.
    """
    best, length, previous = (-np.inf, costs), 0.0, -np.inf
    while (plane := weigh(costs, length)) is not None:
        weights, offset = plane
        value, lowest = least(weights)
        bound = value + offset
        best = max(best, (bound, weights), key=lambda each: each[0])
        yield best
        if bound < previous - _FALL * abs(previous):
            length *= 0.6
            costs = np.full_like(costs, value) if on_simplex else costs
        else:
            length = 1.05 * length or 1.0
        costs, previous = _MOMENTUM * costs + (1 - _MOMENTUM) * lowest, bound


@dataclass(frozen=True, eq=False)
class ConvexCost:
    """An ``expression`` in ``r``. If ``is_root``, the user's cost is its square root."""

    expression: Any
    r: cp.Variable
    is_root: bool

    @classmethod
    def of(cls, cost: Any, R: Any) -> "ConvexCost | None":
        """If the ``cost`` is convex in the squared lengths of R's rows, by CVXPY's rules."""
        r = cp.Variable(R.shape[0], nonneg=True)
        if (found := in_squared_lengths(cost, R, r)) is None or len(found[0].variables()) > 1:
            return None
        return cls(found[0], r, found[1]) if found[0].is_convex() else None

    def __call__(self, costs: Any) -> cp.Expression:
        (found,) = copied([self.expression], {self.r.id: costs})
        return cp.sqrt(found) if self.is_root else found

    def certified(
        self, result: Result, costs: Array, multipliers: list[Array], least: Least, rounds: Iterable
    ) -> Result:
        """With the best bound of some ``rounds``.

        The first is from the answer's ``costs``, and the ``multipliers`` of its kinks.
        """
        best = -np.inf
        with np.errstate(all="ignore"):
            bounds = ascend(self._weigher(costs, iter(multipliers)), least, costs)
            for _, (bound, _) in zip(rounds, bounds, strict=False):
                best = max(best, float(np.sqrt(max(bound, 0)) if self.is_root else bound))
                if result.objective - best <= _NEAR * abs(result.objective):
                    break
        if not np.isfinite(best):
            return result
        return replace(
            result,
            status=Status.OPTIMAL
            if result.objective - best <= CLOSED * abs(best)
            else result.status,
            lower_bound=min(best, result.objective),
            notes=(*result.notes, "the bound is from weights"),
        )

    def _weigher(self, costs: Array, multipliers: Iterator[Array]) -> Weigh:
        """The weights are f's gradient, after a projected step of its kinks' ``multipliers``."""
        formula = Formula(Written(cp.Minimize(self.expression), []))
        exact, spreads = Point(formula, costs), {}
        centres: dict[Any, Any] = {}
        for node in (each for each in formula.nodes if isinstance(each, Kink)):
            rows = node.rows(exact)  # a multiplier of another kink could only weaken the bound
            centres[node] = next((y for y in multipliers if y.shape == rows.shape), 0.0)
            spreads[node] = node.spread(rows) or 1.0

        def weigh(costs: Array, length: float) -> tuple[Array, float] | None:
            temperature = _STEP / length if length else _HOT
            smoothing = {n: Smoothing(temperature * spreads[n], y) for n, y in centres.items()}
            point = Point(formula, costs, smoothing)
            adjoints = point.adjoints()
            w = adjoints[formula.variables.x]
            # An atom's tangent gives a plane below f only if its weight has the right sign.
            atoms = [node for node in formula.nodes if not node.linear and node in adjoints]
            if not all(n.curvature and (n.curvature * adjoints[n] >= 0).all() for n in atoms):
                return None
            if not (np.isfinite(w).all() and (w >= 0).all()):
                return None
            centres.update(point.multipliers)
            return w, point.objective - w @ costs - ROUND_OFF * (abs(point.objective) + w @ costs)

        return weigh
