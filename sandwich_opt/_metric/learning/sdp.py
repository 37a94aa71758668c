"""LMNN's exact method: semidefinite programs on a working set of triplets."""

from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from ..._drivers.descent import Proposal, descend
from ..._drivers.loop import Follower, Step, Steps
from ..._modeling.checks import Array
from ..._modeling.limits import limits
from ..._modeling.result import Status
from ..._modeling.terms import Constraint, Term, total_penalty, worst_violation
from ..._solvers.log import SolveLog
from .learner import VectorLearner
from .objective import State
from .subproblems import MetricSDP


def on_metric(term: Term) -> Term:
    """A term on P as a term on M = PPᵀ. Only ‖P‖² = tr M is convex in both."""
    if isinstance(term, Constraint) or term.regularizer != "frobenius":
        raise ValueError(f"method='sdp' cannot take {term!r} on P. Put it on M, in metric_terms.")
    return replace(term, regularizer=cp.trace)


def sdp_steps(
    learner: VectorLearner, log: SolveLog, matrix: Array, terms: tuple[Term, ...], form: Any
) -> Steps:
    """Reweight and solve; add the impostors that have come near; stop when they change nothing."""
    form, points, tol = form or MetricSDP, learner.task.data[:, 0], learner.settings.tol
    if not (isinstance(form, type) and issubclass(form, MetricSDP)):
        raise ValueError(f"subproblem must be a subclass of MetricSDP here, got {form!r}.")
    spread = points.std(axis=0)
    spread = np.where(spread > 1e-12 * spread.max(), spread, spread.max())

    def declared(state: State) -> MetricSDP:
        hinges, push = state.objective.hinges, state.objective.push * state.weights
        entries = len(hinges.pairs) * len(spread) ** 2
        limits.require("subproblem_entries", entries, "The SDP", "Use method='qp'")
        differences = np.subtract(*points[hinges.pairs.T]) / spread
        pull, units = state.weights @ hinges.pull, 1 / np.outer(spread, spread)
        return form(differences, pull, hinges.push, hinges.margins, push, units, terms)

    def value(state: State) -> float:
        return state.value + total_penalty(terms, state.matrix @ state.matrix.T)

    def propose(solved: dict[bytes, Status], state: State, _: float) -> Proposal:
        if (weights := state.weights.tobytes()) in solved:  # the answer would be the same
            return Proposal(None, predicted=0.0, status=solved[weights])
        solution = log.solve(declared(state))
        solved[weights] = solution.status
        if not solution.values:
            if solution.status is Status.INFEASIBLE or (state is first and not feasible):
                raise ValueError(f"No M was found that satisfies {list(terms)}: {solution.status}.")
            return Proposal(None, status=solution.status)
        values, vectors = np.linalg.eigh(solution["metric"])  # solvers leave small negative ones
        root = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1] / spread[:, None]
        trial = state.objective.at(root)
        reduction = value(state) - value(trial) if feasible or state is not first else np.nan
        return Proposal(trial, value(trial), reduction, solution.status)

    first, feasible = learner.state(matrix), worst_violation(terms, matrix @ matrix.T) <= 1e-6
    log.require(declared(first))
    step = Step(first, value(first) if feasible else np.inf, "sdp")
    while True:
        descent = Follower(descend(step, partial(propose, {}), tol=tol))
        yield from descent
        solved = descent.best
        state = learner.state(solved.point.matrix, last=solved.point)
        step = Step(state, value(state), "sdp", reset=True)
        settled = abs(step.objective - solved.objective) <= tol / 10 * step.objective
        if settled or not descent.status.ok:
            break
    if np.isfinite(solved.objective):
        yield step
    return descent.status
