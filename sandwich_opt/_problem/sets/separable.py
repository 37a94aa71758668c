"""A formula as a smooth part, plus penalties and sets that each have a cheap proximal map."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._modeling.checks import Array
from ..graph import algebra
from ..graph.constraints import coordinates_of
from ..graph.formula import Formula, Point
from ..graph.kinks import Hinge, Kink, Norm
from ..graph.nodes import Add, Node, walk
from .table import Set, set_of


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ ``weights``·φ(x[``groups``]) for a kink φ: an ℓ1 norm, a group norm or a nuclear norm."""

    node: Kink
    groups: Array
    weights: Array

    @classmethod
    def each_of(cls, formula: Formula) -> "Iterator[Penalty]":
        """The kinks of plain coordinates that the objective adds up, and that nothing else uses."""
        inner = [arg for node in formula.nodes if not node.linear for arg in node.args]
        nested = set(walk([formula.rows, *inner]))
        kinks = [node for node in formula.nodes if isinstance(node, Kink) and node not in nested]
        adjoints = Point(formula, np.ones(formula.size)).adjoints() if kinks else {}
        for node in kinks:
            index, weights = coordinates_of(node.args[0]), adjoints[node].ravel()
            if index is not None and weights.min() >= 0:
                yield cls(node, index.reshape(node.size, *node.row_shape), weights)

    def value(self, x: Array) -> float:
        return float(self.weights @ self.node.of(x[self.groups]))

    def shrink(self, x: Array, step: float) -> Array:
        """In place, by Moreau's identity: prox(u) = u − t·y, with y the point of C nearest u/t.

        Return y, which is a subgradient there.
        """
        rows = x[self.groups]
        steps = step * self.weights.reshape(-1, *[1] * (rows.ndim - 1))
        y = self.node.project(scaled := rows / steps)
        x[self.groups] = steps * (scaled - y)  # exactly zero where C holds it
        return y


@dataclass(frozen=True, eq=False)
class Separable:
    """The objective as a ``smooth`` formula plus ``penalties``, on ``sets`` and within bounds."""

    smooth: Formula
    penalties: list[Penalty]
    sets: list[Set]

    @classmethod
    def of(cls, formula: Formula) -> "Separable | None":
        stated = [c for c in formula.conditions if c.origin not in ("manifold", "definite")]
        sets: list[Any] = [set_of(formula, each) for each in stated]
        goal = formula.objective
        terms = zip(goal.args, goal.weights, strict=True) if isinstance(goal, Add) else [(goal, 1)]
        smooth: list[Node] = []
        kinked: list[Node] = []
        for term, weight in terms:
            has_kink = any(isinstance(node, Kink) for node in walk([term]))
            (kinked if has_kink else smooth).append(algebra.scale(term, weight))
        penalties = _penalties(formula.variant([], algebra.add(kinked))) if kinked else []
        if not (smooth and all(sets)) or penalties is None:
            return None
        found = cls(formula.variant([], algebra.add(smooth)), penalties, sets)
        return found if found._composes() else None

    def _composes(self) -> bool:
        """Whether the maps, one after another, give the proximal map of their sum."""
        formula = self.smooth
        hinges, leading, following = np.zeros((3, formula.size), dtype=int)
        edges = np.nan_to_num([formula.lower, formula.upper], posinf=0, neginf=0).any(axis=0)
        is_bounded = np.isfinite([formula.lower, formula.upper]).any(axis=0)
        for each in self.penalties:
            counts = np.bincount(each.groups.ravel(), minlength=formula.size)
            if isinstance(each.node, Hinge):
                hinges += counts
            elif isinstance(each.node, Norm):
                following += counts * (1 + edges)
            else:
                leading += counts * (1 + is_bounded)
        for part in self.sets:
            counts = following if part.follows else leading
            counts[part.groups] += 1 + formula.variables.on_manifold[part.groups]
        return bool(np.max([hinges + leading, leading + following]) <= 1)

    def within(self, marked: Array) -> "Separable | None":
        """The parts on the ``marked`` coordinates. None if a group is partly among them."""
        penalties, sets = [], []
        parts: list[Penalty | Set] = [*self.penalties, *self.sets]
        for part in parts:
            marks = marked[part.groups].reshape(len(part.groups), -1)
            own = marks[:, 0]
            if (marks != own[:, None]).any():
                return None
            if own.any() and isinstance(part, Penalty):
                penalties.append(Penalty(part.node, part.groups[own], part.weights[own]))
            elif own.any() and isinstance(part, Set):
                sets.append(replace(part, groups=part.groups[own], sizes=part.sizes[own]))
        return Separable(self.smooth, penalties, sets)

    def penalty(self, x: Array) -> float:
        return sum(each.value(x) for each in self.penalties)

    def proximal(self, x: Array, step: float) -> dict[Node, tuple[Array, Array]]:
        """In place. Return the kinks' subgradients."""
        formula, found = self.smooth, {}
        for each in (each for each in self.penalties if isinstance(each.node, Hinge)):
            found[each.node] = each.shrink(x, step)
        for part in (part for part in self.sets if not part.follows):
            x[part.groups] = part.project(x[part.groups])
        if formula.is_bounded:
            np.minimum(np.maximum(x, formula.lower, out=x), formula.upper, out=x)
        for each in (each for each in self.penalties if each.node not in found):
            found[each.node] = each.shrink(x, step)
        for part in (part for part in self.sets if part.follows):
            x[part.groups] = part.project(x[part.groups])
        return {node: (np.arange(len(y)), y) for node, y in found.items()}


def _penalties(formula: Formula) -> list[Penalty] | None:
    """Those that the objective adds up, if it is nothing else."""
    found = [each for each in Penalty.each_of(formula) if each.weights.all()]
    if len(found) < sum(not node.linear for node in formula.nodes):
        return None
    point = Point(formula, np.cos(np.arange(formula.size)))
    total = sum(each.value(point.x) for each in found)
    return found if np.isclose(total, point.objective, 1e-10, 0) else None
