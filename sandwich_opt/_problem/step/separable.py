"""A formula as a smooth part, plus penalties and sets that each have a cheap proximal map."""

from dataclasses import dataclass

import numpy as np

from ..._modeling.checks import Array
from ..graph import algebra
from ..graph.adjoints import Adjoint
from ..graph.derivatives import sweep
from ..graph.formula import Formula, Point
from ..graph.kinks import Kink
from ..graph.nodes import Add, walk
from .orthants import Orthants


@dataclass(frozen=True, eq=False)
class Balls:
    """Rows that each keep some coordinates within a radius. Row ``rows[i]`` has ``index[i]``."""

    index: Array
    rows: Array
    radii: Array

    @classmethod
    def of(cls, formula: Formula) -> "Balls | None":
        stated = np.flatnonzero(~formula.of_origin("manifold"))
        x = 1 + np.cos(np.arange(formula.size)) / 2
        if formula.equality[stated].any() or any(
            c.function.size > formula.size for c in formula.conditions
        ):
            return None
        zero, one, two = (Point(formula, size * x) for size in (0, 1, 2))
        slopes = sweep(one, [(formula.rows, Adjoint.picking(stated))])
        slopes = slopes.merged() if len(slopes) else slopes
        index, rows = slopes.entries, slopes.rows
        lengths, (c0, c1, c2) = (
            np.sqrt(np.bincount(rows, x[index] ** 2, len(stated))),
            (each.rows[stated] for each in (zero, one, two)),
        )
        power = np.log2((c2 - c0) / (c1 - c0))  # c = c₀ + a‖x‖ᵖ, whose slopes point along x
        is_round = np.allclose(
            slopes.weights, (power * (c1 - c0) / lengths**2)[rows] * x[index], 1e-9, 0
        )
        edges = np.nan_to_num([formula.lower[index], formula.upper[index]], posinf=0, neginf=0)
        is_apart = len(np.unique(index)) == len(index) and not (
            edges.any() or formula.variables.on_manifold[index].any()
        )
        if not (
            is_round and is_apart and (c0 < 0).all() and (power > 0.99).all() and (c1 > c0).all()
        ):
            return None
        return cls(index, rows, lengths * (c0 / (c0 - c1)) ** (1 / power))

    def lengths(self, x: Array) -> Array:
        return np.sqrt(np.bincount(self.rows, x[self.index] ** 2, len(self.radii)))


@dataclass(frozen=True, eq=False)
class Separable:
    """The objective as a ``smooth`` formula plus the ``orthants``' hinges, under ``balls``."""

    smooth: Formula
    orthants: Orthants
    balls: Balls

    @classmethod
    def of(cls, formula: Formula) -> "Separable | None":
        goal, orthants = formula.objective, Orthants(formula)
        terms = (
            zip(goal.args, goal.weights, strict=True) if isinstance(goal, Add) else [(goal, 1.0)]
        )
        smooth = []
        for term, weight in terms:
            bent = [node for node in walk([term]) if not node.linear]
            if not any(isinstance(node, Kink) for node in bent):
                smooth.append(algebra.scale(term, weight))
            elif not all(node in orthants.hinges for node in bent):
                return None
        if not smooth or (balls := Balls.of(formula)) is None:
            return None
        found = cls(formula.variant([], algebra.add(smooth)), orthants, balls)
        x = np.cos(np.arange(formula.size))  # no linear term may have been among the hinges
        parts = Point(found.smooth, x).objective + found.penalty(x)
        return found if np.isclose(parts, Point(formula, x).objective, 1e-10, 0) else None

    def penalty(self, x: Array) -> float:
        return float(np.maximum(self.orthants.left * x, self.orthants.right * x).sum())
