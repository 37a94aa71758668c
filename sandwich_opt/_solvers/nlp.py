"""CVXPY's own route for non-convex formulas, ``nlp=True``, as a peer of the derived steps."""

import warnings
from time import perf_counter
from typing import Any

import cvxpy as cp

from .._modeling.checks import UnsupportedError
from .._modeling.result import Solution, Status

_INSTALL = 'pip install "sandwich-opt[nlp]"'
_STATUSES = {
    cp.OPTIMAL: Status.CONVERGED,
    cp.OPTIMAL_INACCURATE: Status.INACCURATE,
    cp.USER_LIMIT: Status.MAX_ITER,
    cp.INFEASIBLE: Status.INFEASIBLE,
    cp.UNBOUNDED: Status.UNBOUNDED,
}


def solve_nlp(problem: cp.Problem, tol: float, seconds: float) -> Solution:
    """From the variables' values, by Uno's interior-point method. Any answer is left in them."""
    if "UNO" not in cp.installed_solvers():
        raise UnsupportedError(f'The solver "nlp" needs Uno: {_INSTALL}.')
    if not problem.is_dnlp():
        raise UnsupportedError("nlp cannot take the formula: it breaks CVXPY's DNLP rules.")
    options: dict[str, Any] = {"primal_tolerance": tol, "dual_tolerance": tol, "logger": "SILENT"}
    start = perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            problem.solve(nlp=True, solver="UNO", preset="ipopt", time_limit=seconds, **options)
    except (NotImplementedError, AttributeError, ValueError) as error:  # from its derivatives
        raise UnsupportedError(f"nlp cannot take the formula: {error}") from None
    except TypeError as error:  # each CVXPY calls one version of Uno's constructor
        raise UnsupportedError(f"This CVXPY and this Uno may not match: {_INSTALL}.") from error
    except cp.SolverError as error:
        return Solution({}, Status.FAILED, solver="nlp", raw_status=str(error))
    elapsed = perf_counter() - start
    status = _STATUSES.get(problem.status, Status.FAILED)
    if elapsed >= seconds and not status.ok:
        status = Status.TIME_LIMIT
    return Solution({}, status, solver="nlp", raw_status=problem.status, solve_time=elapsed)
