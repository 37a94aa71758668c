"""What a solver is, and how its claims are checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._modeling.checks import check_integer, check_number
from .._modeling.deadline import Deadline, OutOfTime
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, own

#: The primal residual, dual residual and gap of an ``OPTIMAL`` answer, at any tolerance.
STANDARD = 1e-6
# Back ends measure residuals after their own scaling, so ours may be somewhat larger.
_SLACK = 100
# Thirty dense factorisations of order n take at most about n³ / this many seconds.
_PACE = 1e8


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

    #: It must not run past this. A run sets it on its own copy.
    deadline = Deadline()

    def limits(self) -> dict:
        return {"tol": self.tol, "max_iter": self.max_iter, "time_limit": self.time_limit}

    def in_time(self, order: float, work: Callable[[Deadline], Solution]) -> Solution:
        """Do the ``work`` by the clock that it is given. Long work runs where it can be ended."""
        seconds = [each for each in (self.time_limit, self.deadline.left) if each]
        clock = Deadline(min(seconds, default=None))
        try:
            return clock.enforce(lambda: work(clock)) if is_long(order, clock) else work(clock)
        except OutOfTime:
            status, words = Status.TIME_LIMIT, "stopped at the time limit"
        except ChildProcessError as error:
            status, words = Status.FAILED, str(error)
        return Solution({}, status, solver=self.name, raw_status=words, solve_time=clock.elapsed)


def is_long(order: float, clock: Deadline) -> bool:
    """Whether a problem with so many variables and rows could run a second past the clock."""
    return clock.left is not None and order**3 > _PACE * (clock.left + 1)


def judge(
    solution: Solution, subproblem: Subproblem, tol: float, bound: float = np.nan
) -> Solution:
    """Set the status from the recomputed residuals and gap, not from the claim.

    ``bound`` is the dual objective, if it is known. A subproblem's own proof comes first.
    """
    pointless = solution.status in (Status.INFEASIBLE, Status.UNBOUNDED)
    if pointless or not solution.values or not np.isfinite(solution.objective):
        status = Status.FAILED if solution.status.ok else solution.status
        return replace(solution, values={}, status=status, objective=np.nan, violation=np.nan)
    gap, residual = abs(solution.objective - bound), solution.dual_residual
    proved = subproblem.gap(solution.values) if own(subproblem, "gap") else np.inf
    if not np.isfinite(proved) and own(subproblem, "_bound"):
        proved = solution.objective - subproblem._bound(solution.duals)
    if np.isfinite(proved):
        gap, residual = abs(proved), 0.0
    gap /= max(1.0, abs(solution.objective))
    status, allowed = solution.status, _SLACK * max(tol, Solver.tol)
    if np.max([solution.violation, residual, gap]) <= STANDARD:
        status = Status.OPTIMAL
    elif status.ok:
        fails = solution.violation > allowed or np.fmax(residual, gap) > _SLACK * allowed
        status = Status.INACCURATE if fails else Status.CONVERGED
    return replace(solution, status=status, dual_residual=residual, gap=gap)
