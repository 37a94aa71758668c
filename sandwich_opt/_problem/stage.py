"""One descent under fixed prices, temperatures and scales: what ``descend`` proposes and judges."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from .._drivers.descent import Proposal, descend, with_momentum
from .._drivers.loop import Follower, Step, Steps
from .._modeling.checks import Array
from .._modeling.result import Solution, Status
from .._solvers.ledger import Ledger
from .formula import Point
from .posing import Poser
from .scales import Scales
from .slopes import NoSlope

#: A constraint holds if its violation is below this share of its size.
FEASIBLE = 1e-7
#: How a stage ends when its prices or scales no longer fit.
OUTDATED = Status.INTERRUPTED
RISE = 3.0  # of a price that is too low
_LIGHT = 10.0  # a damping under which a promise means what it says
_STIFFNESS = (0.0, 0.1, 1.0)
_ROUNDS = 8  # of a working set, for one proposal


class _TooCheap(Exception):
    """A step would gain by going far outside a constraint, so it is not taken."""


@dataclass(eq=False)
class Stage:
    """Lowers the merit f + pricesᵀ[g]₊.

    ``damping`` is the last one used, and ``reprice`` the factors on the prices that it advises.
    """

    poser: Poser
    ledger: Ledger
    scales: Scales
    prices: Array
    level: float
    damping: float
    may_lower: bool = True
    reprice: Any = 1.0

    def breaches(self, point: Point) -> Array:
        return point.violations / self.scales.sizes

    def is_feasible(self, point: Point) -> bool:
        return bool((self.breaches(point) <= FEASIBLE).all())

    def merit(self, point: Point) -> float:
        if not point.is_finite:
            return np.inf
        return point.objective + self.prices @ point.violations + self._fine(point)

    def _fine(self, point: Point) -> float:
        """So that an inexact solver gains nothing by breaking the constraints that it was given."""
        broken = np.maximum(self.breaches(point)[self.prices == 0] - FEASIBLE / 10, 0)
        return float(1e3 * self.level * broken.sum())

    def steps(self, point: Point, tol: float) -> Steps:
        """Descend until that ends, or until the stage is ``OUTDATED``."""
        propose = with_momentum(
            self.propose, _ahead, lambda now: self.merit(now) - tol * self.level
        )
        start = Step(point, self.merit(point))
        descent = Follower(
            descend(start, propose, tol=tol, damping=self.damping, size=lambda _: self.level)
        )
        try:
            for step in islice(descent, 1, None):
                yield step
                moved = self._distance(point, step.point)
                resized = not 0.1 < self.scales.level(step.point.objective) / self.level < 4
                if np.any(self.reprice != 1) or moved > 1 or resized:
                    return OUTDATED
        except _TooCheap:
            return OUTDATED
        return descent.status

    def is_near_solution(self, point: Point) -> bool:
        """Whether the problem is all but convex here: a step is very short, or it leaves an
        objective that is small beside what the linearised parts can do to it.
        """
        try:
            trial = replace(self, prices=30 * self.prices).propose(point, self.damping, rounds=2)
        except _TooCheap:
            return False
        if trial.point is None:
            return False
        thin = abs(trial.objective) < 0.05 * self.scales.variation
        return thin or self._distance(point, trial.point) < 0.01

    def _distance(self, point: Point, other: Point) -> float:
        return float(np.linalg.norm(self.scales.root @ (other.x - point.x)))

    def propose(self, point: Point, damping: float, rounds: int = _ROUNDS) -> Proposal:
        self.damping, merit = damping, self.merit(point)
        if not np.isfinite(merit):
            return Proposal(None)
        for attempt in range(rounds):  # a failure may be due to a row that the step did not see
            trial, solution = self.solve(point, 1 / self.level, damping, self.prices)
            if trial is None:
                return Proposal(None, status=solution.status)
            promised = self._fine(point) - self.level * solution.objective
            trial = self.cleared(trial, 1e-7, max(promised / 10, 1e-9 * self.level))
            after = self.merit(trial)
            missed = self.poser.watch.learn(trial, grow=attempt > 1)
            if not missed or (merit - after > promised / 4 and self._fine(trial) == 0):
                break
        self._review_prices(point, solution)
        return Proposal(trial, after, promised, solution.status, max(damping / _LIGHT, 1))

    def _review_prices(self, point: Point, solution: Solution) -> None:
        """A price is too low if the step pays rather than mends. It is too high if it is far above
        the multiplier: it then shortens every step along a curved constraint.
        """
        self.reprice = np.ones(len(self.prices))
        if not (priced := self.prices > 0).any():
            return
        excess, breaches = solution["excess"], self.breaches(point)[priced]
        factors = np.where(excess > np.maximum(0.9 * breaches, FEASIBLE / 2), RISE, 1.0)
        if solution.duals and solution.status.ok and self.may_lower:
            charges = (self.prices * self.scales.sizes)[priced] / self.level
            used = 1 - solution.duals[-1] / charges  # the multiplier, over the price
            factors = np.where((used > 1e-3) & (used < 0.2), 2 * used, factors)
        self.reprice[priced] = factors
        if (excess > breaches + (self.scales.variations / self.scales.sizes)[priced] / 2).any():
            raise _TooCheap

    def solve(
        self, point: Point, weight: float, damping: float, prices: Array
    ) -> tuple[Point | None, Solution]:
        """Pose a step, solve it, and retract. The point is None if there is none to try."""
        try:
            with np.errstate(all="ignore"):
                posed = self.poser.pose(point, self.scales, weight, damping, prices)
        except (NoSlope, FloatingPointError):
            self.ledger.note("a step could not be posed, since a slope was not finite")
            return None, Solution({}, Status.FAILED)
        # ADMM circles the vertex of a nearly linear step. More curvature damps that.
        poser, stiffness = self.poser, _STIFFNESS[(self.poser.strain + 3) // 4]
        solution = self.ledger.solve(
            replace(posed.step, stiffness=stiffness * bool(weight * damping))
        )
        poser.strain = int(
            np.clip(poser.strain + (4 if solution.status is Status.MAX_ITER else -1), 0, 8)
        )
        if not solution.values:
            return None, solution
        move = posed.basis @ solution["x"]
        for share in (1, 0.99, 0.5):  # a step may end on the edge of a domain
            trial = point.moved(point.formula.valid(point.x + share * move))
            if trial.is_finite or not point.is_finite:
                break
        return trial, solution

    def cleared(self, point: Point, dust: float, cost: float) -> Point:
        """With exact zeros for the ``dust`` that a solver leaves, unless they ``cost`` more."""
        small = np.abs(point.x) < dust * self.scales.units
        if not point.x[small].any():
            return point
        clean = point.moved(point.formula.valid(np.where(small, 0, point.x)))
        return clean if self.merit(clean) <= self.merit(point) + cost else point


def _ahead(before: Point, now: Point, momentum: float) -> Point:
    return now.moved(now.formula.valid(now.x + momentum * (now.x - before.x)))
