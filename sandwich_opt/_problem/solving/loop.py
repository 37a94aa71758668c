"""A method's iterates as steps of the one loop, until the judge gives a status."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from ..._drivers.loop import Step, Steps
from ..._modeling.checks import Array
from ..._modeling.deadline import OutOfTime
from ..._modeling.result import Status
from ..judge.verdict import Verdict
from ..methods.base import Method, MethodError
from ..methods.run import Iterate, Run
from .points import restored

_OVERFLOWING = -1e100  # an objective past which a step's products would not be finite
_LIMITS = (Status.MAX_ITER, Status.TIME_LIMIT)

Judging = Generator[Step, None, Verdict]


class Supervised:
    """``best`` is the lowest feasible iterate, ``latest`` the last, and ``verdict`` the final one.

    ``records`` has each x that was once the best. ``error`` is what the method raised, and
    ``limit`` the one at which its solver stopped.
    """

    def __init__(self, method: Method, run: Run, start: Iterate) -> None:
        self.method, self.run, self.start = method, run, start
        self.best: Iterate | None = None
        self.records: list[Array] = []
        self.latest = start
        self.verdict: Verdict | None = None
        self.error: Exception | None = None
        self.limit: Status | None = None

    def steps(self) -> Steps:
        yield self._step(self.start)
        steps = self._never_above_the_best()
        try:
            while True:
                with np.errstate(all="ignore"):  # but not while the user's callback runs
                    step = next(steps)
                yield step
        except StopIteration as end:
            self.verdict = end.value
        except OutOfTime:
            return Status.TIME_LIMIT
        except MethodError as error:
            self.error = error
            return Status.FAILED
        if not (end_status := self.verdict.status or self.limit):
            return Status.STALLED if self.run.deadline.before() else Status.TIME_LIMIT
        return end_status

    def _step(self, iterate: Iterate) -> Step:
        """Until a feasible point comes, the latest one counts as the best."""
        point, self.latest = iterate.point, iterate
        if iterate.is_feasible and not (self.best and self.best.point.objective < point.objective):
            self.best = iterate
            self.records.append(point.x)
        return Step(iterate, point.objective, iterate.phase, not self.best, iterate.is_feasible)

    def _judged(self, iterate: Iterate) -> Verdict:
        self.run.deadline.check()
        verdict = self.run.judge(iterate.point, iterate.multipliers, iterate.solution)
        return self.run.judge.cleared(verdict) if verdict.status and verdict.status.ok else verdict

    def _unbounded(self, iterate: Iterate, is_last: bool) -> Verdict | None:
        judge, found = self.run.judge, iterate if iterate.is_feasible else None
        if not found and iterate.point.objective < _OVERFLOWING:  # as along a curved row
            found = restored(self.run, iterate)
        is_unbounded = judge.has_fallen if is_last else judge.is_on_ray
        if found and is_unbounded(found.point, self.start.point):
            return replace(judge.measure(found.point), status=Status.UNBOUNDED)
        return None

    def _descent(self, method: Method, run: Run, start: Iterate) -> Judging:
        """Until a point earns a status, or the method ends. From a saddle it may begin again."""
        iterates, verdict = method.steps(run, start.point), None
        while True:
            try:
                iterate = next(iterates)
            except StopIteration as end:
                self.limit = end.value if end.value in _LIMITS else None
                is_judged = verdict and np.array_equal(verdict.point.x, self.latest.point.x)
                verdict = verdict if is_judged else self._judged(self.latest)
                if not verdict.status and (found := self._unbounded(self.best or start, True)):
                    return found
                if verdict.lower is None or not method.resumed():
                    return verdict
            else:
                is_again = np.array_equal(iterate.point.x, self.latest.point.x)
                if not (is_again and iterate.is_settled and iterate.multipliers):
                    yield self._step(iterate)
                if found := self._unbounded(iterate, iterate.point.objective < _OVERFLOWING):
                    return found
                if not iterate.is_settled:
                    continue
                verdict = self._judged(iterate)
                if verdict.status:
                    return verdict
            if verdict.lower is not None and (resumed := method.resumed()):
                yield self._step(run.iterate(verdict.lower, "escape"))
                method, run = resumed, replace(run, is_warm=True, last=None)
                iterates = method.steps(run, self.latest.point)

    def _never_above_the_best(self) -> Judging:
        """If smoothing or low penalties leave a better feasible point behind, go back to it."""
        verdict = yield from self._descent(self.method, self.run, self.start)
        best, is_proved = self.best, verdict.status in (Status.OPTIMAL, Status.UNBOUNDED)
        if best is None or is_proved or self.limit:
            return verdict
        ceiling = best.point.objective + verdict.negligible
        if verdict.is_feasible:  # what the best point gains by breaking rows does not count
            ceiling += np.abs(verdict.multipliers.rows) @ best.point.violations
        if self.start.is_feasible:
            ceiling = min(ceiling, self.start.point.objective)
        if _is_below(verdict, ceiling) or not self.run.judge.measure(best.point).is_feasible:
            return verdict
        if resumed := self.method.resumed():
            run = replace(self.run, is_warm=True, last=None, ceiling=ceiling)
            if _is_below(verdict := (yield from self._descent(resumed, run, best)), ceiling):
                return verdict
            yield self._step(replace(best, phase="restored"))
        return self._judged(best)


def _is_below(verdict: Verdict, ceiling: float) -> bool:
    return verdict.is_feasible and verdict.point.objective <= ceiling
