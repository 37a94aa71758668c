"""The fast route: search a working set of far points, and check it by passes over the rest."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from .._drivers.loop import Follower, Step, Steps, run
from .._drivers.working import WorkingSet
from .._modeling.checks import Array
from .._modeling.result import Status
from .._solvers.ledger import Ledger
from . import annealing
from .geometry import Flat
from .margin import Margin
from .search import Plan, Search
from .task import Outcome, Task, require_feasible

_WORKING_SET = 1500


def solve(task: Task, plan: Plan, solver: Any, rng: Any, callback: Any, **loop: Any) -> Outcome:
    """Search, and certify what was found. ``loop`` holds the arguments of ``run``."""
    small, span = (task, None) if plan.terms else task.in_span()
    passes = Passes(small, plan, Ledger(solver), rng)

    def lifted(flat: Flat) -> Flat:
        return flat if span is None else Flat(span @ flat.basis, span @ flat.center)

    def report(step: Step) -> None:
        callback(replace(step, point=task.absolute(lifted(step.point))))

    if plan.relaxation:
        plan.relaxation.require(small, passes.ledger)
    left = plan.deadline.left
    result = run(passes.steps(), callback=callback and report, time_limit=left, **loop)
    require_feasible(result, plan.terms, flat := result.point)
    if plan.terms:  # a solver leaves dust where the terms ask for zeros
        flat = replace(flat, basis=np.where(np.abs(flat.basis) < 1e-7, 0.0, flat.basis))
    flat = passes.note(flat)
    # A lower bound for the working set holds for all the data.
    thorough = result.status not in (Status.INTERRUPTED, Status.TIME_LIMIT)
    proof = run(passes.search.certify(flat, thorough))
    if not proof.status.ok:
        result = replace(result, status=proof.status, notes=proof.notes)
    elif plan.deadline.missed and result.status.ok:
        result = replace(result, status=Status.TIME_LIMIT)
    result = replace(result, point=task.absolute(lifted(flat)), lower_bound=passes.search.bound)
    resolution = passes.search.cloud.resolution
    if span is None:
        edge = np.sqrt(passes.margin_at(flat).threshold(passes.far(flat)[1]))
        errors = task.data.beyond(passes.errors(flat), max(0.98 * edge - resolution, 0) ** 2)
    else:
        errors = np.asarray(task.errors(lifted(flat)))
    errors = errors.clip(0)
    support = task.margin.support(errors, resolution, passes.carrying)
    return Outcome(passes.ledger.sign(result), errors, support, resolution)


class Passes:
    """A driver for all the data. ``search`` works on their ``rows``: all, if they are few."""

    def __init__(self, task: Task, plan: Plan, ledger: Ledger, rng: np.random.Generator) -> None:
        self.task, self.plan, self.ledger, self.rng = task, plan, ledger, rng
        self.errors = lru_cache(maxsize=1)(task.errors)  # a pass is dear
        self.far = lru_cache(maxsize=1)(
            lambda flat: task.data.largest(self.errors(flat), self.size)
        )
        self.carrying, self.outside = np.zeros(0, dtype=int), int(2.5 * task.margin.most_outside)
        wanted = max(_WORKING_SET, 4 * task.data.shape[1]) + self.outside
        self.size = min(wanted, int(np.count_nonzero(task.margin.mass)))

    def steps(self) -> Steps:
        margin, start = self.task.margin, self.task.start
        explore = start is None or self.plan.n_init is not None
        counted, size, outside = np.flatnonzero(margin.mass), self.size, self.outside
        if len(counted) <= 3 * size:
            return (yield from self._load(counted).steps(start, explore))
        sample = self.rng.choice(counted, size, replace=False)
        cloud = self._load(np.sort(sample)).cloud
        flat = start or cloud.principal(cloud.margin.mass)
        if explore and margin.nu * size > 100 and self.plan.explore is annealing.explore:
            # With so many outside, a sample is the same problem in small.
            whole = replace(cloud.margin, mass=cloud.margin.mass / cloud.margin.mass.sum())
            small = Search(replace(cloud, margin=whole), self.plan, self.ledger, self.rng)
            flats = [step.point for step in small.explore()] or [cloud.principal(whole.mass)]
            guess = min(flats, key=small.cloud.objective)
            flat, explore = min([guess, start], key=self._objective) if start else guess, False
        working = WorkingSet(np.append(sample[: size // 8], self.far(flat)[0]))
        best = Step(flat, self._objective(flat), "start")
        if explore and not outside:  # points far from the centre are far from most flats
            working.add(self.far(Flat(flat.basis[:, :0], flat.center))[0][: size // 3])
        for rough in (False,) if self.plan.terms else (True, False):
            for rows in working.rounds():
                search = self._load(rows)
                inner = Follower(search.steps(replace(flat, duals=None), explore, rough))
                for step in inner:  # only a full pass can vouch for a step, so the best waits
                    yield Step(best.point, best.objective, step.phase)
                flat, cloud = self.note(inner.best.point), search.cloud
                # Violated terms are priced anew on each working set.
                checked = Step(flat, self._objective(flat), "pass", reset=bool(self.plan.terms))
                yield checked
                if checked.reset or checked.objective <= best.objective:
                    best = checked
                seen = max(cloud.objective(flat), cloud.resolution**2, 1e-300)
                shortfall = self._value(flat) / seen
                explore = explore and shortfall > 1.05
                working.add(self.far(flat)[0][: (size + outside) // 3])
                if shortfall <= (1.01 if rough else 1 + 1e-9):
                    break
        return inner.status

    def note(self, flat: Flat) -> Flat:
        """Keep the rows that carry dual weight, since the last search may take no step."""
        if flat.duals is None:
            return flat
        if len(flat.duals) != len(self.rows):  # they belong to an earlier working set
            return replace(flat, duals=None)
        self.carrying = self.rows[flat.duals > 1e-4 * flat.duals.max()]
        return flat

    def margin_at(self, flat: Flat) -> Margin:
        """That of the farthest points, which decide the objective."""
        return self.task.margin.subset(self.far(flat)[0])

    def _value(self, flat: Flat) -> float:
        return self.margin_at(flat).value(self.far(flat)[1])

    def _objective(self, flat: Flat) -> float:
        return self._value(flat) + self.search.refiner.charge(flat)

    def _load(self, rows: Array) -> Search:
        self.rows, cloud = rows, self.task.load(rows, self.plan.takes_sparse)
        self.search = Search(cloud, self.plan, self.ledger, self.rng)
        return self.search
