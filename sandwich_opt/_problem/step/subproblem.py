"""A derived step, frozen into arrays: what solvers, ``record``, replay and export see."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.wraps import nonneg_wrap
from scipy import sparse
from scipy.optimize import nnls

from ..._modeling.checks import Array
from ..._modeling.forms import MatrixQP
from ..._modeling.linalg import dense
from ..._modeling.result import Solution
from ..._modeling.subproblem import Subproblem
from ..graph.smooth import Cone
from .model import applied

_ACTIVE = 1e-6  # the slack of a row of length 1 that an answer lies on


@dataclass(frozen=True)
class Layout:
    """What the rows are, after the objective: equalities, inequalities, and then for each of the
    ``atoms`` (its cone, its curvature, its argument's shape) its argument and its value.
    """

    equalities: int
    inequalities: int
    atoms: tuple[tuple[Cone, int, tuple[int, ...]], ...] = ()

    def __repr__(self) -> str:
        rows = f"{self.equalities} equalities, {self.inequalities} inequalities"
        return f"{rows}, {len(self.atoms)} atoms"


@dataclass(frozen=True, eq=False, repr=False)
class DerivedStep(Subproblem):
    """The convex step that ``Problem`` derives from a formula.

    Every affine piece is some rows of ``slopes`` times x, plus some of ``offsets``. x is the move,
    followed by a bound on each kept atom. ``curvature`` is B, or its diagonal if it is diagonal.
    """

    curvature: Any
    slopes: Any
    offsets: Array
    layout: Layout

    latex = (
        r"\min_x\ g^\top x + \tfrac12 x^\top Bx \quad\text{s.t.}\quad "
        r"Ex + e = 0,\ \ Ax + a \le 0,\ \ \varphi_k(U_kx + u_k) \le T_kx + t_k"
    )

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        is_dpp = self.curvature.ndim == 1 and not sparse.issparse(self.slopes)
        return ("curvature", "slopes", "offsets") if is_dpp else ()

    def declare(self) -> cp.Problem:
        x, layout, used = cp.Variable(self.slopes.shape[1], name="x"), self.layout, 0

        def rows(count: int) -> cp.Expression:
            nonlocal used
            part, used = slice(used, used + count), used + count
            return self.slopes[part] @ x + self.offsets[part]

        if self.curvature.ndim == 1:
            quadratic = nonneg_wrap(self.curvature) @ cp.square(x)
        else:
            quadratic = cp.quad_form(x, cp.psd_wrap(self.curvature))
        objective = cp.sum(rows(1)) + quadratic / 2
        constraints = [rows(layout.equalities) == 0] if layout.equalities else []
        constraints += [rows(layout.inequalities) <= 0] if layout.inequalities else []
        for index, (cone, curvature, shape) in enumerate(layout.atoms):
            u = cp.Variable(int(np.prod(shape)), name=f"u{index}")  # its dual is the multiplier
            value = applied(cone, cp.reshape(u, shape, order="C"))
            constraints += [rows(u.size) == u, curvature * (value - rows(shape[0])) <= 0]
        return cp.Problem(cp.Minimize(objective), constraints or [0 * x[0] <= 1])  # SCS needs a row

    @cached_property
    def _matrices(self) -> MatrixQP | None:
        if self.layout.atoms:
            return None
        quadratic, slopes = self.curvature, self.slopes
        if quadratic.ndim == 1:
            quadratic = (sparse.diags_array if sparse.issparse(slopes) else np.diag)(quadratic)
        linear = dense(slopes[:1])[0]
        return MatrixQP(quadratic, linear, slopes[1:], self.offsets[1:], self.layout.equalities)

    def multipliers(self, solution: Solution) -> Array | None:
        """One for each row but the objective, and zero for those that are slack.

        If the solver gave none, those of a QP are fitted to its answer by least squares.
        """
        values = (self.slopes @ solution["x"] + self.offsets)[1:]
        given = [np.ravel(each) for each in solution.duals if each is not None]
        y = np.concatenate([np.zeros(0), *given])[: len(values)]
        count, qp = self.layout.equalities, self._matrices
        if len(y) == len(values):
            rows = slice(count, count + self.layout.inequalities)
            y[rows] *= y[rows] > -values[rows]
            return y
        if qp is None:
            return None
        y = np.zeros(len(values))
        active = np.union1d(np.arange(count), np.flatnonzero(values > -_ACTIVE))
        if len(active):
            normals = dense(qp.rows[active])
            gradient = qp.quadratic @ solution["x"] + qp.linear
            parts = nnls(np.vstack([normals, -normals[:count]]).T, -gradient)[0]
            y[active] = parts[: len(active)]
            y[:count] -= parts[len(active) :]  # an equality's is the difference of two
        return y

    def _advice(self, backend: str) -> dict[str, Any]:
        if backend == "CLARABEL":  # its other factorisation is far slower on dense cones
            return {"direct_solve_method": "qdldl"} if self.slopes.shape[1] < 300 else {}
        return {}
