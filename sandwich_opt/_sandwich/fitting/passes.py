"""The fast route: search a working set of far points, and check it by passes over the rest."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..._drivers.loop import Follower, Step, Steps, run
from ..._drivers.working import WorkingSet
from ..._modeling.checks import Array
from ..._modeling.result import Status
from ..._solvers.log import SolveLog
from ..data.geometry import Cloud, Flat
from ..data.margin import Margin
from ..data.task import Outcome, Task, require_feasible
from . import annealing
from .search import Plan, Search

_WORKING_SET, _OUTERMOST = 1500, 3500  # rows
_SAMPLE = 600_000  # entries


def solve(task: Task, plan: Plan, solver: Any, rng: Any, callback: Any, **loop: Any) -> Outcome:
    """Search, and certify what was found. ``loop`` holds the arguments of ``run``."""
    small, span = (task, None) if plan.terms else task.in_span()
    passes = Passes(small, plan, SolveLog(solver, deadline=plan.deadline), rng)

    def lifted(flat: Flat) -> Flat:
        return flat if span is None else Flat(span @ flat.basis, span @ flat.center)

    def report(step: Step) -> None:
        callback(replace(step, point=task.absolute(lifted(step.point))))

    if plan.relaxation:
        plan.relaxation.require(small, passes.log)
    result = run(passes.steps(), time_limit=plan.deadline, callback=callback and report, **loop)
    flat = result.point
    require_feasible(result, plan.terms, flat)
    if plan.terms:  # a zero threshold: where the terms ask for zeros, a solver leaves round-off
        flat = replace(flat, basis=np.where(np.abs(flat.basis) < 5e-7, 0.0, flat.basis))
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
    return Outcome(passes.log.sign(result), errors, support, resolution)


def _working_set(task: Task) -> tuple[int, int]:
    """How many far rows a pass brings back, and how many of those are for the points outside."""
    outside = int(2.5 * task.margin.most_outside)
    wanted = max(_WORKING_SET, 4 * task.size) + outside
    return min(wanted, int(np.count_nonzero(task.margin.mass))), outside


def rows_searched(task: Task) -> int:
    """About how many rows the first search sees."""
    (size, outside), count = _working_set(task), int(np.count_nonzero(task.margin.mass))
    return count if count <= 3 * size else size if outside else size // 8 + _OUTERMOST


class Passes:
    """A driver for all the data. ``search`` works on their ``rows``: all, if they are few."""

    def __init__(self, task: Task, plan: Plan, log: SolveLog, rng: np.random.Generator) -> None:
        self.task, self.plan, self.log, self.rng = task, plan, log, rng
        self.errors = lru_cache(maxsize=1)(task.errors)  # a pass is dear
        self.far = lru_cache(maxsize=1)(
            lambda flat: task.data.largest(self.errors(flat), self.size)
        )
        self.carrying, (self.size, self.outside) = np.zeros(0, dtype=int), _working_set(task)

    def steps(self) -> Steps:
        margin, start, size = self.task.margin, self.task.start, self.size
        explore = self.plan.n_init is not None
        counted = np.flatnonzero(margin.mass)
        if len(counted) <= 3 * size:
            return (yield from self._load(counted).steps(start, explore))
        smooth = explore and margin.nu * size > 100 and self.plan.explore is annealing.explore
        count = max(100 / margin.nu, _SAMPLE / self.task.data.shape[1]) if smooth else _WORKING_SET
        sample = self.rng.choice(counted, int(np.clip(count, size - self.outside, size)), False)
        cloud, sample = self._load(np.sort(sample)).cloud, sample[: size // 8]
        flat, outermost = start or cloud.principal(self.search.mass), sample[:0]
        if smooth:
            flat, explore = self._from_sample(cloud, flat), False
        best, far = Step(flat, self._objective(flat), "start"), self.far(flat)[0]
        if explore and not self.outside:  # other flats will be tried: look far from the centre too
            radii = self.task.errors(Flat(flat.basis[:, :0], flat.center))
            far, outermost = far[: size // 2], self.task.data.largest(radii, _OUTERMOST)[0]
        working = WorkingSet(np.r_[sample, far, outermost])
        while True:
            search = self._load(working.rows)
            inner = Follower(search.steps(replace(flat, duals=None), explore))
            for step in inner:  # only a full pass can vouch for a step, so the best waits
                yield Step(best.point, best.objective, step.phase)
            flat, cloud = self.note(inner.best.point), search.cloud
            # Violated terms get a new penalty parameter on each working set.
            checked = Step(flat, self._objective(flat), "pass", reset=bool(self.plan.terms))
            yield checked
            if checked.reset or checked.objective <= best.objective:
                best = checked
            shortfall = self._value(flat) / max(cloud.objective(flat), cloud.resolution**2, 1e-300)
            far = self.far(flat)[0]
            if shortfall <= 1 + 1e-9 or not working.add(far[: (size + self.outside) // 3]):
                return inner.status
            if explore and shortfall < 1.2:  # from here the flat moves little
                explore = False
                if len(outermost) and not self.plan.terms:
                    working = WorkingSet(np.r_[sample, far, outermost[: size // 3], self.carrying])

    def _from_sample(self, cloud: Cloud, start: Flat) -> Flat:
        """With many points outside, the objective is nearly smooth, and a sample is like it."""
        whole = replace(cloud.margin, mass=cloud.margin.mass / cloud.margin.mass.sum())
        small = Search(replace(cloud, margin=whole), self.plan, self.log, self.rng)
        flats = [step.point for step in self.plan.deadline.pace(small.explore(), 1)] or [start]
        flat = min(flats, key=small.cloud.objective)
        for temperature in annealing.FINISH if self.plan.schedule else ():
            if not self.plan.deadline.before():
                break
            cloud = self._load(np.sort(self.far(flat)[0])).cloud
            for step in annealing.successive_halving(
                cloud, [flat], [temperature], 1, self.plan.deadline
            ):
                flat = min(flat, step.point[0], key=cloud.objective)
        return min(flat, start, key=self._objective) if self.task.start else flat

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
        self.search = Search(cloud, self.plan, self.log, self.rng)
        return self.search
