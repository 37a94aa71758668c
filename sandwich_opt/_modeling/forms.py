"""Two standard QPs that both model families reduce to, and that have fast solvers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from .checks import Array
from .subproblem import Subproblem


@dataclass(frozen=True, eq=False, repr=False)
class OneClassQP(Subproblem):
    """The dual of a one-class SVM: the step of the sandwich's ``"saddle"`` method.

    ``gram`` is Q (positive semidefinite), ``scores`` is r, and ``caps`` bounds the weights α.
    """

    gram: Array
    scores: Array
    caps: Array

    latex = (
        r"\min_\alpha\ \alpha^\top Q\alpha - r^\top\alpha \quad\text{s.t.}\quad"
        r"\mathbf 1^\top\alpha = 1,\ 0 \le \alpha \le \text{caps}"
    )

    def declare(self) -> cp.Problem:
        alpha = cp.Variable(self.scores.shape, name="alpha")
        objective = cp.quad_form(alpha, cp.psd_wrap(self.gram)) - self.scores @ alpha
        constraints = [cp.sum(alpha) == 1, alpha >= 0, alpha <= self.caps]
        return cp.Problem(cp.Minimize(objective), constraints)

    def gap(self, values: Mapping[str, Array]) -> float:
        # By convexity, no point beats the best vertex of the tangent plane.
        ascent = self.scores - 2 * self.gram @ values["alpha"]
        return float(ascent @ (fill_largest(ascent, self.caps) - values["alpha"]))


@dataclass(frozen=True, eq=False, repr=False)
class HingeQP(Subproblem):
    """A proximal step on a sum of hinges: ½‖x‖² + gᵀx + Σ[a + Jx]₊.

    It is the QP step of RLMNN and LMNN, and the mean-field step of the sandwich.
    ``gradient`` is g, ``offsets`` is a and ``slopes`` is J; weights are folded into the rows.
    """

    gradient: Array
    offsets: Array
    slopes: Array

    latex = r"\min_x\ \tfrac12\|x\|^2 + g^\top x + \sum_t [a_t + J_t x]_+"
    parameters = ("gradient", "offsets", "slopes")

    def declare(self) -> cp.Problem:
        x = cp.Variable(self.gradient.shape, name="x")
        hinges = cp.sum(cp.pos(self.offsets + self.slopes @ x))
        return cp.Problem(cp.Minimize(cp.sum_squares(x) / 2 + self.gradient @ x + hinges))

    def _bound(self, duals: tuple[Any, ...]) -> float:
        # [z]₊ ≥ uz for 0 ≤ u ≤ 1, and the least x is then −g − Jᵀu.
        if not duals or np.shape(duals[0]) != self.offsets.shape:
            return np.nan
        u = np.clip(duals[0], 0, 1)
        return float(self.offsets @ u - np.sum((self.gradient + u @ self.slopes) ** 2) / 2)


@dataclass(frozen=True, eq=False, repr=False)
class SelectionQP(Subproblem):
    """The sandwich's QP for a fixed selection: the shortest w that reaches every point.

    Row i of ``signed_points`` is sᵢxᵢ, and ``reach`` is ρᵢ = √[‖xᵢ‖² − ε²]₊. Half-thickness ε
    can be had with these signs exactly when ‖w‖ ≤ 1.
    """

    signed_points: Array
    reach: Array

    latex = r"\min_w\ \tfrac12\|w\|^2 \quad\text{s.t.}\quad s_i\, w^\top x_i \ge \rho_i"
    parameters = ("signed_points", "reach")

    def declare(self) -> cp.Problem:
        w = cp.Variable(self.signed_points.shape[1], name="w")
        reaches = self.signed_points @ w >= self.reach
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [reaches])

    def _bound(self, duals: tuple[Any, ...]) -> float:
        if not duals or np.shape(duals[0]) != self.reach.shape:
            return np.nan
        alpha = np.maximum(duals[0], 0)
        return float(self.reach @ alpha - np.sum((alpha @ self.signed_points) ** 2) / 2)


def fill_largest(scores: Array, caps: Array) -> Array:
    """argmax αᵀscores over the capped simplex: fill the caps from the largest score down."""
    weights = np.zeros(len(scores))
    if len(scores) and caps[top := scores.argmax()] >= 1:  # no need to sort
        weights[top] = 1
        return weights
    order = np.argsort(-scores)
    weights[order] = np.diff(np.minimum(np.cumsum(caps[order]), 1), prepend=0)
    return weights


@dataclass(frozen=True, eq=False)
class MatrixQP:
    """A subproblem's own compilation: min ½xᵀ·``quadratic``·x + ``linear``·x, dense or sparse.

    The first ``equalities`` of ``rows``·x + ``offsets`` are 0, and the others at most 0.
    """

    quadratic: Any
    linear: Array
    rows: Any
    offsets: Array
    equalities: int
