"""Methods made of other methods."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp

from ..._modeling.result import Status
from ..graph.formula import Formula, Point
from ..graph.nodes import Node
from ..sets.implied import with_smooth_balls
from .base import Compiled, Method, Treatment, Wrapper
from .run import Iterates, Run


def schedules(formula: Formula) -> dict[Node, Any]:
    """Those that our own atoms bring."""
    return {node: node.schedule for node in formula.nodes if getattr(node, "schedule", ())}  # type: ignore[attr-defined]


def _stages(formula: Formula) -> int:
    return max(map(len, schedules(formula).values()), default=0)


def _smoothed(point: Point, remaining: int) -> Point:
    """At the stage so many from the end. All the schedules end together."""
    temperatures = {
        node: node.temperature(schedule[-min(remaining, len(schedule))], point)  # type: ignore[attr-defined]
        for node, schedule in schedules(point.formula).items()
    }
    return Point(point.formula, point.x, temperatures)


@dataclass(frozen=True)
class Anneal(Wrapper):
    """The ``method`` runs at each temperature of the formula's schedules, and then on the formula.

    A stage only has to find the basin: it takes at most ``stage_steps``, to the tolerance ``tol``.
    """

    stage_steps: int = 10
    tol: float = 1e-4

    def steps(self, run: Run, point: Point) -> Iterates:
        for remaining in range(_stages(run.formula), 0, -1):
            start = _smoothed(point, remaining)
            for iterate in run.roughly(self.method, start, self.stage_steps, self.tol):
                point = Point(run.formula, iterate.point.x)
                yield run.iterate(point, "annealing")
        return (yield from self.method.steps(run, point))

    def describe(self) -> str:
        return f"It runs on smoothed formulas, and then on the true one. {self.method.describe()}"

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        yield from self.method.treatments(run, point)
        for node, schedule in schedules(run.formula).items():
            stages = ", ".join(f"{each:.3g}" for each in schedule)
            yield *node.source, "annealed", f"first at the temperatures {stages}"  # type: ignore[misc]

    def resumed(self) -> Method | None:
        return self.method.resumed()

    def subproblem(self, run: Run, point: Point) -> cp.Problem | None:
        return self.method.subproblem(run, _smoothed(point, _stages(run.formula)))


@dataclass(frozen=True)
class Squared(Wrapper):
    """Each constant bound on a length is squared, so that no step has to mind the kink at zero."""

    def steps(self, run: Run, point: Point) -> Iterates:
        formula = with_smooth_balls(run.formula)
        start = Point(formula, point.x, point.smoothing)
        return (yield from self.method.steps(replace(run, formula=formula), start))


@dataclass(frozen=True)
class Then(Compiled):
    """The ``second`` method takes over if the ``first`` ends, or has taken ``after`` steps.

    With a ``tol``, the first only works to that tolerance, and the second always finishes.
    """

    first: Any
    second: Any
    after: int | None = None
    tol: float | None = None

    def steps(self, run: Run, point: Point) -> Iterates:
        if self.tol:
            for iterate in run.roughly(self.first, point, self.after, self.tol):
                point = iterate.point
                yield run.iterate(point, "annealing")
        else:
            steps, count = self.first.steps(run, point), 0
            while count != self.after:
                try:
                    iterate, count = next(steps), count + 1
                except StopIteration as end:
                    if end.value in (Status.MAX_ITER, Status.TIME_LIMIT):
                        return end.value
                    break
                point = iterate.point
                yield iterate
        return (yield from self.second.steps(replace(run, is_warm=True), point))

    def refusal(self, problem: Any) -> str | None:
        return self.first.refusal(problem) or self.second.refusal(problem)

    def describe(self) -> str:
        link = "Then:" if self.tol else "If that does not finish:"
        return f"{self.first.describe()} {link} {self.second.describe()}"

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        first = self.first.treatments(run, point)
        if not self.tol:
            return first  # type: ignore[no-any-return]
        annealed = [each for each in first if each[2] == "annealed"]
        return iter([*self.second.treatments(run, point), *annealed])

    def resumed(self) -> Method | None:
        return self.second.resumed()

    def subproblem(self, run: Run, point: Point) -> cp.Problem | None:
        return self.first.subproblem(run, point) or self.second.subproblem(run, point)
