"""A time limit that also holds inside a step."""

from contextlib import suppress
from time import time
from typing import Any

from ..._drivers.loop import Follower, Steps
from ..._modeling.deadline import Deadline, OutOfTime
from ..._modeling.result import Solution, Status
from ..._solvers.ledger import Ledger


class TimedLedger(Ledger):
    """Gives each solve the time that is left, so that an abandoned step soon ends."""

    _clock = Deadline()

    def pace(self, steps: Steps, clock: Deadline) -> Steps:
        """``steps`` until time runs out. The start is always made, since a model needs one."""
        later = iter(follower := Follower(steps))
        yield next(later)
        self._clock = clock
        if clock.left:
            self.deadline = time() + clock.left
        with suppress(OutOfTime):
            while step := clock.within(lambda: next(later, None)):
                yield step
            return follower.status
        return Status.TIME_LIMIT

    def solve(self, *args: Any, **options: Any) -> Solution:
        self._clock.check()
        return super().solve(*args, **options)
