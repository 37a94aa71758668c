"""Scaling P changes no distance between subspaces, so a gauge fixes its scale."""

from collections.abc import Iterable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.regularizers import REGULARIZERS
from ..._modeling.terms import Term, has_trace_norm, worst_violation


@dataclass(frozen=True, eq=False)
class Plane:
    """⟨P, P₀⟩ = ‖P₀‖² for the ``anchor`` P₀, which is convex. A zero anchor leaves P free."""

    anchor: Array

    name = "⟨P, P₀⟩ = d"

    @property
    def level(self) -> float:
        return float(np.sum(self.anchor**2))

    def normal(self, matrix: Array) -> Array:
        """A step from ``matrix`` keeps ⟨P, normal⟩ at the level."""
        return self.anchor

    def retract(self, matrix: Array) -> Array:
        """From the end of such a step back to the gauge."""
        return matrix

    def enter(self, matrix: Array, terms: Iterable[Term], rank: int) -> Array:
        """A point from which a step can reach the ``terms``, for subspaces of this ``rank``."""
        return matrix

    def pull(self, matrix: Array) -> float:
        """‖P − P₀‖², which is d·tan² of their angle."""
        return float(np.sum((matrix - self.anchor) ** 2))

    def pull_gradient(self, matrix: Array) -> Array:
        return 2 * (matrix - self.anchor)

    def declare_pull(self, P: cp.Expression) -> cp.Expression:
        return cp.sum_squares(P - self.anchor)

    def least(self, regularizer: str) -> float:
        return REGULARIZERS[regularizer].least(self.anchor, self.level)

    def declare(self, P: cp.Expression) -> list[cp.Constraint]:
        return [cp.sum(cp.multiply(self.anchor, P)) == self.level] if self.level else []


class Sphere(Plane):
    """‖P‖² = ‖P₀‖². On the plane an orthonormal P₀ has the least trace norm, so no rank is lost.

    A step stays in the tangent plane. Its end is then scaled down, which raises no norm.
    """

    name = "‖P‖² = d"

    def normal(self, matrix: Array) -> Array:
        return matrix

    def retract(self, matrix: Array) -> Array:
        return matrix * np.sqrt(self.level / np.sum(matrix**2))

    def enter(self, matrix: Array, terms: Iterable[Term], rank: int) -> Array:
        """Under ‖P‖_* ≤ ν, keep the first ν columns, and fade the later ones until it holds.

        More than ``rank`` must remain, or all subspaces would coincide.
        """
        bounds = [term for term in terms if has_trace_norm(term, matrix.shape)]
        columns, kept = np.arange(matrix.shape[1]), matrix.shape[1]
        while kept > rank + 1 and worst_violation(bounds, np.eye(*matrix.shape) * (columns < kept)):
            kept -= 1
        for decay in (0, *np.geomspace(0.01, 40, 100)):
            faded = self.retract(matrix * (columns < kept) * np.exp(-decay * columns))
            if not worst_violation(bounds, faded):
                break
        return faded

    def pull(self, matrix: Array) -> float:
        """d·tan² too. The chord ‖P − P₀‖² is bounded, and would let the same strength overfit."""
        cosine = np.vdot(matrix, self.anchor) / self.level
        return float(self.level * (cosine**-2 - 1))

    def pull_gradient(self, matrix: Array) -> Array:
        return -2 * self.anchor * (self.level / np.vdot(matrix, self.anchor)) ** 3

    def declare_pull(self, P: cp.Expression) -> cp.Expression:
        cosine = cp.sum(cp.multiply(self.anchor, P)) / self.level
        return self.level * (cp.power(cosine, -2) - 1)

    def least(self, regularizer: str) -> float:
        """That of a matrix with one entry."""
        return REGULARIZERS[regularizer].value(np.sqrt([[self.level]]))

    def declare(self, P: cp.Expression) -> list[cp.Constraint]:
        return [cp.sum_squares(P) == self.level]


def gauge_for(anchor: Array, terms: Iterable[Term]) -> Plane:
    lowers_rank = any(has_trace_norm(term, anchor.shape) for term in terms)
    return Sphere(anchor) if lowers_rank and anchor.any() else Plane(anchor)
