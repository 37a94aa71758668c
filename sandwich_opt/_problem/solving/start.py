"""The run from one start, and its account."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._drivers import loop
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.result import Result, Status
from ..._solvers.log import SolveLog
from ..convexity import WholeProblem
from ..graph.formula import Formula, Point, Written
from ..graph.own import UserFunction
from ..judge.units import natural_units
from ..judge.verdict import Judge, Verdict
from ..methods.auto import chosen, is_loop, parts_of, require
from ..methods.base import Method
from ..methods.convex import Convex
from ..methods.domains import entered
from ..methods.run import Run
from ..sets.implied import as_stated, on_manifolds
from ..step.builder import StepBuilder
from . import points
from .answer import Answer, notes
from .loop import Supervised

GRACE = 0.4  # seconds past the deadline, for compiling and for restoring feasibility
_DRAWS = 20  # of a random start, for one to lie in every atom's domain
_SHRINK = 0.7  # each is this much smaller than the last, in case that overflowed


@dataclass(frozen=True, eq=False, kw_only=True)
class Start:
    """One start: the ``given`` values, and random ones of the right size for the other variables.

    It holds no solver's state, so it can be sent to another process. A start that ``is_warm`` is
    not annealed, and may go on from an ``answer``. The ``first`` fixes the robust losses' scales.
    """

    written: Written
    formula: Formula
    convex: WholeProblem | None
    given: dict[Any, Array]
    rng: np.random.Generator
    solver: Any
    method: Any
    tol: float
    max_iter: int
    deadline: Deadline
    is_warm: bool
    answer: Answer | None = None
    first: bool = True

    @np.errstate(all="ignore")
    def prepared(self) -> Run:
        formula = self.formula if is_loop(self.method) else on_manifolds(self.formula)
        log = SolveLog(self.solver, min(self.tol / 100, 1e-7), self.deadline)
        # The judge's sizes owe nothing to the start.
        x = formula.variables.pack(self.given)
        natural, own = natural_units(formula, x, 0 * x)
        return Run(
            written=self.written,
            formula=formula,
            builder=StepBuilder(log),
            judge=Judge(formula, own, bool(self.convex), self.tol, self.deadline),
            natural=natural,
            chosen=chosen,
            convex=self.convex,
            seed=int(self.rng.integers(2**32)),
            tol=self.tol,
            is_warm=self.is_warm,
            last=self.answer.resumed(formula) if self.answer and self.is_warm else None,
        )

    @property
    def is_drawn(self) -> bool:
        return not self.first or len(self.given) < len(self.written.variables)

    def _drawn(self, run: Run, share: float = 1.0) -> Point:
        formula, given = run.formula, self.given if self.first else {}
        others = points.drawn(formula, share * run.natural, self.rng) if self.is_drawn else None
        return Point(formula, formula.valid(formula.variables.pack(given, others)))

    def _in_domains(self, run: Run) -> Point:
        for count in range(_DRAWS if self.is_drawn else 1):
            if (point := entered(run, self._drawn(run, _SHRINK**count))).is_finite:
                return point
        raise points.not_finite(point)

    def _point(self, method: Method, run: Run) -> Point:
        if any(isinstance(each, Convex) for each in parts_of(method)):  # a solver needs no start
            return self._drawn(run)
        point = self._in_domains(run)
        for node in self.formula.nodes if self.first else ():
            if isinstance(node, UserFunction):
                node.source[0].check(point[node.args[0]][0])  # type: ignore[index]
        robust = points.robust_nodes(self.formula) if self.first else []
        if self.is_drawn and robust:
            point = points.least_squares(run, point)
        elif self.first and not self.given and self._is_relaxable(run.formula):
            point = points.relaxed(run, point)
        for node in robust:
            if not (self.is_warm and node.holder.scale):
                node.holder.settle(point[node.args[0]])
                point = point.moved(point.x)
        return point

    def _is_relaxable(self, formula: Formula) -> bool:
        stated = [each for each in formula.conditions if each.origin == "stated"]
        is_curved = any(each.function.degree > 1 for each in stated) and not self.convex
        return is_curved and self.formula.objective.degree > 1 and self.written.objective.is_dcp()

    @np.errstate(all="ignore")
    def _chosen(self, run: Run) -> Method:
        require(method := chosen(self.method, run), run)
        return method

    @np.errstate(all="ignore")
    def preview(self) -> tuple[Method, Run, Point]:
        """The method, at the variables' values or at a random start where they cannot serve."""
        run = self.prepared()
        return self._chosen(run), run, self._in_domains(run)

    def run(
        self, callback: Callable[[loop.Step], Any] | None = None, verbose: bool = False
    ) -> Result:
        """Its objective is the one minimised, and its point an ``Answer``."""
        run = self.prepared()
        method = self._chosen(run)
        with np.errstate(all="ignore"):
            start = run.iterate(self._point(method, run), "start")
        supervised = Supervised(method, run, start)
        result = loop.run(
            supervised.steps(),
            max_iter=self.max_iter,
            time_limit=self.deadline.left,
            callback=callback,
            progress=verbose,
        )
        with np.errstate(all="ignore"):
            verdict = supervised.verdict
            if verdict is None or not (verdict.status or verdict.point is result.point.point):
                verdict = self._unfinished(result, supervised)
            for text in notes(verdict, result.status, self.written):
                run.log.note(text)
            multipliers = as_stated(self.formula, verdict.point, verdict.multipliers)
        stationarity, violation, complementarity, _ = verdict.residuals
        return replace(
            run.log.sign(result),
            point=Answer.of(self.formula, verdict, multipliers, supervised.error),
            objective=verdict.point.objective if verdict.is_feasible else np.inf,
            lower_bound=verdict.bound,
            stationarity=stationarity,
            violation=violation,
            complementarity=complementarity,
            method=method,
        )

    def _unfinished(self, result: Result, supervised: Supervised) -> Verdict:
        """Of the best point. Steps along a curved constraint are all just outside it."""
        run, best = supervised.run, result.point
        latest, last = supervised.latest, supervised.verdict
        at_limit = result.status in (Status.MAX_ITER, Status.TIME_LIMIT, Status.STALLED)
        is_restorable = at_limit and supervised.method.resumed() and not self.formula.counts
        if is_restorable and result.iterations and not latest.is_feasible:
            run.log.deadline = self.deadline.extended(GRACE)
            found = points.restored(run, latest)
            if found and (found.point.objective < best.point.objective or not best.is_feasible):
                best = found
        is_judged = last and np.array_equal(last.point.x, best.point.x)
        verdict = last if last and is_judged else run.judge.measure(best.point, best.multipliers)
        records = supervised.records
        while records and not verdict.is_feasible:  # the method may have been laxer than the judge
            earlier = run.judge.measure(Point(run.formula, records[-1]))
            verdict = earlier if earlier.is_feasible else verdict
            records = records[: len(records) // 2]
        return verdict

    def others(self, count: int) -> list["Start"]:
        """Random starts, to follow this one."""
        return [replace(self, rng=rng, first=False, is_warm=False) for rng in self.rng.spawn(count)]
