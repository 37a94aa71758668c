"""The whole search on one cloud: starts, annealing, convex steps, and the certificate."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._drivers.loop import Follower, Step, Steps
from ..._drivers.working import rows_in_time
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.result import Status
from ..._modeling.terms import FEASIBLE, Term, worst_violation
from ..._solvers.log import SolveLog
from ..certificates.ascent import best_weights, trimmed_bound
from ..certificates.exact import Progress
from ..certificates.relaxations import Relaxation
from ..data.geometry import Cloud, Flat
from ..formula import approach
from . import annealing
from .annealing import Finalists
from .steps import DualStep, PrimalStep, Refiner
from .subproblems import SandwichQP

#: OPTIMAL means that the thickness and its bound agree to this relative gap.
GAP = 1e-6
_ROUGH_TOL = 1e-3  # enough to tell which finalist will win
_DEAR = 200  # entries of W, from which a primal step costs hundreds of gradients


@dataclass(frozen=True)
class Plan:
    """The settings of a search. ``exact`` ends it with a global one.

    ``n_init`` is None if the search is to make no starts of its own.
    """

    explore: Callable[..., Finalists]
    exact: Callable[[Cloud, Flat], Progress] | None
    step: DualStep | PrimalStep
    terms: tuple[Term, ...]
    n_init: int | None
    schedule: Sequence[float]
    relaxation: Relaxation | None
    tol: float
    deadline: Deadline

    @property
    def takes_sparse(self) -> bool:
        """Whether the search needs nothing of the points but their products."""
        plain = self.explore is annealing.explore and isinstance(self.step, DualStep)
        return plain and not (self.exact or self.relaxation)


class Search:
    """A driver for one cloud. ``bound`` is the best lower bound proved so far.

    ``mass`` is that of the rows that a PCA has time for.
    """

    def __init__(self, cloud: Cloud, plan: Plan, log: SolveLog, rng: np.random.Generator) -> None:
        self.cloud, self.plan, self.log, self.rng = cloud, plan, log, rng
        self.refiner = Refiner(cloud, log, plan.step, plan.terms)
        self.bound, self.mass = 0.0, cloud.margin.mass
        if cloud.has_covariance:
            rows = rows_in_time(cloud.points.shape, plan.deadline)
            self.mass = np.bincount(rows, self.mass[rows], len(self.mass))

    def steps(self, start: Flat | None = None, explore: bool = True) -> Steps:
        """Search from ``start`` alone, or also (if ``explore``) from starts of our own."""
        first = start or self.cloud.principal(self.mass)
        size = abs(self.refiner.objective(first))
        self.refiner.penalty_parameter = 10 * size + 1e-3 * self.cloud.reach
        yield self.step(first, "start")
        if self.closed(first):
            return Status.CONVERGED
        finalists = (yield from self.explore()) if explore else []
        finalists = [first, *finalists] if start or not finalists else finalists
        if explore and self.plan.terms and self._steps_are_dear(first):
            thinnest = min(finalists, key=self.cloud.objective)
            finalists = [approach(self.cloud, thinnest, self.plan.terms, self.plan.deadline)]
        elif explore and self.plan.terms:
            # Terms tend to like the axes, which no rotation may reach.
            widest = np.argsort(-np.ptp(self.cloud.points, axis=0))[: self.cloud.rank]
            axes = np.equal.outer(np.arange(len(first.center)), widest) * 1.0
            finalists.append(Flat(axes, first.center))
        if len(finalists) > 1:
            for index, flat in enumerate(finalists):
                finalists[index], _ = yield from self._refine(flat, max(_ROUGH_TOL, self.plan.tol))
        best = min([*finalists, first], key=self.refiner.objective)
        best, status = yield from self._refine(best, self.plan.tol)
        for _ in range(4):  # the penalty method: raise the parameter until the terms hold
            if worst_violation(self.plan.terms, best.basis) <= FEASIBLE:
                break
            self.refiner.penalty_parameter *= 30
            yield Step(best, self.refiner.objective(best), "saddle", reset=True)
            best, status = yield from self._refine(best, self.plan.tol)
        if self.plan.exact and self.cloud.floor is None and not self.closed(best):
            for flat, bound in self.plan.deadline.pace(self.plan.exact(self.cloud, best), 3):
                self.bound = max(self.bound, bound)
                yield self.step(flat, "exact")
                if self.closed(flat, GAP / 2):
                    break
        return status

    def explore(self) -> Finalists:
        return self.plan.explore(self, self.plan.n_init, self.plan.schedule)

    def _steps_are_dear(self, flat: Flat) -> bool:
        """Whether L-BFGS should go first. A solver or a step of the user's takes every step."""
        is_ours = self.log.is_free and self.plan.step.form is SandwichQP
        return is_ours and flat.basis.size > _DEAR

    def step(self, flat: Flat, phase: str) -> Step:
        return Step(flat, self.refiner.objective(flat), phase)

    def _refine(self, flat: Flat, tol: float) -> Generator[Step, None, tuple[Flat, Status]]:
        if self.plan.terms:  # a flat does not fix its basis's signs, but terms may care
            flat = min(_signings(flat), key=self.refiner.objective)
        descent = Follower(self.refiner.descend(flat, tol))
        yield from descent
        return descent.best.point, descent.status

    def closed(self, flat: Flat, gap: float = GAP) -> bool:
        """Whether the flat's own dual weights prove it optimal."""
        cloud = self.cloud
        if self.plan.terms:
            return False
        errors = cloud.errors(flat)
        value = cloud.margin.value(errors)
        if not cloud.margin.trim and value > cloud.resolution**2:
            self._weigh(cloud.margin.weights(errors) if flat.duals is None else flat.duals)
        return gap_closed(value, self.bound, cloud.resolution, gap)

    def certify(self, flat: Flat, thorough: bool) -> Steps:
        """Raise ``bound``, which ignores the terms. As a driver, it survives Ctrl-C."""
        cloud, plan = self.cloud, self.plan
        yield Step(flat, 0.0)
        if self.closed(flat) or cloud.objective(flat) <= cloud.resolution**2:
            return Status.CONVERGED
        if cloud.margin.trim:
            self.bound = trimmed_bound(cloud, cloud.errors(flat))
            return Status.CONVERGED
        if not cloud.has_covariance:
            return Status.CONVERGED
        if self.mass.sum() >= cloud.margin.nu:
            self._weigh(self.mass)
        thorough &= not plan.deadline.missed
        if thorough:
            (alpha,) = deque(plan.deadline.pace(best_weights(cloud, flat), 2), maxlen=1)
            self._weigh(alpha)
        if thorough and plan.relaxation and not self.closed(flat):
            proved = plan.relaxation.bound(cloud, flat, self.log)
            self.bound = max(self.bound, proved)
        return Status.CONVERGED

    def _weigh(self, alpha: Array) -> None:
        self.bound = max(self.bound, self.cloud.least_mean(alpha))


def gap_closed(objective: float, bound: float, resolution: float, gap: float = GAP) -> bool:
    return bool(np.sqrt(objective) * (1 - gap) <= np.sqrt(bound) + resolution)


def _signings(flat: Flat) -> list[Flat]:
    signs = np.where(flat.basis.sum(axis=0) < 0, -1, 1)
    return [flat, *(Flat(flat.basis * s, flat.center, flat.duals) for s in (signs, -signs))]
