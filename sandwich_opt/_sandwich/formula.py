"""The sandwich as it stands on paper, and the route that solves it as written."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from .._drivers.loop import CTRL_C
from .._modeling.checks import Array, UnsupportedError
from .._modeling.deadline import Deadline
from .._modeling.result import Status
from .._modeling.terms import Term, declare_terms
from .._problem.atoms import robust_atoms, trimmed
from .._problem.bounds.weights import ConvexCost
from .._problem.problem import Problem
from .._problem.sets.manifolds import Orthonormal
from .data.geometry import Cloud, Flat
from .data.task import Outcome, Task, require_feasible

_LARGE = 20_000  # entries of R, from which it is worth not forming
_WORK = 1e9  # about the multiplications for all the weighted PCAs of a bound
_ROUNDS = 15  # of L-BFGS, after which the primal steps gain faster
_THICK = 1e-6  # the share of ‖x‖² that a residual must have, for a difference to keep its digits


def formula(cloud: Cloud, at: Flat, terms: tuple[Term, ...], objective: Any) -> tuple[Any, ...]:
    """min over W, c, t of t + Σ mass·[rᵢ − t]₊/ν, or of max r.

    Return the Problem, W and c; and the user's objective as a convex function of r, if it is one.
    """
    X, margin, center = cloud.points, cloud.margin, at.center[None]
    W: Any = Orthonormal(at.basis.shape, "W", value=at.basis) if cloud.rank else at.basis
    c = cp.Variable(center.shape, "c", value=center) if cloud.free_center else cp.Constant(center)
    t = cp.Variable(name="t", value=margin.threshold(cloud.errors(at)))

    R = (X - c) - (X - c) @ W @ W.T if cloud.rank else X - c
    if cloud.floor is not None:  # what a kernel's landmarks leave out
        R = cp.hstack([R, np.sqrt(cloud.floor)[:, None]])
    is_large = R.size >= _LARGE and np.median(cloud.errors(at)) > _THICK * cloud.reach
    r = _errors(cloud, W, c) if is_large and terms else cp.sum(cp.square(R), axis=1)
    r = trimmed(r, margin.trim, margin.mass) if margin.trim else r
    cost = t + margin.mass @ cp.pos(r - t) / margin.nu if margin.nu else cp.max(r)
    cost = cost if objective is None else _users(objective, R)
    convex = None if objective is None else ConvexCost.of(cost, R)
    if convex and is_large:
        cost = convex(_errors(cloud, W, c))
    penalty, constraints = declare_terms(terms, W)
    problem = Problem(cp.Minimize(cost + penalty if terms else cost), constraints)
    return problem, W, c, convex if (penalty + cp.Constant(0)).is_nonneg() else None


def _errors(cloud: Cloud, W: Any, c: Any) -> cp.Expression:
    """r = ‖x − c‖² − ‖Wᵀ(x − c)‖², which needs no n×D array but the data."""
    X, floor = cloud.points, 0 if cloud.floor is None else cloud.floor
    r = cloud.squares + floor - X @ (2 * c[0]) + cp.sum_squares(c)
    return r - cp.sum(cp.square(X @ W - c @ W), axis=1) if cloud.rank else r


def problem_at(cloud: Cloud, start: Flat, flat: Flat, terms: Any, objective: Any) -> Problem:
    """The formula at ``flat``. A loss with no scale takes one at ``start``, as in the fit."""
    problem = formula(cloud, flat, terms, objective)[0]
    _pin_scales(problem, formula(cloud, start, terms, objective)[0])
    return problem


def _pin_scales(problem: Problem, first: Problem) -> None:
    atoms, twins = robust_atoms(problem.objective.expr), robust_atoms(first.objective.expr)
    for node, twin in zip(atoms, twins, strict=False):
        if twin.args[0].value is not None:
            node.pin(node.loss.scale_for(np.maximum(twin.args[0].value, 0)))


def _users(objective: Any, residuals: cp.Expression) -> cp.Expression:
    cost = objective(residuals) if callable(objective) else objective
    scalar = isinstance(cost, cp.Expression) and cost.size == 1
    if not (scalar and set(cost.variables()) >= set(residuals.variables())):
        raise ValueError(f"objective must map R to a scalar CVXPY expression of it, got {cost!r}.")
    return cost


def approach(cloud: Cloud, flat: Flat, terms: tuple[Term, ...], deadline: Deadline) -> Flat:
    """Where a few rounds of the augmented Lagrangian lead: near a minimum, and nearly feasible."""
    problem, W, c, _ = formula(cloud, flat, terms, None)
    steps: list[Any] = []
    limits: Any = {"max_iter": _ROUNDS, "time_limit": deadline.left, "callback": steps.append}
    with suppress(UnsupportedError):
        if CTRL_C in problem._solve("auto", method="lagrangian", **limits).notes:
            raise KeyboardInterrupt
    return Flat(steps[-1].point[W], steps[-1].point.get(c, c.value)[0]) if steps else flat


def solve_as_written(
    task: Task,
    terms: Any,
    objective: Any,
    deadline: Deadline,
    callback: Any,
    better: Flat | None = None,
    **run: Any,
) -> Outcome:
    """Descend on the formula itself, from the task's start or a ``better`` one.

    ``run`` holds the arguments of ``Problem.solve``.
    """
    cloud = task.load(np.flatnonzero(task.margin.mass))
    start = task.start or cloud.principal(cloud.margin.mass)
    problem, W, c, convex = formula(cloud, better or start, terms, objective)
    if better:  # the formula must not depend on an earlier fit, which ``problem_at`` lacks
        _pin_scales(problem, formula(cloud, start, terms, objective)[0])

    def flat(point: Any) -> Flat:
        return Flat(point[W] if task.rank else W, point.get(c, c.value)[0])

    def report(step: Any) -> None:
        callback(replace(step, point=task.absolute(flat(step.point))))

    def least(w: Array) -> tuple[float, Array]:
        """Weighted PCA."""
        if not w.any():
            return 0.0, cloud.errors(start)
        floor = 0 if cloud.floor is None else w @ cloud.floor
        return w.sum() * cloud.least_mean(w) + floor, cloud.errors(cloud.principal(w))

    result = problem._solve(callback=callback and report, time_limit=deadline.left, **run)
    found = flat(result.point)
    require_feasible(result, terms, found)
    result = replace(result, point=task.absolute(found), lower_bound=-np.inf)
    if convex and result.status not in (Status.INTERRUPTED, Status.TIME_LIMIT):
        count = np.clip(_WORK // (cloud.points.size * min(cloud.points.shape)), 1, 100)
        rounds = deadline.pace(range(int(count)), 2)
        result = convex.certified(
            result, cloud.errors(found), problem._subgradients(), least, rounds
        )
    errors, resolution = np.asarray(task.errors(found)).clip(0), cloud.resolution
    return Outcome(result, errors, task.margin.support(errors, resolution), resolution)
