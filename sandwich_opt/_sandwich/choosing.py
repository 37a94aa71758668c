"""Every automatic choice of a fit, made before its search and kept as one record."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from .._drivers.working import rows_in_time
from .._modeling.checks import Array
from .._modeling.choices import Choice, Choices
from .._modeling.deadline import Deadline
from .._modeling.linalg import row_squares
from .._modeling.terms import are_convex
from .data.geometry import Cloud
from .data.margin import Margin
from .data.rows import Rows
from .data.task import Task
from .fitting import annealing, selection
from .fitting.passes import rows_searched

_EXACT_UP_TO, _LANDMARKS = 1500, 300  # points
_WORK = 8e6  # multiplications for one step of all the starts


def settle(
    model: Any, X: Any, margin: Margin, rng: Any, deadline: Deadline
) -> tuple[Any, Task, Choices]:
    """A copy of the model with no setting left open, its task, and the record of what was set."""
    model, made = copy(model), []

    def choose(name: str, value: Any, reason: str, override: str = "") -> None:
        made.append(Choice(name, value, reason, override))
        if not override:
            setattr(model, name, value)

    n, automatic = X.shape[0], getattr(model, "n_components", None) == "auto"
    if model.kernel in ("rbf", "poly") and model.gamma is None:
        choose("gamma", *_gamma(model.kernel, X, margin, automatic))
    if model.kernel != "linear" and model.n_landmarks is None:
        choose("n_landmarks", *_landmarks(n, deadline))
    task = model._space().pose(X, margin, rng, model if model.warm_start else None)
    if automatic:
        why = "so many principal directions hold 60% of the variance, up to 100"
        choose("n_components", _leading(task), why)
        task = replace(task, rank=model.n_components)
    terms, objective = model._variant(task)
    if objective is not None:
        choose("route", "so.Problem", "objective replaces the built-in formula", "objective=None")
        if model.n_init is None:
            choose("n_init", 1, "each further start costs a whole solve")
        return model, task, Choices(tuple(made))
    if model.method == "auto":
        small = task.rank + 1 == task.size <= 3 and not (margin.nu or margin.trim or terms)
        why = "a plain slab in 2-D or 3-D is quick to prove, and other exact searches are not"
        choose("method", "exact" if small else "saddle", why)
    if not are_convex(terms, task.shape):
        why = "a term has variables of its own or is not convex"
        choose("route", "a fit without the terms, then so.Problem", why, "convex terms")
    elif terms and model.subproblem is None and model.method != "qcqp":
        choose("step", "SandwichQP", "terms act on the directions themselves", "subproblem=")
    if model.n_init is None and task.start:
        choose("starts", "the given one alone", "init or warm_start gave a start", "n_init=")
    elif model.n_init is None:
        choose("n_init", *_starts(task, model.method))
    if model.schedule is None:
        usual = selection if model.method == "selection" and task.rank else annealing
        choose("schedule", usual.SCHEDULE, "these are the method's usual temperatures")
    if rows_searched(task) < np.count_nonzero(margin.mass):
        why = "only the farthest points decide the answer"
        choose("rows", "a working set, checked by passes over all", why, "none")
    return model, task, Choices(tuple(made))


def _gamma(kernel: str, X: Array, margin: Margin, narrow: bool) -> tuple[float, str]:
    if kernel == "rbf" and narrow:
        rows = np.flatnonzero(margin.mass)
        apart, gamma = squareform(pdist(X[rows[:: 1 + len(rows) // 1000]], "sqeuclidean")), 1.0
        if apart.any():
            lonely = np.quantile(np.where(apart > 0, apart, np.inf).min(axis=1), 0.95)
            gamma = float(min(4 / np.median(apart[apart > 0]), 2 / lonely))
        return gamma, (
            "it is 4 over the median squared distance between distinct points, or as much less as "
            "gives 95% of them a neighbour with k ≥ exp(−2)"
        )
    squares = row_squares(X - Rows(X).middle(margin) if kernel == "rbf" else X)
    size = float(np.average(squares, weights=margin.mass * margin.kept(squares)))
    what = "total variance" if kernel == "rbf" else "mean squared norm"
    return 1 / (size or 1.0), f"it is 1 over the {what}"


def _landmarks(n: int, deadline: Deadline) -> tuple[int, str]:
    """A fit factorises the n×m matrix of features about four times."""
    usual = n if n <= _EXACT_UP_TO else _LANDMARKS
    count = len(rows_in_time((usual, 4 * n), deadline, least=20))
    if count < usual:
        return count, "time_limit leaves no time for more"
    return count, f"the kernel is exact up to {_EXACT_UP_TO} points, and approximated past that"


def _leading(task: Task) -> int:
    mass = task.margin.mass
    rows = Cloud(task.data.data, 0, task.margin, task.free_center).weighted(mass)[0]
    held = np.cumsum(np.linalg.eigvalsh(rows.T @ rows)[::-1])
    total = held[-1] + (0 if task.floor is None else mass @ task.floor)
    return min(int(np.sum(held < 0.6 * total)) + 1, 100, len(held) // 2)


def _starts(task: Task, method: str) -> tuple[int, str]:
    if task.rank == 0 and not task.margin.trim:
        return 1, "the smallest ball is a convex problem"
    if method == "selection" and task.rank:
        count = max(2, 40 // task.rank**2)
    else:
        affordable = _WORK / (rows_searched(task) * (task.size + 10) * (task.rank + 1))
        fewest, most = 1 if task.size > 200 else 4, 16 * min(task.size - 1, 8) or 1
        count = int(np.clip(affordable, fewest, most))
    return count, "a fixed budget buys so many starts at this size"
