"""What a fit is asked, and what it answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._drivers.loop import announce
from ..._modeling.checks import Array
from ..._modeling.linalg import complete
from ..._modeling.result import Result, Status
from ..._modeling.terms import FEASIBLE, Term, have_variables, worst_violation
from .geometry import Cloud, Flat, SparseCloud
from .margin import Margin
from .rows import Rows, SparseRows

_SMALL = 2_000_000  # entries; so few of a sparse array are quicker to use dense


@dataclass(frozen=True, eq=False)
class Task:
    """A ``Cloud`` that may be too large to load. Its flats are relative to ``origin``.

    ``start`` is the user's. ``features`` is what a space needs to express the answer.
    """

    data: Rows
    origin: Array
    rank: int
    margin: Margin
    free_center: bool
    floor: Array | None = None
    start: Flat | None = None
    features: Any = None

    def absolute(self, flat: Flat) -> Flat:
        return Flat(flat.basis, flat.center + self.origin)

    def relative(self, flat: Flat) -> Flat:
        return Flat(flat.basis, flat.center - self.origin)

    @property
    def shape(self) -> tuple[int, int]:
        """That of W."""
        return len(self.origin), self.rank

    def errors(self, flat: Flat) -> Any:
        """Squared distances, which stay where the data are. A point of no weight has −1."""
        errors = self.data.errors(self.absolute(flat))
        errors = errors if self.floor is None else errors + self.floor
        return errors if self.margin.mass.all() else np.where(self.margin.mass > 0, errors, -1)

    def _stays_sparse(self, count: int) -> bool:
        size = self.data.shape[1]
        large = size > 4 * (self.rank + 5) and count * size > _SMALL
        return large and isinstance(self.data, SparseRows)

    def load(self, rows: Array, takes_sparse: bool = False) -> Cloud:
        kind = SparseCloud if takes_sparse and self._stays_sparse(len(rows)) else Cloud
        points = self.data.take(rows, self.origin, dense=kind is Cloud)
        reach = max(points.max(), -points.min())
        if reach and not 1e-100 < reach < 1e100:
            raise ValueError(f"X spreads over {reach:.0e}, which is unsafe to square. Rescale it.")
        floor = None if self.floor is None else self.floor[rows]
        return kind(points, self.rank, self.margin.subset(rows), self.free_center, floor)

    @property
    def size(self) -> int:
        """The dimensions that a search needs: few points in many need only their span."""
        few, every = max(self.data.shape[0], self.rank + 1), self.data.shape[1]
        return every if every <= 1.5 * few or self.start or self._stays_sparse(few) else few

    def in_span(self) -> "tuple[Task, Array | None]":
        if (size := self.size) == len(self.origin):
            return self, None
        centred = self.data.take(np.arange(self.data.shape[0]), self.origin)
        span = complete(centred.T, size)
        return replace(self, data=Rows(centred @ span), origin=np.zeros(size)), span


@dataclass(frozen=True, eq=False)
class Outcome:
    """A run, whose point is a flat; each point's squared distance; and the support points.

    A point well inside may have the distance 0. Round-off may move a distance by ``resolution``,
    and its square by ``noise``.
    """

    result: Result
    errors: Array
    support: Array
    resolution: float
    noise: float = 0.0


def require_feasible(result: Result, terms: tuple[Term, ...], flat: Flat) -> None:
    unseen = result.violation if terms and have_variables(terms, flat.basis.shape) else 0.0
    if (violation := max(worst_violation(terms, flat.basis), unseen)) > FEASIBLE:
        if result.status is Status.INTERRUPTED:
            announce(result)
        raise ValueError(
            f"No orthonormal directions were found that satisfy {list(terms)}: the "
            f"search ended {result.status} with a violation of {violation:.2g}."
        )
