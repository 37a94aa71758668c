"""Solvers by name, and the ``"auto"`` solver."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from .._modeling.checks import UnsupportedError
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem
from .backend import Backend, quietly, structure
from .base import BuiltinSolver, Solver, judge
from .cones import cone_of, installed, psd_orders
from .dialects import DIALECTS
from .direct import Coordinate, Direct
from .matrices import Matrices

# Best first, as measured in docs/solvers.md.
_PREFERENCE = {
    "LP": ("CLARABEL", "HIGHS", "SCS"),
    "QP": ("PIQP", "CLARABEL", "SCS"),
    "MIP": ("HIGHS", "SCIPY"),
}
_CONIC = ("CLARABEL", "SCS")
# SCS goes first from this order: for one semidefinite cone, and for several.
_SCS_FROM = (60, 10)
# From half that order it gets a trial of so many iterations, which an easy problem does not need.
_TRIAL = 500
_TIGHT = 1e-9  # as for the steps of a Problem

Choice = tuple[str, int | None]  # a back end, and a cap on its iterations


@dataclass
class Auto(BuiltinSolver):
    """Choose by structure, cone and size; on a failure, move on and record it.

    A back end that has failed three times where another succeeded is tried last.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._backends: dict[Choice, Backend] = {}
        self._preferred: dict[Any, list[Choice]] = {}
        self._failures: Counter[str] = Counter()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_preferred": {}}  # a key may hold a whole subproblem

    @property
    def name(self) -> str:
        return "auto"

    @cached_property
    def _own(self) -> tuple[BuiltinSolver, ...]:
        return Direct(**self.limits()), Matrices(**self.limits())

    def _candidates(self, subproblem: Subproblem) -> Iterator[BuiltinSolver]:
        for fast in self._own:
            if fast.refusal(subproblem) is None:
                yield fast
        key, _ = structure(subproblem)
        if key not in self._preferred:
            with quietly():
                self._preferred = {key: _preference(subproblem.declare())}
        for name, cap in sorted(self._preferred[key], key=lambda each: self._failures[each[0]] > 2):
            if name in installed():
                limits: dict[str, Any] = self.limits() | {"max_iter": self.max_iter or cap}
                yield self._backends.setdefault((name, cap), Backend(name, **limits))

    def refusal(self, subproblem: Subproblem) -> str | None:
        reasons = []
        for solver in self._candidates(subproblem):
            if (reason := solver.refusal(subproblem)) is None:
                return None
            reasons.append(reason)
        return reasons[0]

    def solve(self, subproblem: Subproblem, patient: bool = True) -> Solution:
        """Unless ``patient``, the first solver's word is taken."""
        tried: list[Solution] = []
        for solver in self._candidates(subproblem):
            solver.deadline = self.deadline
            try:
                tried.append(solver.solve(subproblem))
            except UnsupportedError:
                continue
            status = tried[-1].status
            at_users_cap = status is Status.MAX_ITER and self.max_iter is not None
            is_repeated = len(tried) > 1 and tried[-2].status is status
            is_trusted = is_repeated or isinstance(solver, Direct | Matrices)
            agreed = status is Status.INFEASIBLE and is_trusted
            is_settled = status.ok or agreed or tried[-1].certified
            if is_settled or at_users_cap or status is Status.TIME_LIMIT or not patient:
                break
        if not tried:
            raise UnsupportedError(self.refusal(subproblem))
        if len(tried) == 1:
            return tried[0]
        best = min(tried, key=_shortfall)
        self._failures.update(s.solver for s in tried if best.status.ok and s is not best)
        return replace(
            best,
            compile_time=sum(each.compile_time for each in tried),
            solve_time=sum(each.solve_time for each in tried),
            fallbacks=tuple(f"{s.solver} ended {s.status}" for s in tried if s is not best),
        )


def _shortfall(solution: Solution) -> tuple[bool, float, bool]:
    violation = solution.violation if solution.values else np.inf
    is_settled = solution.status.ok or solution.certified
    return not is_settled, violation, solution.status is Status.FAILED


