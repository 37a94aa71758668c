"""Large data: search a working set of far points, and check it by blocked passes over the rest."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._drivers.loop import Follower, Step, Steps
from .._modeling.checks import Array, check_finite
from .._solvers.ledger import Ledger
from .geometry import Cloud, Flat
from .margin import Margin
from .search import Plan, Search

_BLOCK_ENTRIES = 2**19  # fits the processor's cache
_LAZY_BLOCK_ENTRIES = 2**22  # a Dask block costs a round trip to the cluster
_WORKING_SET = 1500


def blocks(data: Any) -> Iterator[tuple[slice, Array]]:
    """Rows in blocks of floats, from an array, a memory map or a Dask array."""
    entries = _BLOCK_ENTRIES if isinstance(data, np.ndarray) else _LAZY_BLOCK_ENTRIES
    size = max(entries // data.shape[1], 64)
    for first in range(0, data.shape[0], size):
        rows = slice(first, first + size)
        yield rows, np.asarray(data[rows], dtype=float)


def checked_blocks(data: Any) -> Iterator[Array]:
    for rows, block in blocks(data):
        check_finite("X", block, rows.start)
        yield block


def squared_distances(data: Any, flat: Flat) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.concatenate([flat.errors(block) for _, block in blocks(data)])
    if not np.isfinite(errors).all():
        deque(checked_blocks(data), maxlen=0)
        raise ValueError("X has values so large that their squares overflow. Rescale it.")
    return errors


def weighted_mean(data: Any, mass: Array) -> Array:
    """The mean of the rows. It doubles as the check for NaN, which so costs no pass."""
    with np.errstate(invalid="ignore", over="ignore"):
        mean = sum(mass[rows] @ block for rows, block in blocks(data))
    if not np.isfinite(mean).all() or not mass.all():
        deque(checked_blocks(data), maxlen=0)
    return np.asarray(mean)


@dataclass
class Passes:
    """A driver for all the data. Its flats are relative to ``origin``.

    Small data are their own working set. After a run, ``search`` is the search on the final
    working set, whose lower bound holds for all the data, and ``rows`` lists its points.
    """

    data: Any
    origin: Array
    rank: int
    margin: Margin
    free_center: bool
    floor: Array | None
    plan: Plan
    ledger: Ledger
    rng: np.random.Generator

    def errors(self, flat: Flat) -> Array:
        """Squared distances of all the data. The last answer is kept: a pass is dear."""
        if getattr(self, "_measured", None) is not flat:
            errors = squared_distances(self.data, replace(flat, center=flat.center + self.origin))
            self._measured, self._errors = (
                flat,
                errors if self.floor is None else errors + self.floor,
            )
        return self._errors

    def steps(self, start: Flat | None, explore: bool) -> Steps:
        counted = np.flatnonzero(self.margin.mass)
        outside = 2.5 * (self.margin.nu + self.margin.trim) * len(counted)
        size = int(max(_WORKING_SET, 4 * self.data.shape[1]) + outside)
        even = self.margin.mass[counted].max() < 3 * self.margin.mass[counted].min()
        if len(counted) <= 3 * size or (outside and not even):
            self._load(counted)
            return (yield from self.search.steps(start, explore))
        sample = self.rng.choice(counted, size, replace=False)
        self._load(sample)
        flat = start or self.search.cloud.principal(self.search.cloud.margin.mass)
        if explore and self.margin.nu * size > 100 and self.plan.method != "selection":
            # With so many outside, a sample is the same problem in small.
            cloud = self.search.cloud
            margin = replace(cloud.margin, mass=cloud.margin.mass / cloud.margin.mass.sum())
            guess = Search(replace(cloud, margin=margin), self.plan, self.ledger, self.rng).guess()
            flat, explore = min([guess, start], key=self._objective) if start else guess, False
        rows = np.concatenate([sample[: size // 8], self._farthest(flat, size)])
        self._load(rows)
        best = Step(flat, self._objective(flat), "start")
        if explore and not outside:  # points far from the centre are far from most flats
            ball = Flat(flat.basis[:, :0], flat.center)
            self._load(np.concatenate([rows, self._farthest(ball, size // 3)]))
        rough = not self.plan.terms
        while True:
            # Only a full pass can vouch for a step, so the best point waits for one.
            inner = Follower(self.search.steps(replace(flat, duals=None), explore, rough))
            for step in inner:
                yield Step(best.point, best.objective, step.phase)
            flat, cloud = inner.best.point, self.search.cloud
            # Violated terms are priced anew on each working set.
            checked = Step(flat, self._objective(flat), "pass", reset=bool(self.plan.terms))
            yield checked
            if checked.reset or checked.objective <= best.objective:
                best = checked
            value = self.margin.value(self.errors(flat))
            shortfall = value / max(cloud.objective(flat), cloud.resolution**2, 1e-300)
            fresh = np.setdiff1d(self._farthest(flat, size // 3 + int(outside / 3)), self.rows)
            if not rough and (shortfall <= 1 + 1e-9 or not len(fresh)):
                return inner.status
            explore, rough = (
                explore and shortfall > 1.05,
                rough and shortfall > 1.01 and len(fresh) > 0,
            )
            self._load(np.concatenate([self.rows, fresh]))

    def _objective(self, flat: Flat) -> float:
        on_subset = self.search.refiner.objective(flat) - self.search.cloud.objective(flat)
        return self.margin.value(self.errors(flat)) + on_subset  # the terms' share

    def _farthest(self, flat: Flat, count: int) -> Array:
        errors = np.where(self.margin.mass > 0, self.errors(flat), -1)
        return np.argpartition(errors, -count)[-count:]

    def _load(self, rows: Array) -> None:
        self.rows = np.unique(rows)
        points = np.asarray(self.data[self.rows], dtype=float) - self.origin
        reach = np.abs(points).max()
        if reach and not 1e-100 < reach < 1e100:
            raise ValueError(f"X spreads over {reach:.0e}, which is unsafe to square. Rescale it.")
        floor = None if self.floor is None else self.floor[self.rows]
        cloud = Cloud(points, self.rank, self.margin.subset(self.rows), self.free_center, floor)
        self.search = Search(cloud, self.plan, self.ledger, self.rng)

    def certify(self, flat: Flat, thorough: bool) -> float:
        """A lower bound for the working set, and so for all the data."""
        current = flat.duals is not None and len(flat.duals) == len(self.rows)
        return self.search.certify(flat if current else replace(flat, duals=None), thorough)

    def support(self, flat: Flat) -> Array:
        """The points on the margin or beyond it, trimmed ones aside."""
        errors = self.errors(flat)
        edge = np.sqrt(self.margin.threshold(errors))
        touching = np.sqrt(errors) >= edge * (1 - 1e-6) - self.search.cloud.resolution
        if flat.duals is not None and len(flat.duals) == len(self.rows):
            carrying = flat.duals > 1e-4 * flat.duals.max()
            touching[self.rows[carrying & (errors[self.rows] > 0.98 * edge**2)]] = True
        return np.flatnonzero(touching & (self.margin.caps(errors) > 0))
