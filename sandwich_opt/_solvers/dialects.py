"""Each back end's own names for its limits, and its own codes for how it stopped."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.result import Status

SOLVED, NO_POINT, NO_BOUND = Status.CONVERGED, Status.INFEASIBLE, Status.UNBOUNDED
#: Stands for the codes that do not say which limit came, if any. The solver's counts then do.
CUT_SHORT = Status.STALLED
#: Stands for a cap on iterations, which is ours for lack of time if it is below the user's.
CAPPED = Status.INACCURATE


@dataclass(frozen=True)
class Dialect:
    """``words`` are the options for tol, max_iter and time_limit, and ``defaults`` our own.

    ``outcome`` takes a code, its text and the iterations from the solver's raw answer. A code
    that is not in ``statuses`` is a failure. ``rays`` takes from it the multipliers that would
    show the problem infeasible, and the direction that would show it unbounded.
    """

    words: tuple[str, str, str] = ("", "", "")
    defaults: dict[str, Any] = field(default_factory=dict)
    outcome: Callable[[Any], tuple[Any, str, int]] = lambda raw: (raw.status, raw.status, 0)
    statuses: dict[Any, Status] = field(default_factory=dict)
    catches_ctrl_c: bool = False
    rays: Callable[[Any], tuple[Any, Any]] = lambda raw: (None, None)

    def status(self, raw: Any, options: dict[str, Any], elapsed: float = 0) -> tuple[Status, str]:
        code, words, iterations = self.outcome(raw)
        status = self.statuses.get(code, Status.FAILED)
        cap, seconds = (options.get(word, np.inf) for word in self.words[1:])
        if status in (CUT_SHORT, CAPPED) and iterations >= cap:
            return Status.MAX_ITER, words
        if status is CUT_SHORT:  # short of both limits, it went as far as it can: residuals judge
            return Status.TIME_LIMIT if elapsed >= (seconds or np.inf) else SOLVED, words
        return Status.TIME_LIMIT if status is CAPPED else status, words


DIALECTS = {
    "SCS": Dialect(
        ("eps_abs eps_rel", "max_iters", "time_limit_secs"),
        {"max_iters": 20_000},
        lambda raw: (raw["info"]["status_val"], raw["info"]["status"], raw["info"]["iter"]),
        {1: SOLVED, -2: NO_POINT, -1: NO_BOUND, -5: Status.INTERRUPTED}
        | dict.fromkeys([2, -6, -7], CUT_SHORT),
        catches_ctrl_c=True,
        rays=lambda raw: (raw["y"], raw["x"]),
    ),
    "OSQP": Dialect(
        ("eps_abs eps_rel", "max_iter", "time_limit"),
        {"max_iter": 10_000, "polishing": False},  # polishing prints, whatever `verbose` says
        lambda raw: (raw.info.status_val, raw.info.status, raw.info.iter),
        {1: SOLVED, 3: NO_POINT, 5: NO_BOUND, 7: Status.MAX_ITER, 8: Status.TIME_LIMIT}
        | {10: Status.INTERRUPTED}
        | dict.fromkeys([2, 4, 6], CUT_SHORT),
        catches_ctrl_c=True,
        rays=lambda raw: (raw.prim_inf_cert, raw.dual_inf_cert),
    ),
    "CLARABEL": Dialect(
        ("tol_feas tol_gap_abs tol_gap_rel", "max_iter", "time_limit"),
        {"max_iter": 200, "accept_unknown": True},
        lambda raw: (str(raw.status), str(raw.status), raw.iterations),
        {"Solved": SOLVED, "PrimalInfeasible": NO_POINT, "DualInfeasible": NO_BOUND}
        | {"MaxIterations": Status.MAX_ITER, "MaxTime": Status.TIME_LIMIT}
        | dict.fromkeys(["AlmostSolved", "InsufficientProgress"], CUT_SHORT)
        | dict.fromkeys(["AlmostPrimalInfeasible", "AlmostDualInfeasible"], CUT_SHORT),
        rays=lambda raw: (raw.z, raw.x),
    ),
    "PIQP": Dialect(
        ("eps_abs eps_rel eps_duality_gap_abs eps_duality_gap_rel", "max_iter", ""),
        {"max_iter": 250},
        lambda raw: (raw.info.status.name, raw.info.status.name, raw.info.iter),
        {"PIQP_SOLVED": SOLVED, "PIQP_MAX_ITER_REACHED": CAPPED}
        | {"PIQP_PRIMAL_INFEASIBLE": NO_POINT, "PIQP_DUAL_INFEASIBLE": NO_BOUND},
        rays=lambda raw: (np.append(raw.y, raw.z_u), raw.x),
    ),
    "HIGHS": Dialect(
        (
            "primal_feasibility_tolerance dual_feasibility_tolerance",
            "qp_iteration_limit simplex_iteration_limit ipm_iteration_limit",
            "time_limit",
        ),
        {"qp_iteration_limit": 100_000, "simplex_iteration_limit": 200_000},  # both can cycle
        lambda raw: (raw["model_status"], raw["model_status"], 0),
        {"kOptimal": SOLVED, "kInfeasible": NO_POINT, "kUnbounded": NO_BOUND}
        | {"kIterationLimit": Status.MAX_ITER, "kTimeLimit": Status.TIME_LIMIT},
        rays=lambda raw: (-np.array(raw["dual_ray"][2]) if "dual_ray" in raw else None, None),
    ),
}
#: Any other solver is read through CVXPY's statuses.
OTHER = Dialect(
    statuses={cp.OPTIMAL: SOLVED, cp.INFEASIBLE: NO_POINT, cp.UNBOUNDED: NO_BOUND}
    | {cp.OPTIMAL_INACCURATE: CUT_SHORT, cp.USER_LIMIT: Status.MAX_ITER}
)
