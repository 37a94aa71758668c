"""What Sandwich and Slab share: check the settings, pose the task, solve it, store the answer."""

from copy import copy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np

from .._drivers.loop import announce
from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.result import Status
from .._modeling.terms import Term
from . import annealing, passes, selection
from .detector import Detector
from .exact import wants_exact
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

    def _terms(self, task: Task) -> tuple[Term, ...]:
        return ()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of ``X``: an array, a data frame, a memory map or a Dask array.

        A weight is the point's share of ``nu`` and ``trim``; weight 0 leaves the point out.
        Ctrl-C stores the best model so far, and is then raised again.
        """
        began, space, draft = perf_counter(), self._space(self._kernel(self.gamma)), copy(self)
        X, rng = draft._validate(X, space, reset=True), checks.make_rng(self.random_state)
        checks.check_callback(self.callback)
        margin = self._margin(_check_weights(sample_weight, X.shape[0]))
        task = space.pose(X, margin, rng, self if self.warm_start else None)
        found, outcome = space.express(X, task, self._solve(task, rng))
        fitted = _verdict(outcome, margin, bool(self._terms(task)), perf_counter() - began) | found
        for name in _ONLY_IN_SOME_FITS:
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted | {k: v for k, v in vars(draft).items() if k in _NAMES})
        announce(self.result_)
        return self

    def _solve(self, task: Task, rng: np.random.Generator) -> Outcome:
        method, terms = checks.check_choice("method", self.method, _METHODS), self._terms(task)
        plan = Plan(
            selection.explore if method == "selection" and task.rank else annealing.explore,
            wants_exact(method, task.size, task.rank, bool(self.nu or self.trim or terms)),
            choose_step(method, self.subproblem, terms),
            terms,
            None if self.n_init is None else checks.check_integer("n_init", self.n_init, 1),
            None if self.schedule is None else checks.check_schedule("schedule", self.schedule),
            checks.check_choice("certificate", self.certificate, ("ascent", "sdp")) == "sdp",
            checks.check_number("tol", self.tol, positive=True),
        )
        return passes.solve(task, plan, self.solver, rng, **self._loop())

    def _loop(self) -> dict[str, Any]:
        limits = {"max_iter": self.max_iter, "time_limit": self.time_limit}
        return limits | {"callback": self.callback, "progress": self.verbose}


def _verdict(outcome: Outcome, margin: Margin, has_terms: bool, elapsed: float) -> Attributes:
    """The thickness and the gap, from the errors of the model as it is stored."""
    result, errors, resolution = outcome.result, outcome.errors, outcome.resolution
    edge, value = float(np.sqrt(margin.threshold(errors))), margin.value(errors)
    boundary = float(np.sqrt(edge**2 + outcome.noise) + 1e-9 * edge + resolution)
    bound = min(result.lower_bound, value)
    proved = gap_closed(value, bound, resolution) and not has_terms
    if proved and result.status in (Status.CONVERGED, Status.STALLED):
        result = replace(result, status=Status.OPTIMAL)
    return {
        "thickness_": 2 * edge,
        "offset_": -boundary,
        "support_": outcome.support,
        "n_outside_": int(np.count_nonzero((np.sqrt(errors) > boundary) & (margin.mass > 0))),
        "n_samples_fit_": int(np.count_nonzero(margin.mass)),
        "n_iter_": max(result.iterations, 1),
        "result_": replace(result, lower_bound=bound, total_time=elapsed),
        "lower_bound_": 2 * float(np.sqrt(bound)),
        "gap_": float(1 - np.sqrt(bound / value)) if value > resolution**2 else 0.0,
    }


def _check_weights(weights: Any, n: int) -> Array:
    if weights is None:
        return np.full(n, 1 / n)
    weights = checks.check_array(
        "sample_weight", np.full(n, weights) if np.isscalar(weights) else weights, 1
    )
    if len(weights) != n:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must be non-negative, and the weights cannot all be zero.")
    return weights / weights.sum()
