"""Bounds on ``nonzeros``: choose a support, solve on it, and exchange entries while that gains."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Formula, Point
from ..step.model import Multipliers
from .base import Treatment, Wrapper
from .run import Iterate, Iterates, Run

Support = Sequence[Array]  # for each count, a mark on each of its groups that may be non-zero


@dataclass(frozen=True)
class Pursuit(Wrapper):
    """The support is pruned by halves, and then improved by exchanging entries.

    An exchange is that of subspace pursuit (Dai and Milenkovic): add the entries with the steepest
    slopes, solve, and prune again. It must lower the violation, or else the objective, by the share
    ``tol``. On each support the ``method`` takes at most ``support_steps``.
    """

    support_steps: int = 25
    tol: float = 1e-4

    def steps(self, run: Run, point: Point) -> Iterates:
        if not run.formula.counts:
            return (yield from self.method.steps(run, point))
        limits, best = [count.limit for count in run.formula.counts], None
        if run.formula.is_sparse(point.x):
            support = _pruned(run.formula, run.iterate(point), limits)
            best = self._solved(run, support, point.x)
        if best is None or not run.is_warm:
            found = yield from self._halved(run, point)
            if best is None or self._beats(found, best):
                best, support = found, _pruned(run.formula, found, limits)
        extra = max(limits)
        while extra and best.point.is_finite:
            yield replace(run.iterate(best.point, "exchange"), multipliers=best.multipliers)
            for other in self._exchanges(run, support, best, extra):
                found = self._solved(run, *other)
                if self._beats(found, best):
                    best, support = found, other[0]
                    break
            else:
                extra //= 2
        inner, point = _on(run, support, best.point.x)
        if not point.is_finite:
            return None
        return (yield from self.method.steps(replace(inner, is_warm=True), point))

    def _halved(self, run: Run, point: Point) -> Generator[Iterate, None, Iterate]:
        counts = run.formula.counts
        sizes, limits = [len(each.groups) for each in counts], [each.limit for each in counts]
        found = self._solved(run, [np.ones(size, dtype=bool) for size in sizes], point.x)
        while sizes != limits and found.point.is_finite:
            sizes = [k + (n - k) // 2 for n, k in zip(sizes, limits, strict=True)]
            found = self._solved(run, _pruned(run.formula, found, sizes), found.point.x)
            yield Iterate(point=found.point, is_feasible=False, phase="pruning")
        return found

    def _exchanges(
        self, run: Run, support: Support, best: Iterate, extra: int
    ) -> Iterator[tuple[Support, Array]]:
        """Other supports, each with a start. An infeasible one also tries each single swap."""
        formula = run.formula
        pairs = zip(support, _saliencies(formula, best), strict=True)
        wider = [marks | _leading(np.where(marks, -1, gain), extra) for marks, (_, gain) in pairs]
        found = self._solved(run, wider, best.point.x)
        pruned = _pruned(formula, found, [count.limit for count in formula.counts])
        if not all(map(np.array_equal, pruned, support)):
            yield pruned, found.point.x
        if extra > 1 or best.is_feasible:
            return
        for index, (worth, gain) in enumerate(_saliencies(formula, best)):
            inside, outside = np.flatnonzero(support[index]), np.flatnonzero(~support[index])
            for new in outside[np.argsort(-gain[outside])][: len(inside)]:
                for old in inside[np.argsort(worth[inside])]:
                    marks = support[index].copy()
                    marks[[old, new]] = False, True
                    yield [*support[:index], marks, *support[index + 1 :]], best.point.x

    def _solved(self, run: Run, support: Support, x: Array) -> Iterate:
        run.deadline.check()
        inner, point = _on(run, support, x)
        steps = inner.roughly(self.method, point, self.support_steps, self.tol)
        last = deque(steps if point.is_finite else (), maxlen=1)
        return last[0] if last else inner.iterate(point)

    def _beats(self, found: Iterate, best: Iterate) -> bool:
        if found.is_feasible != best.is_feasible:
            return found.is_feasible
        if found.is_feasible:
            least = best.point.objective
            return found.point.objective < least - self.tol * abs(least)
        return bool(found.point.violations.sum() < (1 - self.tol) * best.point.violations.sum())

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        yield from self.method.treatments(run, point)
        if counted := run.written.counted:
            yield counted[0], len(counted), "selected", "the support is pruned, then exchanged"


def _on(run: Run, support: Support, x: Array) -> tuple[Run, Point]:
    zeros = np.zeros(run.formula.size, dtype=bool)
    for count, marks in zip(run.formula.counts, support, strict=True):
        zeros[count.groups[~marks]] = True
    formula = run.formula.pinned(zeros)
    inner = replace(run.on(formula), is_warm=run.is_warm or bool(zeros.any()))
    return inner, Point(formula, formula.valid(x))


def _leading(scores: Array, count: int) -> Array:
    marks = np.zeros(len(scores), dtype=bool)
    marks[np.argsort(-scores, kind="stable")[:count]] = True
    return marks


def _saliencies(formula: Formula, iterate: Iterate) -> list[tuple[Array, Array]]:
    """What each group is worth, and would be if it were freed: ½hx² and ½g²/h (LeCun)."""
    point, scaling = iterate.point, iterate.scaling
    assert scaling
    multipliers = iterate.multipliers or Multipliers(np.zeros(len(point.rows)))
    curvatures = scaling.curvatures / scaling.units**2
    gradient = multipliers.applied(point).gradient(multipliers.rows)
    gradient = formula.variables.tangent(point.x, np.array(gradient))
    gradient *= np.where(gradient > 0, formula.lower < 0, formula.upper > 0)
    needed = (formula.lower > 0) | (formula.upper < 0)
    found = []
    for groups in (count.groups for count in formula.counts):
        is_usable = curvatures[groups].all() and not formula.variables.on_manifold[groups].any()
        h = curvatures[groups] if is_usable else 1.0
        worth = np.where(needed[groups], np.inf, h * point.x[groups] ** 2)
        found.append((worth.sum(axis=1), (gradient[groups] ** 2 / h).sum(axis=1)))
    return found


def _pruned(formula: Formula, iterate: Iterate, sizes: Sequence[int]) -> Support:
    pairs = zip(_saliencies(formula, iterate), sizes, strict=True)
    return [_leading(worth, size) for (worth, _), size in pairs]
