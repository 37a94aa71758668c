"""What a fit is asked, and what it answers. The data are only ever read in blocks."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._drivers.loop import announce
from .._modeling.blocks import CACHE_ENTRIES, blocks
from .._modeling.checks import Array, check_finite
from .._modeling.linalg import complete
from .._modeling.result import Result, Status
from .._modeling.terms import Term, worst_violation
from .geometry import Cloud, Flat
from .margin import Margin

FEASIBLE = 1e-6
_LAZY_ENTRIES = 2**22  # a Dask block costs a round trip to the cluster


def _read(data: Any) -> Iterator[tuple[slice, Array]]:
    """Rows in blocks of floats, from an array, a memory map or a Dask array."""
    entries = CACHE_ENTRIES if isinstance(data, np.ndarray) else _LAZY_ENTRIES
    for rows in blocks(data.shape[0], data.shape[1], max(entries, 64 * data.shape[1])):
        yield rows, np.asarray(data[rows], dtype=float)


def checked_blocks(data: Any) -> Iterator[Array]:
    for rows, block in _read(data):
        check_finite("X", block, rows.start)
        yield block


def squared_distances(data: Any, flat: Flat) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.concatenate([flat.errors(block) for _, block in _read(data)])
    if not np.isfinite(errors).all():
        deque(checked_blocks(data), maxlen=0)
        raise ValueError("X has values so large that their squares overflow. Rescale it.")
    return errors


def middle(data: Any, margin: Margin) -> Array:
    """The mean; or with trimming a median, which wild points cannot carry off."""
    with np.errstate(invalid="ignore", over="ignore"):
        mean = sum(margin.mass[rows] @ block for rows, block in _read(data))
    if not np.isfinite(mean).all() or not margin.mass.all():  # so the check for NaN costs no pass
        deque(checked_blocks(data), maxlen=0)
    if not margin.trim:
        return np.asarray(mean)
    rows = np.flatnonzero(margin.mass)
    return np.median(np.asarray(data[rows[:: 1 + len(rows) // 2000]], dtype=float), axis=0)


@dataclass(frozen=True, eq=False)
class Task:
    """A ``Cloud`` that may be too large to load. Its flats are relative to ``origin``.

    ``start`` is the user's. ``features`` is what a space needs to express the answer.
    """

    data: Any
    origin: Array
    rank: int
    margin: Margin
    free_center: bool
    floor: Array | None = None
    start: Flat | None = None
    features: Any = None

    def absolute(self, flat: Flat) -> Flat:
        return Flat(flat.basis, flat.center + self.origin)

    def errors(self, flat: Flat) -> Array:
        errors = squared_distances(self.data, self.absolute(flat))
        return errors if self.floor is None else errors + self.floor

    def load(self, rows: Array) -> Cloud:
        points = np.asarray(self.data[rows], dtype=float) - self.origin
        reach = np.abs(points).max()
        if reach and not 1e-100 < reach < 1e100:
            raise ValueError(f"X spreads over {reach:.0e}, which is unsafe to square. Rescale it.")
        floor = None if self.floor is None else self.floor[rows]
        return Cloud(points, self.rank, self.margin.subset(rows), self.free_center, floor)

    @property
    def size(self) -> int:
        """The dimensions that a search needs: few points in many need only their span."""
        few, every = max(self.data.shape[0], self.rank + 1), self.data.shape[1]
        return every if every <= 1.5 * few or self.start else few

    def in_span(self) -> "tuple[Task, Array | None]":
        if (size := self.size) == len(self.origin):
            return self, None
        centred = np.asarray(self.data, dtype=float) - self.origin
        span = complete(centred.T, size)
        return replace(self, data=centred @ span, origin=np.zeros(size)), span


@dataclass(frozen=True, eq=False)
class Outcome:
    """A run, whose point is a flat; each point's squared distance; and the support points.

    Round-off may move a distance by ``resolution``, and its square by ``noise``.
    """

    result: Result
    errors: Array
    support: Array
    resolution: float
    noise: float = 0.0


def require_feasible(result: Result, terms: tuple[Term, ...], flat: Flat) -> None:
    if (violation := worst_violation(terms, flat.basis)) > FEASIBLE:
        if result.status is Status.INTERRUPTED:
            announce(result)
        raise ValueError(
            f"No orthonormal directions were found that satisfy {list(terms)}: the "
            f"search ended {result.status} with a violation of {violation:.2g}."
        )
