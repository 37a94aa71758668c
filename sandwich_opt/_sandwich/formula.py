"""The sandwich as it stands on paper, and the route that solves it as written."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.terms import Term, declare_terms
from .._problem.atoms import Robust, trimmed
from .._problem.graph.nodes import walk
from .._problem.manifolds import Orthonormal
from .._problem.problem import Problem
from .data.geometry import Cloud, Flat
from .data.task import Outcome, Task, require_feasible


def formula(cloud: Cloud, at: Flat, terms: tuple[Term, ...], objective: Any) -> tuple[Any, ...]:
    """min over W, c, t of t + Σ mass·[rᵢ − t]₊/ν, or of max r. Return the Problem, W and c."""
    X, margin, center = cloud.points, cloud.margin, at.center[None]
    W: Any = Orthonormal(at.basis.shape, "W", value=at.basis) if cloud.rank else at.basis
    c = cp.Variable(center.shape, "c", value=center) if cloud.free_center else cp.Constant(center)
    t = cp.Variable(name="t", value=margin.threshold(cloud.errors(at)))

    R = (X - c) - (X - c) @ W @ W.T if cloud.rank else X - c
    if cloud.floor is not None:  # what a kernel's landmarks leave out
        R = cp.hstack([R, np.sqrt(cloud.floor)[:, None]])
    r = cp.sum(cp.square(R), axis=1)
    r = trimmed(r, margin.trim, margin.mass) if margin.trim else r
    cost = t + margin.mass @ cp.pos(r - t) / margin.nu if margin.nu else cp.max(r)
    cost = cost if objective is None else _users(objective, R)
    penalty, constraints = declare_terms(terms, W)
    return Problem(cp.Minimize(cost + penalty if terms else cost), constraints), W, c


def problem_at(cloud: Cloud, start: Flat, flat: Flat, terms: Any, objective: Any) -> Problem:
    """The formula at ``flat``. A loss with no scale takes one at ``start``, as in the fit."""
    problem, first = (formula(cloud, at, terms, objective)[0] for at in (flat, start))
    for node, twin in zip(*(walk([p.objective.expr]) for p in (problem, first)), strict=False):
        if isinstance(node, Robust) and twin.args[0].value is not None:
            node.pin(node.loss.scale_for(np.maximum(twin.args[0].value, 0)))
    return problem


def _users(objective: Any, residuals: cp.Expression) -> cp.Expression:
    cost = objective(residuals) if callable(objective) else objective
    scalar = isinstance(cost, cp.Expression) and cost.size == 1
    if not (scalar and set(cost.variables()) >= set(residuals.variables())):
        raise ValueError(f"objective must map R to a scalar CVXPY expression of it, got {cost!r}.")
    return cost


def solve_as_written(task: Task, terms: Any, objective: Any, callback: Any, **run: Any) -> Outcome:
    """Descend on the user's ``objective``. ``run`` holds the arguments of ``Problem.solve``."""
    cloud = task.load(np.flatnonzero(task.margin.mass))
    start = task.start or cloud.principal(cloud.margin.mass)
    problem, W, c = formula(cloud, start, terms, objective)

    def flat(point: Any) -> Flat:
        return Flat(point[W] if task.rank else W, point.get(c, c.value)[0])

    def report(step: Any) -> None:
        callback(replace(step, point=task.absolute(flat(step.point))))

    result = problem._solve(callback=callback and report, **run)
    require_feasible(result, terms, found := flat(result.point))
    result = replace(result, point=task.absolute(found), lower_bound=-np.inf)
    errors, resolution = np.asarray(task.errors(found)).clip(0), cloud.resolution
    return Outcome(result, errors, task.margin.support(errors, resolution), resolution)
