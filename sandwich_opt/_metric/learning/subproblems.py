"""The declared subproblems of metric learning. The plainest P-step is ``HingeQP`` itself."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.forms import HingeQP
from ..._modeling.subproblem import Subproblem
from ..._modeling.terms import Term, declare_terms


@dataclass(frozen=True, eq=False, repr=False)
class MetricQP(HingeQP):
    """The QP P-step: weights frozen, and every distance replaced by its tangent.

    The step is Δ = Σ xⱼBⱼ, in a basis scaled so that ½‖x‖² is the proximal term plus the
    curvature of the Frobenius penalty.

    Attributes
    ----------
    gradient, offsets, slopes
        As in ``HingeQP``.
    matrix, basis, terms
        P, and the Bⱼ as the columns of ``basis``. The terms act on P + Δ.
    mixture
        If given, ``mixture @ x`` are the shares of feasible candidates that P + Δ blends.
    """

    matrix: Array | None = None
    basis: Array | None = None
    terms: tuple[Term, ...] = ()
    mixture: Array | None = None

    latex = (
        r"\min_x\ \tfrac12\|x\|^2 + g^\top x + \sum_t [a_t + J_t x]_+"
        r" + \lambda\Lambda\big(P + \textstyle\sum_j x_j B_j\big)"
    )

    def surrogate(self, x: cp.Variable) -> cp.Expression:
        """The model of the data's share of the objective."""
        return self.gradient @ x + cp.sum(cp.pos(self.offsets + self.slopes @ x))

    def declare(self) -> cp.Problem:
        x = cp.Variable(self.gradient.shape, name="x")
        objective = cp.sum_squares(x) / 2 + self.surrogate(x)
        constraints: list[cp.Constraint] = []
        if self.terms and self.matrix is not None:
            moved = self.matrix + cp.reshape(self.basis @ x, self.matrix.shape, order="C")
            penalty, constraints = declare_terms(self.terms, moved)
            objective += penalty
        if self.mixture is not None:
            constraints += [self.mixture @ x >= 0, cp.sum(self.mixture @ x) <= 1]
        return cp.Problem(cp.Minimize(objective), constraints)


@dataclass(frozen=True, eq=False, repr=False)
class MetricSOCP(MetricQP):
    """The conic P-step: a target keeps its whole ‖W∘(E + JΔ)‖², and only impostors take tangents.

    Attributes
    ----------
    roots
        Rₖ, with ‖Rₖx‖² = ‖W∘JΔ‖² for the target pair k.
    in_sum, in_hinges
        The weight of each such curvature outside the hinges, and inside each hinge.
    """

    roots: Any = None
    in_sum: Any = None
    in_hinges: Any = None

    latex = (
        r"\min_x\ \tfrac12\|x\|^2 + g^\top x + \sum_k c_k\|R_k x\|^2"
        r" + \sum_t \big[a_t + J_t x + w_t\|R_{k(t)} x\|^2\big]_+"
    )

    def surrogate(self, x: cp.Variable) -> cp.Expression:
        # Each cone and hinge is posed at unit size. In their own tiny units SCS does not converge.
        count, rank, size = self.roots.shape
        radii, lengths = _lengths(self.roots.reshape(count, -1)) / 3, _lengths(self.slopes)
        roots = (self.roots / radii[:, None, None]).reshape(-1, size)
        moves = cp.reshape(roots @ x, (count, rank), order="C")
        curvatures = cp.multiply(radii**2, cp.sum_squares(moves, axis=1))
        slacks = self.offsets + self.slopes @ x + self.in_hinges @ curvatures
        return self.gradient @ x + self.in_sum @ curvatures + lengths @ cp.pos(slacks / lengths)


def _lengths(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1)
    return np.maximum(lengths, 1e-6 * lengths.max() or 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class Proximal(Subproblem):
    """The nearest P to ``target`` that keeps the gauge and the terms, penalties times ``length``.

    A zero ``anchor`` means no gauge.
    """

    target: Array
    anchor: Array
    length: float
    terms: tuple[Term, ...]

    latex = (
        r"\min_P\ \tfrac12\|P - Y\|^2 + \tau\lambda\Lambda(P) \quad\text{s.t.}\quad"
        r"\langle P, P_0\rangle = \|P_0\|^2,\ \Lambda'(P) \le \nu"
    )

    def declare(self) -> cp.Problem:
        matrix = cp.Variable(self.target.shape, name="matrix")
        penalty, constraints = declare_terms(self.terms, matrix)
        if self.anchor.any():
            constraints.append(cp.sum(cp.multiply(self.anchor, matrix)) == np.sum(self.anchor**2))
        objective = cp.sum_squares(matrix - self.target) / 2 + self.length * penalty
        return cp.Problem(cp.Minimize(objective), constraints)


@dataclass(frozen=True, eq=False, repr=False)
class MetricSDP(Subproblem):
    """LMNN exactly, as a convex problem in M = PPᵀ (equations 1 to 3).

    Attributes
    ----------
    differences
        One row xᵢ − xⱼ for each pair, with the features standardised.
    pull, push, margins, weights
        The weight of each pair's squared distance; the map from those distances to the hinges;
        and the hinges' margins and weights.
    units, terms
        ``units * metric`` is M in the data's own units. The terms act on it.
    """

    differences: Array
    pull: Array
    push: Any
    margins: Array
    weights: Array
    units: Array
    terms: tuple[Term, ...] = ()

    latex = (
        r"\min_{M\succeq0}\ \sum_{ij} D_M(x_i,x_j) + \mu\sum_{ijl}"
        r"\big[1 + D_M(x_i,x_j) - D_M(x_i,x_l)\big]_+ + \lambda\Lambda(M)"
    )

    def declare(self) -> cp.Problem:
        metric = cp.Variable(self.units.shape, symmetric=True, name="metric")
        distances = cp.Variable(self.pull.shape, name="distances")
        measured = cp.sum(cp.multiply(self.differences @ metric, self.differences), axis=1)
        hinges = self.weights @ cp.pos(self.margins + self.push @ distances)
        penalty, constraints = declare_terms(self.terms, cp.multiply(self.units, metric))
        objective = self.pull @ distances + hinges + penalty
        return cp.Problem(
            cp.Minimize(objective), [distances == measured, metric >> 0, *constraints]
        )
