"""One run of a study, measured. This is what a worker process executes."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone

from .._modeling.checks import TooLargeError, UnsupportedError
from .._modeling.result import Status
from .._modeling.subproblem import Subproblem
from .._modeling.terms import check_terms, worst_violation
from .._solvers.base import Solver
from .._solvers.choice import as_solver, solve
from .recording import solver_parameter

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Run:
    """``work`` is a subproblem, or (estimator, X, y). ``names`` are the row's first columns."""

    names: Row
    key: str
    work: Any
    solver: str | Solver
    tol: float | None

    def measure(self) -> Row:
        try:
            solver = as_solver(self.solver, self.tol or Solver.tol)
        except ValueError as error:
            return {"status": Status.UNSUPPORTED, "reason": str(error)}
        try:
            with warnings.catch_warnings(action="ignore"):
                if isinstance(self.work, Subproblem):
                    return _replay(self.work, solver)
                return _fit(solver if self.tol else self.solver, *self.work)
        except (UnsupportedError, TooLargeError) as error:
            return {"status": Status.UNSUPPORTED, "reason": str(error)}
        except Exception as error:
            return {"status": Status.FAILED, "reason": f"{type(error).__name__}: {error}"}


def _timed(work: Any) -> tuple[Any, Row]:
    """The outcome, its seconds, and how far the process's memory rose (on Linux)."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = _peak_megabytes(), perf_counter()
    outcome = work()
    return outcome, {"total_time": perf_counter() - start, "peak_mb": _peak_megabytes() - before}


def _peak_megabytes() -> float:
    try:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return np.nan


def _columns(outcome: Any) -> Row:
    names = ("status", "objective", "iterations", "compile_time", "solve_time")
    return {name: getattr(outcome, name) for name in names}


def _replay(subproblem: Subproblem, solver: Solver) -> Row:
    solution, cold = _timed(lambda: solve(subproblem, solver))
    warm = _timed(lambda: solve(subproblem, solver))[1] if solution.status.ok else {}
    reason = "" if solution.status.ok else f"the solver said {solution.raw_status!r}"
    extra = {"violation": solution.violation, "reason": reason, "warm_time": warm.get("total_time")}
    return _columns(solution) | cold | extra


def _fit(solver: str | Solver, estimator: Any, X: Any, y: Any) -> Row:
    prefix = solver_parameter(estimator).removesuffix("solver")
    estimator = clone(estimator).set_params(**{f"{prefix}solver": solver})
    _, cold = _timed(lambda: estimator.fit(X, y))
    model = estimator.get_params()[prefix[:-2]] if prefix else estimator
    result, terms = model.result_, check_terms(model.terms)
    extra = {
        "violation": worst_violation(terms, model.components_.T) if terms else 0.0,
        "reason": "; ".join(result.notes),
        "history": [(record.time, record.objective) for record in result.history],
    }
    if result.status.ok:
        model.set_params(warm_start=True)
        extra["warm_time"] = _timed(lambda: estimator.fit(X, y))[1]["total_time"]
    return _columns(result) | cold | extra
