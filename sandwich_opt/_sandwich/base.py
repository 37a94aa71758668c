"""What Sandwich and Slab share: check the settings, pose the task, solve it, store the answer."""

from copy import copy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np

from .._drivers.loop import announce
from .._modeling import checks
from .._modeling.result import Status
from .._modeling.terms import Term
from .._problem.problem import Problem
from . import annealing, passes, selection
from .detector import Detector
from .exact import wants_exact
from .formula import formula, solve_as_written
from .linear import Attributes
from .margin import Margin
from .search import Plan, gap_closed
from .steps import choose_step
from .task import Outcome, Task

_METHODS = ("auto", "saddle", "qcqp", "selection", "exact")
_NAMES = ("n_features_in_", "feature_names_in_")
_ONLY_IN_SOME_FITS = (
    *("feature_names_in_", "components_", "normal_", "center_", "lower_bound_", "gap_"),
    *("gamma_", "landmarks_", "landmark_points_", "dual_coef_", "_shifts", "_diagonal"),
)


@dataclass(eq=False, repr=False, kw_only=True)
class MarginModel(Detector):
    """The half of Sandwich and Slab that fits. ``Sandwich`` describes the parameters."""

    center: bool = True
    n_landmarks: int | None = None
    method: str = "auto"
    subproblem: Any = None
    solver: Any = "auto"
    init: Any = None
    n_init: int | None = None
    schedule: Any = None
    certificate: str = "ascent"
    warm_start: bool = False
    max_iter: int = 2000
    tol: float = 1e-5
    time_limit: float | None = None
    callback: Any = None
    verbose: bool = False
    random_state: Any = 0

    def _variant(self, task: Task) -> tuple[tuple[Term, ...], Any]:
        """The user's terms and objective."""
        return (), None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of ``X``: an array, a data frame, a memory map or a Dask array.

        A weight is the point's share of ``nu`` and ``trim``; weight 0 leaves the point out.
        Ctrl-C stores the best model so far, and is then raised again.
        """
        began, space, draft = perf_counter(), self._space(self._kernel(self.gamma)), copy(self)
        X, rng = draft._validate(X, space, reset=True), checks.make_rng(self.random_state)
        checks.check_callback(self.callback)
        margin = self._margin(X.shape[0], sample_weight)
        task = space.pose(X, margin, rng, self if self.warm_start else None)
        terms, objective = self._variant(task)
        found, outcome = space.express(X, task, self._solve(task, terms, objective, rng))
        fitted = _verdict(outcome, margin, bool(terms), perf_counter() - began) | found
        for name in _ONLY_IN_SOME_FITS:
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted | {k: v for k, v in vars(draft).items() if k in _NAMES})
        announce(self.result_)
        return self

    def problem(self, X: Any, y: Any = None, sample_weight: Any = None) -> Problem:
        """The model's formula on ``X``, in the variables ``W``, ``c`` and (with ``nu``) ``t``.

        They hold the fitted point, or before a fit the start. Solving leaves the model as it is.
        """
        fitted = hasattr(self, "thickness_")
        space = self._fitted_space() if fitted else self._space(self._kernel(self.gamma))
        X = copy(self)._validate(X, space, reset=not fitted)
        margin, rng = self._margin(X.shape[0], sample_weight), checks.make_rng(self.random_state)
        task = space.pose(X, margin, rng, None)
        cloud = replace(task, origin=0 * task.origin).load(np.flatnonzero(margin.mass))
        start = task.absolute(task.start) if task.start else cloud.principal(cloud.margin.mass)
        return formula(cloud, space.locate(X, task, self) or start, *self._variant(task))[0]

    def _solve(self, task: Task, terms: tuple[Term, ...], objective: Any, rng: Any) -> Outcome:
        n_init = None if self.n_init is None else checks.check_integer("n_init", self.n_init, 1)
        tol = checks.check_number("tol", self.tol, positive=True)
        run = {
            name: getattr(self, name) for name in ("solver", "max_iter", "time_limit", "callback")
        }
        if objective is not None:
            run |= {"n_init": n_init or 1, "tol": tol, "verbose": self.verbose, "random_state": rng}
            return solve_as_written(task, terms, objective, **run)
        method = checks.check_choice("method", self.method, _METHODS)
        plan = Plan(
            selection.explore if method == "selection" and task.rank else annealing.explore,
            wants_exact(method, task.size, task.rank, bool(self.nu or self.trim or terms)),
            choose_step(method, self.subproblem, terms),
            terms,
            n_init,
            None if self.schedule is None else checks.check_schedule("schedule", self.schedule),
            checks.check_choice("certificate", self.certificate, ("ascent", "sdp")) == "sdp",
            tol,
        )
        return passes.solve(task, plan, rng=rng, progress=self.verbose, **run)


def _verdict(outcome: Outcome, margin: Margin, has_terms: bool, elapsed: float) -> Attributes:
    """The thickness and the gap, from the errors of the model as it is stored."""
    result, errors, resolution = outcome.result, outcome.errors, outcome.resolution
    edge, value = float(np.sqrt(margin.threshold(errors))), margin.value(errors)
    boundary = float(np.sqrt(edge**2 + outcome.noise) + 1e-9 * edge + resolution)
    bound, bounds = min(result.lower_bound, value), {}
    if np.isfinite(bound):
        gap = float(1 - np.sqrt(bound / value)) if value > resolution**2 else 0.0
        bounds = {"lower_bound_": 2 * float(np.sqrt(bound)), "gap_": gap}
        proved = gap_closed(value, bound, resolution) and not has_terms
        if proved and result.status in (Status.CONVERGED, Status.STALLED):
            result = replace(result, status=Status.OPTIMAL)
    return bounds | {
        "thickness_": 2 * edge,
        "offset_": -boundary,
        "support_": outcome.support,
        "n_outside_": int(np.count_nonzero((np.sqrt(errors) > boundary) & (margin.mass > 0))),
        "n_samples_fit_": int(np.count_nonzero(margin.mass)),
        "n_iter_": max(result.iterations, 1),
        "result_": replace(result, lower_bound=bound, total_time=elapsed),
    }
