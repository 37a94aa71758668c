"""Working sets: solve on a few rows, check the answer on all, and add the rows that object."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from numpy.typing import ArrayLike

from .._modeling.checks import Array
from .._modeling.deadline import Deadline

_RATE = 2e9  # an SVD of an m×D matrix takes about m·D·min(m, D) over this, in seconds


def rows_in_time(shape: tuple[int, ...], deadline: Deadline, least: int = 1) -> Array:
    """Evenly spaced rows of a matrix: all, unless their factorisation would make the fit late.

    A factorisation cannot be cut short. It may take a quarter of the time left, and of a second.
    """
    count, size = shape
    if deadline.left is not None:
        work = _RATE * (deadline.left + 1) / 4
        count = int(min(max(work / size**2, np.sqrt(work / size), least), count))
        deadline.missed |= count < shape[0]
    return np.arange(count) * shape[0] // count


class WorkingSet:
    """The rows that a subproblem sees. Past ``capacity``, those least lately added are dropped."""

    def __init__(self, rows: ArrayLike = (), capacity: int | None = None) -> None:
        self.capacity, self._latest_first = capacity, np.zeros(0, dtype=int)
        self.add(rows)

    @property
    def rows(self) -> Array:
        """In ascending order."""
        return np.sort(self._latest_first)

    def add(self, rows: ArrayLike) -> bool:
        """Add rows, the most wanted first, and say whether any of them is new."""
        merged = np.concatenate([np.asarray(rows, dtype=int), self._latest_first])
        firsts = np.sort(np.unique(merged, return_index=True)[1])
        self._grown = len(firsts) > len(self._latest_first)
        self._latest_first = merged[firsts[: self.capacity]]
        return self._grown

    def rounds(self, limit: int | None = None) -> Iterator[Array]:
        """Yield the rows, and again whenever the caller's last ``add`` has brought new ones."""
        for _ in islice(count(), limit):
            self._grown = False
            yield self.rows
            if not self._grown:
                return
