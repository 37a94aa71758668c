"""Bounds on ``nonzeros``: choose a support, solve on it, and exchange entries while that gains.

The support is pruned by halves, and then improved by subspace pursuit (Dai and Milenkovic): add
the entries with the steepest slopes, solve, and prune again.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._modeling.checks import Array
from ..._modeling.result import Status
from ..graph.formula import Formula, Point
from .descent import Descending, Descent, finish
from .state import State

Support = Sequence[Array]  # for each count, a mark on each of its groups that may be non-zero


def holds(formula: Formula, x: Array) -> bool:
    return all(x[count.groups].any(axis=1).sum() <= count.limit for count in formula.counts)


def _leading(scores: Array, count: int) -> Array:
    marks = np.zeros(len(scores), dtype=bool)
    marks[np.argsort(-scores, kind="stable")[:count]] = True
    return marks


class Pursuit:
    def __init__(self, descent: Descent) -> None:
        self.descent, self.formula, self.options = descent, descent.formula, descent.options
        self.limits = [count.limit for count in self.formula.counts]

    def _on(self, support: Support, x: Array) -> tuple[Descent, Point]:
        counts, zeros = self.formula.counts, np.zeros(self.formula.size, dtype=bool)
        for count, marks in zip(counts, support, strict=True):
            zeros[count.groups[~marks]] = True
        formula = self.formula.pinned(zeros)
        return self.descent.of(formula), Point(formula, formula.valid(x))

    def _solved(self, support: Support, x: Array) -> State:
        descent, point = self._on(support, x)
        if not point.is_finite:
            return replace(self.descent.at(x), point=point)
        return finish(descent.local(point, descent.hot, limit=self.options.patience))

    def _saliencies(self, state: State) -> list[tuple[Array, Array]]:
        """What each group is worth, and would be if it were freed: ½hx² and ½g²/h (LeCun)."""
        point, yardsticks = state.point, state.yardsticks
        bends = yardsticks.curvatures / yardsticks.units**2
        slopes = state.multipliers.applied(point).gradient(state.multipliers.rows)
        slopes = self.formula.variables.tangent(point.x, np.array(slopes))
        slopes *= np.where(slopes > 0, self.formula.lower < 0, self.formula.upper > 0)
        needed = (self.formula.lower > 0) | (self.formula.upper < 0)
        found = []
        for groups in (count.groups for count in self.formula.counts):
            is_usable = bends[groups].all() and not self.formula.variables.on_manifold[groups].any()
            h = bends[groups] if is_usable else 1.0
            worth = np.where(needed[groups], np.inf, h * point.x[groups] ** 2)
            found.append((worth.sum(axis=1), (slopes[groups] ** 2 / h).sum(axis=1)))
        return found

    def _pruned(self, state: State, sizes: Sequence[int]) -> Support:
        return [
            _leading(worth, n) for (worth, _), n in zip(self._saliencies(state), sizes, strict=True)
        ]

    def _value(self, state: State) -> float:
        return state.point.objective if state.is_feasible(self.descent.hot) else np.inf

    def steps(self, start: State, hot: bool) -> Descending:
        sizes = [len(count.groups) for count in self.formula.counts]
        support = self._pruned(start, self.limits)
        best = self._solved(support, start.point.x) if holds(self.formula, start.point.x) else None
        if hot or best is None:
            state = finish(self.descent.briefly(start.point))
            while sizes != self.limits and state.point.is_finite:
                sizes = [k + (n - k) // 2 for n, k in zip(sizes, self.limits, strict=True)]
                state = self._solved(found := self._pruned(state, sizes), state.point.x)
                yield replace(self.descent.report(state, "pruning"), feasible=False)
            if best is None or self._value(state) < self._value(best):
                best, support = state, self._pruned(state, self.limits)
        extra = max(self.limits)
        while extra and best.point.is_finite:
            yield self.descent.report(best, "exchange")
            gains = [
                np.where(marks, -1, gain)
                for marks, (_, gain) in zip(support, self._saliencies(best), strict=True)
            ]
            wider = [
                marks | _leading(gain, extra) for marks, gain in zip(support, gains, strict=True)
            ]
            found = self._pruned(state := self._solved(wider, best.point.x), self.limits)
            if not all(map(np.array_equal, found, support)):
                state = self._solved(found, state.point.x)
                if self._value(state) < self._value(best) - self.options.hot_tol * abs(
                    state.point.objective
                ):
                    best, support = state, found
                    continue
            extra //= 2
        descent, point = self._on(support, best.point.x)
        if not point.is_finite:
            return replace(start, status=Status.INFEASIBLE)
        return (yield from descent.steps(descent.at(point.x), hot=False))
