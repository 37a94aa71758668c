"""The run from one start, and its account."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._drivers.loop import Step, Steps, run
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline
from ..._modeling.result import Result, Status
from ..._solvers.log import Recorder, SolveLog
from ..graph.formula import Formula, Point, Written
from ..graph.own import UserFunction
from ..options import Options
from ..step.builder import StepBuilder
from . import points, supports
from .answer import Answer, notes
from .descent import Descending, Descent
from .residuals import residuals
from .scales import natural_units
from .state import State

GRACE = 0.4  # seconds past the deadline, for compiling and for restoring feasibility


@dataclass(frozen=True, eq=False)
class Start:
    """One start: the ``given`` values, and random ones of the right size for the other variables.

    It holds no solver's state, so it can be sent to another process. ``deadline`` is a clock time.
    A ``hot`` start is annealed. The ``first`` one fixes the scales of the robust losses.
    """

    written: Written
    formula: Formula
    given: dict[Any, Array]
    rng: np.random.Generator
    solver: Any
    options: Options
    max_iter: int
    deadline: Deadline
    first: bool = True
    hot: bool = True

    def descent(self) -> Descent:
        log = SolveLog(self.solver, min(self.options.tol / 100, 1e-7), self.deadline)
        natural = natural_units(self.formula, self.formula.variables.pack(self.given))
        # Whoever records a solve wants its convex steps.
        builder = StepBuilder(log, explicit=isinstance(self.solver, Recorder))
        return Descent(self.formula, natural, builder, self.options, int(self.rng.integers(2**32)))

    @property
    def is_drawn(self) -> bool:
        return not self.first or len(self.given) < len(self.written.variables)

    def draw(self, descent: Descent, share: float = 1.0) -> Point:
        formula, given = self.formula, self.given if self.first else {}
        others = points.drawn(formula, share * descent.natural, self.rng) if self.is_drawn else None
        return Point(formula, formula.valid(formula.variables.pack(given, others)))

    def point(self, descent: Descent) -> Point:
        """A start in every domain. Later draws are smaller, in case the first ones overflow."""
        for count in range(self.options.draws if self.is_drawn else 1):
            if (point := points.entered(descent, self.draw(descent, 0.7**count))).is_finite:
                break
        else:
            raise points.not_finite(point)
        for node in self.formula.nodes if self.first else ():
            if isinstance(node, UserFunction):
                node.source[0].check(point[node.args[0]][0])  # type: ignore[index]
        robust = points.robust_nodes(self.formula) if self.first else []
        if self.is_drawn and robust:
            point = points.least_squares(descent, point)
        elif self.first and not self.given and self._is_relaxable():
            point = points.relaxed(descent, point)
        for node in robust:
            if self.hot or not node.holder.scale:
                node.holder.settle(point[node.args[0]])
                point = point.moved(point.x)
        return point

    def _is_relaxable(self) -> bool:
        stated = [each for each in self.formula.conditions if each.origin == "stated"]
        is_curved = any(each.function.degree > 1 for each in stated)
        return is_curved and self.formula.objective.degree > 1 and self.written.objective.is_dcp()

    def steps(self, descent: Descent) -> Descending:
        """Each step's point is a ``State``. The last state is returned, with its status."""
        start = descent.at(self.point(descent).x)
        step = descent.report(start, "start")
        yield replace(step, feasible=step.feasible and supports.holds(self.formula, start.point.x))
        if descent.plan.explicit:
            descent.builder.require("QP")
        method = supports.Pursuit(descent) if self.formula.counts else descent
        end = yield from method.steps(start, self.hot)
        return descent.cleared(end) if end.status is Status.CONVERGED else end

    def run(self, callback: Callable[[Step], Any] | None = None, verbose: bool = False) -> Result:
        """Its objective is the one minimised, and its point an ``Answer``."""
        seen: list[Step] = []
        ends: list[State] = []

        def followed() -> Steps:
            steps, is_feasible = self.steps(descent), False
            while True:
                try:
                    with np.errstate(all="ignore"):
                        step = next(steps)
                except StopIteration as stop:
                    ends.append(stop.value)
                    return stop.value.status
                is_feasible |= step.feasible
                seen[:] = [step]
                yield step if is_feasible else replace(step, reset=True)

        with np.errstate(all="ignore"):
            descent = self.descent()
        left = self.deadline.left
        result = run(
            followed(), max_iter=self.max_iter, time_limit=left, callback=callback, progress=verbose
        )
        with np.errstate(all="ignore"):
            is_over = result.status.ok or result.status is Status.INFEASIBLE
            state = ends[0] if is_over else self._best(result, seen[0], descent)
            return descent.builder.log.sign(self.account(result, state, descent))

    def _best(self, result: Result, latest: Step, descent: Descent) -> State:
        """Of a run that was cut short. Steps along a curved constraint are all just outside it."""
        best: State = result.point
        at_limit = result.status in (Status.MAX_ITER, Status.TIME_LIMIT, Status.STALLED)
        if latest.feasible or not (at_limit and result.iterations) or self.formula.counts:
            return best
        descent.builder.log.deadline = self.deadline.extended(GRACE)
        found = descent.restored(latest.point.point.x)
        is_better = found.point.objective < best.point.objective or not best.is_feasible(
            self.options
        )
        if found.is_feasible(self.options) and is_better:
            return replace(latest.point, point=found.point)
        return best

    def account(self, result: Result, state: State, descent: Descent) -> Result:
        point = state.point
        found = residuals(point, state.multipliers, state.yardsticks)
        holds = state.is_feasible(self.options) and supports.holds(self.formula, point.x)
        for text in notes(state, holds or result.status.ok, result.status, descent):
            descent.builder.log.note(text)
        objective = point.objective if holds or result.status.ok else np.inf
        return replace(result, point=Answer.of(state), objective=objective, **found._asdict())

    def others(self, count: int, first: Result) -> list["Start"]:
        """Random starts, to follow this one's result."""
        return [replace(self, rng=rng, first=False, hot=True) for rng in self.rng.spawn(count)]
