"""Drivers: damped descent, IRLS and annealing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np

from .._modeling.checks import Array, check_schedule
from .._modeling.losses import as_loss
from .._modeling.result import Status
from .loop import Follower, Step, Steps

_MAX_REJECTIONS = 12


@dataclass(frozen=True, eq=False)
class Proposal:
    """A trial point, with its true objective and the reduction that the subproblem predicted.

    ``point`` is None if the solver gave none. ``status`` is the solver's. ``restraint`` is the
    factor by which heavy damping may have shrunk that, where that is known.
    """

    point: Any
    objective: Any = np.inf
    predicted: Any = np.nan
    status: Status = Status.CONVERGED
    restraint: float = 1.0


Propose = Callable[[Any, Any], Proposal]


def _by_agreement(gain: Any, predicted: Any) -> Any:
    """Damp less after a step that gained as predicted, and more after one that fell short."""
    kept = np.where(gain > 0.6 * predicted, 0.4, np.where(gain > 0.25 * predicted, 1.0, 2.0))
    return np.where(gain > 0, np.where(predicted > 0, kept, 1.0), 4.0)


def descend(
    start: Step,
    propose: Propose,
    *,
    tol: float = 1e-6,
    damping: Any = 1.0,
    least_damping: float = 0.0,
    size: Callable[[float], float] = abs,
    adapt: Callable[[Any, Any], Any] = _by_agreement,
    limit: int | None = None,
) -> Steps:
    """Accept ``propose(point, damping)`` only if the true objective falls; else damp it more.

    The descent has converged when a solved subproblem predicts less than ``tol`` of
    ``size(objective)``. If nothing descends although more is predicted, it has stalled.
    ``adapt(gain, predicted)`` multiplies the damping, down to ``least_damping``, and ``limit``
    caps the proposals.

    A vector of objectives is a stack of starts, along the point's first axis. Each is accepted
    and damped by itself, and the descent goes on while any of them can.
    """
    current, timid = start, True
    rejections = idle = refuted = 0
    yield current
    for _ in islice(count(), limit):
        trial = propose(current.point, damping)
        gain, small = current.objective - trial.objective, tol * size(current.objective)
        better = np.greater(gain, 0)
        if better.any():
            current = _accepted(current, trial, better)
            yield current
        # Heavy damping shrinks any prediction. So it proves little after many rejections, or while
        # the steps have always been too timid to fall short of one.
        timid = timid & ~np.less_equal(gain, 0.6 * trial.predicted)
        empty = np.less_equal(abs(trial.predicted), small).all()
        # A solver that wrongly offers nothing would seem right once the damping is heavy enough.
        refuted = refuted + 1 if empty and trial.status is Status.INACCURATE else 0
        if refuted == 3:
            return Status.STALLED
        if trial.status.ok and empty:
            doubt = np.fmax(2.0**rejections, trial.restraint) * np.where(timid, 30, 1)
            if (abs(trial.predicted) * doubt <= small).all():
                return Status.CONVERGED
        rejections = (rejections + 1) * ~better
        idle = (idle + better) * ~(better & (gain > small / 10))
        if np.maximum(rejections, idle).min() >= _MAX_REJECTIONS:
            at_limit = trial.status in (Status.MAX_ITER, Status.TIME_LIMIT)
            return trial.status if at_limit else Status.STALLED
        damping = np.maximum(damping * adapt(gain, trial.predicted), least_damping)
    return Status.MAX_ITER


def _accepted(current: Step, trial: Proposal, better: Any) -> Step:
    if better.all():
        return Step(trial.point, trial.objective, current.phase)
    points = current.point.copy()
    points[better] = trial.point[better]
    return Step(points, np.fmin(trial.objective, current.objective), current.phase)


def irls(
    start: Any,
    costs: Callable[[Any], Array],
    refit: Callable[[Any, Array], Any],
    loss: Any,
    *,
    tol: float = 1e-8,
) -> Steps:
    """Minimise the mean of ρ(costs(point)) by iteratively reweighted subproblems.

    ``refit(point, weights)`` must lower Σ weights·costs. Since ρ is concave, that sum is a
    tangent above the loss, and the loss falls too. The scale follows ``loss.schedule``.
    """
    loss = as_loss(loss)

    def at_scale(point: Any, multiple: float) -> Steps:
        fixed = loss.fixed(costs(point), multiple)

        def propose(point: Any, _: float) -> Proposal:
            before = costs(point)
            weights = fixed.weight(before)
            trial = refit(point, weights) if weights.any() else point
            after = costs(trial)
            predicted = float(np.mean(weights * (before - after)))
            return Proposal(trial, float(fixed(after).mean()), predicted)

        return descend(Step(point, float(fixed(costs(point)).mean()), "irls"), propose, tol=tol)

    return anneal(start, at_scale, loss.schedule)


def anneal(start: Any, stage: Callable[[Any, float], Steps], schedule: Iterable[float]) -> Steps:
    """Run the driver ``stage(point, temperature)`` at each temperature, from the last point.

    Each stage has its own objective, and so its own history. The status is the last stage's.
    """
    point, status = start, Status.CONVERGED
    for temperature in check_schedule("schedule", list(schedule)):
        inner = Follower(stage(point, temperature))
        for index, step in enumerate(inner):
            yield replace(step, reset=step.reset or index == 0)
        point, status = inner.best.point, inner.status
    return status
