"""One clock for a whole fit."""

from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import TypeVar

from .checks import check_number

Item = TypeVar("Item")


class Deadline:
    """``missed`` says that some work was left undone for lack of time."""

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None:
            check_number("time_limit", seconds, positive=True)
        self.end, self.missed = None if seconds is None else perf_counter() + seconds, False

    @property
    def left(self) -> float | None:
        """The seconds that remain, as a ``time_limit``."""
        return None if self.end is None else max(self.end - perf_counter(), 1e-9)

    def share(self, parts: int) -> "Deadline":
        """For the first of so many equal jobs."""
        return Deadline(self.left and self.left / parts)

    def allows(self, seconds: float) -> bool:
        fits = self.end is None or perf_counter() + seconds < self.end
        self.missed |= not fits
        return fits

    def pace(self, work: Iterable[Item], growth: float) -> Iterator[Item]:
        """For work that cannot be cut short: stop if ``growth`` times the last item is too long."""
        began = perf_counter()
        for item in work:
            took = perf_counter() - began
            yield item
            if not self.allows(growth * took):
                return
            began = perf_counter()
