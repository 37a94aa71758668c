"""Taking the subproblems out of a fit, and a small specimen of each kind."""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.base import clone

from .._drivers.loop import announce
from .._metric.lmnn import LMNN
from .._metric.rlmnn import RLMNN
from .._modeling.subproblem import Subproblem
from .._modeling.terms import Penalty
from .._problem.problem import Problem
from .._sandwich.sandwich import Sandwich
from .._solvers.choice import get_solver
from .._solvers.log import Recorder


def record(estimator: Any, X: Any = None, y: Any = None, **settings: Any) -> list[Subproblem]:
    """Fit a copy of the estimator, and return every subproblem that it posed, in order.

    A ``Problem`` needs no data. It is solved with the ``settings`` of its ``solve``, and its
    variables keep their values. One that is solved already goes back to where that solve began.
    """
    if isinstance(estimator, cp.Problem):
        estimator = Problem(estimator.objective, estimator.constraints)
    if isinstance(estimator, Problem):
        recorder = Recorder(settings.pop("solver", "auto"))
        with estimator._borrowed():
            announce(estimator._solve(recorder, **settings))
        return recorder.subproblems
    estimator = clone(estimator).set_params(**settings) if settings else estimator
    name = solver_parameter(estimator)
    recorder = Recorder(estimator.get_params()[name])
    clone(estimator).set_params(**{name: recorder}).fit(X, y)
    return recorder.subproblems


def solver_parameter(estimator: Any) -> str:
    """``"solver"``, or its name inside a pipeline."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    owners = {"": estimator} | {f"{name}__": value for name, value in parameters.items()}
    ours = [key for key, value in owners.items() if hasattr(value, "subproblem")]
    if len(ours) != 1:
        raise ValueError(
            "estimator must be a Problem, a Sandwich, Slab, RLMNN or LMNN, or a pipeline that "
            f"holds exactly one such model; got {estimator!r}."
        )
    return f"{ours[0]}solver"


def specimens(n: int = 24, size: int = 4, steps: int = 3) -> dict[str, Subproblem]:
    """The largest subproblem of each kind, from short fits to n points with ``size`` features."""
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    X = rng.standard_normal((n, size)) * np.geomspace(2, 0.5, size) + np.eye(size)[y]
    sets, rank = X[:, None] + 0.3 * rng.standard_normal((n, 3, size)), max(size // 4, 1)
    sandwich: dict[str, Any] = {"n_init": 1, "schedule": (), "max_iter": steps}
    metric: dict[str, Any] = {"strength": 0.01, "whiten": 0, "n_impostors": 4, "tol": 1e-6}
    metric["max_iter"] = steps
    fits = [
        (Sandwich(rank, certificate="sdp", solver="SCS", **sandwich), X),
        (Sandwich(rank, nu=0.2, **sandwich), X),
        (Sandwich(rank, method="qcqp", **sandwich), X),
        (Sandwich(rank, terms=[Penalty("l1", 0.1)], **sandwich), X),
        (Sandwich(1, method="selection", n_init=1, max_iter=1), X),
        (RLMNN(rank + 2, 2, **metric), sets),
        (RLMNN(rank + 2, 2, method="conic", **metric), sets),
        (RLMNN(rank + 2, 2, terms=[Penalty(cp.norm1, 1e-3)], **metric), sets),
        (LMNN(method="sdp", n_impostors=2, max_iter=1, solver=get_solver("SCS", max_iter=1)), X),
    ]
    found: dict[str, Subproblem] = {}
    with warnings.catch_warnings(action="ignore"):
        for model, data in fits:
            for step in sorted(record(model, data, y), key=_entries, reverse=True)[::-1]:
                found[type(step).__name__] = step
    return dict(sorted(found.items()))


def _entries(subproblem: Subproblem) -> int:
    return sum(value.size for value in vars(subproblem).values() if isinstance(value, np.ndarray))
