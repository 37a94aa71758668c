"""The sandwich's declared subproblems, beside the standard forms in ``_modeling/forms.py``."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.subproblem import Subproblem
from ..._modeling.terms import Term, declare_terms


@dataclass(frozen=True, eq=False, repr=False)
class SandwichQCQP(Subproblem):
    """The ``"qcqp"`` step: freeze each point's coordinates z̃ᵢ = (zᵢ, 1), and move [W c] by Δ.

    Distances are in units of the current half-thickness, and the columns of ``scores`` have
    unit variance, so that a thin sandwich is as well scaled as a thick one.

    Attributes
    ----------
    residuals, scores
        Rows Rᵢ = xᵢ − c − Wzᵢ and z̃ᵢ, for a working set of points.
    floor
        A constant added to each squared distance (zero unless a kernel is approximated).
    caps
        mass/ν for each point; 1 gives a hard margin.
    damping
        The weight of the proximal term.
    basis, to_basis
        The new directions are ``basis + Δ @ to_basis``. ``terms`` act on them.
    level
        The current objective in the data's units, which the penalties are divided by.
    price
        The penalty parameter for leaving the orthonormal matrices, in the same units.
    """

    residuals: Array
    scores: Array
    floor: Array
    caps: Array
    damping: float
    basis: Array
    to_basis: Array
    level: float = 1.0
    price: float = 10.0
    terms: tuple[Term, ...] = ()

    latex = (
        r"\min_{\Delta,\,t,\,\xi\ge0}\ t + \text{caps}^\top\xi + \text{damping}\,\|\Delta\|^2"
        r"\quad\text{s.t.}\quad \|R_i - \Delta\tilde z_i\|^2 \le t + \xi_i"
    )

    def errors(self, step: cp.Expression) -> cp.Expression:
        """The model of each point's squared distance after the step."""
        return cp.square(cp.norm(self.residuals - self.scores @ step.T, 2, axis=1))

    def declare(self) -> cp.Problem:
        step = cp.Variable((self.residuals.shape[1], self.scores.shape[1]), name="step")
        t, excess = cp.Variable(name="t"), cp.Variable(self.caps.shape, name="excess")
        objective = t + self.caps @ excess + self.damping * cp.sum_squares(step)
        constraints = [self.errors(step) + self.floor <= t + excess, excess >= 0]
        if self.terms:
            directions = self.basis + step @ self.to_basis
            penalty, extra = declare_terms(self.terms, directions)
            overlap = self.basis.T @ directions  # WᵀW = I, to first order
            gauge = cp.sum(cp.abs(overlap + overlap.T - 2 * np.eye(overlap.shape[0])))
            objective += (penalty + self.price * gauge) / self.level
            constraints += extra
        return cp.Problem(cp.Minimize(objective), constraints)


@dataclass(frozen=True, eq=False, repr=False)
class SandwichQP(SandwichQCQP):
    """The ``"saddle"`` step in primal form, used when there are terms: tangents, for any QP solver.

    Without terms its dual is ``OneClassQP``.
    """

    latex = (
        r"\min_{\Delta,\,t,\,\xi\ge0}\ t + \text{caps}^\top\xi + \text{damping}\,\|\Delta\|^2"
        r"\quad\text{s.t.}\quad \|R_i\|^2 - 2R_i^\top\Delta\tilde z_i \le t + \xi_i"
    )

    def errors(self, step: cp.Expression) -> cp.Expression:
        along = cp.sum(cp.multiply(self.residuals @ step, self.scores), axis=1)
        return (self.residuals**2).sum(axis=1) - 2 * along
