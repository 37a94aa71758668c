"""PIQP on the matrices that a subproblem has compiled for itself."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import piqp
from scipy import sparse

from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, own
from .base import BuiltinSolver, judge

_QUICK = 1000  # variables and rows of a QP that is solved before a deadline could matter
_STATUSES = {
    piqp.PIQP_SOLVED: Status.CONVERGED,
    piqp.PIQP_MAX_ITER_REACHED: Status.MAX_ITER,
    piqp.PIQP_PRIMAL_INFEASIBLE: Status.INFEASIBLE,
}


@dataclass
class Matrices(BuiltinSolver):
    """What ``"auto"`` tries first on a derived step. PIQP has no clock, so it takes no limits."""

    def refusal(self, subproblem: Subproblem) -> str | None:
        unlimited = self.time_limit is None and self.max_iter is None
        return None if unlimited and own(subproblem, "_matrices") else "it is no QP in matrices."

    def solve(self, subproblem: Subproblem) -> Solution:
        start, qp = perf_counter(), own(subproblem, "_matrices")
        P, c, A, b, count = qp.quadratic, qp.linear, qp.rows, -qp.offsets, qp.equalities
        is_sparse = sparse.issparse(A)
        solver: Any = piqp.SparseSolver() if is_sparse else piqp.DenseSolver()
        settings, in_columns = (
            solver.settings,
            sparse.csc_matrix if is_sparse else np.asfortranarray,
        )
        settings.eps_abs = settings.eps_rel = self.tol
        settings.eps_duality_gap_abs = settings.eps_duality_gap_rel = self.tol
        settings.max_iter = 60  # it needs a third of that, unless the rows are inconsistent
        E, G = in_columns(A[:count]), in_columns(A[count:])
        solver.setup(in_columns(P), c, E, b[:count], G, h_u=b[count:])
        compiled, is_capped = perf_counter(), False
        if self.deadline.left and len(c) + len(b) > _QUICK:  # time one iteration, and cap the rest
            cap, settings.max_iter = settings.max_iter, 1
            solver.solve()
            allowed = 2 * self.deadline.left / (perf_counter() - compiled) - 1
            settings.max_iter, is_capped = int(np.clip(allowed, 1, cap)), allowed < cap
        code = solver.solve() if settings.max_iter > 1 else piqp.PIQP_MAX_ITER_REACHED
        found, status = solver.result, _STATUSES.get(code, Status.FAILED)
        status = Status.TIME_LIMIT if is_capped and status is Status.MAX_ITER else status
        account: dict[str, Any] = {
            "solver": "PIQP",
            "raw_status": code.name,
            "iterations": found.info.iter,
            "compile_time": compiled - start,
            "solve_time": perf_counter() - compiled,
        }
        if status in (Status.FAILED, Status.INFEASIBLE):
            return Solution({}, status, **account)
        x, y = np.array(found.x), np.concatenate([found.y, np.maximum(found.z_u, 0)])
        terms, excess = np.array([P @ x, c, y @ A]), A @ x - b
        excess[:count] = np.abs(excess[:count])
        solution = Solution(
            {"x": x},
            status,
            float(x @ terms[0] / 2 + c @ x),
            float((excess / np.maximum(1, np.abs(b))).max(initial=0)),
            tuple(part for part in (y[:count], y[count:]) if len(part)),
            dual_residual=float(np.abs(terms.sum(axis=0)).max() / max(1, np.abs(terms).max())),
            **account,
        )
        return judge(solution, subproblem, self.tol, -x @ terms[0] / 2 - b @ y)
