"""PIQP on the matrices that a small subproblem has compiled for itself."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import piqp

from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, own
from .base import BuiltinSolver, judge


@dataclass
class Dense(BuiltinSolver):
    """What ``"auto"`` tries first on a derived step. PIQP has no clock, so it takes no limits."""

    def refusal(self, subproblem: Subproblem) -> str | None:
        unlimited = self.time_limit is None and self.max_iter is None
        return None if unlimited and own(subproblem, "_dense_qp") else "it has no dense form."

    def solve(self, subproblem: Subproblem) -> Solution:
        start, qp = perf_counter(), own(subproblem, "_dense_qp")
        blocks = [*qp.declared, *((rows, False) for rows in qp.epigraphs)]
        rows = np.vstack([np.zeros((0, len(qp.linear))), *(each for each, _ in blocks)])
        counts = [len(each) for each, _ in blocks]
        equal = np.repeat([is_equal for _, is_equal in blocks], counts).astype(bool)
        A, b, square = rows[:, :-1], -rows[:, -1], qp.root.T @ qp.root
        P, c = 2 * square[:-1, :-1], qp.linear[:-1] + 2 * square[-1, :-1]
        solver: Any = piqp.DenseSolver()
        solver.settings.eps_abs = solver.settings.eps_rel = self.tol
        solver.settings.eps_duality_gap_abs = solver.settings.eps_duality_gap_rel = self.tol
        P, E, G = map(np.asfortranarray, (P, A[equal], A[~equal]))
        solver.setup(P, c, E, b[equal], G, h_u=b[~equal])
        compiled, code = perf_counter(), solver.solve()
        account: dict[str, Any] = {
            "solver": "PIQP",
            "raw_status": code.name,
            "iterations": solver.result.info.iter,
            "compile_time": compiled - start,
            "solve_time": perf_counter() - compiled,
        }
        if code != piqp.PIQP_SOLVED:
            return Solution({}, Status.FAILED, **account)
        x, y = np.array(solver.result.x), np.zeros(len(b))
        y[equal], y[~equal] = solver.result.y, np.maximum(solver.result.z_u, 0)
        constant, terms = qp.linear[-1] + square[-1, -1], np.array([P @ x, c, y @ A])
        excess = np.where(equal, np.abs(A @ x - b), A @ x - b)
        solution = Solution(
            dict(zip(qp.sizes, np.split(x, np.cumsum([*qp.sizes.values()])), strict=False)),
            Status.CONVERGED,
            float(x @ P @ x / 2 + c @ x + constant),
            float((excess / np.maximum(1, np.abs(b))).max(initial=0)),
            tuple(np.split(y, np.cumsum(counts))[: len(qp.declared)]) if counts else (),
            dual_residual=float(np.abs(terms.sum(axis=0)).max() / max(1, np.abs(terms).max())),
            **account,
        )
        return judge(solution, subproblem, self.tol, constant - x @ P @ x / 2 - b @ y)
