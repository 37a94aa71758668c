"""LMNN's exact method: semidefinite programs on a growing working set of triplets."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from .._drivers.loop import Step, Steps
from .._modeling.checks import Array
from .._modeling.limits import limits
from .._modeling.result import Status
from .._modeling.terms import Constraint, Term, total_penalty, worst_violation
from .learner import Learner
from .subproblems import MetricSDP

_MAX_ROUNDS = 30


def on_metric(term: Term) -> Term:
    """A term on P as a term on M = PPᵀ. Only ‖P‖² = tr M is convex in both."""
    if isinstance(term, Constraint) or term.regularizer != "frobenius":
        raise ValueError(f"method='sdp' cannot take {term!r} on P. Put it on M, in metric_terms.")
    return replace(term, regularizer=cp.trace)


def sdp_steps(learner: Learner, matrix: Array, terms: tuple[Term, ...], form: Any) -> Steps:
    """Solve, add the impostors that have come near, and stop when that changes nothing."""
    form, points, ledger = form or MetricSDP, learner.task.data[:, 0], learner.stepper.ledger
    if not (isinstance(form, type) and issubclass(form, MetricSDP)):
        raise ValueError(f"subproblem must be a subclass of MetricSDP here, got {form!r}.")
    spread = points.std(axis=0)
    spread = np.where(spread > 1e-12 * spread.max(), spread, spread.max())
    state = learner.state(matrix, 0.0)
    for index in range(_MAX_ROUNDS):
        goal, (i, j) = state.objective, state.objective.hinges.pairs.T
        limits.require(
            "subproblem_entries", len(i) * len(spread) ** 2, "The SDP", "Use method='qp'"
        )
        sdp = form(
            (points[i] - points[j]) / spread,
            state.weights @ goal.hinges.pull,
            goal.hinges.push,
            goal.hinges.margins,
            goal.push * state.weights,
            1 / np.outer(spread, spread),
            terms,
        )
        if not index:
            ledger.require(sdp)
            metric = matrix @ matrix.T
            feasible = worst_violation(terms, metric) <= 1e-6
            yield Step(
                state, state.value + total_penalty(terms, metric) if feasible else np.inf, "start"
            )
        solution = ledger.solve(sdp)
        if not solution.values:
            if solution.status is Status.INFEASIBLE or not (index or feasible):
                raise ValueError(f"No M was found that satisfies {list(terms)}: {solution.status}.")
            return Status.STALLED
        values, vectors = np.linalg.eigh(solution["metric"])  # solvers leave small negative ones
        matrix = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1] / spread[:, None]
        solved = goal.at(matrix)
        state = learner.state(matrix, 0.0, last=solved)
        value = state.value + total_penalty(terms, matrix @ matrix.T)
        yield Step(state, value, "sdp", reset=index > 0 or solution.status.ok)
        if not solution.status.ok:
            return solution.status if solution.status is not Status.INACCURATE else Status.STALLED
        if abs(state.value - solved.value) <= learner.settings.tol / 10 * value:
            return Status.CONVERGED
    return Status.MAX_ITER
