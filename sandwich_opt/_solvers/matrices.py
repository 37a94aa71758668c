"""The one caller of PIQP, and a solver for the subproblems that compile their own matrices."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
import piqp
from scipy import sparse

from .._modeling.deadline import Deadline
from .._modeling.linalg import dense
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, own
from .base import BuiltinSolver, is_long, judge
from .dialects import DIALECTS


def call_piqp(arrays: dict[str, Any], options: dict[str, Any], clock: Deadline) -> Any:
    """PIQP's result for min ½xᵀPx + cᵀx s.t. Ax = b, h_l ≤ Gx ≤ h_u and x_l ≤ x ≤ x_u.

    It has no clock, so on a long problem one iteration is timed, and the rest are capped.
    """
    options = dict(options)
    backend = options.pop("backend", "sparse" if sparse.issparse(arrays["P"]) else "dense")
    solver = {"sparse": piqp.SparseSolver, "dense": piqp.DenseSolver}[backend]()
    for name, value in options.items():
        setattr(solver.settings, name, value)
    in_columns = sparse.csc_matrix if backend == "sparse" else _dense_columns
    matrices = {name: in_columns(arrays[name]) for name in "PAG" if name in arrays}
    solver.setup(**arrays | matrices)
    order = len(arrays["c"]) + sum(matrices[name].shape[0] for name in "AG" if name in matrices)
    if clock.left and (is_long(order, clock) or not clock.before()):
        cap, began = solver.settings.max_iter, perf_counter()
        solver.settings.max_iter = 1
        solver.solve()  # which takes two factorisations
        solver.settings.max_iter = min(int(2 * clock.left / (perf_counter() - began)) - 1, cap)
        if solver.settings.max_iter <= 1:
            return solver.result
    solver.solve()
    return solver.result


def _dense_columns(matrix: Any) -> Any:
    return np.asfortranarray(dense(matrix))


def solve_piqp(arrays: dict[str, Any], tol: float, cap: int, clock: Deadline) -> tuple[Any, Status]:
    """The same in our words, with the status that PIQP claims."""
    dialect = DIALECTS["PIQP"]
    options = dict.fromkeys(dialect.words[0].split(), tol) | {"max_iter": cap}
    found = call_piqp(arrays, options, clock)
    return found, dialect.status(found, options)[0]


@dataclass
class Matrices(BuiltinSolver):
    """What ``"auto"`` tries first on a derived step."""

    @property
    def name(self) -> str:
        return "PIQP"

    def refusal(self, subproblem: Subproblem) -> str | None:
        return None if own(subproblem, "_matrices") else "it is no QP in matrices."

    def solve(self, subproblem: Subproblem) -> Solution:
        order = sum(own(subproblem, "_matrices").rows.shape)
        return self.in_time(order, lambda clock: self._solve(subproblem, clock))

    def _solve(self, subproblem: Subproblem, clock: Deadline) -> Solution:
        qp = own(subproblem, "_matrices")
        P, c = qp.quadratic, qp.linear
        A, b, count = qp.rows, -qp.offsets, qp.equalities
        arrays = {"P": sparse.csc_matrix(P) if sparse.issparse(A) else _dense_columns(P), "c": c}
        arrays |= {"A": A[:count], "b": b[:count], "G": A[count:], "h_u": b[count:]}
        cap = self.max_iter or 60  # it needs a third of that, unless the rows are inconsistent
        found, status = solve_piqp(arrays, self.tol, cap, clock)
        claim = Solution({}, status, solver=self.name, raw_status=found.info.status.name)
        claim = replace(claim, iterations=found.info.iter, solve_time=clock.elapsed)
        if status in (Status.FAILED, Status.INFEASIBLE, Status.UNBOUNDED):
            return claim
        x, y = np.array(found.x), np.concatenate([found.y, np.maximum(found.z_u, 0)])
        terms, excess = np.array([P @ x, c, y @ A]), A @ x - b
        excess[:count] = np.abs(excess[:count])
        solution = replace(
            claim,
            values={"x": x},
            objective=float(x @ terms[0] / 2 + c @ x),
            violation=float((excess / np.maximum(1, np.abs(b))).max(initial=0)),
            duals=tuple(part for part in (y[:count], y[count:]) if len(part)),
            dual_residual=float(np.abs(terms.sum(axis=0)).max() / max(1, np.abs(terms).max())),
        )
        return judge(solution, subproblem, self.tol, -x @ terms[0] / 2 - b @ y)
