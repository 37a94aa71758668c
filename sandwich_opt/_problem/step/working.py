"""Working sets, so that a step's size follows the active rows and not the data.

Leaving out a constraint or a row of a maximum, or taking a kink's tangent, can only lower a convex
model. So a step that predicts no reduction on the working set predicts none on all the rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph.formula import Point
from ..graph.kinks import Hinge, Kink, Largest, Norm, Spectral
from ..graph.nodes import Node
from .model import Multipliers
from .work import WORKING_ROWS


class WorkingSet:
    """The rows for one step: the nearest, those that had multipliers, and those that object.

    Each choice leaves a test, by which ``learn`` finds the rows that a trial point shows missing.
    """

    #: How often a step is solved again with those rows.
    ROUNDS = 6

    def __init__(self, point: Point, multipliers: Multipliers, rows: int = WORKING_ROWS) -> None:
        self.point, self.multipliers, self.rows = point, multipliers, rows
        self.sizes: dict[Any, int] = {}
        #: The lengths that are nowhere held at zero. A few cuts keep a step from crossing it.
        self.only_crossed: set[Node] = set()
        self._objectors: dict[Any, Array] = {}
        self._trials: list[Point] = []
        self._tests: dict[Any, Callable[[Point], Array]] = {}

    def _wanted(self, key: Any, nearness: Array, active: Array, spare: int) -> Array:
        """Along the last axis: the active rows and the objectors, and ``spare`` more."""
        forced: Array = np.zeros(nearness.size, dtype=bool)
        forced[active] = forced[self._objectors.get(key, active)] = True
        forced = forced.reshape(nearness.shape)
        count = min(spare + int(1.5 * forced.sum(axis=-1).max()), nearness.shape[-1])
        self.sizes[key] = count
        order = np.argpartition(np.where(forced, -np.inf, -nearness), count - 1, axis=-1)
        return np.sort(order[..., :count], axis=-1)

    def constraints(self) -> Array:
        """The rows of the constraints. A matrix inequality waits until it is met."""
        formula, values, y = self.point.formula, self.point.rows, self.multipliers.rows
        used = np.isfinite(values)
        spare = max(self.rows, 2 * formula.size)
        for index, each in enumerate(formula.conditions):
            start, end = formula.rows.ends[index : index + 2]
            is_cone = isinstance(each.function, Spectral)
            if each.equality or not (is_cone or end - start > 2 * spare):
                continue
            own, active = values[start:end], np.flatnonzero(y[start:end])
            if is_cone:
                wanted = np.r_[active, np.flatnonzero(own >= 0), self._objectors.get(each, active)]
                wanted = np.flatnonzero(own >= 0) if each.origin == "definite" else wanted
            else:
                wanted = self._wanted(each, own, active, spare)
            left_out = np.ones(end - start, dtype=bool)
            left_out[wanted] = False
            used[start:end] &= ~left_out
            self._tests[each] = partial(_broken, each.function, left_out)
        return np.flatnonzero(used)

    def columns(self, node: Largest, entries: Array) -> Array:
        """For each of these maxima, the entries of its argument to keep."""
        spare = self.rows // 2 + int(np.ceil(node.k))
        if node.width <= 2 * spare:
            return node.sources(entries)
        rows = node.rows(self.point)
        known, y = self.multipliers.kinks.get(node, (entries[:0], rows[:0]))
        row, column = np.nonzero((y > 0) & (y < 1) if node.k > 1 else y)
        wanted = self._wanted(node, rows, known[row] * node.width + column, spare)[entries]

        def overtaking(trial: Point) -> Array:
            found, values = np.zeros(rows.shape), node.rows(trial)[entries]
            seen = np.sort(np.take_along_axis(values, wanted, 1))[:, -int(np.ceil(node.k))]
            np.put_along_axis(values, wanted, -np.inf, 1)
            found[entries] = values - seen[:, None]
            return found.ravel()

        self._tests[node] = overtaking
        return entries[:, None] * node.width + wanted

    def near_kinks(self, node: Kink, entries: Array) -> Array:
        """Which of these entries to keep. Away from its kink, an atom's expansion does as well."""
        spare = max(4 * self.rows, 2 * self.point.formula.size)
        is_crowded = isinstance(node, Hinge) and len(entries) > 2 * spare
        if not (is_crowded or isinstance(node, Norm)):
            return entries
        rows, used = node.rows(self.point), np.zeros(node.size, dtype=bool)
        used[entries] = True
        known, y = self.multipliers.kinks.get(node, (entries[:0], rows[:0]))
        active = node.face(y, known).entries // node.width
        if is_crowded:
            wanted = self._wanted(node, np.where(used, -np.abs(rows), -np.inf), active, spare)
        else:
            at_zero = entries[self.point[node].ravel()[entries] == 0]
            if not (len(at_zero) or len(active)):
                self.only_crossed.add(node)
            wanted = np.unique(np.r_[at_zero, active, self._objectors.get(node, active)])
        wanted = wanted[used[wanted]]
        used[wanted] = False
        far = np.flatnonzero(used)

        def crossing(trial: Point) -> Array:
            found = np.zeros(node.size)
            found[far] = -node.inner(rows[far], node.rows(trial)[far])
            return found

        self._tests[node] = crossing
        return wanted

    def cuts(self, node: Kink, entries: Array) -> Array:
        """For a solver with no cone: points of C, shaped (entries, cuts, width), as in a bundle."""
        here = node.gradient(node.rows(self.point)[entries])
        before = node.slopes(self.multipliers.applied(self.point), entries)
        found = [here, before, node.project(-here), node.gradient(before)]
        found += [node.gradient(node.rows(trial)[entries]) for trial in self._trials]
        cuts = np.stack(found, axis=1).reshape(len(entries), len(found), -1)

        def uncut(trial: Point) -> Array:
            rows = node.rows(trial)[entries].reshape(len(entries), 1, -1)
            values = trial[node].ravel()[entries]
            return values - 0.01 * np.abs(values) - np.vecdot(cuts, rows).max(axis=1)

        self._tests[node, "cuts"] = uncut
        return cuts

    def learn(self, trial: Point) -> list[Any]:
        """Add the rows that the step should have seen. Return the atoms and conditions of those."""
        found = []
        for key, test in self._tests.items():
            if len(missed := np.flatnonzero((excess := test(trial)) > 0)):
                most = self.sizes.get(key, len(missed))
                missed = missed[np.argsort(-excess[missed])[:most]]
                self._objectors[key] = np.r_[self._objectors.get(key, missed[:0]), missed]
                found.append(key)
        if trial.is_finite:
            self._trials.append(trial)
        return found


def _broken(function: Node, left_out: Array, trial: Point) -> Array:
    """An atom that is a barrier needs no cone: the line search keeps it."""
    is_barred = isinstance(function, Spectral) and not trial.is_finite
    return trial[function].ravel() * (left_out & (not is_barred))


class Everything(WorkingSet):
    """Every constraint, for a step that is to be read."""

    def constraints(self) -> Array:
        super().constraints()
        is_barrier = self.point.formula.of_origin("definite")
        return np.flatnonzero(np.isfinite(self.point.rows) & ~is_barrier)
