"""From one start to its answer: anneal, descend, and never end above a feasible point."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._drivers.loop import Step
from ..._modeling.checks import Array
from ..._modeling.deadline import Deadline, OutOfTime
from ..._modeling.result import Status
from ..graph.formula import Formula, Point
from ..graph.nodes import Constant, Node
from ..options import Options
from ..step.builder import StepBuilder
from .blocks import Alternation
from .multipliers import MethodOfMultipliers
from .plan import Plan
from .residuals import residuals
from .sqp import Sqp
from .state import Method, State

Descending = Generator[Step, None, State]


def schedules(formula: Formula) -> dict[Node, Any]:
    """Those that our own atoms bring."""
    return {node: node.schedule for node in formula.nodes if getattr(node, "schedule", ())}  # type: ignore[attr-defined]


def finish(steps: Descending) -> State:
    """Run to the end, with no report."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


class Descent:
    """Runs the planned methods on one formula. Each ``Step``'s point is a ``State``."""

    def __init__(
        self,
        formula: Formula,
        natural: Array,
        builder: StepBuilder,
        options: Options,
        seed: int,
    ) -> None:
        self.formula, self.natural, self.builder = formula, natural, builder
        self.options, self.seed = options, seed
        self.plan = plan = Plan.of(formula, builder.is_auto and not builder.explicit, options)
        self.explicit = Sqp(builder, natural, plan.order, seed)
        self.quick = (
            MethodOfMultipliers(formula, natural, seed, self.deadline) if plan.quick else None
        )
        self.hot = replace(options, tol=max(options.tol, options.hot_tol), feasible=options.hot_tol)
        self.warm = replace(options, temperature=options.warm_temperature)

    @property
    def deadline(self) -> Deadline:
        return self.builder.log.deadline

    def in_time(self, work: Callable[[], Any]) -> Any:
        """Its result, or ``OutOfTime``. Large work cannot be cut short, so it is left behind."""
        if self.formula.size <= self.options.dense_size:
            return work()
        return self.deadline.within(np.errstate(all="ignore")(work))

    def of(self, formula: Formula) -> "Descent":
        return Descent(formula, self.natural, self.builder, self.options, self.seed)

    def at(self, x: Array) -> State:
        """A state with no multipliers yet."""
        method = self.quick if self.quick and not self.plan.softened else self.explicit
        return method.begin(Point(self.formula, x), self.options)

    def examined(self, point: Point) -> State:
        """At another method's answer, with the multipliers that steps from it find."""
        if not point.is_finite:
            return self.explicit.begin(point, self.options)
        found = finish(self.local(point, self.warm, limit=3))
        return replace(found, point=point, status=None)

    def report(self, state: State, phase: str) -> Step:
        if state.point.smoothing:
            state = replace(state, point=Point(self.formula, state.point.x), status=None)
        return Step(state, state.point.objective, phase, feasible=state.is_feasible(self.options))

    def _run(
        self, method: Method, state: State, options: Options, limit: float, phase: str
    ) -> Descending:
        """The one loop: step until the method ends, or has taken ``limit`` steps."""
        farthest = options.far * state.yardsticks.units
        lowest = -(options.far**2) * (state.yardsticks.level(state.point.objective) or 1.0)
        taken = 0
        while state.status is None and taken < limit:
            try:
                if not self.deadline.before():
                    raise OutOfTime
                before, taken = state, taken + 1
                state = self.in_time(partial(method.step, state, options))
            except OutOfTime:
                return replace(state, status=Status.TIME_LIMIT)
            if state.status is None or not np.array_equal(before.point.x, state.point.x):
                yield self.report(state, phase)
            has_run_away = (
                state.point.objective < lowest or (np.abs(state.point.x) > farthest).any()
            )
            if has_run_away and state.is_feasible(options):
                has_floor = self.formula.objective.nonneg
                return replace(state, status=Status.STALLED if has_floor else Status.UNBOUNDED)
        return state

    def local(
        self,
        start: Point | State,
        options: Options,
        *,
        hot: bool = False,
        limit: float = np.inf,
        ceiling: float = np.inf,
        phase: str = "descent",
    ) -> Descending:
        """Descend to a local solution. Only a ``hot`` start has its maxima annealed."""
        plan, point = self.plan, start.point if isinstance(start, State) else start

        def begun(method: Method, options: Options) -> State:
            state: Any = start
            if not (isinstance(start, method.State) and state.point is point):
                state = method.begin(point, options)
            return replace(state, ceiling=ceiling)

        if plan.blocks:
            blocks = Alternation(plan.blocks, self.natural, self.seed, self.deadline)
            return (yield from self._run(blocks, begun(blocks, options), options, limit, phase))
        if self.quick and not plan.softened:
            state = yield from self._run(
                self.quick, begun(self.quick, options), options, min(plan.quick, limit), phase
            )
            if (
                not plan.explicit
                or state.status not in (None, Status.STALLED)
                or limit <= plan.quick
            ):
                return state
            point = state.point
        elif self.quick and hot:
            loose = replace(self.hot, tol=options.soft_tol, sweeps=1, feasible=options.soft_tol)
            state = yield from self._run(
                self.quick, begun(self.quick, loose), loose, plan.quick, "annealing"
            )
            point = state.point if state.status is not Status.UNBOUNDED else point
        return (
            yield from self._run(
                self.explicit, begun(self.explicit, options), options, limit, phase
            )
        )

    def briefly(self, point: Point) -> Descending:
        """Only as far as the basin."""
        return self.local(point, self.hot, limit=self.options.hot_steps, phase="annealing")

    def _annealed(self, point: Point) -> Generator[Step, None, Point]:
        """Through the temperatures of our own atoms. All the schedules end together."""
        stages = schedules(self.formula)
        for remaining in range(max(map(len, stages.values()), default=0), 0, -1):
            heat = {n: n.temperature(s[-min(remaining, len(s))], point) for n, s in stages.items()}  # type: ignore[attr-defined]
            state = yield from self.briefly(Point(self.formula, point.x, heat))
            point = Point(self.formula, state.point.x)
        return point

    def _pushed(self, state: State) -> Point:
        """A little inside the bounds, where no slope is pinned at zero."""
        point, formula = state.point, self.formula
        room = self.options.push * np.minimum(state.yardsticks.units, formula.upper - formula.lower)
        x = np.clip(point.x, formula.lower + room, formula.upper - room)
        inside = point if np.array_equal(x, point.x) else point.moved(x)
        return inside if inside.is_finite else point

    def steps(self, start: State, hot: bool) -> Descending:
        """If heat or low penalties leave a better feasible point behind, descend again from it."""
        options = self.options if hot else self.warm
        best = start if start.is_feasible(options) else None
        first = start.point.objective if best else np.inf

        def descending() -> Descending:
            point = (yield from self._annealed(self._pushed(start))) if hot else start.point
            return (
                yield from self.local(
                    start if point is start.point and hot else point, options, hot=hot
                )
            )

        steps = descending()
        while True:
            try:
                yield (step := next(steps))
            except StopIteration as stop:
                end: State = stop.value
                break
            if step.feasible and (best is None or step.objective < best.point.objective):
                best = step.point
        if best is None or end.status in (Status.UNBOUNDED, Status.TIME_LIMIT):
            return end
        margin = options.residual_tol * end.yardsticks.level(end.point.objective)
        ceiling = min(first, best.point.objective + margin)
        if end.is_feasible(options) and end.point.objective <= ceiling:
            return end
        end = yield from self.local(best.point, self.warm, ceiling=ceiling)
        if end.is_feasible(options) and end.point.objective <= ceiling:
            return end
        yield self.report(best, "restored")
        return replace(
            best, status=Status.TIME_LIMIT if not self.deadline.before() else Status.STALLED
        )

    def restored(self, x: Array) -> State:
        """A feasible point nearby, if a few steps on the constraints alone find one."""
        inner = self.of(self.formula.variant(objective=Constant(np.zeros(1))))
        steps = inner.local(Point(inner.formula, x), self.warm, limit=self.options.hot_steps)
        for step in steps:
            x = step.point.point.x
            if step.feasible:
                break
        return self.at(x)

    def cleared(self, state: State) -> State:
        """With exact zeros where a kink holds entries at zero, if it then still is a solution."""
        point, yardsticks = state.point, state.yardsticks
        bar = point.objective + yardsticks.negligible(point.objective, self.options)
        for threshold in (self.options.hot_tol, self.options.zero_threshold):
            kept = np.abs(point.x) > threshold * yardsticks.units
            if state.multipliers.kinks and point.x[~kept].any():
                clean = point.moved(point.moved(point.x * kept).x * kept)
                found = residuals(clean, state.multipliers, yardsticks)
                if clean.objective <= bar and found.are_within(self.options):
                    return replace(state, point=clean)
        return state
