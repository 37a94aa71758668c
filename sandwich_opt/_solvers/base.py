"""What a solver is, and how its claims are checked."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from .._modeling.checks import UnsupportedError, check_integer, check_number
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, own

# Back ends measure residuals after their own scaling, so ours may be somewhat larger.
_SLACK = 100


@dataclass(kw_only=True)
class Solver(ABC):
    """Base of every solver. Subclass it and write ``solve``.

    ``tol``, ``max_iter`` and ``time_limit`` (seconds) apply to one subproblem. None leaves a
    limit to the back end.
    """

    tol: float = 1e-7
    max_iter: int | None = None
    time_limit: float | None = None

    def __post_init__(self) -> None:
        check_number("tol", self.tol, positive=True)
        if self.max_iter is not None:
            check_integer("max_iter", self.max_iter, 1)
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, positive=True)

    @property
    def name(self) -> str:
        """The name shown in results and tables."""
        return type(self).__name__

    def refusal(self, subproblem: Subproblem) -> str | None:
        """Why this solver cannot take the subproblem, or None if it can."""
        return None

    @abstractmethod
    def solve(self, subproblem: Subproblem) -> Solution:
        """Return the value of every declared variable."""


class BuiltinSolver(Solver):
    """A solver that refuses and judges by itself, and need not be checked a second time."""

    def require(self, subproblem: Subproblem) -> None:
        if reason := self.refusal(subproblem):
            raise UnsupportedError(reason)

    def limits(self) -> dict:
        return {"tol": self.tol, "max_iter": self.max_iter, "time_limit": self.time_limit}


def judge(solution: Solution, subproblem: Subproblem, tol: float) -> Solution:
    """Set the status from the recomputed objective, violation and gap, not from the claim."""
    pointless = solution.status in (Status.INFEASIBLE, Status.UNBOUNDED)
    if pointless or not solution.values or not np.isfinite(solution.objective):
        status = Status.FAILED if solution.status.ok else solution.status
        return replace(solution, values={}, status=status, objective=np.nan, violation=np.nan)
    if not solution.status.ok:
        return solution
    gap = subproblem.gap(solution.values) if own(subproblem, "gap") else np.inf
    allowed = _SLACK * tol * max(1.0, abs(solution.objective))
    if solution.violation > _SLACK * tol or _SLACK * allowed < gap < np.inf:
        return replace(solution, status=Status.INACCURATE)
    return replace(solution, status=Status.OPTIMAL if gap <= allowed else Status.CONVERGED)


def checked_solve(solver: Solver, subproblem: Subproblem) -> Solution:
    """Solve, and recompute whatever a user's solver claims."""
    if isinstance(solver, BuiltinSolver):
        return solver.solve(subproblem)
    if reason := solver.refusal(subproblem):
        raise UnsupportedError(f"{solver.name} cannot take {type(subproblem).__name__}: {reason}")
    start = perf_counter()
    claim = solver.solve(subproblem)
    elapsed = perf_counter() - start
    if not isinstance(claim, Solution):
        raise TypeError(f"{solver.name}.solve must return a Solution, got {type(claim).__name__}.")
    values = {name: np.asarray(value, dtype=float) for name, value in claim.values.items()}
    objective, violation = subproblem.evaluate(values) if values else (np.nan, np.nan)
    solution = replace(
        claim,
        values=values,
        status=Status(claim.status.upper()),
        objective=objective,
        violation=violation,
        solver=solver.name,
        raw_status=claim.raw_status or str(claim.status),
        solve_time=max(elapsed - claim.compile_time, 0.0),
    )
    return judge(solution, subproblem, solver.tol)
