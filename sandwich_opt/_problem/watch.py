"""Working sets for maxima and hinges, so that a step's size follows the active rows.

Leaving a row out of a maximum, or taking a hinge's tangent, can only lower a convex model. So a
step that promises nothing on the working set promises nothing on all the rows.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.preprocessing import normalize

from .._drivers.working import WorkingSet
from .._modeling.checks import Array
from .formula import Point
from .seeds import Seed
from .slopes import fibres
from .vocabulary import exponent, is_a, is_rowwise

_MAXIMUM_ROWS, _HINGE_ROWS = 32, 256  # at first; a set doubles when it proves too small
_CUTS = 5  # earlier directions of each row of a norm whose cone the solver lacks


class Watch:
    """The working set of each crowded atom, kept from step to step.

    A smooth atom stays whole while its cones hold at most ``room`` slopes.
    """

    def __init__(self, variables: int = 0, room: int = 0, everything: bool = False) -> None:
        self._variables, self._room, self._everything = variables, room, everything
        self._sets: dict[Any, WorkingSet] = {}
        self._calm: Counter[Any] = Counter()
        self._objections: dict[Any, Callable[[Point], Array]] = {}
        self._cuts: dict[Any, Array] = {}
        self._short: dict[Any, Array] = {}
        self._longest: dict[Any, float] = {}

    def sizes(self) -> dict[Any, int]:
        """How many rows each atom had in the last model."""
        return {node: len(self._sets[node].rows) for node in self._objections}

    def largest(self, node: Any, sources: Array, point: Point) -> Array:
        """Of the entries that a maximum, or a sum of the k largest, runs over: those to keep."""
        arg, count = node.args[0], int(np.ceil(getattr(node, "k", 1)))
        least = _MAXIMUM_ROWS + 2 * (count - 1)
        rows = self._rows(node, -np.ravel(point[arg]), least) if node.size == 1 else None
        if rows is None:
            return sources

        def overtaking(trial: Point) -> Array:
            values = np.ravel(trial[arg])
            found = np.flatnonzero(values > np.sort(values[rows])[-count])
            return found[np.argsort(-values[found])]

        self._objections[node] = overtaking
        return rows[None]

    def near_kinks(self, node: Any, seed: Seed, point: Point, summed: bool) -> Array:
        """Which of the seed's uses of an atom to keep. Far from a kink, a tangent does as well."""
        entries, every = seed.entries, np.ones(len(seed), dtype=bool)
        if isinstance(node, cp.abs) or (isinstance(node, cp.maximum) and len(node.args) == 2):
            return self._near_hinges(node, entries, point)
        slopes = len(entries) * node.args[0].size / node.size * self._variables
        if slopes <= self._room or (exponent(node) == 2 and (summed or seed.count == 1)):
            return every
        if is_a(node, "Pnorm") and node.size > 1:
            lengths = np.ravel(point[node])[entries]
            return lengths <= 0.1 * lengths.max()
        return ~every if exponent(node) == 2 or is_a(node, "logistic", "exp") else every

    def turning(self, node: Any, used: Array, point: Point) -> Array:
        """The ``used`` rows of a norm that are near its kink at 0, and that steps have turned."""
        if not is_rowwise(node):
            return np.zeros(node.size, dtype=bool)
        lengths = np.ravel(point[node])
        self._longest[node] = max(self._longest.get(node, 0), lengths.max())
        short = np.isin(np.arange(node.size), used) & (lengths < 0.05 * self._longest[node])
        self._short[node] = short
        return short & self.directions(node, point)[:, 1:].any(axis=(1, 2))

    def directions(self, node: Any, point: Point) -> Array:
        """For each row of a norm: its direction now, then those of the trials that turned it."""
        rows = _rows_of(node, point)
        cuts = self._cuts.setdefault(node, np.zeros((len(rows), 1 + _CUTS, rows.shape[1])))
        cuts[:, 0] = normalize(rows / (np.abs(rows).max() or 1))
        return cuts

    def _near_hinges(self, node: Any, entries: Array, point: Point) -> Array:
        least = max(_HINGE_ROWS, 2 * self._variables)
        if len(entries) <= 2 * least:
            return np.ones(len(entries), dtype=bool)
        sides, nearness = _sides(node, point), np.full(node.size, np.inf)
        nearness[entries] = np.abs(sides[entries])
        if (rows := self._rows(node, nearness, least)) is None:
            return np.ones(len(entries), dtype=bool)

        def crossing(trial: Point) -> Array:
            after = _sides(node, trial)
            found = np.flatnonzero(((after > 0) != (sides > 0)) & np.isfinite(nearness))
            return found[np.argsort(-np.abs(after[found]))]

        self._objections[node] = crossing
        return np.isin(entries, rows)

    def _rows(self, node: Any, distances: Array, least: int) -> Array | None:
        """The nearest rows and those that objected lately, or None for all."""
        working = self._sets.setdefault(node, WorkingSet(capacity=least))
        size = working.capacity or least
        if self._calm[node] > 1 and size > least and self._has_room(distances, size // 5):
            self._calm[node], working.capacity = 0, (size := size // 2)
        if self._everything or len(distances) <= 2 * size:
            self._objections.pop(node, None)
            return None
        nearest = np.argpartition(distances, size)[:size]
        nearest = nearest[np.argsort(distances[nearest], kind="stable")]
        working.add(nearest if len(working.rows) < size else nearest[: size // 2])
        return working.rows

    @staticmethod
    def _has_room(distances: Array, count: int) -> bool:
        """Whether the active rows, which tie, are fewer than ``count``."""
        ordered = np.sort(distances[np.isfinite(distances)])[: 5 * count]
        return count < len(ordered) and bool(
            ordered[count] - ordered[0] > 0.01 * (ordered[-1] - ordered[0])
        )

    def learn(self, trial: Point, grow: bool) -> bool:
        """Add the rows that the step should have seen, and say if there were any."""
        found = False
        for node, objections in self._objections.items():
            working = self._sets[node]
            missed = objections(trial)
            self._calm[node] += 1
            if len(missed := missed[~np.isin(missed, working.rows)]):
                working.capacity = (working.capacity or 0) * (2 if grow else 1)
                working.add(missed[: working.capacity // 4])
                found, self._calm[node] = True, 0
        for node, cuts in self._cuts.items() if trial.is_finite else ():
            rows = _rows_of(node, trial)
            lengths, seen = np.ravel(trial[node]), np.einsum("icj,ij->ic", cuts, rows).max(axis=1)
            turned = lengths - seen > np.where(cuts[:, 1].any(axis=1), 0.01, 0.3) * lengths
            turned &= self._short[node]
            cuts[turned, 2:] = cuts[turned, 1:-1]
            cuts[turned, 1] = rows[turned] / lengths[turned, None]
            found |= bool(turned.any())
        return found


def _rows_of(node: Any, point: Point) -> Array:
    return np.ravel(point[node.args[0]])[fibres(node, np.arange(node.size))]


def _sides(node: Any, point: Point) -> Array:
    """Positive on one side of each kink, and negative on the other."""
    first, *second = (point[arg] for arg in node.args)
    return np.broadcast_to(first - second[0] if second else first, node.shape).ravel()
