"""Certificates from declared relaxations. A bound is always recomputed from the duals.

``require`` refuses before the search what would be refused after it. ``bound`` gives a lower
bound on the objective, which is 0 if the solver gave no duals.
"""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import Array
from ..._modeling.limits import limits
from ..._modeling.linalg import row_squares
from ..._modeling.subproblem import Subproblem
from ..._solvers.base import BuiltinSolver
from ..._solvers.log import SolveLog
from ..data.geometry import Cloud, Flat
from ..data.margin import into_simplex
from ..data.task import Task
from .moments import SlabMoments, moment_relaxation


@dataclass(frozen=True, eq=False, repr=False)
class SandwichSDP(Subproblem):
    """The semidefinite relaxation: the projector I − WWᵀ becomes any 0 ⪯ Q ⪯ I of trace D − k.

    With ``lifted``, each row of ``points`` ends in a 1, which frees the centre. The duals of
    the first constraint are the weights α that certify the lower bound.
    """

    points: Array
    caps: Array
    rank: int
    lifted: bool = True

    latex = (
        r"\min_{M\succeq0,\,t,\,\xi\ge0}\ t + \text{caps}^\top\xi \quad\text{s.t.}\quad"
        r"\tilde x_i^\top M\tilde x_i \le t + \xi_i,\ Q = M_{1:D,1:D} \preceq I,\ "
        r"\operatorname{tr} Q = D - k"
    )

    def __post_init__(self) -> None:
        last = self.points[:, -1]
        if self.lifted and (np.ptp(last) > 0 or not last.any()):
            raise ValueError(
                "With lifted=True each row of points must end in a 1, which frees the centre. "
                "Pass np.c_[X, np.ones(len(X))], or lifted=False for a subspace through 0."
            )

    def declare(self) -> cp.Problem:
        order = self.points.shape[1]
        size = order - self.lifted
        moment = cp.Variable((order, order), symmetric=True, name="moment")
        t, excess = cp.Variable(name="t"), cp.Variable(self.caps.shape, name="excess")
        errors = cp.sum(cp.multiply(self.points @ moment, self.points), axis=1)
        projector = moment[:size, :size]
        constraints = [
            errors <= t + excess,
            excess >= 0,
            moment >> 0,
            projector << np.eye(size),
            cp.trace(projector) == size - self.rank,
        ]
        return cp.Problem(cp.Minimize(t + self.caps @ excess), constraints)


class Semidefinite:
    """The duals of ``SandwichSDP`` are the best weights α."""

    def require(self, task: Task, log: SolveLog) -> None:
        n, size = task.data.shape
        far = min(n, 1500 + 3 * task.margin.nu * n)  # about the working set
        advice = "Use certificate='ascent'"
        limits.require("subproblem_entries", far * size**2, "The SDP relaxation", advice)
        log.require(SandwichSDP(np.ones((1, size + 1)), np.ones(1), task.rank))

    def bound(self, cloud: Cloud, flat: Flat, log: SolveLog) -> float:
        errors, size = cloud.errors(flat), cloud.points.shape[1]
        rows = np.sort(np.argsort(-errors)[: limits.subproblem_entries // size**2])
        cloud, errors = cloud.subset(rows), errors[rows]  # any subset gives a bound
        points, caps = cloud.points - flat.center, cloud.margin.caps(errors)
        points /= np.sqrt(max(cloud.margin.value(errors), 1e-4 * row_squares(points).max(), 1e-300))
        if cloud.free_center:
            points = np.column_stack([points, np.ones(len(points))])
        sdp = SandwichSDP(points, caps, cloud.rank, cloud.free_center)
        duals = _duals(sdp, log.solver, log)
        return cloud.least_mean(into_simplex(duals[0], caps)) if duals else 0.0


class Moments:
    def require(self, task: Task, log: SolveLog) -> None:
        size = len(task.origin)
        if task.margin.nu or task.margin.trim:
            raise ValueError("certificate='moments' needs nu=0 and trim=0. Use 'sdp' or 'ascent'.")
        what = "The data's dimension, for certificate='moments',"
        limits.require("moment_features", size, what, "Use certificate='sdp'")
        log.require(SlabMoments(np.ones((1, size + 1)), np.eye(size + 1)))

    def bound(self, cloud: Cloud, flat: Flat, log: SolveLog) -> float:
        relaxation, solver = moment_relaxation(cloud, flat), log.solver
        if isinstance(solver, BuiltinSolver):  # inexact duals cost a little of the bound, no more
            (n, m), slab = relaxation.points.shape, relaxation.normals == 1
            steps = int(np.clip(2.5e9 / (n * m**4), 500, 3000)) if slab else 3000
            tol = max(solver.tol, 1e-5 if m > 6 else 0)
            solver = replace(solver, tol=tol, max_iter=solver.max_iter or steps)
        duals = _duals(relaxation, solver, log)
        scale = relaxation.normals * cloud.objective(flat)
        return scale / relaxation.ceiling(duals) if duals else 0.0


Relaxation = Semidefinite | Moments
RELAXATIONS = {"ascent": None, "sdp": Semidefinite(), "moments": Moments()}


def _duals(relaxation: Any, solver: Any, log: SolveLog) -> Any:
    solution = log.solve(relaxation, solver)
    log.deadline.missed |= log.deadline.left is not None and solution.status == "TIME_LIMIT"
    known = all(each is not None and np.isfinite(each).all() for each in solution.duals)
    return solution.duals if known else None
