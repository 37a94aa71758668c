"""A derived step, frozen into arrays: what solvers, ``record``, replay and export see."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from .._modeling.checks import Array
from .._modeling.forms import DenseQP
from .._modeling.subproblem import Subproblem
from .layout import Atom, Layout, Sum, proximal_term
from .matrices import Matrices


@dataclass(frozen=True, eq=False, repr=False)
class DerivedStep(Subproblem):
    """The convex step that ``Problem`` derives from a formula.

    Every affine piece is some rows of ``slopes`` times the step x, plus some of ``offsets``.
    ``layout`` says which convex atoms they go into. The objective includes the proximal term.
    ``stiffness`` adds that much of ‖x‖², which a first-order solver may need to finish.
    """

    slopes: Any
    offsets: Array
    layout: Layout
    stiffness: float = 0.0

    latex = (
        r"\min_{x,\ s\ge0}\ \hat f(x) + \mu\|Rx\|^2 + \text{prices}^\top s \quad\text{s.t.}\quad"
        r"\hat g_j(x) \le s_j,\ \text{the convex constraints},\ \text{the tangent spaces}"
    )

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if sparse.issparse(self.slopes) else ("slopes", "offsets")

    @cached_property
    def _dense_qp(self) -> DenseQP | None:
        if sparse.issparse(self.slopes):
            return None
        return Matrices(self.slopes, self.offsets).of(self.layout, self.stiffness)

    def _advice(self, backend: str) -> dict[str, Any]:
        if backend == "CLARABEL":  # its other factorisation is far slower on dense cones
            return {"direct_solve_method": "qdldl"} if self.slopes.shape[1] < 300 else {}
        functions = {atom.function for atom in self.layout.objective.atoms}
        if backend == "SCS" and proximal_term in functions and not sparse.issparse(self.slopes):
            return {"normalize": False}  # the step is whitened already
        kinked = bool(functions & {cp.max, cp.abs, cp.maximum})
        if (
            backend == "OSQP"
            and proximal_term in functions
            and (kinked or functions == {proximal_term})
        ):
            # The step is scaled already, and near a solution an adaptive ρ runs away. Polishing
            # prints unless some row is active, as one of a kink always is.
            return {"adaptive_rho": False, "rho": 1.0, "polishing": kinked}
        return {}

    def declare(self) -> cp.Problem:
        objective, constraints = self.over(cp.Variable(self.slopes.shape[1], name="x"))
        return cp.Problem(cp.Minimize(objective), constraints)

    def over(
        self, x: cp.Expression, breaches: Any = None
    ) -> tuple[cp.Expression, list[cp.Constraint]]:
        """The objective and the constraints, for any affine expression as the step."""
        layout = self.layout
        objective = cp.sum(self._sum(layout.objective, x))
        if self.stiffness:
            objective += self.stiffness * cp.sum_squares(x)
        constraints = [self._rows(each, x) <= 0 for each in layout.inequalities]
        constraints += [self._sum(each, x) == 0 for each in layout.equalities]
        if layout.penalised:
            excess = cp.Variable(len(layout.penalised), name="excess")
            excess.value = breaches
            objective += self._sum(layout.prices, x) @ excess
            constraints += [self._rows(g, x) <= excess[j] for j, g in enumerate(layout.penalised)]
            constraints += [excess >= 0]
        return objective, constraints

    def _rows(self, part: Sum, x: cp.Expression) -> cp.Expression:
        if (rows := part.maximum_rows) is None:
            return self._sum(part, x)
        return self._sum(rows, x) + self._sum(replace(part, atoms=()), x)

    def _sum(self, part: Sum, x: cp.Expression) -> cp.Expression:
        terms: list[Any] = [self._atom(atom, part.count, x) for atom in part.atoms]
        if part.slopes is not None:
            terms.append(self.slopes[part.slopes : part.slopes + part.count] @ x)
        if part.offsets is not None:
            terms.append(self.offsets[part.offsets : part.offsets + part.count])
        total: Any = sum(terms[1:], terms[0]) if terms else np.zeros(part.count)
        return cp.Expression.cast_to_const(total)

    def _atom(self, atom: Atom, count: int, x: cp.Expression) -> cp.Expression:
        args = [_shaped(self._sum(part, x), shape) for part, shape in atom.args]
        values = atom.function(*args, *atom.settings)
        if not values.is_dcp():  # the atom is monotone only for its true argument's sign
            values = atom.function(*map(_clipped, args), *atom.settings)
        values = _shaped(values, (values.size,))
        mix = atom.seed(count)
        if (
            count == values.size == len(mix)
            and ((mix.rows == mix.entries) & (mix.weights == 1)).all()
        ):
            return values
        return mix.matrix(values.size) @ values


def _shaped(expression: Any, shape: tuple[int, ...]) -> Any:
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="C")


def _clipped(arg: cp.Expression) -> cp.Expression:
    return arg if arg.is_affine() else cp.pos(arg) if arg.is_convex() else -cp.pos(-arg)
