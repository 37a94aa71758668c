"""The driver for one start: enter the convex constraints, anneal, and raise the prices."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from .._drivers.descent import anneal
from .._drivers.loop import Follower, Step, Steps
from .._modeling.checks import Array
from .._modeling.result import Status
from .._solvers.ledger import Ledger
from .atoms import OwnAtom, Robust
from .formula import Formula, Point
from .heat import Heat, heat_at, schedules
from .posing import Abilities, Poser
from .scales import Scales
from .stage import FEASIBLE, OUTDATED, RISE, Stage

FIRST_DAMPING = 0.3
_FIRST_PRICE, _DEAREST = 0.5, 1e9  # in variations of the objective, for one of g
_HOT_STEPS, _HOT_TOL = 10, 1e-4  # for each temperature but the last
_CUTS = 12  # how often prices may be lowered, so that they cannot cycle
_FAR = 1e12  # times the scales at the start: that is running away


class Search:
    """Minimises one formula. The steps carry the true objective, and say if they are feasible.

    ``latest`` is the last point reported, ``last`` the last stage, and ``answer`` the point at
    which the search converged, if it did.
    """

    latest: Point
    last: Stage
    answer: Point | None = None

    def __init__(self, formula: Formula, natural: Array, ledger: Ledger, tol: float) -> None:
        self.formula, self.natural, self.ledger, self.tol = formula, natural, ledger, tol
        self.poser = Poser(formula, Abilities(ledger.solver))
        self.prices, self.damping = np.zeros(len(formula.conditions)), FIRST_DAMPING

    def stage(self, point: Point, linearised: list[Any] | None = None) -> Stage:
        with np.errstate(all="ignore"):
            linearised = self.poser.linearised(point) if linearised is None else linearised
            scales = Scales.at(point, self.natural, linearised)
        level = scales.level(point.objective if np.isfinite(point.objective) else np.inf)
        soft = np.array([each.worst in point.heat for each in self.formula.conditions], dtype=bool)
        prices = self.prices * (self.poser.penalised | soft)
        return Stage(self.poser, self.ledger, scales, prices, level, self.damping)

    def holds(self, point: Point) -> bool:
        return not self.formula.conditions or self.stage(point, []).is_feasible(point)

    def begin(self, point: Point) -> Stage:
        """The first stage. A price that starts high would hold the descent near its start."""
        stage = self.stage(point)
        fair = stage.scales.variation / stage.scales.variations
        self.prices = _FIRST_PRICE * fair
        stage.prices = self.prices * self.poser.penalised
        self._dearest, self._cuts, self._first, self.last = _DEAREST * fair, _CUTS, stage, stage
        return stage

    def enter(self, point: Point, inside: bool = False) -> tuple[Point, Status]:
        """The nearest point within the convex constraints; if ``inside``, its mirror image."""
        held, outside = ~self.poser.penalised, point
        for attempt in range(20):
            stage = self.stage(point, [])
            if not (stage.breaches(point)[held] > FEASIBLE / 10).any():
                break
            trial, solution = stage.solve(point, 0, 1e4, 0 * self.prices)
            if trial is None:
                return point, solution.status
            self.poser.watch.learn(trial, grow=attempt > 0)
            point = trial
        if point is not outside and (inside or not point.is_finite):
            mirrored = point.moved(self.formula.valid(1.9 * point.x - 0.9 * outside.x))
            beyond = self.enter(mirrored)[0] if inside or mirrored.is_finite else mirrored
            point = point.moved(self.formula.valid(0.9 * beyond.x + 0.1 * point.x))
        return point, Status.CONVERGED

    def restore(self, point: Point) -> Point:
        """A feasible point nearby if Newton steps on the constraints find one."""
        for attempt in range(8):
            stage = self.stage(point)
            if stage.is_feasible(point):
                break
            prices = 1e2 * self.poser.penalised / stage.scales.sizes
            trial = stage.solve(point, 0, 1.0, prices)[0]
            if trial is None or not trial.is_finite:
                break
            self.poser.watch.learn(trial, grow=attempt > 0)
            point = stage.cleared(trial, 1e-6, np.inf)
        return point

    def pilot(self, point: Point) -> Point:
        """The least-squares fit, which is a better start for a robust loss than a random one."""
        heat = {node: np.inf for node in self.formula.nodes if isinstance(node, Robust)}
        self.begin(Point(self.formula, point.x, heat))
        *_, last = self._briefly(point, lambda _: heat)
        return Point(self.formula, last.point.x)

    def relaxed(self, point: Point) -> Point:
        """Most of the way to the minimum without the penalised constraints, if there is one.

        The rest is left random, since that minimum is often a saddle of the constraints.
        """
        inner = Search(self.formula.without(self.poser.penalised), self.natural, self.ledger, 1e-3)
        for _ in islice(inner.steps(Point(inner.formula, point.x), anneals=False), 2 * _HOT_STEPS):
            pass
        if inner.answer is None:
            return point
        near = point.moved(self.formula.valid(0.9 * inner.answer.x + 0.1 * point.x))
        return near if near.is_finite else point

    def whole(self, point: Point) -> Steps:
        """A convex problem, in one solve; in two if the first was scaled far from its answer."""
        stage = self.stage(point, [])
        yield self._step(point, stage, "start")
        for _ in range(3):
            trial, solution = stage.solve(point, 1 / stage.level, 0, self.prices)
            if trial is None:
                return solution.status
            before, stage = stage, self.stage(trial, [])
            point = stage.cleared(trial, 1e-7, self.tol * stage.level)
            yield (step := replace(self._step(point, stage, "convex"), reset=solution.status.ok))
            if not solution.status.ok or (step.feasible and stage.level > 1e-3 * before.level):
                break
        return solution.status if step.feasible or not solution.status.ok else Status.INACCURATE

    def steps(self, point: Point, anneals: bool) -> Steps:
        """Descend from ``point``, after annealing if it ``anneals``, and set ``answer``."""
        best = self._step(point, stage := self.begin(point), "start")
        yield best
        plan = schedules(self.formula) if anneals else {}
        if not all(isinstance(node, OwnAtom) for node in plan) and stage.is_near_solution(point):
            plan = {node: each for node, each in plan.items() if isinstance(node, OwnAtom)}

        def cooled(point: Point, count: float) -> Steps:
            if count == 1:
                return self._penalised(point, self.tol)
            return self._briefly(point, partial(heat_at, schedules=plan, remaining=int(count) - 1))

        descent = anneal(point, cooled, range(max(map(len, plan.values()), default=0) + 1, 0, -1))
        end, best, status = yield from self._reported(descent, best)
        margin = 10 * max(self.tol, FEASIBLE) * self.last.level
        lost = best.feasible and not (end.feasible and end.objective <= best.objective + margin)
        if lost and status is not Status.UNBOUNDED:  # heat or low prices left a better point behind
            self.prices = np.minimum(30 * self.prices, 1e-6 * self._dearest)
            self.damping, self._cuts = 1.0, 0
            end, best, status = yield from self._reported(
                self._penalised(best.point, self.tol), best
            )
        if status.ok and not end.objective <= best.objective + margin:
            return Status.STALLED
        if status.ok:
            self.answer = self._finished(end.point, margin / 3)
        return status

    def _finished(self, point: Point, margin: float) -> Point:
        """The answer on its own support: exact zeros, unless they cost more than ``margin``."""
        for dust in (1e-4, 1e-6):
            clean = self.last.cleared(point, dust, np.inf)
            clean = clean if clean is point or not clean.is_finite else self.restore(clean)
            if clean.objective <= point.objective + margin and self.last.is_feasible(clean):
                return clean
        return point

    def _reported(
        self, steps: Steps, best: Step
    ) -> Generator[Step, None, tuple[Step, Step, Status]]:
        """Turn steps on a merit into steps on the true objective. Return the last and the best."""
        end, descent = best, Follower(steps)
        for step in descent:
            if not np.array_equal(step.point.x, end.point.x):
                end = self._step(
                    step.point, self.last, "annealing" if step.point.heat else "descent"
                )
                end = replace(end, reset=not (end.feasible or best.feasible))
                best = end if end._beats(best) else best
                yield end
        return end, best, descent.status

    def _step(self, point: Point, stage: Stage, phase: str) -> Step:
        self.latest = point = Point(self.formula, point.x) if point.heat else point
        return Step(point, point.objective, phase, feasible=stage.is_feasible(point))

    def _briefly(self, point: Point, heat: Heat) -> Steps:
        taken = 0
        for step in self._penalised(point, _HOT_TOL, heat):
            yield step
            if (taken := taken + (not step.reset)) == _HOT_STEPS:
                break
        return Status.CONVERGED

    def _penalised(self, point: Point, tol: float, heat: Heat = lambda point: {}) -> Steps:
        """Stages of descent, between which the prices, temperatures and scales are renewed."""
        stalled = False
        while True:
            point = Point(self.formula, point.x, heat(point))
            stage = self.stage(point)
            stage.damping *= min(self.last.level / stage.level, 1)
            self.last, stage.may_lower = stage, self._cuts > 0
            yield Step(point, stage.merit(point), reset=True)
            descent = Follower(stage.steps(point, tol))
            for step in descent:
                point = step.point
                yield step
                if self._has_run_away(point) and stage.is_feasible(point):
                    return Status.UNBOUNDED
            broken = (stage.breaches(point) > FEASIBLE) & (stage.prices > 0)
            self.damping, factors = min(stage.damping, 1.0), np.where(broken, RISE, 1)
            if descent.status is OUTDATED:
                self.damping, factors = stage.damping, stage.reprice
            elif not broken.any():
                if descent.status is not Status.STALLED or stalled:
                    return descent.status if stage.is_feasible(point) else Status.STALLED
                stalled = True  # once, the scales may be at fault
            if ((factors > 1) & (self.prices >= self._dearest)).any():
                return Status.INFEASIBLE
            self.prices, self._cuts = self.prices * factors, self._cuts - bool(np.any(factors < 1))

    def _has_run_away(self, point: Point) -> bool:
        first = self._first.scales
        return bool(
            (np.abs(point.x) > _FAR * first.units).any()
            or point.objective < -(_FAR**2) * first.variation
        )
