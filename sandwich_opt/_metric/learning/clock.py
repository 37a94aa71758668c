"""One time limit for a whole fit, which also holds inside a step."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from ..._drivers.loop import Follower, Steps
from ..._modeling.result import Solution, Status
from ..._modeling.subproblem import Subproblem
from ..._solvers.base import BuiltinSolver, Solver
from ..._solvers.ledger import Ledger

_GRACE = 0.4  # seconds, in which most work that has passed the limit ends by itself


class OutOfTime(Exception):
    """Raised by ``Clock``, and caught where there is a best result so far."""


class Clock:
    """Counts ``limit`` seconds, less a ``reserve``. ``missed`` says that work was left undone."""

    def __init__(self, limit: float | None = None) -> None:
        self.began, self.limit = perf_counter(), limit or np.inf
        self.reserve, self.missed, self.stepping = 0.0, False, False

    @property
    def elapsed(self) -> float:
        return perf_counter() - self.began

    def left(self, share: float = 1.0) -> float:
        """The seconds until this ``share`` of the limit has gone."""
        return share * self.limit - self.reserve - self.elapsed

    def allows(self, share: float = 1.0) -> bool:
        in_time = self.left(share) > 0
        self.missed |= not in_time
        return in_time

    def check(self, share: float = 1.0) -> None:
        if not self.allows(share):
            raise OutOfTime

    def within(self, work: Callable[[], Any], share: float = 1.0) -> Any:
        """The result of ``work``, if it comes in time.

        Nothing can interrupt a solver's set-up or a factorisation. So the work runs in a thread,
        which if late is left to end at its next ``check``.
        """
        if np.isinf(self.limit):
            return work()
        self.check(share)
        future = (pool := ThreadPoolExecutor(1)).submit(work)
        pool.shutdown(wait=False)
        try:
            if not wait([future], min(self.left(share) + _GRACE, 1e6)).done:
                self.check(share)
        except KeyboardInterrupt:
            self.limit = 0.0  # so that the thread ends too
            raise
        return future.result()

    def pace(self, steps: Steps) -> Steps:
        """``steps`` until time runs out. The start is always made, since a model needs one."""
        later = iter(follower := Follower(steps))
        yield next(later)
        self.stepping = True
        with suppress(OutOfTime):
            while step := self.within(lambda: next(later, None)):
                yield step
            return follower.status
        return Status.TIME_LIMIT


class TimedLedger(Ledger):
    """Gives each solve of a step the time that is left on the ``clock``."""

    clock = Clock()

    def solve(self, subproblem: Subproblem, solver: Solver | None = None) -> Solution:
        solver = solver or self.solver
        if self.clock.stepping and np.isfinite(left := self.clock.left()):
            self.clock.check()
            with suppress(ValueError):  # from a back end that has no time limit
                if isinstance(solver, BuiltinSolver):
                    solver = replace(solver, time_limit=min(left, solver.time_limit or left))
        return super().solve(subproblem, solver)
