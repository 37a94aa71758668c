"""One clock for a whole fit."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe
from time import perf_counter
from typing import Any, TypeVar

from .checks import check_number

Item = TypeVar("Item")
_GRACE = 0.4  # seconds, in which most work that has passed the limit ends by itself


class OutOfTime(Exception):
    """Raised by a ``Deadline``, and caught where there is a best result so far."""


class Deadline:
    """``missed`` says that some work was left undone for lack of time."""

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None:
            check_number("time_limit", seconds, positive=True)
        self.began, self.seconds, self.missed = perf_counter(), seconds or 0.0, False
        self.end = None if seconds is None else self.began + seconds

    @property
    def elapsed(self) -> float:
        return perf_counter() - self.began

    @property
    def left(self) -> float | None:
        """The seconds that remain, as a ``time_limit``."""
        return None if self.end is None else max(self.end - perf_counter(), 1e-9)

    def share(self, parts: int) -> "Deadline":
        """For the first of so many equal jobs."""
        return Deadline(self.left and self.left / parts)

    def extended(self, seconds: float) -> "Deadline":
        """A later one, for the work that must follow the limit."""
        return Deadline(self.end and max(self.end + seconds - perf_counter(), 1e-9))

    def allows(self, seconds: float) -> bool:
        fits = self.end is None or perf_counter() + seconds < self.end
        self.missed |= not fits
        return fits

    def before(self, share: float = 1.0) -> bool:
        """Whether less than this share of the time has gone."""
        return self.allows((1 - share) * self.seconds)

    def check(self, share: float = 1.0) -> None:
        if not self.before(share):
            raise OutOfTime

    def enforce(self, work: Callable[[], Item]) -> Item:
        """The result of ``work``, or ``OutOfTime`` soon after the limit.

        Nothing can interrupt a solver's set-up or a factorisation. So the work runs in a fork of
        this process, which is killed if it is late. Only Linux forks safely; others run it here.
        """
        if self.left is None or sys.platform != "linux":
            return work()
        receiver, sender = Pipe(duplex=False)
        if not (child := os.fork()):
            _report(work, sender)
        try:
            sender.close()
            if not receiver.poll(min(self.left + _GRACE, 1e6)):
                self.missed = True
                raise OutOfTime
            result, error = receiver.recv()
        except EOFError:
            raise ChildProcessError("its process died, perhaps for lack of memory") from None
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            receiver.close()
        if error:
            raise error
        return result

    def pace(self, work: Iterable[Item], growth: float) -> Iterator[Item]:
        """For work that cannot be cut short: stop if ``growth`` times the last item is too long."""
        began = perf_counter()
        for item in work:
            took = perf_counter() - began
            yield item
            if not self.allows(growth * took):
                return
            began = perf_counter()


def _report(work: Callable[[], Any], sender: Any) -> None:
    """The life of a fork. It works on a new thread, since the old one's pools have no workers."""
    try:
        job = ThreadPoolExecutor(1).submit(work)
        sender.send((None, job.exception()) if job.exception() else (job.result(), None))
    finally:
        os._exit(0)
