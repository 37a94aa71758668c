"""The whole search on one cloud: starts, annealing, convex steps, and the certificate."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from .._drivers.loop import Follower, Step, Steps
from .._modeling.result import Status
from .._modeling.terms import Term, worst_violation
from .._solvers.ledger import Ledger
from . import annealing, selection
from .certificate import ascend, relax, relaxation, trimmed_bound, weighted_bound
from .exact import exact_refusal, exact_search
from .geometry import Cloud, Flat
from .refine import FEASIBLE, Refiner
from .steps import DualStep, PrimalStep

METHODS = ("auto", "saddle", "qcqp", "selection", "exact")
#: OPTIMAL means that the thickness and its bound agree to this relative gap.
GAP = 1e-6
_POLISH_WORK = 2e6  # multiplications for one step, up to which a proof is worth chasing
_ROUGH_TOL = 1e-3  # enough to tell which finalist will win


@dataclass(frozen=True)
class Plan:
    """The settings of a search."""

    method: str
    step: DualStep | PrimalStep
    terms: tuple[Term, ...]
    n_init: int | None
    schedule: Sequence[float] | None
    certificate: str
    tol: float


class Search:
    """A driver for one cloud. ``bound`` is the best lower bound proved so far."""

    def __init__(self, cloud: Cloud, plan: Plan, ledger: Ledger, rng: np.random.Generator) -> None:
        self.cloud, self.plan, self.ledger, self.rng = cloud, plan, ledger, rng
        self.refiner = Refiner(cloud, ledger, plan.step, plan.terms)
        self.bound = 0.0

    def steps(self, start: Flat | None = None, explore: bool = True, rough: bool = False) -> Steps:
        """Search from ``start`` alone, or also (if ``explore``) from starts of our own.

        A ``rough`` search is for a working set that has yet to be checked.
        """
        first = start or self.cloud.principal(self.cloud.margin.mass)
        self.ledger.require(self.plan.step.specimen(self.cloud, first))
        if self.plan.certificate == "sdp":
            self.ledger.require(relaxation(self.cloud, first))
        self.refiner.price = 10 * abs(self.refiner.objective(first)) + 1e-3 * self.cloud.reach
        yield self._step(first, "start")
        if self.closed(first):
            return Status.CONVERGED
        selects = self.plan.method == "selection" and self.cloud.rank
        finalists = (yield from self._select() if selects else self._anneal()) if explore else []
        finalists = [first, *finalists] if start or not finalists else finalists
        if explore and self.plan.terms:  # terms tend to like the axes, which no rotation may reach
            widest = np.argsort(-np.ptp(self.cloud.points, axis=0))[: self.cloud.rank]
            finalists.append(
                Flat(np.equal.outer(np.arange(len(first.center)), widest) * 1.0, first.center)
            )
        if len(finalists) > 1:
            for index, flat in enumerate(finalists):
                finalists[index], _ = yield from self._refine(flat, max(_ROUGH_TOL, self.plan.tol))
        best = min([*finalists, first], key=self.refiner.objective)
        if rough:
            return (yield from self._refine(best, max(_ROUGH_TOL, self.plan.tol)))[1]
        best, status = yield from self._refine(best, self.plan.tol)
        for _ in range(4):
            if worst_violation(self.plan.terms, best.basis) <= FEASIBLE:
                break
            self.refiner.price *= 30
            yield Step(best, self.refiner.objective(best), "saddle", reset=True)
            best, status = yield from self._refine(best, self.plan.tol)
        small = self.cloud.points.size * (self.cloud.rank + 1) < _POLISH_WORK
        if small and status.ok and not self.closed(best) and self.closed(best, 1e-3):
            best, _ = yield from self._refine(best, 1e-9)  # a proof is within reach
        if self._wants_exact() and not self.closed(best):
            for flat, self.bound in exact_search(self.cloud, best, self.ledger):  # noqa: B020
                yield self._step(flat, "exact")
        return status

    def guess(self) -> Flat:
        """The winner of the annealing alone."""
        flats = [step.point for step in self._anneal()]
        return min(
            flats or [self.cloud.principal(self.cloud.margin.mass)], key=self.cloud.objective
        )

    def _step(self, flat: Flat, phase: str) -> Step:
        return Step(flat, self.refiner.objective(flat), phase)

    def _select(self) -> Generator[Step, None, list[Flat]]:
        cloud, plan = self.cloud, self.plan
        count = plan.n_init or max(2, 40 // cloud.rank**2)
        schedule = selection.SCHEDULE if plan.schedule is None else plan.schedule
        centres = annealing.starting_flats(cloud, 20 if cloud.margin.trim else 1, self.rng)
        start, flats = min(centres, key=cloud.objective), []
        for index in range(count):
            # Heat forgets the start, so most restarts begin part of the way down.
            cooler = schedule[index % max(len(schedule), 1) :]
            flats.append(selection.select_flat(cloud, start, cooler, self.ledger, self.rng))
            yield self._step(flats[-1], "selection")
        return sorted(flats, key=cloud.objective)[:10]  # the centre has yet to move, so keep many

    def _anneal(self) -> Generator[Step, None, list[Flat]]:
        cloud, plan = self.cloud, self.plan
        count = plan.n_init or annealing.affordable_starts(cloud)
        starts = annealing.starting_flats(cloud, count, self.rng)
        schedule = annealing.SCHEDULE if plan.schedule is None else plan.schedule
        if not schedule:
            return starts
        # Heat draws the starts into a few basins, so if there are many, half begin cooler.
        races = [(starts, schedule)]
        if count >= 32:
            races = [(starts[::2], schedule), (starts[1::2], schedule[len(schedule) // 2 :])]
        finalists = []
        for flats, temperatures in races:
            survivors = 1 + min(len(flats) // 12, 2)
            for step in annealing.race(cloud, flats, temperatures, survivors):
                flats = step.point
                yield self._step(flats[0], "annealing")
            finalists += flats[:survivors]
        return finalists

    def _refine(self, flat: Flat, tol: float) -> Generator[Step, None, tuple[Flat, Status]]:
        if self.plan.terms:  # a flat does not fix its basis's signs, but terms may care
            flat = min(_signings(flat), key=self.refiner.objective)
        descent = Follower(self.refiner.descend(flat, tol))
        yield from descent
        return descent.best.point, descent.status

    def _wants_exact(self) -> bool:
        size, margin = self.cloud.points.shape[1], self.cloud.margin
        soft = bool(margin.nu or margin.trim or self.plan.terms or self.cloud.floor is not None)
        if exact_refusal(size, self.cloud.rank, soft):
            return False
        cheap = self.cloud.rank == size - 1 and size <= 3
        return self.plan.method == "exact" or (self.plan.method == "auto" and cheap)

    def closed(self, flat: Flat, gap: float = GAP) -> bool:
        """Whether the flat's own dual weights prove it optimal."""
        cloud = self.cloud
        if self.plan.terms:
            return False
        errors = cloud.errors(flat)
        value = cloud.margin.value(errors)
        if not cloud.margin.trim and value > cloud.resolution**2:
            alpha = cloud.margin.weights(errors) if flat.duals is None else flat.duals
            self.bound = max(self.bound, weighted_bound(cloud, alpha))
        return gap_closed(value, self.bound, cloud.resolution, gap)

    def certify(self, flat: Flat, thorough: bool) -> float:
        """The best lower bound that we can prove on the objective, without the terms."""
        cloud = self.cloud
        if self.closed(flat) or cloud.objective(flat) <= cloud.resolution**2:
            return self.bound
        if cloud.margin.trim:
            return trimmed_bound(cloud, cloud.errors(flat))
        candidates = [cloud.margin.mass if cloud.margin.mass.sum() >= cloud.margin.nu else None]
        if thorough:
            candidates.append(ascend(cloud, flat))
        if thorough and self.plan.certificate == "sdp":
            candidates.append(relax(cloud, flat, self.ledger))
        return max([self.bound, *(weighted_bound(cloud, a) for a in candidates if a is not None)])


def gap_closed(objective: float, bound: float, resolution: float, gap: float = GAP) -> bool:
    return bool(np.sqrt(objective) * (1 - gap) <= np.sqrt(bound) + resolution)


def _signings(flat: Flat) -> list[Flat]:
    signs = np.where(flat.basis.sum(axis=0) < 0, -1, 1)
    return [flat, *(Flat(flat.basis * s, flat.center, flat.duals) for s in (signs, -signs))]