def _preference(problem: Any) -> list[Choice]:
    cone = cone_of(problem) if problem.is_dcp() else ""
    orders = psd_orders(problem) if cone == "PSD" else []
    is_large = max(orders, default=0) >= _SCS_FROM[len(orders) > 1]
    names = _CONIC[::-1] if is_large else _PREFERENCE.get(cone, _CONIC)
    choices: list[Choice] = [(name, None) for name in names]
    is_middling = not is_large and 2 * max(orders, default=0) >= _SCS_FROM[0]
    return [("SCS", _TRIAL), *choices] if is_middling else choices


OWN_SOLVERS: dict[str, Any] = {"auto": Auto, "direct": Direct, "coordinate": Coordinate}


def get_solver(
    name: str,
    *,
    tol: float = 1e-7,
    max_iter: int | None = None,
    time_limit: float | None = None,
    options: dict[str, Any] | None = None,
) -> Solver:
    """A solver by name, in any letter case, with its limits for one subproblem.

    ``name`` is ``"auto"``, ``"direct"``, ``"coordinate"`` or any installed CVXPY solver.
    ``options`` go to a CVXPY solver unchanged.
    """
    limits: dict[str, Any] = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit}
    if isinstance(name, str) and name.upper() in installed():
        backend = Backend(name.upper(), dict(options or {}), **limits)
        backend.check_options()
        return backend
    if not isinstance(name, str) or name.lower() not in OWN_SOLVERS:
        raise ValueError(
            f"solver must be a Solver or one of {', '.join([*OWN_SOLVERS, *installed()])}; "
            f"got {name!r}, which is unknown or not installed."
        )
    if options:
        raise ValueError(f"options belong to a CVXPY solver; {name!r} takes none.")
    return OWN_SOLVERS[name.lower()](**limits)


def with_options(solver: str | Solver, options: dict[str, Any]) -> str | Solver:
    """The CVXPY solver with these keywords of its own."""
    if not options:
        return solver
    if str(solver).upper() in installed():
        solver = as_solver(solver, _TIGHT)
    if not isinstance(solver, Backend):
        raise TypeError(
            f"Unknown keyword {next(iter(options))!r}. Only a named CVXPY solver, such as 'SCS', "
            "takes keywords of its own."
        )
    solver = replace(solver, options=solver.options | options)
    solver.check_options()
    return solver


def as_solver(solver: str | Solver, tol: float = Solver.tol) -> Solver:
    """A solver with no memory of earlier work, so that fits are repeatable."""
    if isinstance(solver, BuiltinSolver):
        return replace(solver)
    if isinstance(solver, Solver):
        return solver
    has_tol = str(solver).upper() in DIALECTS or str(solver).lower() in OWN_SOLVERS
    return get_solver(solver, tol=tol if has_tol else Solver.tol)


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
        dual_residual=np.nan,
        solver=solver.name,
        raw_status=claim.raw_status or str(claim.status),
        solve_time=max(elapsed - claim.compile_time, 0.0),
    )
    solution = judge(solution, subproblem, solver.tol)
    if solution.status is not Status.CONVERGED:
        return solution
    # A descent ends when a step predicts no reduction, so that claim needs a proof.
    at_rest = subproblem.evaluate({name: 0 * value for name, value in values.items()})[0]
    reduces = abs(objective - at_rest) > 1e-4 * max(1, abs(at_rest))
    return solution if reduces else audited(solution, subproblem, solver.tol)


def audited(solution: Solution, subproblem: Subproblem, tol: float) -> Solution:
    """An answer that has no duals of its own, judged by those of ``"auto"``. Its point stays."""
    if not solution.values or np.isfinite(solution.gap + solution.dual_residual):
        return solution
    auditor = Auto()
    if auditor.refusal(subproblem):
        return solution
    best = auditor.solve(subproblem)
    if best.status is not Status.OPTIMAL:
        return solution
    solution = replace(solution, dual_residual=best.dual_residual)
    return judge(solution, subproblem, tol, best.objective)


def solve(subproblem: Subproblem, solver: str | Solver = "auto") -> Solution:
    """Solve one subproblem. The status, objective and violation are recomputed from it."""
    if not isinstance(subproblem, Subproblem):
        raise TypeError(f"subproblem must be a Subproblem, got {type(subproblem).__name__}.")
    return checked_solve(solver if isinstance(solver, Solver) else get_solver(solver), subproblem)
