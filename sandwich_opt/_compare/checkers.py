"""Checks for a user's loss, regulariser and solver. Each raises ValueError with the cause."""

from typing import Any

import numpy as np

from .._modeling.losses import as_loss
from .._modeling.terms import Penalty, are_convex, check_terms, name_of
from .._solvers.base import Solver
from .._solvers.choice import as_solver, solve
from .recording import specimens


def check_loss(loss: Any) -> None:
    """IRLS needs ρ to be finite, non-decreasing and concave in the cost, with weight ρ′."""
    loss, costs = as_loss(loss).fixed(np.ones(1)), np.append(0, np.geomspace(1e-3, 1e3, 601))
    costs, name = costs * loss.scale, f"The loss {name_of(loss.shape)!r}"
    slopes, weights = np.diff(loss(costs)) / np.diff(costs), loss.weight(costs)
    slack = 1e-4 * np.abs(slopes).max()
    is_above, is_below = slopes > weights[:-1] + slack, slopes < weights[1:] - slack
    faults = {
        "decreases": slopes < -slack,
        "is not concave": np.diff(slopes) > slack,
        "has a weight that is not its derivative": is_above | is_below,
    }
    for fault, where in faults.items():
        if where.any():
            raise ValueError(
                f"{name} {fault} near {costs[where.argmax()] / loss.scale:.3g} of its scale."
            )
    if not slack:
        raise ValueError(f"{name} is constant, so every weight is 0.")


def check_regularizer(regularizer: Any, shape: tuple[int, int] = (6, 3)) -> None:
    """It must be a convex scalar by CVXPY's rules, and finite at matrices of either sign."""
    term = Penalty(regularizer, 1.0)
    if not are_convex(check_terms([term], shape), shape):
        raise ValueError(f"{term!r} is not convex by CVXPY's rules, so it has no fast route.")
    for matrix in np.random.default_rng(0).standard_normal((8, *shape)):
        with np.errstate(all="ignore"):
            if not np.isfinite(term.value(matrix)):
                raise ValueError(
                    f"{term!r} is not finite everywhere. Put its domain in a Constraint."
                )


def check_solver(solver: str | Solver, tol: float = 1e-3) -> list[str]:
    """Try each kind of subproblem against Clarabel. Return the kinds that it takes."""
    solver, taken = as_solver(solver), []
    for kind, subproblem in specimens().items():
        if solver.refusal(subproblem) is None:
            found, best = solve(subproblem, solver), solve(subproblem, "CLARABEL").objective
            is_near = abs(found.objective - best) <= tol * max(1, abs(best))
            if not (found.violation <= tol and is_near):
                raise ValueError(
                    f"{solver.name} claims {found.raw_status} on {kind}, but its point has "
                    f"objective {found.objective:.6g} (the optimum is {best:.6g}) and violation "
                    f"{found.violation:.2g}."
                )
            taken.append(kind)
    if not taken:
        raise ValueError(f"{solver.name} refuses every built-in kind of subproblem.")
    return taken
